-- A world on a made-up clock, in which all that a plan says is done at once. Forecasts and simulations are made of it.

local Urgency = require("cudev.schedule.urgency")
local schedule = require("cudev.schedule")
local tables = require("cudev.util.tables")

---@class cudev.Timeline: cudev.World
---@field leaves table<cudev.Tenure, number> When each lease really ends.
---@field urgencies table<any, cudev.Urgency> By user.
---@field grants integer
local Timeline = {}
Timeline.__index = Timeline

---@param world cudev.World It is not changed.
---@return cudev.Timeline
function Timeline.new(world)
  local self = { now = world.now, gpus = world.gpus, leaves = {}, urgencies = {}, grants = 0 }
  self.leases, self.waiting = tables.merge(world.leases), tables.map(world.waiting, tables.merge)
  return setmetatable(self, Timeline)
end

---@param start cudev.Start
---@param seconds number? How long it really runs; by default, until its limit.
function Timeline:grant(start, seconds)
  local need = start.need
  self.grants = self.grants + 1
  local ends = self.now + (need["for"] or math.huge)
  local lease = { id = "#" .. self.grants, user = need.user, gpus = start.gpus, share = start.share, ends = ends }
  table.insert(self.leases, lease)
  self.leaves[lease] = seconds and self.now + seconds
  need.copies, need.is_urgent = need.copies - 1, nil
end

---Carries out one plan.
---@param on_start fun(start: cudev.Start): number? Gives how long it really runs.
---@param most integer? Makes only so many of its starts.
---@return cudev.Plan
function Timeline:step(on_start, most)
  local plan, turned = schedule.plan(self), {}
  for _, start in ipairs(tables.slice(plan.starts, 1, most or #plan.starts)) do
    self:grant(start, on_start(start))
    if start.is_in_turn and start.need.queue then
      turned[start.need.queue] = true
    end
  end
  if plan.starts[1] then
    self.waiting = tables.filter(self.waiting, function(need) return need.copies > 0 end)
    for _, need in ipairs(self.waiting) do
      if turned[need.queue] then
        need.since = math.max(need.since, self.now)
      end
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

---@return number time When the next lease ends.
function Timeline:next_end()
  local time = math.huge
  for _, lease in ipairs(self.leases) do
    time = math.min(time, self.leaves[lease] or lease.ends)
  end
  return math.max(time, self.now)
end

---@param time number
function Timeline:advance(time)
  self.now = time
  self.leases = tables.filter(self.leases, function(lease)
    local stays = (self.leaves[lease] or lease.ends) > time
    if not stays then
      self.leaves[lease] = nil
    end
    return stays
  end)
end

return Timeline
