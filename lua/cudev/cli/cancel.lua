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
  require("cudev.jobs.dispatch").publish(store)
end

---Marks them first, so that none starts on a GPU that another gives up. Those that run are ended even if that fails.
---@param store cudev.Store
---@param ids integer[]? nil for all.
---@param only_queued boolean?
---@return table[] jobs Those that had not ended.
---@return table[] running
---@return cudev.Failure? problem
local function mark(store, ids, only_queued)
  local jobs = history.to_cancel(store, ids)
  local cancel = require("cudev.store.queue").cancel
  local _, problem = failure.catch(cancel, store, tables.pluck(jobs, "id"), { only_queued = only_queued })
  local running = tables.filter(
    history.to_cancel(store, tables.pluck(jobs, "id")),
    function(job) return job.state == "running" end
  )
  if not only_queued then
    return jobs, running, problem
  end
  local goes_on = tables.set(tables.pluck(running, "id"))
  return tables.filter(jobs, function(job) return not goes_on[job.id] end), {}, problem
end

---@return string
local function name_of_root()
  local user = require("cudev.util.environment").get("SUDO_USER")
  return user and ("root (sudo by %s)"):format(require("cudev.util.text").clip(user, 32)) or "root"
end

---@param leases cudev.Record[]
---@param more cudev.Target[]
---@return boolean have_ended
local function end_leases(leases, more)
  local targets = tables.map(leases, function(lease) return { lease = lease, folders = { ledger.folders() } } end)
  local is_anothers = tables.find(leases, function(lease) return lease.uid ~= system.uid() end)
  local left = require("cudev.jobs.cancel")(tables.joined(targets, more), is_anothers and name_of_root())
  if left[1] then
    console.note(("a process of the lease %s did not end, even on SIGKILL"):format(left[1].id))
  end
  return not left[1]
end

---@param user string
---@return integer status
local function cancel_user(user)
  if system.uid() ~= 0 then
    failure.raise("BAD_INPUT", "only root can cancel a user's jobs; --all is all of your own")
  end
  local had_any, are_gone = require("cudev.jobs.evict")(user, name_of_root())
  local leases = tables.filter(
    ledger.read(),
    function(record) return record.kind == "lease" and system.user_name(record.uid) == user end
  )
  local have_ended = end_leases(leases, {})
  if not are_gone then
    console.note(("some requests of %s's are still waiting"):format(user))
  elseif not (had_any or leases[1]) then
    failure.raise("NO_MATCH", "no user named %s has a job that waits or runs", user)
  else
    console.note(("cancelled all the jobs of %s; %d were running"):format(user, #leases))
  end
  return have_ended and are_gone and 0 or 1
end

---@type cudev.Command
return {
  summary = "End jobs, queued or running, with all their processes.",
  examples = {
    "cudev cancel 3-9",
    "cudev cancel --queued",
    "cudev cancel 3f2a9c81d004",
    "sudo cudev cancel --user NAME",
  },
  define = function(command)
    command
      :argument("ids", "Jobs' numbers, ranges or last; or a lease's id. Root may name anyone's.")
      :argname("ID")
      :args("*")
    command:flag("--all", "Every submitted job of yours that has not ended.")
    command:flag("--queued", "Only those that have not started; with no ID, all such.")
    command:option("--user", "For root: all the jobs of that user."):argname("NAME")
  end,
  run = function(args)
    local is_for_all = args.all or (args.queued and not args.ids[1])
    if args.user and not (is_for_all or args.ids[1]) then
      return cancel_user(args.user)
    elseif args.user or (is_for_all or false) == (args.ids[1] ~= nil) then
      failure.raise("USAGE", "name the jobs, or give one of --all, --queued and --user (see cudev cancel --help)")
    end
    local leases = tables.map(
      tables.filter(args.ids, job_commands.names_lease),
      function(id) return job_commands.own_lease(id, system.uid() == 0) end
    )
    if args.queued and leases[1] then
      failure.raise("USAGE", "--queued takes jobs' numbers, and %s is a lease", leases[1].id)
    end
    local ids = job_commands.ids(tables.filter(args.ids, function(word) return not job_commands.names_lease(word) end))
    local names, jobs, running, problem = tables.pluck(leases, "id"), {}, {}, nil
    local store <close> = (is_for_all or ids[1]) and job_commands.open()
    history.find(store, ids)
    if store then
      jobs, running, problem = mark(store, ids[1] and ids, args.queued)
    end
    local have_ended = end_leases(leases, tables.map(running, target_of))
    if store then
      await_records(store, running)
    end
    if problem and #running < #jobs then
      error(problem, 0)
    end
    if not have_ended then
      return 1
    elseif jobs[1] then
      table.insert(names, 1, ranges.format(tables.pluck(jobs, "id")))
    end
    if names[1] then
      console.note("cancelled " .. table.concat(names, ", "))
    else
      console.note(args.queued and "nothing was queued" or "nothing was queued or running")
    end
  end,
}
