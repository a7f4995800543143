-- A plan in the making: the GPUs with their leases, and what each user holds so far.

local Slot = require("cudev.schedule.slot")
local drains = require("cudev.schedule.drains")
local tables = require("cudev.util.tables")

local NONE = {}

---@class cudev.Draft: cudev.Plan
---@field now number
---@field slots table<string, cudev.Slot>
---@field held table<any, integer> How many GPUs each user holds.
---@field holds table<any, table<string, true>> Which.
---@field started table<cudev.Need, integer>
---@field done table<cudev.Need, true>
---@field limited table<any, table<integer, cudev.Need>> For each user and max_held, the widest need that waits.
---@field waiting_queues table<string, true>
---@field awaiting table<string, true> The leases whose holders wait for a need.
---@field is_awaited table<cudev.Need, true?>
---@field has_reservations boolean?
---@field has_yielders boolean?
---@field widest_cleared integer The count of the widest need to which leases yield.
---@field pause_room number How many more jobs may come to be paused.
---@field drains cudev.Drain[]
---@field steps table<any, integer> How many jobs with no GPU each user runs.
local Draft = {}
Draft.__index = Draft

---@param lease cudev.Tenure
function Draft:add_lease(lease)
  local holds = tables.group(self.holds, lease.user)
  if not lease.gpus[1] then
    self.steps[lease.user] = (self.steps[lease.user] or 0) + 1
  end
  for _, uuid in ipairs(lease.gpus) do
    if self.slots[uuid] then
      self.slots[uuid]:add(lease)
    end
    if not holds[uuid] and (lease.is_lending or not lease.is_out) then
      holds[uuid], self.held[lease.user] = true, (self.held[lease.user] or 0) + 1
    end
  end
end

---@param world cudev.World
---@return cudev.Draft
function Draft.new(world)
  local draft = { now = world.now, order = {}, starts = {}, waits = {}, taken = {}, firsts = {}, yields = {} }
  draft.pause_room, draft.widest_cleared = world.most_paused or math.huge, 0
  draft.slots, draft.held, draft.holds, draft.is_awaited = {}, {}, {}, {}
  draft.started, draft.done, draft.limited, draft.waiting_queues, draft.awaiting = {}, {}, {}, {}, {}
  draft.drains, draft.steps = world.drains or NONE, {}
  setmetatable(draft, Draft)
  local is_live = {}
  for uuid, capacity in pairs(world.gpus) do
    draft.slots[uuid] = Slot.new(uuid, capacity)
  end
  for _, lease in ipairs(world.leases) do
    draft:add_lease(lease)
    draft.has_reservations, is_live[lease.id] = draft.has_reservations or lease.is_reservation, true
    draft.has_yielders = draft.has_yielders or ((lease.preempt or lease.is_lending or lease.is_leaving) and true)
    if lease.preempt == "pause" and (lease.is_out or lease.borrowed_at or lease.is_leaving) then
      draft.pause_room = draft.pause_room - 1
    end
  end
  for _, need in ipairs(world.waiting) do
    for _, id in ipairs(need.awaited_by or NONE) do
      draft.awaiting[id], draft.is_awaited[need] = true, draft.is_awaited[need] or is_live[id]
    end
  end
  return draft
end

---@param need cudev.Need
---@return string[] uuids Those of its GPUs that no drain keeps it from.
function Draft:gpus_of(need) return drains.gpus_of(self.drains, need, self.now) end

---Under one max_held a user's needs go in order, or small ones would use up a large one's allowance for ever.
---@param need cudev.Need
---@return cudev.Need? earlier One of its user's that one more GPU would keep waiting.
function Draft:needs_the_allowance(need)
  local limited = need.max_held and not self.is_awaited[need] and self.limited[need.user]
  for _, limit in ipairs(limited and tables.keys(limited) or {}) do
    ---@cast limited table
    if need.max_held <= limit and (self.held[need.user] or 0) + limited[limit].count >= limit then
      return limited[limit]
    end
  end
end

return Draft
