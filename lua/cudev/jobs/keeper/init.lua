-- The keeper: it supervises one job, and decides nothing else. It watches the job's use, ends it at its limits or when
-- it is told to, and records it. Its shim starts another if it dies, which goes on from the notes in the job file.

local Idleness = require("cudev.jobs.keeper.idleness")
local KeptLease = require("cudev.jobs.keeper.lease")
local Members = require("cudev.jobs.members")
local Usage = require("cudev.jobs.keeper.usage")
local job_file = require("cudev.jobs.job_file")
local processes = require("cudev.util.processes")
local shim = require("cudev.jobs.shim")
local system = require("cudev.core").system
local units = require("cudev.util.units")

local SIGNALS = processes.SIGNALS

---What each event leads to, in each state. An event that a state does not name is ignored there.
local STATES = {
  -- The command runs.
  running = { finished = "lingering", failed = "ending", stopped = "ending" },
  -- The command has ended, and the job lasts for its other processes.
  lingering = { emptied = "over", stopped = "ending" },
  -- All its processes have had SIGTERM.
  ending = { emptied = "over", timed_out = "killing" },
  -- They get SIGKILL until they have gone.
  killing = { emptied = "over" },
  over = {},
}

---Seconds between two rounds; and the same at first, once the command has ended.
local TICK, QUICK_TICK = 0.5, 0.005
---For so long after the command, a process of its session counts as part of the job though it uses no GPU yet.
local STARTING_SECONDS = 60
---A job that dies of a SIGTERM from outside keeps its lease for so long. If that is a shutdown, none should start.
local SHUTDOWN_SECONDS = 2
local DRIVER_TIMEOUT, MOST_SECONDS_UNSAVED = 5, 30

---@class cudev.Keeper
---@field brief cudev.Brief
---@field notes cudev.KeeperNotes
---@field descriptors table<integer, integer>
---@field lease cudev.KeptLease
---@field members cudev.Members
---@field watch cudev.Watch?
---@field placement cudev.Placement? Of a job that may have to yield.
---@field idleness cudev.Idleness
---@field signals integer
---@field command_watch integer? Readable once the command has ended.
---@field has_seen_end boolean?
---@field has_heard_of_shutdown boolean?
---@field chores_at number By the steady clock, as are the next two.
---@field samples_at number
---@field saves_at number
---@field lock file*? The store's, for a `run`; with the next.
---@field locked_job integer?
local Keeper = {}
Keeper.__index = Keeper

---@param descriptors table<integer, integer>
---@return cudev.Keeper
function Keeper.new(descriptors)
  local brief, now = assert(job_file.brief(shim.JOB_FILE)), system.steady_clock()
  local self = setmetatable({ brief = brief, descriptors = descriptors }, Keeper)
  local record, earlier, of_shim =
    brief.record, job_file.keeper_notes(shim.JOB_FILE), job_file.shim_notes(shim.JOB_FILE)
  require("cudev.lease.ledger").use(brief.folders)
  local limit = record.deadline and (record.deadline - record.since) / 1e6
  self.notes = earlier or { state = "running", since = brief.clock, started = record.pid_start, limit = limit }
  self.notes.usage = Usage.new(brief, self.notes.usage)
  if of_shim then
    record.pid, record.parent = of_shim.pid > 0 and of_shim.pid or nil, of_shim.parent
    self.notes.started = self.notes.started
      or (of_shim.ended == 0 and (processes.find(of_shim.pid) or {}).started)
      or nil
    record.pid_start = self.notes.started
  end
  if of_shim and of_shim.is_released and self.notes.state ~= "over" then
    self.notes.state, self.notes.since = "over", of_shim.ended
  end
  self.lease, self.members = KeptLease.new(brief, descriptors), Members.of(record)
  if now - brief.clock < 2 and not earlier then
    self.members.floor = shim.own()
  end
  self.command_watch = self.members.known[record.pid] and not self.members.parent and system.watch(record.pid) or nil
  self.chores_at, self.samples_at, self.saves_at = now, now + TICK, now + TICK
  self.placement = record.server and require("cudev.jobs.keeper.placement").new(self)
  self.idleness = Idleness.new(self)
  self.signals = assert(system.catch_signals(SIGNALS.CHLD, SIGNALS.TERM))
  return self
end

---@param problem any
function Keeper:complain(problem)
  local who = "the keeper of " .. (self.brief.job and "job " .. self.brief.job or "the lease " .. self.brief.record.id)
  require("cudev.jobs.troubles").note(self.brief.store, who, problem)
end

---Nothing that fails in there may stop the keeper.
---@param work function
---@param ... any
---@return any result
function Keeper:try(work, ...)
  local ok, result = pcall(work, ...)
  if ok then
    return result
  end
  self:complain(result)
end

---@param seconds number
---@param ... integer|file*
function Keeper:sleep(seconds, ...)
  if system.await_readable(seconds, self.signals, ...) and processes.take_signals(self.signals)[SIGNALS.TERM] then
    self.has_heard_of_shutdown = true
  end
end

