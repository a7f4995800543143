-- The dispatcher: one process for each context of a store, there only while that has queued jobs. It publishes them,
-- starts those that the plan starts, records those that have ended, and runs their --on-end lines. It keeps nothing
-- that matters and that the store does not have, so it can be killed at any time; its shim then starts another.

local Backlog = require("cudev.jobs.backlog")
local OnEnd = require("cudev.jobs.on_end")
local Urgency = require("cudev.schedule.urgency")
local dispatch = require("cudev.jobs.dispatch")
local failure = require("cudev.util.failure")
local ledger = require("cudev.lease.ledger")
local make_round = require("cudev.jobs.round")
local processes = require("cudev.util.processes")
local settle = require("cudev.jobs.settle")
local shim = require("cudev.jobs.shim")
local system = require("cudev.core").system
local tables = require("cudev.util.tables")
local waiting = require("cudev.store.waiting")

local SIGNALS = processes.SIGNALS

---Seconds between two glances at the ledger, just after a change and later; and between two signs of life.
local POLL, SLOW_POLL, HEARTBEAT = 0.015, 0.09, 1
---When nothing changes, rounds take at most this part of the time, and come at least so often.
local IDLE_SHARE, LONGEST_REST = 0.005, 15
---A driver that has failed is asked again by a new process, after so many seconds.
local DRIVER_PAUSE, FRESH_START = 2, 75

---@class cudev.Dispatcher
---@field store cudev.Store
---@field backlog cudev.Backlog
---@field notice cudev.Notice
---@field urgency cudev.Urgency
---@field on_end cudev.OnEnd
---@field within string? The reservation that its jobs are for.
---@field cancelled_by string? Who has told it to cancel them all.
---@field urgent_job integer?
---@field survey cudev.Survey? One for the next round to use.
---@field bell file*?
---@field bell_path string
---@field signals integer
---@field is_shut_down boolean?
---@field changed_at number By the steady clock, as is the next.
---@field touched_at number
---@field clock_offset number?
---@field costs number[] The seconds that the last two rounds took.
local Dispatcher = {}
Dispatcher.__index = Dispatcher

---@return boolean
function Dispatcher:may_start()
  self.is_shut_down = self.is_shut_down or system.await_readable(0, self.signals)
  return not self.is_shut_down
end

---@param looked number
---@param trouble string?
function Dispatcher:write_notes(looked, trouble)
  local path = dispatch.notes_path(self.store.folder, self.backlog.context)
  local file <close> = system.make_private("file", path) and io.open(path, "r+")
  local notes = { folders = ledger.absolute_folders(), looked = looked, trouble = trouble }
  if file then -- in place, which a full disk allows; a reader stops at the end of the JSON
    system.write_at(file, 0, require("dkjson").encode(notes) .. "\n")
  end
end

---@return boolean has_jobs
function Dispatcher:has_jobs() return next(waiting.any_job(self.store, self.backlog.context)) ~= nil end

---@param round cudev.Round?
---@return number seconds Until the next round, if nothing happens.
function Dispatcher:rest_after(round)
  if not round or round.driver_problem then
    return round and DRIVER_PAUSE or HEARTBEAT
  elseif round.is_unfinished then
    return round.starts > 0 and 0 or system.steady_clock() % 1e-3 * 10 -- two rivals must not meet again
  end
  local least = HEARTBEAT
  if tables.find(self.backlog.needs, function(need) return need.busy or need.why end) then
    -- The driver learns late that a job has gone, so a look just after a change is soon repeated.
    least = math.min(math.max(system.steady_clock() - self.changed_at, POLL), HEARTBEAT)
  end
  if least == HEARTBEAT then
    least = math.min(math.max(math.min(table.unpack(self.costs)) / IDLE_SHARE, least), LONGEST_REST)
  end
  return math.min(least, round.gives_up_at - system.wall_clock())
end

function Dispatcher:read_bell()
  self.cancelled_by = (system.read_once(self.bell or -1) or ""):match("cancel ([^\n]+)") or self.cancelled_by
end

---Returns when it is rung, the ledger has changed, or it is time for a round anyway.
---@param round cudev.Round?
function Dispatcher:sleep(round)
  local wakes = system.steady_clock() + self:rest_after(round)
  local found = round and self.backlog.needs[1] and not round.driver_problem and round.found
  repeat
    local now, pause = system.steady_clock(), HEARTBEAT
    if now >= self.touched_at + HEARTBEAT then
      self.touched_at = now
      if not self.notice:touch() and self.backlog.needs[1] then
        return
      end
    end
    if found then
      pause = now < self.changed_at + 1 and POLL or SLOW_POLL
    end
    if self.on_end.running[1] then
      pause = math.min(pause, POLL)
    end
    local is_rung, is_signalled = system.await_readable(math.min(pause, wakes - now), self.bell or -1, self.signals)
    if is_rung then
      self:read_bell()
    end
    if is_rung or is_signalled or self.on_end:reap() or (found and select(2, pcall(ledger.has_changed, found))) then
      self.changed_at = system.steady_clock()
      return
    end
  until system.steady_clock() >= wakes
end

