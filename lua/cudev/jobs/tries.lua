-- The tries of a store: one for each time that a job has started, with its outcome and what it used.

local core = require("cudev.core")
local queue = require("cudev.jobs.queue")
local records = require("cudev.lease.records")

local system = core.system
local tries = {}

---@class cudev.Outcome
---@field state "done"|"failed"|"cancelled"|"lost"|"ended"
---@field reason string?
---@field exit integer?
---@field signal integer?

---@param store cudev.Store
---@param id integer
---@param brief cudev.Brief
local function add(store, id, brief)
  local record, folder = brief.record, brief.folders[#brief.folders]
  local sql = [[INSERT INTO tries (job, lease, record, gpus, labels, weight, is_counted, queued, started, seen)
    SELECT id, ?, ?, ?, ?, ?, ?, queued, ?, ? FROM jobs WHERE id = ?]]
  local path, uuids, start = folder and folder .. "/" .. record.file, table.concat(record.gpus, ","), record.since / 1e6
  store:run(
    sql,
    record.id,
    path,
    uuids,
    brief.labels,
    #record.gpus * brief.fraction,
    brief.is_counted,
    start,
    start,
    id
  )
  sql = [[UPDATE jobs SET state = 'running', reason = NULL, awaits = NULL, tries = tries + 1, last_try = ?,
    has_log = line NOT NULL WHERE id = ?]]
  store:run(sql, store:last_id(), id)
end

---Marks a queued job as running, before it does, unless its place in the queue has changed.
---@param store cudev.Store
---@param front cudev.Front
---@param brief cudev.Brief
---@return boolean may_run
function tries.start(store, front, brief)
  return store:transaction(function()
    local now = queue.front(store, front.id)
    if not now or now.behind ~= front.behind then
      return false
    end
    add(store, front.id, brief)
    return true
  end)
end

---Adds a `cudev run`, with this process as its keeper.
---@param store cudev.Store
---@param brief cudev.Brief
---@return integer id
function tries.add_run(store, brief)
  return store:transaction(function()
    local sql = "INSERT INTO jobs (state, command, note, cwd, submitted, queued) VALUES ('running', ?, ?, ?, ?, ?)"
    store:run(
      sql,
      require("dkjson").encode(brief.command),
      brief.record.note,
      brief.cwd,
      brief.asked / 1e6,
      brief.asked / 1e6
    )
    local id = store:last_id()
    store:lock(id)
    add(store, id, brief)
    return id
  end)
end

local LAST_TRY = " WHERE id = (SELECT last_try FROM jobs WHERE id = ?)"

---@param store cudev.Store
---@param id integer
---@param usage cudev.Usage
function tries.save_use(store, id, usage)
  local sql = "UPDATE tries SET seen = ?, peak_memory = ?, mean_utilization = ?, idle_seconds = ?, energy = ?"
  local seen = usage.ended or system.wall_clock()
  store:run(sql .. LAST_TRY, seen, usage.peak_memory, usage.mean_utilization, usage.idle_seconds, usage.energy, id)
end

---@param store cudev.Store
---@param id integer
---@param outcome cudev.Outcome
local function conclude(store, id, outcome)
  local job = store:run("SELECT retries, is_cancelled FROM jobs WHERE id = ?", id)[1]
  if job.is_cancelled == 1 and outcome.state ~= "done" then
    outcome = { state = "cancelled", exit = outcome.exit, signal = outcome.signal }
  end
  store:run(
    "UPDATE tries SET outcome = ?, exit = ?, signal = ?" .. LAST_TRY,
    outcome.state,
    outcome.exit,
    outcome.signal,
    id
  )
  if outcome.state == "failed" and job.retries > 0 then
    store:run("UPDATE jobs SET retries = retries - 1 WHERE id = ?", id)
    queue.put_back(store, { id })
  else
    queue.conclude(store, { id }, outcome.state, outcome.reason)
  end
end

---@param store cudev.Store
---@param id integer
---@param outcome cudev.Outcome
---@param usage cudev.Usage
function tries.finish(store, id, outcome, usage)
  store:transaction(function()
    tries.save_use(store, id, usage)
    conclude(store, id, outcome)
  end)
end

---@param try { lease: string?, record: string? }
---@return cudev.Record? lease While it is held; or what will find its processes, while one is left.
function tries.lease_of(try)
  local folder, name = (try.record or ""):match("^(.*)/(.*)$")
  local stored = folder and core.read_record(folder, name)
  if stored then
    return records.decode(stored)
  end
  ---@type any
  local ended = { id = try.lease, file = name or try.lease }
  if try.lease and require("cudev.jobs.members").of(ended):are_any_left() then
    return ended
  end
end

---@param store cudev.Store
---@return integer[] ids Of the jobs that are marked as running, and have no keeper, lease or process.
local function abandoned(store)
  local ids = {}
  for _, try in
    ipairs(store:run("SELECT job, lease, record FROM jobs JOIN tries ON tries.id = last_try WHERE state = 'running'"))
  do
    if not store:is_locked(try.job) and not tries.lease_of(try) then
      table.insert(ids, try.job)
    end
  end
  return ids
end

---@param store cudev.Store
function tries.mark_lost(store)
  if abandoned(store)[1] then
    store:transaction(function()
      for _, id in ipairs(abandoned(store)) do
        conclude(store, id, { state = "lost", reason = "its keeper was killed, or the machine restarted" })
      end
    end)
  end
end

return tries
