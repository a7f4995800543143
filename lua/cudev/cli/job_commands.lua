-- What jobs, logs, cancel and retry share.

local console = require("cudev.cli.console")
local failure = require("cudev.util.failure")
local tables = require("cudev.util.tables")

local job_commands = {}

---Records the jobs that have ended, and sees to it that the queued ones go on.
---@param store cudev.Store
function job_commands.tend(store)
  local _, problem = failure.catch(require("cudev.jobs.settle").all, store, true)
  if problem and problem.code ~= "IO" then
    error(problem, 0)
  elseif problem then
    console.warn(tostring(problem)) -- a full disk can still be read, and cleared
  end
  require("cudev.jobs.dispatch").wake(store)
end

---@return cudev.Store? store nil if this user has none.
function job_commands.open()
  local store = require("cudev.jobs.open").existing()
  if store then
    job_commands.tend(store)
  end
  return store
end

---@param words string[]
---@return integer[]
function job_commands.ids(words)
  local ids, cause = require("cudev.pick.options").job_numbers(words)
  return failure.check(ids, cause, "USAGE")
end

---While a holder waits for jobs, those go before the requests that wait for that holder.
---@param store cudev.Store
---@param ids integer[]
---@return table? guard
function job_commands.await_as_holder(store, ids)
  local leases, queue = { os.getenv("CUDEV_LEASE") }, require("cudev.store.queue")
  local dispatch, ledger = require("cudev.jobs.dispatch"), require("cudev.lease.ledger")
  dispatch.await_rounds(store)
  for _, context in ipairs(require("cudev.store.waiting").contexts(store)) do
    local _ <close> = ledger.use((dispatch.notes(store, context) or {}).folders or {})
    local holdings = require("cudev.lease.holdings").new(ledger.read_if_possible(), true)
    leases = tables.joined(leases, holdings:around_this_process())
  end
  if not leases[1] then
    return nil
  end
  queue.set_awaited(store, ids, table.concat(tables.keys(tables.set(leases)), ","))
  dispatch.ring_all(store)
  return setmetatable({}, { __close = function() failure.catch(queue.set_awaited, store, ids, nil) end })
end

return job_commands
