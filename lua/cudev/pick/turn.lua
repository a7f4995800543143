-- The plan, with a request of this process's own among everyone's.

local records = require("cudev.lease.records")
local schedule = require("cudev.schedule")
local system = require("cudev.core").system
local tables = require("cudev.util.tables")
local worlds = require("cudev.lease.worlds")

---@class cudev.Turn
---@field found cudev.Records
---@field need cudev.Need
---@field world cudev.World
---@field plan cudev.Plan
---@field start cudev.Start?

---@param pending cudev.Pending
---@param need cudev.Need It gets its id and its place.
---@return cudev.Turn
return function(pending, need)
  need.id, need.since, need.asked, need.is_urgent = "", pending.asked, pending.asked, pending.is_urgent
  need.pid, need.key = system.pid(), records.key_of(system.uid(), records.microseconds(pending.asked))
  if not pending.awaited_by and (next(pending.found.waiters) or pending.request.wait) then
    pending.awaited_by = pending.holdings:around_this_process()
  end
  need.awaited_by = pending.awaited_by and pending.awaited_by[1] and pending.awaited_by
  local mine = ("waiter.%d.%016d."):format(system.uid(), records.microseconds(pending.asked))
  local function is_other(name) return not name:find(mine, 1, true) end
  local world = pending.turn and pending.turn.found == pending.found and pending.turn.world
  if world then
    world.waiting[#world.waiting] = need
  else
    world = worlds.of(pending.found, pending.holdings, {}, is_other)
    table.insert(world.waiting, need)
  end
  worlds.add_gpus(world, pending.assessment.survey.parts)
  local plan = schedule.plan(world)
  local start = tables.find(plan.starts, function(each) return each.need == need end)
  return { found = pending.found, need = need, world = world, plan = plan, start = start }
end
