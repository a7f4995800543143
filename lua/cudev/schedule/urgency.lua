-- A user's first waiting request becomes urgent once it has seen twice as many grants as the machine has GPUs.

local tables = require("cudev.util.tables")

---@class cudev.Urgency
---@field key any The request that it counts for.
---@field present table<string, true> The leases at the last look.
---@field grants integer
local Urgency = {}
Urgency.__index = Urgency

---@return cudev.Urgency
function Urgency.new() return setmetatable({ present = {}, grants = 0 }, Urgency) end

---@param key any What tells that request from any other; nil while none is first.
---@param need cudev.Need?
---@param world cudev.World
---@return boolean is_urgent
function Urgency:look(key, need, world)
  local usable, present = tables.set(need and need.gpus or {}), {}
  for _, lease in ipairs(world.leases) do
    present[lease.id] = true
    if not self.present[lease.id] and tables.find(lease.gpus, function(uuid) return usable[uuid] end) then
      self.grants = self.grants + 1
    end
  end
  if key ~= self.key then
    self.key, self.grants = key, 0
  end
  self.present = present
  return self.grants > 0 and self.grants >= 2 * tables.count_keys(world.gpus)
end

return Urgency
