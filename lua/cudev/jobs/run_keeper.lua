-- The keeper of a `cudev run`. It holds the lease until the job has ended, since some jobs close the descriptors that
-- they inherit, and it adds the job to its user's history if it can.

local Keeper = require("cudev.jobs.keeper")
local Store = require("cudev.jobs.store")
local processes = require("cudev.util.processes")
local system = require("cudev.core").system

---The descriptors that launch.start_keeper gives it. The second is readable once the job has ended.
local BRIEF, JOB, ERRORS, FIRST_OF_LEASE = 3, 4, 5, 6
local POLL = 0.02

---@return cudev.Brief
local function read_brief()
  local chunks = {}
  repeat
    table.insert(chunks, system.read_once(BRIEF) or "")
  until chunks[#chunks] == ""
  return (require("dkjson").decode(table.concat(chunks)))
end

---@param keeper cudev.Keeper
---@param can_watch boolean
local function await_job(keeper, can_watch)
  if can_watch then
    repeat
    until keeper:wait(nil, JOB)
  else
    while processes.is_running({ pid = keeper.record.pid, started = keeper.record.pid_start }) do
      keeper:wait(POLL)
    end
  end
end

---@param _ string The lease's id, by which `cancel` finds this process.
---@param can_watch boolean False before Linux 5.3.
---@param lease_descriptors integer How many.
return function(_, can_watch, lease_descriptors)
  system.set_name("cudev-keeper")
  local brief = read_brief()
  local keeper = Keeper.new(brief, ERRORS)
  local has_folder, folder = pcall(Store.own_folder)
  system.enter_folder("/")

  ---@type cudev.Store, integer
  local store, id
  local function enter_history()
    assert(has_folder, folder)
    store = store or Store.open(folder)
    id = id or require("cudev.jobs.tries").add_run(store, brief)
  end
  function keeper.save()
    enter_history()
    require("cudev.jobs.tries").save_use(store, id, keeper.usage)
  end

  await_job(keeper, can_watch)
  -- What is left of the job may yet be told why it is ended, but a pipe's reader must not wait for that.
  local has_limit = brief.record.deadline or brief.account
  if not has_limit or select(3, system.inode_of("/proc/self/fd/" .. ERRORS)) == "pipe" then
    system.close(ERRORS)
    keeper.errors = -1
  end
  keeper:await_end_of_lease(function()
    for descriptor = FIRST_OF_LEASE, FIRST_OF_LEASE + lease_descriptors - 1 do
      system.close(descriptor)
    end
  end)
  pcall(function()
    local outcome = { state = "ended", reason = keeper.reason }
    if keeper.is_cancelled then
      outcome = { state = "cancelled" }
    end
    enter_history()
    require("cudev.jobs.tries").finish(store, id, outcome, keeper.usage)
  end)
  keeper:outlast_limits()
end
