-- The keeper of a submitted job. It starts in that job's environment when the job is at the front of the queue, waits
-- for GPUs as `run` does, and then is the job's parent. If it cannot go on waiting it just ends: the dispatcher starts
-- another.

local Keeper = require("cudev.jobs.keeper")
local Store = require("cudev.jobs.store")
local dispatch = require("cudev.jobs.dispatch")
local environment = require("cudev.util.environment")
local failure = require("cudev.util.failure")
local launch = require("cudev.jobs.launch")
local processes = require("cudev.util.processes")
local queue = require("cudev.jobs.queue")
local system = require("cudev.core").system
local tables = require("cudev.util.tables")
local tries = require("cudev.jobs.tries")

local SIGNALS = processes.SIGNALS
local ENOENT, NOT_FOUND, CANNOT_RUN = 2, 127, 126

---@param store cudev.Store
---@param id integer
---@return table job
local function read_job(store, id)
  local sql = [[SELECT command, cwd, queued, tries, options, environment, umask, machine
    FROM jobs JOIN submissions ON submissions.id = submission WHERE jobs.id = ?]]
  local job = store:run(sql, id)[1]
  for _, column in ipairs({ "command", "options", "environment", "machine" }) do
    job[column] = job[column] and store:decode(job[column])
  end
  return job
end

---Enters the job's folder, and reads its options under the present rules.
---@param job table
---@return cudev.Request
local function request_of(job)
  local is_there, message = system.enter_folder(job.cwd)
  if not is_there then
    failure.raise("BAD_INPUT", "its folder cannot be entered: %s", message)
  end
  local ok, request = pcall(require("cudev.jobs.submit").request_for, job.options, job.command)
  if not ok then
    local problem = request --[[@as any]]
    if failure.is(problem) and not problem.is_of_settings then
      problem.code = "BAD_INPUT" -- a policy file that has gone, say, or a refusal by the rules
    end
    error(problem, 0)
  end
  request.is_unattended = true
  if job.options.wait then
    request.wait = math.max(job.queued + request.wait - system.wall_clock(), 1e-3)
  else
    request.wait = math.huge
  end
  return request
end

---@param front cudev.Front
---@return string? words Of the earliest job that keeps GPUs from it.
local function behind_whom(front)
  local first = front.kept[tables.split(front.behind)[1]]
  return first and "behind job " .. first
end

---@param store cudev.Store
---@param front cudev.Front
---@param job table
---@param signals integer
---@return cudev.Grant
local function await_gpus(store, front, job, signals)
  local request, has_waited = request_of(job), false
  function request.rules_out(gpu) return front.kept[gpu.uuid] and "kept for your job " .. front.kept[gpu.uuid] end
  function request.on_wait(decision, wanted)
    local now, awaits = queue.front(store, front.id), table.concat(tables.pluck(wanted, "uuid"), ",")
    if not now or now.behind ~= front.behind or system.await_readable(0, signals) or not store:exists() then
      failure.raise("MOVED", "its place in the queue has changed")
    end
    ---@cast now -nil
    local reason = behind_whom(front)
    if decision.awaited[1] or not reason then
      reason = require("cudev.pick.obstacles")(decision)
    end
    if now.awaits ~= awaits or now.reason ~= reason then
      pcall(queue.note_waiting, store, front, awaits, reason)
      dispatch.ring(store)
    end
    has_waited = true
  end
  local grant = require("cudev.pick").obtain(request)
  local entry <close> = grant.entry
  if has_waited then -- its folder may have been replaced meanwhile, or the rules changed
    local now = request_of(job)
    if now["for"] ~= request["for"] or now.max_held ~= request.max_held or now.least_cap ~= request.least_cap then
      failure.raise("MOVED", "the rules have changed")
    end
  end
  grant.entry = entry:keep()
  return grant
end

---@param store cudev.Store
---@param id integer
---@param reason string
local function fail_unstarted(store, id, reason)
  store:transaction(function()
    if store:value("SELECT state FROM jobs WHERE id = ?", id) == "queued" then
      queue.conclude(store, { id }, "failed", reason)
    end
  end)
end

local OWN_FAULTS = tables.set({ "BAD_INPUT", "USAGE", "UNSUPPORTED" })

---A fault of the job's own fails it. Any other may pass, so the job stays queued; and if later jobs would meet the same
---fault, it awaits every GPU and so keeps its turn.
---@param store cudev.Store
---@param front cudev.Front
---@param problem any
---@param is_late boolean Whether its own `wait` is over.
local function give_up(store, front, problem, is_late)
  if not failure.is(problem) then
    return fail_unstarted(store, front.id, tostring(problem))
  elseif problem.code == "MOVED" then
    return
  elseif OWN_FAULTS[problem.code] and not problem.is_of_settings then
    return fail_unstarted(store, front.id, problem.message)
  end
  local reason, awaits = problem.message:gsub("^after .-, ", ""), nil
  if problem.code == "NO_MATCH" then
    reason, awaits = behind_whom(front) or table.concat({ "no GPU could fit it now", problem.details[1] }, ": "), ""
  elseif problem.code == "IO" and not problem.is_of_settings then
    awaits = "" -- its own ledger, say
  end
  if is_late then
    fail_unstarted(store, front.id, "it could not start within its --wait: " .. reason)
  else
    queue.note_waiting(store, front, awaits, reason)
  end
