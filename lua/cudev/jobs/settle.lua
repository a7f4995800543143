-- Records the jobs that have ended, from their job files. Any of a user's processes may, and several jobs take one
-- transaction. It also finds those that lack their shim and keeper.

local Members = require("cudev.jobs.members")
local job_file = require("cudev.jobs.job_file")
local ledger = require("cudev.lease.ledger")
local processes = require("cudev.util.processes")
local system = require("cudev.core").system
local tables = require("cudev.util.tables")
local tries = require("cudev.store.tries")

local settle = {}

local LOST = { state = "lost", reason = "its shim was killed, or the machine restarted" }

---@param try { lease: string?, record: string? }
---@return cudev.Record? lease While it is held.
function settle.record_of(try) return ledger.find_in(ledger.folders_of(try.record or "")) end

---@param try { lease: string?, record: string? }
---@return cudev.Record? lease While it is held; or what will find its processes, while one is left.
function settle.lease_of(try)
  ---@type any
  local ended = { id = try.lease, file = (try.record or ""):match("[^/]+$") or try.lease }
  local record = settle.record_of(try)
  if record or (try.lease and Members.of(ended):are_any_left()) then
    return record or ended
  end
end

---@param brief cudev.Brief
---@param shim cudev.ShimNotes?
---@param keeper cudev.KeeperNotes?
---@return cudev.Outcome
function settle.outcome_of(brief, shim, keeper)
  local outcome = { state = "failed", reason = keeper and keeper.reason }
  local has_status = shim and shim.ended > 0
  if shim and has_status and shim.status < 0 then
    outcome.signal = -shim.status
  elseif shim and has_status then
    outcome.exit = shim.status
  end
  if keeper and keeper.is_cancelled then
    outcome.state, outcome.reason = "cancelled", keeper.cancelled_by and "cancelled by " .. keeper.cancelled_by
  elseif keeper and keeper.is_preempted then
    outcome.state = "preempted"
  elseif not brief.job then
    outcome.state = "ended"
  elseif shim and shim.error ~= "" then
    local cause = require("cudev.jobs.programs").flaw(brief.command[1], brief.cwd) or shim.error
    outcome.reason = ("cannot run %s: %s"):format(brief.command[1], cause)
  elseif not has_status and not outcome.reason then
    return LOST
  elseif outcome.exit == 0 and not outcome.reason then
    outcome.state = "done"
  end
  return outcome
end

---@param brief cudev.Brief
---@param shim cudev.ShimNotes?
---@param keeper cudev.KeeperNotes?
---@return cudev.Use
function settle.use_of(brief, shim, keeper)
  local usage = keeper and keeper.usage or {}
  local last = math.max(usage.sampled_at or brief.clock, shim and shim.ended or 0, keeper and keeper.since or 0)
  local placement, use = keeper and keeper.placement, tables.merge(usage)
  if placement then
    local absence = require("cudev.jobs.keeper.absence")
    last = math.max(last, placement.since)
    use.paused, use.pauses, use.lent = absence.paused(placement, last), placement.pauses, absence.lent(placement, last)
  end
  use.seen = brief.record.since / 1e6 + (last - brief.clock)
  return use
end

---A job that has lost both gets new ones, which keep its limit. Its exit status and its further output are gone.
---@param store cudev.Store
---@param file file*
---@param brief cudev.Brief
local function supervise(store, file, brief)
  local lock <close>, shim = store:lock(brief.job), require("cudev.jobs.shim")
  local log <close> = io.open(store:log_of(brief.job), "a")
  if lock then
    local descriptors = { [shim.JOB_FILE] = file, [shim.LOG] = log, [shim.LOCK] = lock }
    local variables, call = require("cudev.jobs.launch").outside_variables(), { "cudev.jobs.keeper", brief.record.id }
    shim.start({ mode = "hold", variables = variables, call = call, descriptors = descriptors })
  end
end

---@class cudev.Ending
---@field try table
---@field outcome cudev.Outcome? nil if it never started.
---@field use cudev.Use?
---@field lost integer? Bytes of its output.
---@field account string?

---@param store cudev.Store
---@param try table One whose lock nobody has.
---@param may_supervise boolean?
---@return cudev.Ending? ending nil if it goes on.
local function ending_of(store, try, may_supervise)
  local file <close> = io.open(job_file.path(store.folder, try.job), "r+")
  local brief = file and job_file.brief(file)
  if not (file and brief and brief.record.id == try.lease) then
    return not settle.lease_of(try) and { try = try, outcome = LOST } or nil
  end
  local shim, keeper = job_file.shim_notes(file), job_file.keeper_notes(file)
  local is_over = (shim and shim.is_released) or (keeper and keeper.state == "over")
  if brief.boot == processes.boot() and not shim then
    return { try = try, account = brief.account }
  elseif brief.boot == processes.boot() and not is_over and settle.lease_of(try) then
    if may_supervise then
      supervise(store, file, brief)
    end
    return nil
  end
  local outcome, use = settle.outcome_of(brief, shim, keeper), settle.use_of(brief, shim, keeper)
  return { try = try, outcome = outcome, use = use, lost = shim and shim.lost, account = brief.account }
end

---@param store cudev.Store
---@param ending cudev.Ending
local function record(store, ending)
  if not ending.outcome then
    return tries.undo(store, ending.try.job, ending.try.lease)
  end
  tries.finish(store, ending.try.job, ending.try.lease, ending.outcome, ending.use)
  local log <close> = (ending.lost or 0) > 0 and io.open(store:log_of(ending.try.job), "a")
  if log and log:write(("\ncudev: %d bytes of output were lost here, for want of room\n"):format(ending.lost)) then
    ending.lost = not log:flush() and ending.lost or nil
  end
end

---@param store cudev.Store
---@param running table<integer, true>
local function remove_job_files(store, running)
  for _, name in ipairs(system.list_folder(store.folder .. "/running") or {}) do
    local id = math.tointeger(tonumber(name))
    local lock <close> = id and not running[id] and store:lock(id)
    if id and lock and not tables.find(tries.running(store), function(try) return try.job == id end) then
      os.remove(job_file.path(store.folder, id))
    end
  end
end

---@param store cudev.Store
---@param may_supervise boolean? Whether this process is a Lua interpreter, which can start a keeper.
function settle.all(store, may_supervise)
  local endings, running = {}, {}
  for _, try in ipairs(tries.running(store)) do
    local ending = not store:is_locked(try.job) and ending_of(store, try, may_supervise)
    if ending then
      table.insert(endings, ending)
    else
      running[try.job] = true
    end
  end
  if endings[1] then
    store:urgent_transaction(function()
      for _, ending in ipairs(endings) do
        record(store, ending)
      end
    end)
  end
  for _, ending in ipairs(endings) do
    settle.record_of(ending.try) -- reading removes a dead record
    os.remove(ending.account or "")
  end
  remove_job_files(store, running)
end

return settle
