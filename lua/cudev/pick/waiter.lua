-- A request of this process's own, while it waits.
--
-- It keeps its need in the ledger. Only the earliest such waiter watches the ledger closely. When the plan starts
-- another, it rings that one's bell; and when it leaves, that of the next. The rest sleep, and look again the more
-- rarely the further back they are. So a release wakes two processes among a thousand runs.

local Urgency = require("cudev.schedule.urgency")
local failure = require("cudev.util.failure")
local holders = require("cudev.lease.holders")
local ledger = require("cudev.lease.ledger")
local needs = require("cudev.pick.needs")
local records = require("cudev.lease.records")
local shares = require("cudev.pick.shares")
local system = require("cudev.core").system
local tables = require("cudev.util.tables")
local terms = require("cudev.pick.terms")
local turn_of = require("cudev.pick.turn")
local waiters = require("cudev.lease.waiters")

---Seconds between two glances at the ledger; between two looks when it shows no change; and between two signs of life.
local POLL, RECHECK, HEARTBEAT = 0.015, 0.25, 1
---The same, for a waiter that is far back.
local SLOW_HEARTBEAT = 3

---@class cudev.Waiter
---@field pending cudev.Pending
---@field notice cudev.Notice? A pick publishes none.
---@field published cudev.Need?
---@field urgency cudev.Urgency
---@field filters string Those of the site, at the last assessment.
---@field first_filters string The same, when it began to wait.
---@field changed_at number When the ledger was last seen to change.
---@field touched_at number
---@field has_asked_driver boolean? At its last look.
---@field has_new_bell boolean? Whether it may have missed a ring, since it has just published.
local Waiter = {}
Waiter.__index = Waiter

---@return cudev.Need[] before This user's other waiters that came earlier, in order.
---@return cudev.Need[] after
function Waiter:neighbours()
  local pending, before, after = self.pending, {}, {}
  for _, need in ipairs(pending.turn and pending.turn.world.waiting or {}) do
    if need.shape and need.user == system.uid() then
      table.insert(need.since < pending.asked and before or after, need)
    end
  end
  return before, after
end

---@param starts cudev.Start[]
local function ring_starters(starts)
  for _, start in ipairs(starts) do
    if start.need.shape then
      ledger.ring(start.need.file)
    end
  end
end

---Of two that leave together, the later one finds the true next.
---@param found cudev.Records
---@return boolean is_there
local function ring_first(found)
  local function is_waiting(name) return records.shape_of(name) and waiters.find(name) end
  local firsts = tables.map(
    tables.keys(found.waiters),
    function(uid) return tables.find(found.waiters[uid], is_waiting) end
  )
  table.sort(firsts, function(a, b) return records.since_of(a) < records.since_of(b) end)
  return tables.find(firsts, ledger.ring) ~= nil
end

function Waiter:__close()
  if self.notice then
    self.notice:withdraw()
    failure.catch(function() return ring_first(self.pending.found) or ring_first(ledger.read()) end)
  end
end

