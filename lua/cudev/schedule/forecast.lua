-- When each waiting request should start, if every job runs until its limit and nobody else comes.

local Timeline = require("cudev.schedule.timeline")
local tables = require("cudev.util.tables")

---A long queue is followed only for so many turns of its needs, which take some tens of milliseconds.
local MOST_TURNS = 10000

---@param world cudev.World
---@param of_every_copy boolean? Otherwise it may stop once the first of each has started.
---@return cudev.Plan plan The present one.
---@return table<string, number[]> times By the id of each need: for as many of its copies as the limits tell.
return function(world, of_every_copy)
  local timeline, times, unstarted, turns = Timeline.new(world), {}, #world.waiting, 0
  local is_present = tables.set(tables.pluck(world.waiting, "id"))
  local function note(start)
    local own = tables.group(times, start.need.id)
    table.insert(own, timeline.now)
    if #own == 1 and is_present[start.need.id] then
      unstarted = unstarted - 1
    end
  end
  local function still_waits(need) return need.asked + (need.wait or math.huge) >= timeline.now end
  local plan = timeline:step(note)
  while timeline.waiting[1] and (of_every_copy or unstarted > 0) and turns < MOST_TURNS do
    if timeline:next_end() == math.huge then
      break
    end
    timeline:advance(timeline:next_end())
    timeline.waiting = tables.filter(timeline.waiting, still_waits)
    turns = turns + #timeline.waiting
    timeline:step(note)
  end
  return plan, times
end
