-- Where a job that may have to yield has its memory: the keeper's second machine of states. The job's processes do the
-- moving, as the cap's account asks them to. A dispatcher, or a person, says when.

local Holdings = require("cudev.lease.holdings")
local absence = require("cudev.jobs.keeper.absence")
local cap = require("cudev.lease.cap")
local ledger = require("cudev.lease.ledger")
local records = require("cudev.lease.records")
local system = require("cudev.core").system
local tables = require("cudev.util.tables")
local units = require("cudev.util.units")

local STATES = {
  present = { pause = "pausing" },
  pausing = { moved_out = "paused", gave_up = "resuming" },
  paused = { resume = "resuming" },
  resuming = { moved_in = "present" },
}

---Seconds: for a pause to get past the work in flight; before a job whose pause has failed is asked again; for which a
---GPU stays promised to the request that it was yielded to; and between two looks at memory that moves, or may have to.
local PAUSE_TIMEOUT, RETRY_SECONDS, PROMISE_SECONDS, MOVING_POLL, ASLEEP_POLL = 10, 60, 45, 0.01, 0.1
local HANDOVER_SECONDS, ASLEEP_ROUND = 10, 1

---@class cudev.PlacementNotes: cudev.Absence
---@field pauses integer
---@field failed_at number? By the steady clock.
---@field ran_since integer Microseconds since 1970, as is the next.
---@field borrowed_at integer?
---@field yields_to string? As text, since JSON would round it.
---@field is_by_hand boolean?
---@field has_given_up boolean? Whether its GPU is for anyone while it sleeps, by the site's max_idle.
---@field unmovable string? What it has used that cannot be moved.
---@field said string? The last thing that it has said of its memory.

---@class cudev.Placement
---@field keeper cudev.Keeper
---@field record cudev.Record
---@field notes cudev.PlacementNotes
---@field account cudev.CapAccount? A job that is only queued again has none.
---@field movement cudev.Movement
---@field has_room boolean Whether the host could take its memory.
---@field asked string? The state for which it has last asked the job's processes.
---@field is_waking boolean? Whether it has acted on a sleeping job's call. Only then does its record show that call.
---@field wanted_gpu boolean? As it last looked.
local Placement = {}
Placement.__index = Placement

---@param keeper cudev.Keeper
---@return cudev.Placement
function Placement.new(keeper)
  local brief, record = keeper.brief, keeper.brief.record
  keeper.notes.placement = keeper.notes.placement
    or {
      state = "present",
      since = brief.clock,
      paused = 0,
      pauses = 0,
      claimed = 0,
      lent = 0,
      ran_since = record.since,
      borrowed_at = record.borrowed_at,
    }
  local self = { keeper = keeper, record = record, notes = keeper.notes.placement, has_room = true }
  self.account = brief.is_movable and require("cudev.util.failure").catch(cap.open, brief.account) or nil
  self.movement = { state = "running", movable = 0, staying = 0 }
  return setmetatable(self, Placement)
end

---@return boolean
function Placement:is_still() return self.notes.stopped_at ~= nil end

---@return number? seconds Until it must look again, if that is not as usual.
function Placement:patience()
  if self.notes.state == "pausing" or self.notes.state == "resuming" then
    return self.movement.problem and ASLEEP_POLL or MOVING_POLL
  end
  return self.notes.is_asleep and ASLEEP_ROUND or nil
end

---Returns after so long, or when one of those is readable; or when a sleeping job comes or ceases to want its GPU.
---@param seconds number
---@param ... integer|file*
function Placement:await_call(seconds, ...)
  local ends = system.steady_clock() + seconds
  while self.notes.is_asleep and self.account:movement().wants_gpu == self.wanted_gpu do
    local left = ends - system.steady_clock()
    if left <= 0 or tables.set({ system.await_readable(math.min(left, ASLEEP_POLL), ...) })[true] then
      return
    end
  end
end

