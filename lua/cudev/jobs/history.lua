-- The jobs of a store as their owner is shown them.

local failure = require("cudev.util.failure")
local queue = require("cudev.jobs.queue")
local ranges = require("cudev.util.ranges")
local tables = require("cudev.util.tables")

local history = {}

history.RECENT =
  "state IN ('queued', 'running') OR jobs.id IN (SELECT id FROM jobs WHERE ended NOT NULL ORDER BY ended DESC LIMIT 20)"
history.FAILED = "state IN ('failed', 'lost')"

---Times are in seconds since 1970. What is unknown is nil.
---@class cudev.Job
---@field id integer
---@field state "queued"|"running"|"done"|"failed"|"cancelled"|"lost"|"ended"
---@field command string[]
---@field note string?
---@field cwd string?
---@field gpus string[]? UUIDs.
---@field submitted integer
---@field started integer?
---@field ended integer?
---@field exit integer?
---@field signal integer?
---@field tries integer
---@field log string?
---@field reason string? Why it waits, or what ended it.
---@field peak_memory integer? Bytes, on its fullest GPU.
---@field mean_utilization number? Percent.
---@field energy number? Joules.

history.FIELDS = {
  "id",
  "state",
  "command",
  "note",
  "cwd",
  "gpus",
  "submitted",
  "started",
  "ended",
  "exit",
  "signal",
  "tries",
  "log",
  "reason",
  "peak_memory",
  "mean_utilization",
  "energy",
}

---@param value any A number, text such as "3-9,12", or a list of these.
---@return integer[]? ids Rising, and each once.
---@return string? cause
function history.parse_ids(value)
  local spelt = tostring(value)
  if type(value) == "table" then
    spelt = table.concat(tables.map(value, tostring), ",")
  end
  local ids, excess = ranges.parse(table.concat(tables.split((spelt:gsub("%s", ","))), ","))
  if not ids and not (type(value) == "table" and next(value) == nil) then
    return nil, ('"%s" %s'):format(spelt:sub(1, 40), excess or "is not a job's number, or a range such as 3-9")
  end
  return tables.keys(tables.set(ids or {}))
end

---@param store cudev.Store
---@param condition string SQL.
---@param ... any
---@return table[] rows Each job with its last try, by number.
function history.select(store, condition, ...)
  local sql = [[SELECT jobs.*, lease, record, gpus, labels, started, seen, exit, signal, peak_memory, mean_utilization,
    energy FROM jobs LEFT JOIN tries ON tries.id = last_try WHERE %s ORDER BY +jobs.id]]
  return store:run(sql:format(condition), ...)
end

---@param store cudev.Store?
---@param ids integer[]
---@return table[] rows
function history.find(store, ids)
  local rows = {}
  if store then
    rows = history.select(store, "jobs.id IN ?", ids)
  end
  local found = tables.set(tables.pluck(rows, "id"))
  local missing = tables.filter(ids, function(id) return not found[id] end)
  if missing[1] then
    failure.raise("BAD_INPUT", "there is no job %s", ranges.format(missing))
  end
  return rows
end

---@param store cudev.Store
---@return fun(row: table): string reason_of Why a queued job waits.
local function reasons(store)
  local fronts, by_id, firsts, needs = queue.fronts(store), {}, {}, {}
  for _, front in ipairs(fronts) do
    by_id[front.id], firsts[front.line] = front, front
  end
  return function(row)
    if row.is_blocked == 1 then
      needs[row.submission] = needs[row.submission] or queue.unmet_need(store, row.submission) or {}
      return "after job " .. (needs[row.submission].id or "?")
    elseif by_id[row.id] or not fronts[1] then
      return row.reason or "next to start"
    end
    return "behind job " .. (firsts[row.line] or fronts[#fronts]).id
  end
end

---@param value number?
---@return number?
local function to_tenths(value) return value and math.floor(value * 10 + 0.5) / 10 end

---@param store cudev.Store
---@param rows table[] They are changed.
---@return table[] rows Each is now a Job, with more fields.
function history.complete(store, rows)
  local reason_of = reasons(store)
  for _, row in ipairs(rows) do
    row.command, row.gpus = store:decode(row.command), row.gpus and tables.split(row.gpus --[[@as string]])
    row.mean_utilization, row.energy = to_tenths(row.mean_utilization), to_tenths(row.energy)
    if row.has_log == 1 then
      row.log = store:log_of(row.id)
    end
    if row.state == "queued" then
      row.reason = reason_of(row)
    elseif row.state == "running" and not store:is_locked(row.id) then
      row.reason = "its keeper has gone, so its outcome will not be known"
    end
  end
  return rows
end

---@param store cudev.Store
---@param most integer
---@return table[] rows Complete ones: the running jobs, then the queued ones in their order.
---@return integer count Of all such jobs.
function history.unfinished(store, most)
  local rows = history.select(store, "state = 'running'")
  local queued =
    history.select(store, "jobs.id IN (SELECT id FROM jobs WHERE state = 'queued' ORDER BY position LIMIT ?)", most)
  table.sort(queued, function(a, b) return a.position < b.position end)
  local count = #rows + store:value("SELECT count(*) FROM jobs WHERE state = 'queued'")
  return history.complete(store, tables.joined(rows, queued)), count
end

---@param row table A complete one.
---@return cudev.Job
function history.job_of(row)
  local job = {}
  for _, field in ipairs(history.FIELDS) do
    job[field] = row[field]
  end
  for _, field in ipairs({ "submitted", "started", "ended" }) do
    job[field] = job[field] and math.floor(job[field])
  end
  return job
end

---Deletes the logs and the environments of those among these jobs that have ended.
---@param store cudev.Store
---@param condition string SQL.
---@param ... any
---@return integer count
function history.clear(store, condition, ...)
  local values = table.pack(...)
  return store:transaction(function()
    local sql = "ended NOT NULL AND (has_log OR submission NOT NULL) AND (%s)"
    local rows = history.select(store, sql:format(condition), table.unpack(values, 1, values.n))
    for _, row in ipairs(rows) do
      os.remove(store:log_of(row.id)) -- first, since the disk may be too full for the rest
    end
    store:run("UPDATE jobs SET has_log = 0, submission = NULL WHERE id IN ?", tables.pluck(rows, "id"))
    queue.drop_unused(store, tables.pluck(rows, "submission"))
    return #rows
  end)
end

return history