---Wakes those whom the plan starts. If it has found more GPUs or a higher rank than it had published, so would the next
---that published the same, which no plan would start meanwhile.
function Waiter:share_news()
  local turn, published = self.pending.turn, self.published
  if not turn then
    return
  elseif published and (#turn.need.gpus > #published.gpus or turn.need.rank > published.rank) then
    local _, after = self:neighbours()
    local follower = tables.find(after, function(need) return need.shape == self.notice.shape end)
    if follower then
      ledger.ring(follower.file)
    end
  end
  ring_starters(turn.plan.starts)
end

---Publishes its need, if that has changed.
function Waiter:announce()
  local pending, turn = self.pending, self.pending.turn
  if not turn then
    return
  end
  local is_first = turn.plan.firsts[system.uid()] == turn.need
  if self.urgency:look(is_first or nil, turn.need, turn.world) then
    pending.is_urgent, turn.need.is_urgent = true, true
  end
  self.notice = self.notice or waiters.notice(pending.asked, { note = pending.request.note, command = pending.command })
  self:share_news()
  self.has_new_bell = self.notice:publish({ turn.need }, turn.world.gpus, pending.holdings.scope)
  self.published = turn.need
end

---@return number seconds Until it looks again unasked.
---@return boolean watches Whether it glances at the ledger meanwhile.
---@return string? previous The file of the waiter just before it.
function Waiter:pace()
  local before, turn, shapes, count = self:neighbours(), self.pending.turn, {}, 0
  local function is_earlier(need) return need.shape and need.since < self.pending.asked end
  if not turn or not before[1] or turn.plan.firsts[system.uid()] == turn.need then
    -- The driver learns late that a job has gone, so a look that it failed just after a change is soon repeated.
    local calm = self.has_asked_driver and system.steady_clock() - self.changed_at or RECHECK
    return math.min(math.max(calm, POLL), RECHECK), not (turn and tables.find(turn.world.waiting, is_earlier))
  end
  for _, need in ipairs(before) do
    shapes[need.shape], count = true, count + need.copies
  end
  local previous = waiters.before(self.pending.found, self.pending.asked)
  if shapes[self.notice.shape] then
    return (1 + count) * HEARTBEAT, false, previous
  end
  return (1 + tables.count_keys(shapes)) * RECHECK, false, previous
end

---@param previous string?
---@return boolean is_as_it_was False if its record has gone, as at a logout, or so has the waiter before it.
function Waiter:beat(previous)
  self.touched_at = system.steady_clock()
  return (not self.notice or self.notice:touch()) and (not previous or waiters.find(previous) ~= nil)
end

---@param of_leases_only boolean
---@return boolean
function Waiter:has_news(of_leases_only)
  if of_leases_only then
    return ledger.has_lost_a_lease(self.pending.found)
  end
  return ledger.has_changed(self.pending.found)
end

---Returns when it is rung, the ledger has changed, or it is time to look anyway.
function Waiter:sleep()
  local seconds, watches, previous = self:pace()
  local began = system.steady_clock()
  local wakes = math.min(began + seconds, self.pending.deadline)
  local beat = seconds > 10 * HEARTBEAT and SLOW_HEARTBEAT or HEARTBEAT
  repeat
    local until_beat = self.touched_at + beat - system.steady_clock()
    local pause = math.min(wakes - system.steady_clock(), watches and POLL or until_beat)
    local is_brisk = watches and system.steady_clock() < self.changed_at + RECHECK
    if is_brisk then -- while jobs come and go quickly, it looks often for one that has gone
      pause = math.min(pause, POLL / 5)
    end
    if ledger.await_bell(self.notice and self.notice.bell, pause) then
      self.changed_at = system.steady_clock()
      return
    elseif system.steady_clock() >= self.touched_at + beat and not self:beat(previous) then
      return
    elseif watches and self:has_news(is_brisk and system.steady_clock() < began + POLL) then
      self.changed_at = system.steady_clock()
      return
    end
  until system.steady_clock() >= wakes
end

---@return boolean may_have_news Whether a GPU with room did not fit, or one that it keeps no longer may.
function Waiter:should_ask_driver()
  local pending, now, may_have_news = self.pending, system.steady_clock(), false
  local is_usable = tables.set(pending.assessment.usable)
  for _, gpu in ipairs(pending.assessment.eligible) do
    gpu.leases = tables.map(pending.holdings.leases[gpu.uuid] or {}, holders.of)
    if gpu.leases[1] then
      pending.seen.leased_at[gpu.uuid], pending.seen.idle_since[gpu.uuid] = now, nil
    end
    local is_ready = pending.turn and is_usable[gpu] and not pending.assessment.busy[gpu.uuid]
    if not shares.conflict(gpu, pending.terms) then
      local is_kept = pending.turn and pending.turn.plan.taken[gpu.uuid] == pending.turn.need
      if not is_ready or (is_kept and now - pending.assessment.survey.taken >= HEARTBEAT) then
        may_have_news = true
      end
    end
  end
  return may_have_news or terms.site_filters(pending.terms) ~= self.filters
end

---The plan comes first, from what the driver last said, since most looks end there.
---@param is_last boolean
---@return cudev.Grant?
function Waiter:look(is_last)
  local pending = self.pending
  pending:read()
  self.has_asked_driver = is_last or self:should_ask_driver()
  if not self.has_asked_driver then
    if not pending.turn then
      return nil
    end
    pending.turn = turn_of(pending, needs.of(pending.terms, pending.assessment, pending.holdings))
    if not pending.turn.start then
      return nil
    end
  end
  self.filters, self.has_asked_driver = terms.site_filters(pending.terms), true
  return pending:look()
end

---What the site's files say may change again, so a request that they have come to refuse goes on waiting.
---@param is_last boolean
---@return cudev.Grant?
function Waiter:look_patiently(is_last)
  local pending = self.pending
  local grant, problem = failure.catch(self.look, self, is_last)
  if problem and (is_last or not problem.is_of_settings) then
    error(problem, 0)
  elseif problem and pending.turn then
    pending.turn = turn_of(pending, needs.blocked(pending.request, problem.message))
  end
  return grant
end

---@return boolean goes_on It does even where no GPU could fit, if that is the site's doing.
function Waiter:goes_on()
  local pending = self.pending
  local is_shut_out = self.filters ~= self.first_filters or pending.terms.least > (pending.terms.max_held or math.huge)
  return pending:may_wait() or (is_shut_out and pending.request.wait ~= nil)
end

---@param pending cudev.Pending One whose first look has found nothing.
---@return cudev.Grant? grant nil if it gives up.
return function(pending)
  local filters, assessment = terms.site_filters(pending.terms), pending.assessment
  local self <close> = setmetatable({ pending = pending, filters = filters, first_filters = filters }, Waiter)
  self.urgency, self.changed_at, self.touched_at = Urgency.new(), -math.huge, system.steady_clock()
  if assessment.not_idle_long_enough > 0 then
    -- A GPU can be seen idle for that long only by watching it for that long.
    pending.deadline = math.max(pending.deadline, assessment.survey.taken + pending.terms.idle_for)
  end
  self:announce()
  if pending.on_wait then
    pending.on_wait(require("cudev.pick.obstacles")(assessment) or assert(pending.shortfall))
  end
  repeat
    if not self.has_new_bell then
      self:sleep()
    end
    local is_last = system.steady_clock() >= pending.deadline
    local grant = self:look_patiently(is_last)
    if grant then
      self:share_news()
      return grant
    end
    self:announce()
  until is_last or not self:goes_on()
end
