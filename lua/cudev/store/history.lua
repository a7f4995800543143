-- Finding the jobs of a store, each as a row with its last try.

local failure = require("cudev.util.failure")
local queue = require("cudev.store.queue")
local ranges = require("cudev.util.ranges")
local tables = require("cudev.util.tables")

local history = {}

local UNFINISHED, FAILED = "state IN ('queued', 'running')", "state IN ('failed', 'lost')"
local RECENT = ("jobs.id IN (SELECT id FROM jobs WHERE %s UNION ALL SELECT * FROM (%s))"):format(
  UNFINISHED,
  "SELECT id FROM jobs WHERE ended NOT NULL ORDER BY ended DESC LIMIT 20"
)
local PAGE = 2000

---@param store cudev.Store
---@param condition string SQL.
---@param ... any
---@return table[] rows Each job with its last try, by number.
local function select_rows(store, condition, ...)
  local sql = [[SELECT jobs.*, lease, record, gpus, labels, started, seen, exit, signal, peak_memory, mean_utilization,
    energy, paused, (SELECT nullif(total(pauses) + total(outcome = 'preempted'), 0) FROM tries AS each
      WHERE each.job = jobs.id) AS preemptions
    FROM jobs LEFT JOIN tries ON tries.id = last_try WHERE %s ORDER BY +jobs.id]]
  return store:run(sql:format(condition), ...)
end

---@param store cudev.Store?
---@param ids integer[]
---@return table[] rows
function history.find(store, ids)
  local rows = {}
  if store then
    rows = select_rows(store, "jobs.id IN ?", ids)
  end
  local found = tables.set(tables.pluck(rows, "id"))
  local missing = tables.filter(ids, function(id) return not found[id] end)
  if missing[1] then
    failure.raise("BAD_INPUT", "there is no job %s", ranges.format(missing))
  end
  return rows
end

---@class cudev.Selection
---@field ids integer[]? Rising.
---@field failed boolean? Those that failed or were lost.
---@field since number? Those that were submitted from then on.
---@field recent boolean? Those that have not ended, and the last twenty that have.

---@param store cudev.Store
---@param selection cudev.Selection
---@return fun(): table[]? pages By number, so that memory does not grow with the history.
function history.pages(store, selection)
  local last, taken, condition = 0, 0, "true"
  if selection.failed then
    condition = FAILED
  end
  if selection.since then
    condition = ("%s AND submitted >= %d"):format(condition, math.floor(selection.since))
  end
  if selection.recent then
    selection = { ids = tables.pluck(store:run("SELECT id FROM jobs WHERE " .. RECENT .. " ORDER BY +id"), "id") }
  end
  return function()
    if selection.ids then
      local ids = tables.slice(selection.ids, taken + 1, taken + PAGE)
      taken = taken + PAGE
      return ids[1] and select_rows(store, condition .. " AND jobs.id IN ?", ids)
    end
    local sql = "jobs.id IN (SELECT id FROM jobs WHERE id > ? AND +%s ORDER BY id LIMIT ?)"
    local rows = select_rows(store, sql:format(condition), last, PAGE)
    last = rows[1] and rows[#rows].id
    return rows[1] and rows
  end
end

---@param store cudev.Store
---@return integer
function history.last_id(store) return store:value("SELECT max(id) FROM jobs") or 0 end

---@return integer id This user's highest; 0 if there is none.
function history.own_last_id()
  local store <close> = require("cudev.store").own_read_only()
  return store and history.last_id(store) or 0
end

---A `run` gets its number a moment after it has started, which may be after that of a job that was typed later.
---@return integer id Of the job that this user asked for last; 0 if there is none.
function history.own_latest_id()
  local store <close> = require("cudev.store").own_read_only()
  local sql = [[SELECT max(jobs.id) FROM (SELECT id, submitted FROM jobs WHERE line NOT NULL ORDER BY id DESC LIMIT 1)
    AS last JOIN jobs ON jobs.id >= last.id AND jobs.submitted >= last.submitted]]
  return store and (store:value(sql) or history.last_id(store)) or 0
end

---@param store cudev.Store
---@param most integer
---@return table[] rows The running jobs, then the first queued ones in their order.
---@return integer count Of all such jobs.
function history.unfinished(store, most)
  local rows = select_rows(store, "state = 'running'")
  local queued =
    select_rows(store, "jobs.id IN (SELECT id FROM jobs WHERE state = 'queued' ORDER BY position LIMIT ?)", most)
  table.sort(queued, function(a, b) return a.position < b.position end)
  return tables.joined(rows, queued), #rows + store:value("SELECT count(*) FROM jobs WHERE state = 'queued'")
end

---@param store cudev.Store
---@param ids integer[]? By default, all that were submitted.
---@return table[] rows Those that have not ended.
function history.to_cancel(store, ids)
  if ids then
    return select_rows(store, "+" .. UNFINISHED .. " AND jobs.id IN ?", ids)
  end
  return select_rows(store, UNFINISHED .. " AND line NOT NULL")
end

---@param store cudev.Store
---@return table[] rows Those that failed or were lost, and have not been cleared.
function history.to_retry(store) return select_rows(store, FAILED .. " AND submission NOT NULL") end

---@param store cudev.Store
---@param ids integer[]
---@return table[] rows Those jobs, and those that were cancelled for being after them.
function history.with_followers(store, ids)
  local sql = [[jobs.id IN (WITH RECURSIVE again (id) AS (SELECT id FROM jobs WHERE id IN ?
    UNION SELECT jobs.id FROM again JOIN needs ON job = again.id JOIN jobs USING (submission)
      WHERE state = 'cancelled' AND NOT is_cancelled AND NOT is_any) SELECT id FROM again)]]
  return select_rows(store, sql, ids)
end

---@param store cudev.Store
---@param session string
---@return integer[] ids Of the submitted jobs that have not ended, and of those whose end that session has yet to hear.
function history.to_await(store, session)
  local sql = "SELECT id FROM jobs WHERE %s AND line NOT NULL UNION SELECT id FROM jobs WHERE session = ? ORDER BY id"
  return tables.pluck(store:run(sql:format(UNFINISHED), session), "id")
end

---@param store cudev.Store
---@param session string
---@param ids integer[] Jobs whose end it has heard.
function history.note_heard(store, session, ids)
  local sql = "UPDATE jobs SET session = NULL WHERE session = ? AND id IN ? AND ended NOT NULL"
  store:urgent_transaction(function() store:run(sql, session, ids) end)
end

---@param store cudev.Store
---@param ids integer[]
---@return { state: string, count: integer }[]
function history.count_states(store, ids)
  return store:run("SELECT state, count(*) AS count FROM jobs WHERE id IN ? GROUP BY +state", ids)
end

---Deletes the logs and the environments of those among these jobs that have ended.
---@param store cudev.Store
---@param selection cudev.Selection
---@return integer count
function history.clear(store, selection)
  local count = 0
  for page in history.pages(store, selection) do
    local function clear_page()
      local sql = "jobs.id IN ? AND +ended NOT NULL AND NOT is_on_end_due AND (has_log OR submission NOT NULL)"
      local rows = select_rows(store, sql, tables.pluck(page, "id"))
      for _, row in ipairs(rows) do
        os.remove(store:log_of(row.id)) -- first, since the disk may be too full for the rest
      end
      store:run("UPDATE jobs SET has_log = 0, submission = NULL WHERE id IN ?", tables.pluck(rows, "id"))
      queue.drop_unused(store, tables.pluck(rows, "submission"))
      return #rows
    end
    count = count + store:urgent_transaction(clear_page)
  end
  return count
end

return history
