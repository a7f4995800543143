-- What the commands for jobs share.

local console = require("cudev.cli.console")
local failure = require("cudev.util.failure")
local ledger = require("cudev.lease.ledger")
local system = require("cudev.core").system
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

---@param store cudev.Store
---@param work function
---@return any result
function job_commands.write(store, work)
  system.catch_signals(require("cudev.util.processes").SIGNALS.TSTP) -- Ctrl-Z would keep the store locked
  return store:transaction(work)
end

---@param words string[]
---@return integer[] ids A range ends at the last job.
function job_commands.ids(words)
  local last
  local function clipped(from, to)
    last = last or require("cudev.store.history").own_last_id()
    return tonumber(from) <= last and tonumber(to) > last and from .. "-" .. last or nil
  end
  words = tables.map(words, function(word) return (word:gsub("%f[%d](%d+)%-(%d+)", clipped)) end)
  local ids, cause = require("cudev.pick.options").job_numbers(words)
  return failure.check(ids, cause, "USAGE")
end

---@param word string
---@return boolean
function job_commands.names_lease(word) return #word == 12 and word:find("^%x+$") ~= nil end

---@param id string
---@param of_anyone boolean?
---@return cudev.Record
function job_commands.own_lease(id, of_anyone)
  local lease = tables.find(
    ledger.read(),
    function(record) return record.id == id:lower() and record.kind ~= "claim" end
  )
  if not lease then
    failure.raise("BAD_INPUT", "there is no lease %s", id)
  elseif lease.kind == "reservation" then
    failure.raise("BAD_INPUT", "%s is a reservation; end it with cudev release", id)
  elseif lease.uid ~= system.uid() and not of_anyone then
    failure.raise("BAD_INPUT", "the lease %s is %s's", id, system.user_name(lease.uid))
  end
  return lease --[[@as cudev.Record]]
end

---While a holder waits for jobs, those go before the requests that wait for that holder.
---@param store cudev.Store
---@param ids integer[]
---@return table? guard
function job_commands.await_as_holder(store, ids)
  local leases, queue = { os.getenv("CUDEV_LEASE") }, require("cudev.store.queue")
  local dispatch = require("cudev.jobs.dispatch")
  dispatch.publish(store)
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
