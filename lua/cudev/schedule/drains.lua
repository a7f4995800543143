-- Drains: times in which a GPU is to be left alone. They keep jobs from starting, and end none.

local shares = require("cudev.schedule.shares")
local tables = require("cudev.util.tables")

local drains = {}

---A job with no limit is taken to last so long.
local DAY = 86400
---What a lease yields to, when that is a drain.
drains.NEED = { id = "drain", key = 1 }

---@param list cudev.Drain[]
---@param uuid string
---@param now number
---@param ends number
---@return cudev.Drain? drain One of that GPU, between those times.
function drains.within(list, uuid, now, ends)
  return tables.find(
    list,
    function(drain)
      return drain.ends > now and (drain.from <= now or drain.from < ends) and tables.set(drain.gpus)[uuid]
    end
  )
end

---A job that is queued again loses nothing more to a reboot, and one that has been paused had better get on. But a new
---one that would be paused through it is kept away like any other.
---@param list cudev.Drain[]
---@param uuid string
---@param need cudev.Need|{}
---@param now number
---@return cudev.Drain? drain One that keeps it from starting there.
function drains.against(list, uuid, need, now)
  if need.is_waking then
    return nil
  elseif need.resumes or need.preempt == "requeue" then
    return drains.within(list, uuid, now, now)
  end
  return drains.within(list, uuid, now, now + (need["for"] or DAY))
end

---@param list cudev.Drain[]
---@param need cudev.Need
---@param now number
---@return string[] uuids Those of its GPUs that no drain keeps it from.
function drains.gpus_of(list, need, now)
  if not list[1] then
    return need.gpus
  end
  return tables.filter(need.gpus, function(uuid) return not drains.against(list, uuid, need, now) end)
end

---@param world cudev.World
---@param yields table<string, cudev.Need> Gets the leases that can yield, and are on a GPU whose drain has begun.
function drains.clear(world, yields)
  local function is_drained(uuid) return drains.within(world.drains, uuid, world.now, world.now) end
  for _, lease in ipairs(world.drains and world.drains[1] and world.leases or {}) do
    local can_go = lease.preempt and not (lease.is_out or lease.is_leaving)
    if can_go and (lease.staying or 0) <= shares.MOST_STAYING and tables.find(lease.gpus, is_drained) then
      yields[lease.id] = drains.NEED
    end
  end
end

return drains
