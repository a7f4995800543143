local console = require("cudev.cli.console")
local failure = require("cudev.util.failure")
local history = require("cudev.jobs.history")
local job_commands = require("cudev.cli.job_commands")
local ledger = require("cudev.lease.ledger")
local queue = require("cudev.jobs.queue")
local ranges = require("cudev.util.ranges")
local system = require("cudev.core").system
local tables = require("cudev.util.tables")
local tries = require("cudev.jobs.tries")

---@param word string
---@return boolean
local function names_lease(word) return #word == 12 and word:find("^%x+$") ~= nil end

---@param id string
---@return cudev.Record
local function own_lease(id)
  local lease = tables.find(
    ledger.read(),
    function(record) return record.id == id:lower() and record.kind ~= "claim" end
  )
  if not lease then
    failure.raise("BAD_INPUT", "there is no lease %s", id)
  elseif lease.kind == "reservation" then
    failure.raise("BAD_INPUT", "%s is a reservation; end it with cudev release", id)
  elseif lease.uid ~= system.uid() then
    failure.raise("BAD_INPUT", "the lease %s is %s's", id, system.user_name(lease.uid))
  end
  return lease --[[@as cudev.Record]]
end

---Cancels the queued ones, and marks the running ones so that they are not tried again.
---@param store cudev.Store
---@param condition string
---@param ids integer[]
---@return table[] jobs Those that had not ended.
local function mark(store, condition, ids)
  return store:transaction(function()
    local jobs = history.select(store, "state IN ('queued', 'running') AND " .. condition, ids)
    local queued = tables.filter(jobs, function(job) return job.state == "queued" end)
    store:run("UPDATE jobs SET is_cancelled = 1 WHERE id IN ?", tables.pluck(jobs, "id"))
    queue.conclude(store, tables.pluck(queued, "id"), "cancelled")
    return jobs
  end)
end

---A job that was at the front of the queue has a keeper too, which stands in the ledger's queue until it notices.
---@param store cudev.Store
---@param jobs table[]
local function await_keepers(store, jobs)
  local deadline = system.steady_clock() + 5
  for _, job in ipairs(jobs) do
    while store:is_locked(job.id) and system.steady_clock() < deadline do
      system.sleep(0.01)
    end
  end
end

---@type cudev.Command
return {
  summary = "End jobs, queued or running, with all their processes.",
  examples = { "cudev cancel 3-9", "cudev cancel --all", "cudev cancel 3f2a9c81d004" },
  define = function(command)
    command:argument("ids", "Jobs' numbers or ranges, or the id of a lease of your run."):argname("ID"):args("*")
    command:flag("--all", "Every submitted job of yours that has not ended.")
  end,
  run = function(args)
    if (args.all ~= nil) == (args.ids[1] ~= nil) then
      failure.raise("USAGE", "name the jobs, or give --all (see cudev cancel --help)")
    end
    local leases = tables.map(tables.filter(args.ids, names_lease), own_lease)
    local ids = job_commands.ids(tables.filter(args.ids, function(word) return not names_lease(word) end))
    local names, jobs = tables.pluck(leases, "id"), {}
    local store <close> = (args.all or ids[1]) and job_commands.open()
    history.find(store, ids)
    if store and args.all then
      jobs = mark(store, "line NOT NULL", ids)
    elseif store then
      jobs = mark(store, "jobs.id IN ?", ids)
    end
    local left = require("cudev.jobs.cancel")(tables.joined(leases, tables.map(jobs, tries.lease_of)))
    if store then
      await_keepers(store, jobs)
      job_commands.tend(store)
    end
    if left[1] then
      console.note(("a process of the lease %s did not end, even on SIGKILL"):format(left[1].id))
      return 1
    elseif jobs[1] then
      table.insert(names, 1, ranges.format(tables.pluck(jobs, "id")))
    end
    if names[1] then
      console.note("cancelled " .. table.concat(names, ", "))
    else
      console.note("nothing was queued or running")
    end
  end,
}