---@return boolean?
function Keeper:is_shut_down()
  self:sleep(0)
  return self.has_heard_of_shutdown
end

---@return number seconds Until the job's time limit.
function Keeper:time_left()
  local now, placement = system.steady_clock(), self.notes.placement
  local stopped = placement and require("cudev.jobs.keeper.absence").stopped(placement, now) or 0
  return self.brief.clock + (self.notes.limit or math.huge) + stopped - now
end

---The one place where its state becomes known: to a keeper that takes over, and in the ledger to everyone.
function Keeper:publish()
  local notes, record = self.notes, self.brief.record
  job_file.save(shim.JOB_FILE, notes)
  local offset = system.wall_clock() - system.steady_clock()
  local function on_the_wall(time, published) -- it follows a step of the wall clock, and not its jitter
    local microseconds = time and math.floor((time + offset) * 1e6) or 0
    return math.abs(microseconds - (published or 0)) < 1e6 and published or microseconds
  end
  local values = {
    state = notes.state,
    pid_start = notes.started or 0,
    priority = notes.priority,
    new_note = notes.note,
    deadline = on_the_wall(notes.limit and system.steady_clock() + self:time_left(), record.deadline),
    idle_since = on_the_wall(notes.usage.idle_since, record.idle_since),
  }
  if self.placement then
    self.placement:describe(values)
  end
  self.lease:publish(values)
end

---@param line string
function Keeper:say(line)
  if self.descriptors[shim.LOG] then
    system.write_if_ready(shim.LOG, ("cudev: %s\n"):format(line))
  end
end

---@param signal integer
local function signal_shim(signal)
  local pid = shim.own()
  if pid then
    system.kill(pid, signal)
  end
end

---What is left of a `run` may yet be told why it is ended, but a pipe's reader must not wait for that.
function Keeper:let_go_of_errors()
  local may_speak = self.notes.limit or self.brief.account
  if self.brief.job or not self.descriptors[shim.LOG] then
    return
  elseif not may_speak or select(3, system.inode_of("/proc/self/fd/" .. shim.LOG)) == "pipe" then
    system.close(shim.LOG)
    self.descriptors[shim.LOG] = nil
    signal_shim(SIGNALS.USR2)
  end
end

---@param event string
---@param reason string? Why the job is stopped.
function Keeper:happen(event, reason)
  local state = STATES[self.notes.state][event]
  if not state then
    return
  elseif state == "ending" and reason then
    self:say("ending this job: " .. reason)
  elseif state == "ending" and self.members:are_any_left() then
    self:say("its command has failed, so its other processes are ended")
  end
  self.notes.state, self.notes.since, self.notes.reason = state, system.steady_clock(), self.notes.reason or reason
  self:publish()
  self:terminate()
end

---The reason is saved before the signal is sent, and the sending after, so a keeper that takes over loses neither.
function Keeper:terminate()
  if self.notes.state == "ending" and not self.notes.is_terminated then
    self.members:terminate()
    self.notes.is_terminated = true
    self:publish()
  end
end

---@param line string One that was written to the lease's bell.
function Keeper:obey(line)
  local word, value = line:match("^(%l*) ?(.*)$")
  if word == "cancel" then
    self.notes.is_cancelled, self.notes.cancelled_by = true, value ~= "" and value:sub(1, 80) or nil
    self:happen("stopped", "it was cancelled" .. (value ~= "" and " by " .. self.notes.cancelled_by or ""))
  elseif word == "limit" then
    self.notes.limit = tonumber(value) or self.notes.limit
  elseif word == "priority" or word == "note" then
    self.notes[word] = value:sub(1, 200)
  elseif self.placement then
    self:try(self.placement.obey, self.placement, line)
  end
  self:publish()
end

---@return "finished"|"failed"? event If the command has ended.
function Keeper:command_event()
  local of_shim = job_file.shim_notes(shim.JOB_FILE)
  if of_shim and of_shim.ended > 0 then
    return of_shim.status == 0 and "finished" or "failed"
  elseif of_shim and of_shim.parent == shim.own() then
    return nil
  elseif
    not (self.notes.started and processes.is_running({ pid = self.brief.record.pid, started = self.notes.started }))
  then
    return "finished"
  end
end

---@return boolean lasts Whether a process is left for which the job goes on.
function Keeper:lasts()
  local state, seconds, of_shim =
    self.notes.state, system.steady_clock() - self.notes.since, job_file.shim_notes(shim.JOB_FILE)
  local are_any_left = self.members:are_any_left()
  if state ~= "lingering" then
    local is_unreaped = of_shim and of_shim.ended == 0 and of_shim.parent == shim.own()
    local may_be_shutdown = of_shim and of_shim.status == -SIGNALS.TERM and not self.notes.reason
    return are_any_left or is_unreaped or (may_be_shutdown and seconds < SHUTDOWN_SECONDS) or false
  elseif are_any_left and self.notes.usage.sampled_at < self.notes.since then
    self:sample()
  end
  for pid, process in pairs(self.members.known) do
    local may_be_starting = seconds < STARTING_SECONDS
      and process.session == (self.brief.session or self.brief.record.pid)
    local uses_gpu = (self.watch and self.watch.on_a_gpu[pid]) or processes.has_open_for_writing(pid, "nvidia-uvm")
    if may_be_starting or uses_gpu or self.members:holds_lease(pid) then
      return true
    end
  end
  return false
