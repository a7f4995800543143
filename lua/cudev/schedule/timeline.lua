-- A world on a made-up clock, in which all that a plan says is done at once. Forecasts and simulations are made of it.

local Urgency = require("cudev.schedule.urgency")
local schedule = require("cudev.schedule")
local tables = require("cudev.util.tables")
local yields = require("cudev.schedule.yields")

local PAUSE_SECONDS, RESUME_SECONDS = 10, 5

---What a timeline knows of a job, through all its leases.
---@class cudev.Stint
---@field need cudev.Need?
---@field left number? The seconds that it really has yet to run; nil is until its limit.
---@field leaves number When its present lease ends, or it is paused.

---@class cudev.Timeline: cudev.World
---@field stints table<cudev.Tenure, cudev.Stint>
---@field paused table<string, cudev.Tenure> By id.
---@field urgencies table<any, cudev.Urgency> By user.
---@field turns table<string, number> By queue: when a job of it last started in its turn.
---@field grants integer
---@field on_leave (fun(lease: cudev.Tenure, need: cudev.Need?))? Is told of each that ends, or has yielded.
local Timeline = {}
Timeline.__index = Timeline

---@param world cudev.World It is not changed.
---@return cudev.Timeline
function Timeline.new(world)
  local self = { now = world.now, gpus = world.gpus, most_paused = world.most_paused, stints = {}, paused = {} }
  self.leases, self.waiting = tables.map(world.leases, tables.merge), tables.map(world.waiting, tables.merge)
  self.urgencies, self.turns, self.grants, self.drains = {}, {}, 0, world.drains
  for _, lease in ipairs(self.leases) do
    self.stints[lease] = { leaves = lease.is_out and not lease.is_lending and math.huge or lease.ends }
    self.paused[lease.id] = lease.is_out and lease or nil
    if lease.is_leaving then
      self.stints[lease].leaves = world.now
    end
  end
  return setmetatable(self, Timeline)
end

---@param start cudev.Start
---@param seconds number? How long it really runs; by default, until its limit.
function Timeline:grant(start, seconds)
  local need, begins = start.need, self.now
  local paused, stint = self.paused[need.resumes], { need = need, left = seconds }
  if paused then
    stint, begins = self.stints[paused], self.now + RESUME_SECONDS
    self.leases = tables.filter(self.leases, function(lease) return lease ~= paused end)
    self.paused[paused.id], self.stints[paused] = nil, nil
  end
  self.grants = self.grants + 1
  local ends = begins + (need["for"] or math.huge)
  local lease = { id = "#" .. self.grants, user = need.user, gpus = start.gpus, share = start.share, ends = ends }
  lease.preempt, lease.rank, lease.priority, lease.position = need.preempt, need.rank, need.priority, need.position
  lease.ran_since, lease.borrowed_at = begins, start.borrows and self.now or nil
  table.insert(self.leases, lease)
  self.stints[lease], stint.leaves = stint, stint.left and begins + stint.left or ends
  need.copies, need.is_urgent = need.copies - 1, nil
end

---@param lease cudev.Tenure
---@param need cudev.Need
function Timeline:begin_to_yield(lease, need)
  local stint, stops = self.stints[lease], math.max(self.now, lease.ran_since)
  lease.is_leaving, lease.yields_to = true, need.key or need.id
  if lease.preempt == "requeue" then
    stint.leaves = self.now
  else
    stint.left, stint.leaves = stint.left and stint.leaves - stops, self.now + PAUSE_SECONDS
    lease["left"] = lease.ends - stops
  end
end

---Carries out one plan.
---@param on_start fun(start: cudev.Start): number? Gives how long one that is not just resumed really runs.
---@param most integer? Makes only so many of its starts.
---@return cudev.Plan
function Timeline:step(on_start, most)
  local plan = schedule.plan(self)
  for _, lease in ipairs(#plan.starts <= (most or math.huge) and self.leases or {}) do
    if plan.yields[lease.id] and not lease.is_leaving then
      self:begin_to_yield(lease, plan.yields[lease.id])
    end
  end
  for _, start in ipairs(tables.slice(plan.starts, 1, most or #plan.starts)) do
    self:grant(start, on_start(start))
    if start.is_in_turn and start.need.queue then
      self.turns[start.need.queue] = self.now
    end
  end
  if plan.starts[1] then
    self.waiting = tables.filter(self.waiting, function(need) return need.copies > 0 end)
    for _, need in ipairs(self.waiting) do
      need.since = math.max(need.since, self.turns[need.queue] or need.since)
    end
  end
  for user, first in pairs(plan.firsts) do
    self.urgencies[user] = self.urgencies[user] or Urgency.new()
    if self.urgencies[user]:look(first.id .. " " .. first.copies, first, self) then
      first.is_urgent = true
    end
  end
  return plan
end

---@return number time When the next lease ends or comes to have to yield, or a drain begins or ends.
function Timeline:next_end()
  local time = math.huge
  for _, lease in ipairs(self.leases) do
    time = math.min(time, self.stints[lease].leaves)
    if lease.preempt and self.waiting[1] and not lease.is_out and lease.ran_since + yields.GRACE > self.now then
      time = math.min(time, lease.ran_since + yields.GRACE)
    end
  end
  for _, drain in ipairs(self.drains or {}) do
    if drain.ends > self.now then
      time = math.min(time, drain.from > self.now and drain.from or drain.ends)
    end
  end
  return math.max(time, self.now)
end

---@param lease cudev.Tenure One that has yielded.
function Timeline:wait_again(lease)
  local stint = self.stints[lease]
  local need =
    { id = lease.id, user = lease.user, copies = 1, count = #lease.gpus, gpus = lease.gpus, rank = lease.rank }
  need = tables.merge(need, { priority = lease.priority, position = lease.position, preempt = lease.preempt })
  need.since, need.asked, need.share = lease.position, lease.position, lease.share and { bytes = lease.share }
  if lease.preempt == "requeue" then
    need = stint.need and tables.merge(stint.need, { copies = 1, id = lease.id }) or need
    need.key, need.since = nil, math.max(need.since, self.turns[need.queue] or need.since)
    table.insert(self.waiting, need)
    lease.is_out, lease.is_leaving, stint.leaves = true, nil, self.now + 1 -- it stays to keep its promise
    return
  elseif not lease.is_lending then
    need.resumes, need["for"], need.max_held = lease.id, lease["left"], stint.need and stint.need.max_held
    need["for"] = need["for"] ~= math.huge and need["for"] or nil
    table.insert(self.waiting, need)
  end
  lease.is_out, lease.is_leaving, self.paused[lease.id] = true, nil, lease
  stint.leaves = lease.is_lending and lease.ends or math.huge
end

---@param time number
function Timeline:advance(time)
  self.now = time
  self.leases = tables.filter(self.leases, function(lease)
    local stint = self.stints[lease]
    if stint.leaves > time then
      return true
    elseif self.on_leave and not lease.is_out then
      self.on_leave(lease, stint.need)
    end
    if lease.is_leaving and lease.rank then
      self:wait_again(lease)
      return true
    end
    self.stints[lease] = nil
    return false
  end)
end

return Timeline
