-- Whom a lease keeps waiting, for the site's max_idle.

local Slot = require("cudev.schedule.slot")
local drains = require("cudev.schedule.drains")
local tables = require("cudev.util.tables")

local WAITS_FOR_LEASES = tables.set({ "held", "kept" })

---@param world cudev.World
---@param plan cudev.Plan
---@param id string The lease's.
---@return cudev.Need[] needs Those that wait, could use one of its GPUs, and have no room there. In their turns.
return function(world, plan, id)
  local lease, slots = tables.find(world.leases, function(each) return each.id == id end), {}
  for _, uuid in ipairs(lease and lease.gpus or {}) do
    local leases = tables.filter(world.leases, function(each) return tables.set(each.gpus)[uuid] end)
    slots[uuid] = Slot.new(uuid, world.gpus[uuid] or 0, leases):awake()
  end
  return tables.filter(plan.order, function(need)
    local wait = plan.waits[need.id]
    local function is_closed(uuid) return slots[uuid] and not slots[uuid]:has_room(need) end
    local is_waiting = wait and WAITS_FOR_LEASES[wait.reason.kind] and need.resumes ~= id
    return is_waiting and tables.find(drains.gpus_of(world.drains or {}, need, world.now), is_closed)
  end)
end
