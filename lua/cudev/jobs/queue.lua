-- The queued jobs of a store, and which of them may try to start.
--
-- Jobs that ask for the same form a line, and only the first of each line, its front, tries. A front may have only the
-- GPUs that no earlier front awaits. Until a front has looked at the machine, it awaits them all.

local dkjson = require("dkjson")
local failure = require("cudev.util.failure")
local system = require("cudev.core").system
local tables = require("cudev.util.tables")

local queue = {}

local MOST_FRONTS = 16

-- It steps through the index from one line to the next, so that the length of a line costs nothing.
local FRONTS = ([[WITH RECURSIVE lines (name) AS (SELECT min(line) FROM READY
    UNION ALL SELECT (SELECT min(line) FROM READY AND line > name) FROM lines WHERE name NOT NULL)
  SELECT id, line, queued, reason, awaits, awaits_behind FROM lines
  JOIN jobs ON id = (SELECT id FROM READY AND line = name ORDER BY position LIMIT 1)
  ORDER BY position LIMIT ?]]):gsub("READY", "jobs WHERE state = 'queued' AND is_blocked = 0")

---@class cudev.Front
---@field id integer
---@field line string
---@field queued number When.
---@field reason string?
---@field kept table<string, integer> The GPUs that earlier fronts await, and for which job.
---@field behind string The same, as text.
---@field awaits string? UUIDs; nil until it has looked from this place in the queue.

---@param store cudev.Store
---@return cudev.Front[] fronts In order, up to the first that has not looked.
function queue.fronts(store)
  local fronts, kept = {}, {}
  local rows = store:run(FRONTS, MOST_FRONTS)
  for _, front in ipairs(rows) do
    front.kept, front.behind = tables.merge(kept), table.concat(tables.keys(kept), ",")
    table.insert(fronts, front)
    if not front.awaits or front.awaits_behind ~= front.behind then
      front.awaits = nil
      break
    end
    for _, uuid in ipairs(tables.split(front.awaits)) do
      kept[uuid] = kept[uuid] or front.id
    end
  end
  return fronts
end

---@param store cudev.Store
---@param id integer
---@return cudev.Front?
function queue.front(store, id)
  return tables.find(queue.fronts(store), function(front) return front.id == id end)
end

---@param store cudev.Store
---@param front cudev.Front
---@param awaits string?
---@param reason string
function queue.note_waiting(store, front, awaits, reason)
  local sql = [[UPDATE jobs SET awaits = ?, awaits_behind = ?, reason = ? WHERE id = ? AND state = 'queued'
    AND (awaits, awaits_behind, reason) IS NOT (?, ?, ?)]]
  store:run(sql, awaits, front.behind, reason, front.id, awaits, front.behind, reason)
end

---@param store cudev.Store
---@return boolean
function queue.is_empty(store) return not store:value("SELECT id FROM jobs WHERE state = 'queued' LIMIT 1") end

---@param store cudev.Store
---@param submission integer
---@return { id: integer, state: string }? job One that it must run after and that is not done; a hopeless one first.
function queue.unmet_need(store, submission)
  local sql = [[SELECT id, state FROM needs JOIN jobs ON id = job WHERE needs.submission = ? AND state != 'done'
    ORDER BY state IN ('queued', 'running'), id LIMIT 1]]
  return store:run(sql, submission)[1]
end

---@param job { state: string }
---@return boolean
function queue.has_ended(job) return job.state ~= "queued" and job.state ~= "running" end