end

---@param store cudev.Store
---@param id integer
---@return file*
local function open_log(store, id)
  failure.check(system.make_private("folder", store.folder .. "/logs"))
  failure.check(system.make_private("file", store:log_of(id)))
  return failure.check(io.open(store:log_of(id), "a"))
end

---@param status integer Negative for a signal.
---@param keeper cudev.Keeper
---@return cudev.Outcome
local function outcome_of(status, keeper)
  local outcome = { state = "failed", reason = keeper.reason }
  if status < 0 then
    outcome.signal = -status
  else
    outcome.exit = status
  end
  if keeper.is_cancelled then
    outcome.state, outcome.reason = "cancelled", nil
  elseif status == 0 and not keeper.reason then
    outcome.state = "done"
  end
  return outcome
end

---@param keeper cudev.Keeper
---@param job table
---@param prepared cudev.Launch
---@param entry cudev.Entry
---@return cudev.Outcome
local function run(keeper, job, prepared, entry)
  local log, status = keeper.errors, nil
  local variables = tables.merge(job.environment, prepared.variables, { CUDEV_JOB = os.getenv("CUDEV_JOB") })
  local descriptors = { -1, log, log, -1, -1, -1, -1, -1, -1, -1 } -- a shell's redirections would close those up to 9
  descriptors = tables.joined(descriptors, entry:descriptors())
  system.adopt_orphans()
  system.set_umask(job.umask)
  local pid, message, errno =
    system.spawn("session", prepared.words[1], prepared.words, environment.entries(variables), descriptors)
  system.enter_folder("/")
  if not pid then
    status, keeper.reason = CANNOT_RUN, "cannot run " .. message
    if errno == ENOENT then
      status = NOT_FOUND
    end
  end
  function keeper.reap()
    repeat
      local ended, its_status = system.reap()
      if ended == pid then
        status = its_status
      end
    until (ended or 0) == 0
  end
  while not status do
    keeper:wait()
  end
  keeper:await_end_of_lease(function() entry:leave() end)
  return outcome_of(status, keeper)
end

---Tries until it works, as on a disk that is full for a while. Meanwhile the job is shown as running.
---@param store cudev.Store
---@param id integer
---@param outcome cudev.Outcome
---@param keeper cudev.Keeper
---@param signals integer
local function record_outcome(store, id, outcome, keeper, signals)
  repeat
    local ok, problem = pcall(tries.finish, store, id, outcome, keeper.usage)
  until ok or not failure.is(problem, "IO") or not store:exists() or system.await_readable(1, signals)
end

---@param store cudev.Store
---@param front cudev.Front
---@param job table
---@return cudev.Keeper? keeper nil if the job did not start.
local function keep(store, front, job)
  local signals = assert(system.catch_signals(SIGNALS.TERM))
  if job.machine then
    require("cudev.machine.replay").use(job.machine)
  end
  local grant = await_gpus(store, front, job, signals)
  local entry <close> = grant.entry
  local prepared = launch.prepare(grant, job.command, job.options.format == "uuid")
  local account = prepared.brief.account
  local _ <close> = setmetatable({}, { __close = function() os.remove(account or "") end })
  local keeper = Keeper.new(prepared.brief, open_log(store, front.id))
  if system.await_readable(0, signals) or not tries.start(store, front, prepared.brief) then
    return nil
  end
  account = nil
  dispatch.ring(store)
  if job.tries > 0 then
    system.write_if_ready(keeper.errors, ("cudev: try %d starts here\n"):format(job.tries + 1))
  end
  function keeper.save() tries.save_use(store, front.id, keeper.usage) end
  record_outcome(store, front.id, run(keeper, job, prepared, entry), keeper, signals)
  return keeper
end

---@param folder string The store's.
---@param id integer
return function(folder, id)
  system.set_name("cudev-keeper")
  local store = Store.open(folder)
  local front = store:lock(id) and queue.front(store, id)
  if not front then
    return
  end
  local job = read_job(store, id)
  local ok, result = pcall(keep, store, front, job)
  if not ok then
    local wait = require("cudev.util.units").duration(job.options.wait or "forever")
    pcall(give_up, store, front, result, system.wall_clock() >= job.queued + wait)
  end
  store:unlock()
  if ok and result and store:value("SELECT state FROM jobs WHERE id = ?", id) == "queued" then
    dispatch.wake(store) -- for its next try
  else
    dispatch.ring(store)
  end
  if ok and result then
    result:outlast_limits()
  end
end