---@return string? obstacle Why it cannot be paused now.
function Placement:obstacle()
  if not self.account then
    return "it was not started with --preempt pause"
  elseif self.notes.unmovable then
    return "it has used " .. self.notes.unmovable
  elseif not self.has_room then
    return ("the host has no room for its %s"):format(units.format_size(self.movement.movable))
  end
end

---@return boolean?
function Placement:is_movable() return self.account and not self.notes.unmovable end

---One long kernel is work too, though it takes no call.
---@param time number
---@return boolean
function Placement:has_worked_since(time)
  return math.max(self.movement.worked_at or 0, self.keeper.notes.usage.busy_at or 0) > time
end

---@return boolean? is_at_rest Whether it has a GPU, or a claim on one, and its calls show that it wants none just now.
function Placement:is_at_rest()
  local notes = self.notes
  if notes.state == "present" then
    return self:is_movable() and not self:has_worked_since(system.steady_clock() - 1)
  end
  return notes.is_asleep and not notes.has_given_up and not self.movement.wants_gpu
end

---@return boolean
function Placement:may_lend()
  local start = system.steady_clock() - (self.keeper.brief.lend_after or math.huge)
  return self.notes.since <= start and not self:has_worked_since(start)
end

---@return boolean? is_resting Whether a pause has failed just now.
function Placement:is_resting()
  return self.notes.failed_at and system.steady_clock() < self.notes.failed_at + RETRY_SECONDS
end

---@param values table<string, integer|string> For its record. It adds its own.
function Placement:describe(values)
  local notes = self.notes
  local function flag(is_set) return is_set and 1 or 0 end
  values.can_yield = flag(self.record.preempt == "requeue" or not (self:is_resting() or self:obstacle()))
  values.out = flag(notes.state == "paused" or (values.state == "over" and self.keeper.notes.is_preempted))
  values.by_hand, values.pause_failed = flag(notes.is_by_hand), flag(notes.failed_at)
  values.staying, values.yields_to = self.movement.staying >> 20 << 20, math.tointeger(tonumber(notes.yields_to)) or 0
  values.ran_since, values.borrowed_at = notes.ran_since, notes.borrowed_at or 0
  values.lends = flag((notes.is_asleep and not notes.has_given_up) or (notes.state == "present" and self:may_lend()))
  values.lent = math.floor(absence.lent(notes, system.steady_clock())) * 1000000
  values.stopped = math.floor(math.max(absence.stopped(notes, system.steady_clock()), 0)) * 1000000
  values.wakes, values.time_left = flag(notes.is_asleep and self.is_waking), 0
  if notes.stopped_at and not notes.lending_at and self.keeper.notes.limit then
    values.deadline, values.time_left = 0, math.ceil(math.max(self.keeper:time_left(), 1)) * 1000000
  end
  if notes.state ~= "present" and (values.state == "running" or values.state == "lingering") then
    values.state = notes.state == "paused" and notes.is_asleep and "asleep" or notes.state
  end
end

---@param line string
function Placement:say(line)
  if line ~= self.notes.said then
    self.notes.said = require("cudev.util.text").clip(line, 200)
    self.keeper:say(line)
  end
end

function Placement:end_sleep()
  local notes, now = self.notes, system.steady_clock()
  absence.end_loan(notes, now)
  notes.lent, notes.is_asleep, notes.has_given_up = absence.lent(notes, now), nil, nil
end

---The notes come first, so a keeper that takes over asks the job for the same.
---@param event string
function Placement:happen(event)
  local notes, now = self.notes, system.steady_clock()
  local state = STATES[notes.state][event]
  if not state then
    return
  elseif state == "pausing" then
    notes.stopped_at, notes.lending_at, notes.failed_at = now, notes.is_asleep and now or nil, nil
  elseif state == "paused" then
    notes.pauses = notes.pauses + 1
  elseif state == "resuming" then
    self:end_sleep()
    notes.yields_to, notes.is_by_hand = nil, nil
  else
    notes.paused, notes.stopped_at = absence.paused(notes, now), nil
  end
  notes.state, notes.since, self.asked = state, now, nil
  self.keeper:publish()
  self:tell_dispatcher("\n")
