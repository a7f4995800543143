-- What holds of every plan, over seeded random worlds that are played to their end. PLAN_SEEDS=5000 plays more.

local Timeline = require("cudev.schedule.timeline")
local helper = require("spec.support.helper")
local schedule = require("cudev.schedule")
local tables = require("cudev.util.tables")
local worlds = require("spec.schedule.worlds")

local SEEDS, HOUR, WHOLE = tonumber(os.getenv("PLAN_SEEDS") or "") or 60, worlds.HOUR, 80 * worlds.GiB

local function random_need(random, id, gpus, is_plain)
  local fields = { id, user = "u" .. random(4), count = math.min(({ 1, 1, 1, 1, 2, 3, 8 })[random(7)], gpus) }
  fields["for"] = random(4) > 1 and ({ 0.2, 1, 3, 12 })[random(4)] * HOUR or nil
  fields.share = random(4) == 1 and 10 * random(6) or nil
  if random(4) == 1 then
    local first = random(0, gpus - fields.count)
    fields.gpus = {}
    for index = first, random(first + fields.count - 1, gpus - 1) do
      table.insert(fields.gpus, index)
    end
  end
  if not is_plain then
    fields.copies, fields.priority, fields.rank = random(3), random(-1, 1), random(6) == 1 and 1 or 0
    fields.max_held = random(4) == 1 and random(fields.count, gpus) or nil
  end
  fields.queue = random(2) == 1 and fields.user or nil
  return worlds.of({ gpus = gpus, waiting = { fields } }).waiting[1]
end

---Jobs arrive for a while, and each runs for a part of its limit. `check` sees each world before its plan is done.
local function play(seed, check, is_plain)
  local random = helper.random(seed)
  local gpus, arrivals = random(8), 40
  local timeline = Timeline.new(worlds.of({ gpus = gpus }))
  local next_arrival = 0
  while arrivals > 0 or timeline.waiting[1] do
    local time = math.min(timeline:next_end(), arrivals > 0 and next_arrival or math.huge)
    assert(time < math.huge, "requests wait beside an empty machine, with seed " .. seed)
    timeline:advance(time)
    if arrivals > 0 and time == next_arrival then
      local need = random_need(random, "n" .. arrivals, gpus, is_plain)
      table.insert(timeline.waiting, tables.merge(need, { since = time, position = time }))
      arrivals, next_arrival = arrivals - 1, time + random() * HOUR
    end
    local ok, problem = pcall(check, timeline, schedule.plan(timeline))
    assert(ok, ("seed %d at %g h: %s"):format(seed, time / HOUR, problem))
    timeline:step(function(start) return (start.need["for"] or 6 * HOUR) * (0.05 + 0.95 * random()) end)
  end
end

local function for_all_seeds(check, is_plain)
  for seed = 1, SEEDS do
    play(seed, check, is_plain)
  end
end

---The leases, with those that the plan adds.
local function leases_after(world, plan)
  return tables.joined(
    world.leases,
    tables.map(plan.starts, function(start)
      local ends = world.now + (start.need["for"] or math.huge)
      return { gpus = start.gpus, share = start.share, user = start.need.user, ends = ends, start = start }
    end)
  )
end

---Those of its GPUs with room for it beside the leases that last beyond that time, worked out afresh.
local function with_room(need, leases, time)
  return tables.filter(need.gpus, function(uuid)
    local promised = 0
    for _, lease in ipairs(leases) do
      if lease.ends > time and tables.set(lease.gpus)[uuid] then
        promised = promised + (lease.share or math.huge)
      end
    end
    return promised == 0 or (need.share ~= nil and promised + need.share.bytes <= WHOLE)
  end)
end

