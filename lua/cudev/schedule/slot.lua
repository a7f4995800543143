-- One GPU while a plan is made: its leases, and whether and when a need has room beside them.

local shares = require("cudev.schedule.shares")
local tables = require("cudev.util.tables")

---@class cudev.Slot
---@field uuid string
---@field capacity integer
---@field leases cudev.Tenure[]
---@field unpromised number Negative under an exclusive lease.
---@field kept_for cudev.Wait?
---@field promised_to cudev.Need? The one for which a lease here has yielded.
---@field lenders cudev.Tenure[]? The sleeping jobs that have a claim on it, as they would be awake.
---@field free_at number When the waiter that keeps it will have no more use for it.
local Slot = {}
Slot.__index = Slot

---@param uuid string
---@param capacity integer
---@param leases cudev.Tenure[]?
---@return cudev.Slot
function Slot.new(uuid, capacity, leases)
  local self = { uuid = uuid, capacity = capacity, leases = {}, unpromised = capacity, free_at = -math.huge }
  setmetatable(self, Slot)
  for _, lease in ipairs(leases or {}) do
    self:add(lease)
  end
  return self
end

---@param lease cudev.Tenure
function Slot:add(lease)
  if lease.is_out and lease.is_lending then
    table.insert(tables.group(self, "lenders"), { share = lease.share, ends = lease.ends })
  end
  if lease.is_out then
    return
  end
  self.leases[#self.leases + 1] = lease
  self.unpromised = self.unpromised - (lease.share or math.huge)
end

---@param need cudev.Need
---@return boolean
function Slot:has_room(need)
  if not self.leases[1] then
    return true
  elseif not need.share or (need.busy and need.busy[self.uuid]) then
    return false
  end
  return select(2, shares.bytes(need.share, self.capacity)) <= self.unpromised
end

---@return cudev.Slot slot As it would be with its lenders awake.
function Slot:awake()
  local slot = Slot.new(self.uuid, self.capacity, tables.joined(self.leases, self.lenders or {}))
  slot.free_at = self.free_at
  return slot
end

---@param need cudev.Need
---@return boolean? is_lent Whether it could only borrow its room from a sleeping job.
function Slot:is_lent_to(need) return self.lenders and not need.is_waking and not self:awake():has_room(need) end

---@param need cudev.Need
---@param stays fun(lease: cudev.Tenure): any
---@return boolean has_room If only those leases were left.
function Slot:has_room_beside(need, stays)
  return Slot.new(self.uuid, self.capacity, tables.filter(self.leases, stays)):has_room(need)
end

---@param need cudev.Need
---@param now number
---@param gives_way fun(need: cudev.Need, lease: cudev.Tenure): boolean
---@return number time When the leases in its way will have ended.
function Slot:room_at(need, now, gives_way)
  local time, ends =
    now, tables.map(self.leases, function(lease) return not gives_way(need, lease) and lease.ends or nil end)
  local function stays(lease) return lease.ends > time and not gives_way(need, lease) end
  if not need.preempt and self:is_lent_to(need) then
    return self:awake():room_at(need, now, gives_way)
  end
  table.sort(ends)
  for _, ending in ipairs(ends) do
    if need.share and self:has_room_beside(need, stays) then
      break
    end
    time = math.max(ending, now)
  end
  return math.max(time, self.free_at)
end

---@param need cudev.Need One that has room.
---@return integer bytes
function Slot:promise(need) return math.floor(math.min(shares.bytes(need.share, self.capacity), self.unpromised)) end

return Slot
