-- Borrowing and yielding, in the plan. PLAN_SEEDS=5000 plays more worlds.

local Timeline = require("cudev.schedule.timeline")
local helper = require("spec.support.helper")
local schedule = require("cudev.schedule")
local tables = require("cudev.util.tables")
local worlds = require("spec.schedule.worlds")

local SEEDS, HOUR = tonumber(os.getenv("PLAN_SEEDS") or "") or 60, worlds.HOUR

local function pausable(gpu, fields)
  local lease = { id = "on" .. gpu, gpus = { gpu }, preempt = "pause", rank = 0, priority = 0, position = -2000 }
  return tables.merge(lease, { ran_since = -HOUR }, fields or {})
end

---Such as "on0>wide on1>wide".
local function yields(described)
  local plan = schedule.plan(worlds.of(described))
  return table.concat(
    tables.map(tables.keys(plan.yields), function(id) return id .. ">" .. plan.yields[id].id end),
    " "
  )
end

describe("a sleeping lender", function()
  local function starts_beside(need)
    local leases = { { gpus = { 0 }, share = 20, is_out = true, is_lending = true } }
    return schedule.plan(worlds.of({ gpus = 1, leases = leases, waiting = { need } })).starts[1]
  end

  it("keeps only its own share from jobs that cannot yield", function()
    assert.same({}, { starts_beside({ "fits", share = 60 }).borrows, starts_beside({ "larger", share = 61 }) })
    assert.is_true(starts_beside({ "larger", share = 61, preempt = "requeue" }).borrows)
  end)
end)

describe("a lease is wanted", function()
  it("by those who wait for room on its GPU, unless a drain keeps them from that anyway", function()
    local leases = { { gpus = { 0 } }, { id = "idle", gpus = { 1 } } }
    local world = worlds.of({ gpus = 2, leases = leases, waiting = { { "any" }, { "other", gpus = { 0 } } } })
    local function wanting()
      return tables.pluck(require("cudev.schedule.wanted")(world, schedule.plan(world), "idle"), "id")
    end
    assert.same({ "any" }, wanting())
    world.drains = { { gpus = { "1" }, from = 0, ends = math.huge } }
    assert.same({}, wanting())
  end)
end)

describe("a preemptible need", function()
  local function start_of(need, most_paused)
    local world =
      worlds.of({ gpus = 2, leases = { { gpus = { 0 }, ends = HOUR } }, waiting = { { "wide", count = 2 }, need } })
    return schedule.plan(tables.merge(world, { most_paused = most_paused })).starts[1]
  end

  it("borrows a kept GPU, unless its limit lets it pass", function()
    assert.is_true(start_of({ "long", preempt = "pause" }).borrows)
    assert.is_nil(start_of({ "short", preempt = "pause", ["for"] = 60 }).borrows)
    assert.is_nil(start_of({ "plain" }))
  end)

  it("does not borrow if the host could not take its memory", function()
    assert.is_nil(start_of({ "long", preempt = "pause" }, 0))
    assert.is_true(start_of({ "long", preempt = "requeue" }, 0).borrows)
  end)
end)