describe("every plan", function()
  it("grants no GPU twice or over its memory, none that a request may not use, and none over max_held", function()
    local grants = 0
    for_all_seeds(function(world, plan)
      local promised, holds = {}, {}
      for _, lease in ipairs(leases_after(world, plan)) do
        for _, uuid in ipairs(lease.gpus) do
          promised[uuid], tables.group(holds, lease.user)[uuid] = (promised[uuid] or 0) + (lease.share or WHOLE), true
          assert(promised[uuid] <= WHOLE, "GPU " .. uuid .. " is promised twice")
          assert(not lease.start or tables.set(lease.start.need.gpus)[uuid], "it may not use that GPU")
        end
        local need = lease.start and lease.start.need
        grants = grants + (need and 1 or 0)
        assert(not need or #lease.gpus == need.count, "it has too few")
        assert(not need or tables.count_keys(holds[need.user]) <= (need.max_held or 8), "it is over max_held")
      end
    end)
    assert.is_true(grants > 40 * SEEDS)
  end)

  it("delays the first waiter by nothing where limits tell its start, and else by an hour at most", function()
    local passes = { known = 0, unknown = 0 }
    for_all_seeds(function(world, plan)
      local first = plan.order[1]
      if not first or not plan.waits[first.id] or plan.starts[1] and plan.starts[1].need == first then
        return
      end
      local times = tables.joined({ world.now, math.huge }, tables.pluck(world.leases, "ends"))
      table.sort(times)
      local due = tables.find(times, function(time) return #with_room(first, world.leases, time) >= first.count end)
      assert(plan.waits[first.id].starts_by == due, "its start is not what the limits tell")
      local own = tables.set(first.gpus)
      for _, start in ipairs(plan.starts) do
        if tables.find(start.gpus, function(uuid) return own[uuid] end) then
          local kind = due < math.huge and "known" or "unknown"
          passes[kind] = passes[kind] + 1
          assert(world.now + start.need["for"] <= (kind == "known" and due or world.now + HOUR), "it is delayed")
        end
      end
    end, true)
    assert.is_true(passes.known > SEEDS and passes.unknown > SEEDS)
  end)

  it("leaves no request waiting while GPUs that it may have stand free", function()
    local refusals = 0
    for_all_seeds(function(world, plan)
      local leases, keeper_of = leases_after(world, plan), {}
      for _, need in ipairs(plan.order) do
        local wait = plan.waits[need.id]
        local open = tables.filter(wait and with_room(need, leases, world.now) or {}, function(uuid)
          local due = keeper_of[uuid] and keeper_of[uuid].starts_by
          refusals = refusals + 1
          return not due or world.now + (need["for"] or math.huge) <= (due < math.huge and due or world.now + HOUR)
        end)
        assert(#open < need.count, need.id .. " waits beside GPUs that it may have")
        for _, uuid in ipairs(wait and need.gpus or {}) do
          keeper_of[uuid] = keeper_of[uuid] or wait
        end
      end
    end, true)
    assert.is_true(refusals > SEEDS)
  end)

  it("starves nobody among equal priorities, though others' jobs never let up", function()
    for seed = 1, SEEDS do
      local random = helper.random(seed)
      local gpus = random(2, 8)
      -- The victim holds a share for good, so every other user goes first by holding fewer.
      local timeline =
        Timeline.new(worlds.of({ gpus = gpus, leases = { { gpus = { 0 }, share = 1, user = "victim" } } }))
      local victim = tables.merge(random_need(random, "victim", gpus - 1, true), { user = "victim", since = 5 * HOUR })
      victim.gpus, victim.share = tables.map(victim.gpus, function(uuid) return tostring(tonumber(uuid) + 1) end), nil
      local number, has_come, has_started = 0, false, false
      while not has_started do
        assert(number < 2000, "it starves with seed " .. seed)
        while #timeline.waiting < 12 do
          number = number + 1
          local other = tables.merge(random_need(random, "n" .. number, gpus - 1, true), { user = "u" .. number })
          other.gpus, other.since =
            tables.map(other.gpus, function(uuid) return tostring(tonumber(uuid) + 1) end), timeline.now
          table.insert(timeline.waiting, other)
        end
        if not has_come and timeline.now >= victim.since then
          has_come = not table.insert(timeline.waiting, victim)
        end
        timeline:step(function(start)
          has_started = has_started or start.need == victim
          return (start.need["for"] or 6 * HOUR) * (0.05 + 0.95 * random())
        end)
        timeline:advance(timeline:next_end())
      end
    end
  end)
end)
