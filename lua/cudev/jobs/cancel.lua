-- Ends the processes of leases: through their keepers, or by itself where a keeper has gone.

local Members = require("cudev.jobs.members")
local processes = require("cudev.util.processes")
local records = require("cudev.lease.records")
local system = require("cudev.core").system
local tables = require("cudev.util.tables")

local POLL = 0.02
---Seconds after SIGKILL. A process may be stuck in the driver, or be another user's.
local LAST_WAIT = 10

---A submitted job's keeper took the lease itself. That of a `run` has the lease's id among its words.
---@param lease cudev.Record
---@return cudev.ProcessState? keeper Now told to end its job.
local function tell_keeper(lease)
  for _, pid in ipairs(processes.ids()) do
    local words = processes.read(pid, "cmdline") or ""
    local process = words:find("^cudev%-keeper%z") and processes.find(pid)
    if process then
      local is_maker = pid == records.local_pid(lease) and process.started == lease.pid_start
      if (is_maker or words:find('("' .. lease.id .. '"', 1, true)) and system.kill(pid, processes.SIGNALS.USR1) then
        return process
      end
    end
  end
end

---@param leases cudev.Record[]
---@return cudev.Record[] left Those that still have a process, after all has been tried.
return function(leases)
  local start = system.steady_clock()
  local endings = tables.map(leases, function(lease) return { lease = lease, keeper = tell_keeper(lease) } end)
  local function goes_on(ending)
    if ending.keeper and processes.is_running(ending.keeper) then
      return true
    elseif not ending.members then
      ending.members = Members.of(ending.lease)
      ending.members:terminate()
    elseif system.steady_clock() >= start + Members.GRACE then
      ending.members:kill()
    end
    return ending.members:are_any_left()
  end
  endings = tables.filter(endings, goes_on)
  while endings[1] and system.steady_clock() < start + Members.GRACE + LAST_WAIT do
    system.sleep(POLL)
    endings = tables.filter(endings, goes_on)
  end
  return tables.pluck(endings, "lease")
end