describe("a lease yields", function()
  local borrower = pausable(0, { borrowed_at = 0, ran_since = 0 })

  it("at once to the waiter that it borrowed from, but only if that can then start", function()
    local waiting = { { "wide", count = 2 } }
    assert.equal("on0>wide", yields({ gpus = 2, leases = { borrower }, waiting = waiting }))
    assert.equal("", yields({ gpus = 2, leases = { borrower, { gpus = { 1 } } }, waiting = waiting }))
  end)

  it("as a borrower, to a job whose limit lets it pass that waiter", function()
    local function to(seconds)
      local waiting = { { "wide", count = 2 }, { "short", ["for"] = seconds } }
      return yields({ gpus = 2, leases = { borrower, { gpus = { 1 }, ends = HOUR } }, waiting = waiting })
    end
    assert.same({ "on0>short", "" }, { to(HOUR), to(HOUR + 1) })
  end)

  it("at once to its owner's higher priority, and to nobody else's", function()
    local function to(user)
      local waiting = { { "high", user = user, priority = 1 } }
      return yields({ gpus = 1, leases = { pausable(0, { ran_since = 0 }) }, waiting = waiting })
    end
    assert.same({ "on0>high", "" }, { to("holder"), to("ana") })
  end)

  it("after ten minutes to a higher priority of the site's", function()
    local function after(seconds)
      return yields({ gpus = 1, leases = { pausable(0, { ran_since = -seconds }) }, waiting = { { "a", rank = 1 } } })
    end
    assert.same({ "", "on0>a" }, { after(599), after(600) })
  end)

  it("by pausing alone to users who would hold no more than its owner, the youngest first", function()
    local function of(preempt, count)
      local leases = {}
      for gpu = 0, count - 1 do
        leases[gpu + 1] = pausable(gpu, { preempt = preempt, ran_since = gpu - HOUR })
      end
      return yields({ gpus = count, leases = leases, waiting = { { "a" } } })
    end
    assert.same({ "on1>a", "", "" }, { of("pause", 2), of("pause", 1), of("requeue", 2) })
  end)

  it("and the need that it yielded to gets the GPU, though the order has changed", function()
    local leases = { pausable(0, { is_out = true, yields_to = "late" }) }
    local waiting = { { "on0", user = "holder", resumes = "on0" }, { "late" } }
    assert.equal("late:0", worlds.starts(schedule.plan(worlds.of({ gpus = 1, leases = leases, waiting = waiting }))))
  end)
end)

describe("among jobs that can yield", function()
  local function random_need(random, id, gpus)
    local fields = { id, user = "u" .. random(3), count = math.min(({ 1, 1, 1, 2, 8 })[random(5)], gpus) }
    fields["for"], fields.share = random(2) == 1 and 12 * HOUR / random(20) or nil, random(5) == 1 and 30 or nil
    fields.priority, fields.rank, fields.queue = random(0, 1), random(8) == 1 and 1 or 0, fields.user
    fields.preempt = ({ "requeue", fields.count == 1 and "pause", fields.count == 1 and "pause" })[random(4)] or nil
    return worlds.of({ gpus = gpus, waiting = { fields } }).waiting[1]
  end

  it("nothing yields in vain, no two swap for ever, and every paused job gets its GPU back and ends", function()
    local all_yields, JOBS = 0, 30
    for seed = 1, SEEDS do
      local random = helper.random(seed)
      local gpus, arrivals, next_arrival, ended, yielded, owed = random(6), JOBS, 0, 0, 0, {}
      local timeline = Timeline.new(tables.merge(worlds.of({ gpus = gpus }), { most_paused = 4 }))
      function timeline.on_leave(lease)
        ended, yielded = ended + (lease.is_leaving and 0 or 1), yielded + (lease.is_leaving and 1 or 0)
      end
      while ended < JOBS do
        local time = math.min(timeline:next_end(), arrivals > 0 and next_arrival or math.huge)
        assert(time < math.huge, "jobs wait beside an empty machine, with seed " .. seed)
        assert(yielded < 5 * JOBS, "jobs swap for ever, with seed " .. seed)
        timeline:advance(time)
        if arrivals > 0 and time == next_arrival then
          local need = random_need(random, "n" .. arrivals, gpus)
          table.insert(timeline.waiting, tables.merge(need, { since = time, position = time, asked = time }))
          arrivals, next_arrival = arrivals - 1, time + random() * HOUR
        end
        local plan = timeline:step(function(start)
          owed[start.need.id] = nil
          return (start.need["for"] or 6 * HOUR) * (0.05 + 0.95 * random())
        end)
        for _, need in pairs(plan.yields) do
          owed[need.id] = owed[need.id] or time
        end
        for id, since in pairs(owed) do
          assert(time <= since + 30, ("a job yielded to %s in vain, with seed %d"):format(id, seed))
        end
      end
      all_yields = all_yields + yielded
    end
    assert.is_true(all_yields > 3 * SEEDS)
  end)
end)