---A step of the wall clock must not use up a job's --wait, or add to it.
function Dispatcher:follow_clock()
  local offset = system.wall_clock() - system.steady_clock()
  if math.abs(offset - (self.clock_offset or offset)) > 1 then
    require("cudev.store.queue").move_patience(self.store, self.backlog.context, offset - self.clock_offset)
  end
  self.clock_offset = offset
end

---Root must not write to a user's store, so it has this done.
function Dispatcher:cancel_all()
  local ids = tables.pluck(require("cudev.store.history").to_cancel(self.store), "id")
  require("cudev.store.queue").cancel(self.store, ids, { reason = "cancelled by " .. self.cancelled_by })
  self.cancelled_by = nil
  dispatch.ring_all(self.store)
end

---@return cudev.Round? round nil if it met trouble.
function Dispatcher:work()
  local began = system.steady_clock()
  failure.catch(self.follow_clock, self)
  local _, unsettled = failure.catch(settle.all, self.store, true)
  local round, problem = failure.catch(make_round, self)
  if self:may_start() then
    unsettled = select(2, failure.catch(self.on_end.start_due, self.on_end)) or unsettled
  end
  problem = problem or unsettled
  if problem and problem.code ~= "IO" and problem.message:find(self.store.folder, 1, true) then
    error(problem, 0) -- the store is damaged
  elseif problem then
    require("cudev.jobs.troubles").note(self.store.folder, "a dispatcher", problem)
  end
  if not round then
    self.notice:withdraw() -- it must keep no GPUs that it cannot use
  end
  self:write_notes(began, not round and problem and problem.message or nil)
  self.costs = { system.steady_clock() - began, self.costs[1] }
  return round
end

---@return "empty"|"orphaned"|"fresh"|"stop" why
function Dispatcher:serve()
  while true do
    local round = self:work()
    if
      round
      and not (self.backlog.needs[1] or self.on_end.running[1])
      and failure.catch(self.has_jobs, self) == false
    then
      return "empty"
    end
    self:sleep(round)
    if self.cancelled_by then
      failure.catch(self.cancel_all, self) -- if it fails, it is tried again
    end
    if not self:may_start() or not self.store:exists() then
      return "stop"
    elseif not shim.own() then
      return "orphaned"
    elseif round and round.driver_problem then
      return "fresh"
    end
  end
end

---Reading removes the dead records of an earlier dispatcher, which may have been killed with nothing left to do.
function Dispatcher:sweep_ledger()
  local _ <close> = ledger.use((dispatch.notes(self.store, self.backlog.context) or {}).folders or {})
  tables.map(ledger.read().waiters[system.uid()] or {}, function(name) -- only a dispatcher's have no shape
    return not require("cudev.lease.records").shape_of(name) and ledger.find(name)
  end)
end

---@param folder string
---@param context string
---@return integer status
local function run(folder, context)
  -- The one before it may have died after giving up the lock, and another may be at work by now.
  if not failure.check(system.lock_byte(shim.LOCK, dispatch.lock_of(context))) then
    return 0
  end
  local signals = assert(system.catch_signals(SIGNALS.TERM, SIGNALS.INT))
  local store <close> = require("cudev.jobs.open").store(folder)
  local job = waiting.any_job(store, context)
  local submitted = waiting.submission(store, job.submission)
  if submitted then
    require("cudev.jobs.context").restore(submitted.context)
  end
  if submitted and submitted.machine then
    require("cudev.machine.replay").use(submitted.machine)
  end
  local self = setmetatable({ store = store, backlog = Backlog.new(store, context), signals = signals }, Dispatcher)
  self.urgency, self.changed_at, self.touched_at, self.costs = Urgency.new(), 0, 0, { 0, 0 }
  self.on_end, self.within = OnEnd.new(store, context), job.request and store:decode(job.request).within
  self.notice = require("cudev.lease.waiters").notice(system.wall_clock(), {})
  local notes_path, bell_path = dispatch.notes_path(folder, context), dispatch.bell_path(folder, context)
  self.bell_path, self.bell = bell_path, system.open_fifo(bell_path)

  local why = "empty"
  if submitted then
    self:write_notes(0)
    why = self:serve()
  end
  self.notice:withdraw()
  os.remove(bell_path)
  self:read_bell()
  if self.cancelled_by then
    failure.catch(self.cancel_all, self)
  end
  if why == "fresh" then
    self:write_notes(system.steady_clock(), self.backlog.needs[1] and self.backlog.needs[1].why)
    return FRESH_START
  elseif why == "empty" then
    failure.catch(self.sweep_ledger, self)
    os.remove(notes_path)
  end
  -- A job may have come, or a shim have rung, after the last look.
  system.unlock_all(shim.LOCK)
  if store:exists() then
    failure.catch(settle.all, store)
  end
  if why ~= "stop" and self:may_start() then
    dispatch.wake(store)
  end
  return 0
end

---@param folder string The store's.
---@param context string
return function(folder, context)
  system.set_name("cudev-dispatcher")
  local ok, result = xpcall(run, debug.traceback, folder, context)
  if not ok then
    require("cudev.jobs.troubles").note(folder, "a dispatcher", result)
  end
  if not ok and failure.is(result, "IO") then
    system.exit(FRESH_START)
  end
  system.exit(ok and result or 1)
end