end

---A resumption is a grant like any other: it is published first, and then the ledger is read again.
---@return boolean has_conflict
function Placement:has_conflict()
  local own = self.record
  local others = Holdings.new(
    tables.filter(ledger.read(), function(record) return not (record.out or record.id == own.id) end),
    true
  )
  local leases = tables.filter(
    others.leases[own.gpus[1]] or {},
    function(lease) return not tables.set(lease.within)[own.id] end
  )
  local promised = own.share or math.huge
  for _, lease in ipairs(leases) do
    promised = promised + (lease.share or math.huge)
  end
  return leases[1] ~= nil and promised > (own.capacity or 0)
end

---The record of a job that was ended for a request holds nothing, but stays until that has started: it is the promise.
function Placement:hand_over()
  if self.account then
    self.account:request_resume() -- a process that outlives the job must not wait for ever
  end
  local deadline = system.steady_clock() + HANDOVER_SECONDS
  local is_for_a_drain = tonumber(self.notes.yields_to) == require("cudev.schedule.drains").NEED.key
  while
    self.keeper.notes.is_preempted
    and not is_for_a_drain
    and system.steady_clock() < deadline
    and not self:has_successor()
  do
    self.keeper:sleep(5 * MOVING_POLL)
  end
end

---@return boolean
function Placement:has_successor()
  local ended = (system.wall_clock() - (system.steady_clock() - self.keeper.notes.since)) * 1e6
  local leases = Holdings.new(ledger.read()).leases[self.record.gpus[1]] or {}
  return tables.find(leases, function(lease) return (lease.ran_since or lease.since) >= ended end) ~= nil
end

---@param borrows boolean
function Placement:resume(borrows)
  local notes = self.notes
  if notes.state ~= "paused" or notes.is_by_hand then
    return
  end
  self.keeper.lease:publish({ out = 0 })
  if select(2, pcall(self.has_conflict, self)) ~= false then
    return self.keeper:publish()
  end
  notes.ran_since, notes.borrowed_at = records.now(), borrows and records.now() or nil
  self:happen("resume")
end

---@param key string? Of the request that it yields to.
---@return boolean is_pausing
function Placement:pause(key)
  self:read_movement(true)
  local obstacle = self:obstacle()
  if self.notes.state == "present" and obstacle then
    self.notes.failed_at = system.steady_clock()
    self:say("this job cannot be paused: " .. obstacle)
  elseif self.notes.state == "present" then
    self.notes.yields_to, self.notes.is_asleep = key, key ~= nil and self:may_lend() or nil
    self:happen("pause")
  end
  return not obstacle
end

---For the site's max_idle: it sleeps, and its GPU goes to anyone.
---@param key string Of the first request that waits for that.
function Placement:give_up(key)
  local notes = self.notes
  if notes.state == "present" and not self:is_resting() then
    self:pause(key)
  end
  if (notes.state == "pausing" or notes.is_asleep) and not notes.has_given_up then
    absence.end_loan(notes, system.steady_clock())
    notes.is_asleep, notes.has_given_up = true, true
    self.keeper:say("this job has been idle while others waited (max_idle), so its GPU goes to them; it loses nothing")
    self.keeper:publish()
    self:tell_dispatcher("\n")
  end
end

---@param line string
function Placement:obey(line)
  local word, value = line:match("^(%l+) ?(%d*)$")
  local keeper, notes = self.keeper, self.notes
  local must_yield = word == "yield" and keeper.notes.state == "running" and not keeper:command_event()
  if must_yield and self.record.preempt == "requeue" then
    notes.yields_to, keeper.notes.is_preempted = value, true
    keeper:happen("stopped", "it yields its GPUs, and will be queued again")
  elseif must_yield then
    self:read_movement()
    if self.record.preempt or self:may_lend() then -- a lender may have gone back to work since it offered its GPU
      self:pause(value)
    end
  elseif word == "pause" then
    notes.is_by_hand = self:pause(nil) or nil
    if notes.is_by_hand and notes.is_asleep then
      self:end_sleep()
      self:tell_dispatcher("\n")
    end
  elseif word == "unpause" then
    notes.is_by_hand = nil
    self:tell_dispatcher("\n")
  elseif word == "resume" or word == "borrow" then
    self:resume(word == "borrow")
  elseif word == "own" then
    notes.borrowed_at = nil
  end