---Blocks, frees or cancels the queued jobs of some submissions, by the state of those that they must run after.
---@param store cudev.Store
---@param submissions integer[] It grows meanwhile.
local function review(store, submissions)
  for _, submission in ipairs(submissions) do
    local need, queued = queue.unmet_need(store, submission), " WHERE submission = ? AND +state = 'queued'"
    if need and queue.has_ended(need) then
      local later =
        store:run("SELECT submission FROM needs WHERE job IN (SELECT id FROM jobs" .. queued .. ")", submission)
      local sql, reason = "UPDATE jobs SET state = 'cancelled', ended = ?, reason = ?", "job %d did not succeed"
      store:run(sql .. queued, system.wall_clock(), reason:format(need.id), submission)
      table.move(tables.pluck(later, "submission"), 1, #later, #submissions + 1, submissions)
    else
      store:run("UPDATE jobs SET is_blocked = ?" .. queued, need ~= nil, submission)
    end
  end
end

---Forgets the environment and the options of each of these submissions that no job needs any more.
---@param store cudev.Store
---@param submissions integer[]
function queue.drop_unused(store, submissions)
  local unused = "IN ? AND NOT EXISTS (SELECT 1 FROM jobs WHERE jobs.submission = %s)"
  store:run("DELETE FROM submissions WHERE id " .. unused:format("submissions.id"), submissions)
  store:run("DELETE FROM needs WHERE submission " .. unused:format("needs.submission"), submissions)
end

---Gives some jobs their last state. It is for a transaction.
---@param store cudev.Store
---@param ids integer[]
---@param state string
---@param reason string?
function queue.conclude(store, ids, state, reason)
  store:run("UPDATE jobs SET state = ?, reason = ?, ended = ? WHERE id IN ?", state, reason, system.wall_clock(), ids)
  review(store, tables.pluck(store:run("SELECT DISTINCT submission FROM needs WHERE job IN ?", ids), "submission"))
  if state == "done" then
    local submissions = tables.pluck(store:run("SELECT submission FROM jobs WHERE id IN ?", ids), "submission")
    store:run("UPDATE jobs SET submission = NULL WHERE id IN ?", ids)
    queue.drop_unused(store, submissions)
  end
end

---@param store cudev.Store
---@param count integer
---@param is_first boolean?
---@return integer position For the first of so many jobs that join the queue.
local function next_position(store, count, is_first)
  if is_first then
    return (store:value("SELECT min(position) FROM jobs WHERE state = 'queued'") or 0) - count
  end
  return (store:value("SELECT max(position) FROM jobs WHERE state = 'queued'") or 0) + 1
end

---Queues ended jobs again, under their numbers. It is for a transaction.
---@param store cudev.Store
---@param ids integer[]
---@param is_first boolean?
function queue.put_back(store, ids, is_first)
  local first, now = next_position(store, #ids, is_first), system.wall_clock()
  for offset, id in ipairs(ids) do
    local sql = [[UPDATE jobs SET state = 'queued', position = ?, queued = ?, ended = NULL, reason = NULL,
      last_try = NULL, awaits = NULL, is_cancelled = 0 WHERE id = ?]]
    store:run(sql, first + offset - 1, now, id)
  end
  review(store, tables.pluck(store:run("SELECT DISTINCT submission FROM jobs WHERE id IN ?", ids), "submission"))
end

---Jobs that were submitted together.
---@class cudev.Submission
---@field commands string[][]
---@field options table Those of `run`.
---@field environment table<string, string>
---@field umask integer
---@field cwd string
---@field machine string? A bundled one's name, or JSON.
---@field line string
---@field after integer[]
---@field retries integer
---@field is_first boolean?

---@param store cudev.Store
---@param after integer[]
local function check_needs(store, after)
  local jobs = require("cudev.jobs.history").find(store, after)
  local run = tables.find(jobs, function(job) return not job.line end)
  if run then
    failure.raise("BAD_INPUT", "job %d is a cudev run, so nobody sees whether it succeeds", run.id)
  end
end

---Adds all of them, or none.
---@param store cudev.Store
---@param new cudev.Submission
---@return integer[] ids
function queue.add(store, new)
  local options, variables = require("cudev.util.json").encode(new.options, {}, true), dkjson.encode(new.environment)
  local rows = {}
  for position, command in ipairs(new.commands) do
    rows[position] = { dkjson.encode(command), position - 1 }
  end
  return store:transaction(function()
    check_needs(store, new.after)
    store:run(
      "INSERT INTO submissions VALUES (NULL, ?, ?, ?, ?, ?)",
      options,
      variables,
      new.umask,
      new.machine,
      new.retries
    )
    local submission, now = store:last_id(), system.wall_clock()
    store:run("INSERT INTO needs SELECT ?, id FROM jobs WHERE id IN ?", submission, new.after)
    local sql = [[INSERT INTO jobs (state, command, position, note, cwd, submitted, queued, submission, retries, line)
      SELECT 'queued', column1, ? + column2, ?, ?, ?, ?, ?, ?, ? FROM (VALUES %s)]]
    local first = next_position(store, #rows, new.is_first)
    store:run(
      sql:format(("?"):rep(#rows, ",")),
      first,
      new.options.note,
      new.cwd,
      now,
      now,
      submission,
      new.retries,
      new.line,
      table.unpack(rows)
    )
    review(store, { submission })
    return tables.pluck(store:run("SELECT id FROM jobs WHERE submission = ? ORDER BY id", submission), "id")
  end)
end

return queue
