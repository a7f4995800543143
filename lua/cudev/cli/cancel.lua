local console = require("cudev.cli.console")
local failure = require("cudev.util.failure")
local history = require("cudev.store.history")
local job_commands = require("cudev.cli.job_commands")
local ledger = require("cudev.lease.ledger")
local ranges = require("cudev.util.ranges")
local system = require("cudev.core").system
local tables = require("cudev.util.tables")

---@param job table A running one's row.
---@return cudev.Target?
local function target_of(job)
  local lease = require("cudev.jobs.settle").lease_of(job)
  return lease and { lease = lease, folders = ledger.folders_of(job.record or "") }
end

---@param store cudev.Store
---@param jobs table[] Running ones.
local function await_records(store, jobs)
  local deadline = system.steady_clock() + 5
  for _, job in ipairs(jobs) do
    while store:is_locked(job.id) and system.steady_clock() < deadline do
      system.sleep(0.005)
    end
  end
  job_commands.tend(store)
  require("cudev.jobs.dispatch").await_rounds(store)
end

---Marks them first, so that none starts on a GPU that another gives up. Those that run are ended even if that fails.
---@param store cudev.Store
---@param ids integer[]? nil for all.
---@return table[] jobs Those that had not ended.
---@return table[] running
---@return cudev.Failure? problem
local function mark(store, ids)
  local jobs = history.to_cancel(store, ids)
  local _, problem = failure.catch(require("cudev.store.queue").cancel, store, tables.pluck(jobs, "id"))
  local now = history.to_cancel(store, tables.pluck(jobs, "id"))
  return jobs, tables.filter(now, function(job) return job.state == "running" end), problem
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
    local leases = tables.map(tables.filter(args.ids, job_commands.names_lease), job_commands.own_lease)
    local ids = job_commands.ids(tables.filter(args.ids, function(word) return not job_commands.names_lease(word) end))
    local names, jobs, running, problem = tables.pluck(leases, "id"), {}, {}, nil
    local store <close> = (args.all or ids[1]) and job_commands.open()
    history.find(store, ids)
    if store then
      jobs, running, problem = mark(store, ids[1] and ids)
    end
    local targets = tables.map(leases, function(lease) return { lease = lease, folders = { ledger.folders() } } end)
    local left = require("cudev.jobs.cancel")(tables.joined(targets, tables.map(running, target_of)))
    if store then
      await_records(store, running)
    end
    if problem and #running < #jobs then
      error(problem, 0)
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
