-- The tries of a store: one for each time that a job has started, with its outcome and what it used. All that changes
-- them is for a transaction.

local queue = require("cudev.store.queue")

local tries = {}

---@class cudev.Outcome
---@field state "done"|"failed"|"cancelled"|"lost"|"ended"|"preempted"
---@field reason string?
---@field exit integer?
---@field signal integer?

---@class cudev.Use
---@field seen number When it was last known to run.
---@field peak_memory integer?
---@field mean_utilization number?
---@field idle_seconds number?
---@field energy number?
---@field paused number? Seconds.
---@field pauses integer?
---@field lent number? Those of the seconds in which it was asleep.

---@param store cudev.Store
---@param id integer
---@param brief cudev.Brief
local function add(store, id, brief)
  local record, folder = brief.record, brief.folders[#brief.folders]
  local sql = [[INSERT INTO tries (job, lease, record, gpus, labels, weight, is_counted, queued, started, seen,
    within) SELECT id, ?, ?, ?, ?, ?, ?, queued, ?, ?, ? FROM jobs WHERE id = ?]]
  local path, uuids, start = folder and folder .. "/" .. record.file, table.concat(record.gpus, ","), record.since / 1e6
  local weight, within = #record.gpus * brief.fraction, record.within[#record.within]
  store:run(sql, record.id, path, uuids, brief.labels, weight, brief.is_counted, start, start, within, id)
  sql = [[UPDATE jobs SET state = 'running', reason = NULL, tries = tries + 1, last_try = last_insert_rowid(),
    has_log = line NOT NULL WHERE id = ?]]
  store:run(sql, id)
end

---@param store cudev.Store
---@param row cudev.Row
---@return boolean may_start False if the job has left the queue or changed since that row was read.
function tries.may_start(store, row)
  local sql =
    "SELECT id FROM jobs WHERE id = ? AND +state = 'queued' AND NOT is_blocked AND (request, command) = (?, ?)"
  return store:value(sql, row.id, row.request, row.command) ~= nil
end

---Marks a job as running, before it does, if it still may.
---@param store cudev.Store
---@param row cudev.Row
---@param brief cudev.Brief
---@return boolean may_run
function tries.start(store, row, brief)
  if not tries.may_start(store, row) then
    return false
  end
  add(store, row.id, brief)
  return true
end

---Adds a `cudev run`, unless an earlier keeper of it has.
---@param store cudev.Store
---@param brief cudev.Brief
---@return integer id
function tries.add_run(store, brief)
  local sql = "SELECT job FROM tries WHERE seen >= ? AND lease = ?"
  local id = store:value(sql, brief.record.since // 1000000, brief.record.id)
  if not id then
    local command, note = require("dkjson").encode(brief.command), brief.record.note
    sql =
      "INSERT INTO jobs (state, command, note, cwd, submitted, queued, request) VALUES ('running', ?, ?, ?, ?, ?, ?)"
    store:run(sql, command, note, brief.cwd, brief.asked, brief.asked, brief.request)
    id = store:last_id()
    add(store, id, brief)
  end
  return id
end

---@param store cudev.Store
---@return { job: integer, lease: string, record: string? }[]
function tries.running(store)
  return store:run("SELECT job, lease, record FROM jobs JOIN tries ON tries.id = last_try WHERE state = 'running'")
end

---@param store cudev.Store
---@param id integer
---@param lease string
---@return table? job If it is still running under that lease.
local function current(store, id, lease)
  local sql = [[SELECT last_try, retries, is_cancelled FROM jobs JOIN tries ON tries.id = last_try
    WHERE jobs.id = ? AND +state = 'running' AND lease = ?]]
  return store:run(sql, id, lease)[1]
end

---@param store cudev.Store
---@param id integer
---@param lease string
---@param use cudev.Use
function tries.save_use(store, id, lease, use)
  local sql = [[UPDATE tries SET seen = max(started, ?), peak_memory = ?, mean_utilization = ?, idle_seconds = ?,
    energy = ?, paused = ?, pauses = ?, lent = ? WHERE id = (SELECT last_try FROM jobs WHERE id = ?) AND lease = ?]]
  store:run(
    sql,
    use.seen,
    use.peak_memory,
    use.mean_utilization,
    use.idle_seconds,
    use.energy,
    use.paused,
    use.pauses,
    use.lent,
    id,
    lease
  )
end

---Doing it twice is harmless.
---@param store cudev.Store
---@param id integer
---@param lease string
---@param outcome cudev.Outcome
---@param use cudev.Use?
function tries.finish(store, id, lease, outcome, use)
  local job = current(store, id, lease)
  if not job then
    return
  elseif use then
    tries.save_use(store, id, lease, use)
  end
  if job.is_cancelled == 1 and outcome.state ~= "done" and outcome.state ~= "cancelled" then
    outcome = { state = "cancelled", exit = outcome.exit, signal = outcome.signal }
  end
  local sql = "UPDATE tries SET outcome = ?, exit = ?, signal = ? WHERE id = ?"
  store:run(sql, outcome.state, outcome.exit, outcome.signal, job.last_try)
  if outcome.state == "preempted" then -- in its old place, and with no --wait, which it has had
    store:run(
      "UPDATE jobs SET state = 'queued', last_try = NULL, gives_up = NULL, queued = ? WHERE id = ?",
      use and use.seen,
      id
    )
  elseif outcome.state == "failed" and job.retries > 0 then
    store:run("UPDATE jobs SET retries = retries - 1 WHERE id = ?", id)
    queue.put_back(store, { id })
  else
    queue.conclude(store, { id }, outcome.state, outcome.reason)
  end
end

---For a job that was marked as running, and is known not to have started. It keeps its place.
---@param store cudev.Store
---@param id integer
---@param lease string
function tries.undo(store, id, lease)
  local job = current(store, id, lease)
  if job then
    store:run("DELETE FROM tries WHERE id = ?", job.last_try)
    store:run("UPDATE jobs SET state = 'queued', tries = tries - 1, last_try = NULL WHERE id = ?", id)
  end
  if job and job.is_cancelled == 1 then
    queue.conclude(store, { id }, "cancelled")
  end
end

return tries