end

---@param with_room boolean? Also asks how much the host has.
function Placement:read_movement(with_room)
  if self.account then
    self.account:set_borrowing(self.notes.borrowed_at ~= nil)
    self.movement = self.account:movement()
    self.notes.unmovable = self.notes.unmovable or self.movement.unmovable
  end
  if self.account and with_room and self.notes.state == "present" then
    self.has_room = self.movement.movable == 0
      or require("cudev.lease.pause_room").of(self.record.pid) >= self.movement.movable
  end
end

---Asks the job's processes for what its state calls for, once, and follows what they do.
function Placement:look()
  local notes = self.notes
  if not self.account then
    return
  elseif notes.state ~= self.asked and (notes.state == "pausing" or notes.state == "paused") then
    if self.account:movement().state == "running" then
      self.account:request_pause(PAUSE_TIMEOUT)
    end
  elseif notes.state ~= self.asked then
    self.account:request_resume()
  end
  self.asked = notes.state
  self:read_movement()
  local movement = self.movement
  self.wanted_gpu, self.is_waking = movement.wants_gpu, self.is_waking and notes.is_asleep and movement.wants_gpu
  if notes.state == "pausing" and movement.state == "failed" then
    notes.failed_at = system.steady_clock()
    self:say("this job could not be paused, and goes on: " .. tostring(movement.problem))
    self:happen("gave_up")
  elseif notes.state == "pausing" and movement.state == "paused" then
    self:happen("moved_out")
  elseif notes.state == "resuming" and movement.state == "running" then
    self:happen("moved_in")
  elseif notes.state == "resuming" and movement.problem and not notes.failed_at then
    self:say("this job waits to be resumed: " .. movement.problem)
  elseif notes.state == "present" and notes.is_by_hand then -- it was asked while it was coming back
    notes.is_by_hand = self:pause(nil) or nil
  elseif notes.is_asleep and movement.wants_gpu and not self.is_waking then
    self:wake()
  end
  if notes.state ~= self.asked then
    return self:look()
  end
end

---A GPU that it has only lent is its own, so it takes that back at once if nobody is there.
function Placement:wake()
  local line = "waiting for the GPU, which was lent to another job"
  if self.notes.has_given_up then
    line = "waiting for the GPU, which went to others while this job was idle (max_idle); it is first in line"
  else
    self:resume(false)
  end
  self.account:announce(self.notes.is_asleep and line or nil)
  self.is_waking = true
  self.keeper:publish()
  self:tell_dispatcher("\n")
end

---@param line string "" only asks whether it is there.
---@return boolean is_heard
function Placement:tell_dispatcher(line)
  local folder = self.keeper.brief.store
  return folder ~= nil and system.tell(require("cudev.jobs.dispatch").bell_path(folder, self.record.server), line)
end

function Placement:do_chores()
  local notes, brief = self.notes, self.keeper.brief
  self:read_movement(true)
  if notes.unmovable then
    self:say(("this job has used %s, so it will not be paused any more"):format(notes.unmovable))
  end
  if notes.state == "paused" and system.steady_clock() > notes.since + PROMISE_SECONDS then
    notes.yields_to = nil
  end
  if self.account and not self.record.wakes then
    self.account:announce(nil)
  end
  if not self:tell_dispatcher("") then
    local server = assert(self.record.server)
    local store <close> = require("cudev.jobs.open").store(brief.store, 0.05)
    local call = { "cudev.jobs.yielder", brief.store, server, table.unpack(brief.folders) }
    require("cudev.jobs.dispatch").start(store, server, require("cudev.jobs.launch").outside_variables(), call)
  end
end

return Placement