end

function Keeper:sample()
  self.samples_at = system.steady_clock() + math.max(#self.brief.indexes / 2, 1) - TICK / 10
  self.watch = self.watch or require("cudev.jobs.keeper.watch").new(self.brief, self.members, self.notes.usage)
  self.members:track()
  local timeout = math.min(DRIVER_TIMEOUT, math.max(self:time_left(), TICK))
  local is_paused = self.placement and self.placement:is_still()
  local breach = self:try(self.watch.sample, self.watch, timeout, is_paused)
  if breach then
    self:happen("stopped", breach)
  end
end

---What falls due by the clock.
function Keeper:do_chores()
  local now = system.steady_clock()
  if now < self.chores_at then
    return
  end
  self.chores_at = now + TICK / 2
  if now >= self.samples_at then
    self:sample()
  end
  if now - self.brief.clock >= TICK / 2 then
    self:try(self.lease.look_after, self.lease)
  end
  if self.placement and not self:is_shut_down() then
    self:try(self.placement.do_chores, self.placement)
  end
  if STATES[self.notes.state].stopped then
    self:try(self.idleness.look, self.idleness)
  end
  self:publish()
  if self.brief.store and now >= self.saves_at then
    local is_saved = pcall(require("cudev.jobs.keeper.history").save, self)
    self.saves_at = now + math.min(now - self.brief.clock, is_saved and MOST_SECONDS_UNSAVED or 5)
  end
end

---Finds what has happened since the last round.
function Keeper:look()
  if self.placement then
    self:try(self.placement.look, self.placement)
  end
  local event = self.notes.state == "running" and self:command_event()
  if event then
    self:happen(event)
  end
  if self.notes.state ~= "running" and not self.has_seen_end and self:command_event() then
    self:let_go_of_errors()
    self.has_seen_end, self.command_watch = true, nil
  end
  if STATES[self.notes.state].emptied and not self:lasts() then
    self:happen("emptied")
  elseif self:time_left() <= 0 then
    self:happen(
      "stopped",
      ("it has reached its time limit of %s"):format(units.format_exact_duration(self.notes.limit))
    )
  end
  if system.steady_clock() >= self.notes.since + Members.GRACE then
    self:happen("timed_out")
  end
  if self.notes.state == "killing" then
    self.members:kill()
  end
end

---@return number seconds Until the next round.
function Keeper:deadline()
  local seconds = self.placement and self.placement:patience() or TICK
  if self.notes.state ~= "running" then
    seconds = math.min(math.max((system.steady_clock() - self.notes.since) / 2, QUICK_TICK), TICK)
  end
  if STATES[self.notes.state].stopped then
    return math.min(seconds, self:time_left())
  end
  return seconds
end

---@return boolean is_replaced Whether it has left the job to a new shim, since its own has been killed.
function Keeper:replace_shim()
  if shim.own() or self:is_shut_down() then
    return false
  end
  local variables, call = require("cudev.util.environment").variables(), { "cudev.jobs.keeper", self.brief.record.id }
  self:publish()
  return (pcall(shim.start, { mode = "hold", variables = variables, call = call, descriptors = self.descriptors }))
end

function Keeper:finish()
  local function tell_shim()
    signal_shim(SIGNALS.USR1)
    self:sleep(TICK) -- it answers when it has copied the rest of the log
  end
  if self.placement then
    self:try(self.placement.hand_over, self.placement)
  end
  self:sleep(0)
  self:try(self.lease.release, self.lease, tell_shim)
  os.remove(self.brief.account or "")
  if self.descriptors[shim.LOCK] then
    system.unlock_all(shim.LOCK)
  end
  if self.brief.store then
    require("cudev.jobs.keeper.history").finish(self)
  end
end

function Keeper:run()
  self:terminate()
  while true do
    for _, line in ipairs(self.lease:take_orders()) do
      self:obey(line)
    end
    self:look()
    if self.notes.state == "over" then
      return self:finish()
    elseif self:replace_shim() then
      return
    end
    self:do_chores()
    local seconds = self:deadline()
    if self.placement and self.placement.notes.is_asleep then -- a whole round for each glance would cost 1% of a core
      self.placement:await_call(seconds, self.signals, self.lease.bell or -1, self.command_watch or -1)
      seconds = 0
    end
    self:sleep(seconds, self.lease.bell or -1, self.command_watch or -1)
  end
end

---@param _ string The lease's id, for those who read `ps`.
return function(_)
  system.set_name("cudev-keeper")
  local keeper = Keeper.new(shim.inherited())
  local ok, problem = xpcall(keeper.run, debug.traceback, keeper)
  if not ok then
    keeper:complain(problem)
  end
  system.exit(ok and 0 or 1)
end
