local forecast = require("cudev.schedule.forecast")
local reasons = require("cudev.schedule.reasons")
local schedule = require("cudev.schedule")
local tables = require("cudev.util.tables")
local worlds = require("spec.schedule.worlds")

local HOUR = worlds.HOUR

local function plan_of(described) return schedule.plan(worlds.of(described)) end

local function starts(described) return worlds.starts(plan_of(described)) end

local function order(described) return table.concat(tables.pluck(plan_of(described).order, "id"), " ") end

describe("the plan's order", function()
  it("is by the site's priority, then urgency, then who holds the fewest, then arrival", function()
    local described = {
      gpus = 2,
      leases = { { gpus = { 0, 1 }, user = "rich" } },
      waiting = {
        { "rich", user = "rich" },
        { "early", user = "bo" },
        { "late", user = "cy" },
        { "urgent", user = "di", is_urgent = true },
        { "ranked", user = "rich", rank = 1 },
        { "shunned", user = "ed", rank = -1, is_urgent = true },
      },
    }
    assert.equal("ranked urgent early late rich shunned", order(described))
  end)

  it("counts what a user has just been given", function()
    local waiting = { { "a", copies = 3 }, { "b", user = "bo", copies = 3 } }
    assert.equal("a:0 b:1 a:2 b:3", starts({ gpus = 4, waiting = waiting }))
  end)

  it("follows --priority among a user's own, and gives it no power over another's", function()
    local waiting = { { "a" }, { "b", user = "bo" }, { "high", priority = 9 }, { "low", priority = -1 }, { "c" } }
    assert.equal("b high a c low", order({ gpus = 1, leases = { { gpus = { 0 } } }, waiting = waiting }))
  end)

  it("lets only the first copy of an urgent need go first", function()
    local waiting = { { "b", user = "bo" }, { "a", copies = 3, is_urgent = true } }
    assert.equal("a:0 b:1", starts({ gpus = 2, waiting = waiting }))
  end)

  it("has no limit to the requests that it looks at", function()
    local waiting = {}
    for number = 1, 500 do
      waiting[number] = { "n" .. number, gpus = { number == 500 and 1 or 0 } }
    end
    assert.equal("n500:1", starts({ gpus = 2, leases = { { gpus = { 0 } } }, waiting = waiting }))
  end)

  it("changes nothing in its world, and does not depend on how that is listed", function()
    local world = worlds.of({
      gpus = 3,
      leases = { { gpus = { 0 }, share = 10, ends = HOUR } },
      waiting = { { "a", count = 3 }, { "b", share = 5, ["for"] = 60, copies = 2 }, { "c", user = "b", ["for"] = 60 } },
    })
    local before, first = tables.deep_copy(world), worlds.starts(schedule.plan(world))
    assert.same(before, world)
    world.waiting = { world.waiting[3], world.waiting[2], world.waiting[1] }
    assert.same({ "b:0 c:1 b:0", first }, { first, worlds.starts(schedule.plan(world)) })
  end)
end)

describe("a waiter", function()
  it("keeps the free GPUs that it could use, and no others", function()
    local waiting = { { "wide", count = 2, gpus = { 0, 1 } }, { "a" }, { "b" } }
    local plan = plan_of({ gpus = 3, leases = { { gpus = { 0 } } }, waiting = waiting })
    assert.same(
      { "a:2", "kept", "wide" },
      { worlds.starts(plan), plan.waits.b.reason.kind, plan.waits.b.reason.ahead.id }
    )
  end)

  it("keeps none if too few would do, if a reservation outlasts it, or while its own max_held blocks it", function()
    for kind, fields in pairs({ unfit = { gpus = { 1 } }, reserved = { wait = 60 }, max_held = { max_held = 2 } }) do
      local plan = plan_of({
        gpus = 2,
        leases = { { gpus = { 0 }, user = "ana", is_reservation = true, ends = HOUR } },
        waiting = { tables.merge({ "wide", count = 2 }, fields), { "later" } },
      })
      assert.same({ "later:1", kind }, { worlds.starts(plan), plan.waits.wide.reason.kind })
    end
  end)

  it("keeps its allowance under max_held from its user's later requests", function()
    local waiting = { { "wide", count = 2, max_held = 2 }, { "small", max_held = 2 }, { "free", max_held = 3 } }
    local plan = plan_of({ gpus = 4, leases = { { gpus = { 0 }, user = "ana" } }, waiting = waiting })
    assert.same({ "free:1", "allowance" }, { worlds.starts(plan), plan.waits.small.reason.kind })
  end)

  it(
    "does not start on a GPU whose last job is still leaving, and keeps it",
    function() assert.equal("", starts({ gpus = 1, waiting = { { "a", busy = { 0 } }, { "b", share = 1 } } })) end
  )

  it("has a reason that is data until it is shown", function()
    local world = worlds.of({
      gpus = 2,
      leases = { { gpus = { 0 }, user = "bo" } },
      waiting = { { "wide", count = 2 }, { "a", user = "cy" }, { "b", gpus = {}, why = "no" }, { "c", gpus = { 0 } } },
    })
    local plan = schedule.plan(world)
    local function sentence(id) return reasons.sentence(plan.waits[id], world, string.upper) end
    assert.same(
      { "1 free, and the rest held by BO", "kept for ANA, who is ahead", "no", "all that fit are held by BO" },
      tables.map({ "wide", "a", "b", "c" }, sentence)
    )
  end)
end)

describe("shares", function()
  it("join a GPU that has shares, while they fit there", function()
    local leases = { { gpus = { 2 }, share = 20 } }
    assert.equal(
      "a:2 a:2 a:0 a:0",
      starts({ gpus = 3, leases = leases, waiting = { { "a", share = 30, copies = 4 } } })
    )
  end)

  it(
    "count a GPU once under max_held",
    function()
      assert.equal("a:0 a:0", starts({ gpus = 3, waiting = { { "a", share = 40, copies = 4, max_held = 1 } } }))
    end
  )

  it("do not keep a request for the whole GPU waiting for ever", function()
    local waiting = { { "whole" }, { "small", share = 1 }, { "brief", share = 1, ["for"] = HOUR } }
    assert.equal(
      "brief:0",
      starts({ gpus = 1, leases = { { gpus = { 0 }, share = 9, ends = HOUR } }, waiting = waiting })
    )
  end)

  it("start when enough of those beside them have ended", function()
    local leases = {}
    for hour = 1, 4 do
      leases[hour] = { gpus = { 0 }, share = 20, ends = hour * HOUR }
    end
    assert.equal(2 * HOUR, plan_of({ gpus = 1, leases = leases, waiting = { { "a", share = 30 } } }).waits.a.starts_by)
  end)
end)

describe("backfill", function()
  local function behind_wide(ends, ...)
    return plan_of({ gpus = 2, leases = { { gpus = { 0 }, ends = ends } }, waiting = { { "wide", count = 2 }, ... } })
  end

  it("lends a kept GPU to a job that will be gone in time", function()
    local plan = behind_wide(3 * HOUR, { "long", ["for"] = 4 * HOUR }, { "endless" }, { "short", ["for"] = 3 * HOUR })
    assert.same({ "short:1", 3 * HOUR }, { worlds.starts(plan), plan.waits.wide.starts_by })
    assert.equal("meanwhile", plan.starts[1].passes["1"])
  end)

  it("lends it for an hour at most where the waiter's start is unknown", function()
    local plan = behind_wide(math.huge, { "long", ["for"] = HOUR + 1 }, { "short", ["for"] = HOUR })
    assert.same({ "short:1", math.huge }, { worlds.starts(plan), plan.waits.wide.starts_by })
  end)

  it(
    "lets no more in once only such jobs are in the way",
    function() assert.equal("", worlds.starts(behind_wide(HOUR / 2, { "short", ["for"] = HOUR }))) end
  )

  it("takes a GPU that nobody keeps before one that is kept", function()
    local waiting = { { "wide", count = 2, gpus = { 0, 1 } }, { "short", ["for"] = 60 } }
    assert.same({ "2" }, plan_of({ gpus = 3, leases = { { gpus = { 0 } } }, waiting = waiting }).starts[1].open)
  end)

  it("goes by the first waiter that can use a GPU, and not by later ones", function()
    local waiting = { { "all", count = 3 }, { "pair", count = 2, gpus = { 1, 2 } }, { "a", ["for"] = 4 * HOUR } }
    local leases = { { gpus = { 0 }, ends = 5 * HOUR }, { gpus = { 1 }, ends = HOUR } }
    assert.equal("a:2", starts({ gpus = 3, leases = leases, waiting = waiting }))
  end)
end)

describe("a request that a holder waits for", function()
  local function with_child(gpus, leases, ...) return starts({ gpus = gpus, leases = leases, waiting = { ... } }) end
  local child = { "child", user = "holder", awaited_by = { "lease1" } }

  it(
    "passes the waiters that wait for that holder, and those behind them",
    function() assert.equal("child:1", with_child(2, { { gpus = { 0 } } }, { "all", count = 2 }, { "one" }, child)) end
  )

  it(
    "passes none that can do without that holder",
    function() assert.equal("", with_child(3, { { gpus = { 0 } }, { gpus = { 1 } } }, { "pair", count = 2 }, child)) end
  )

  it("passes one that waits for either of two holders that both wait", function()
    local other = { "other", user = "holder", awaited_by = { "lease2" } }
    local leases = { { gpus = { 0 } }, { gpus = { 1 } } }
    assert.equal("child:2 other:3", with_child(4, leases, { "three", count = 3 }, child, other))
  end)

  it("passes one that is held up only by such a waiter", function()
    local waiting = { { "first", count = 2, gpus = { 0, 1 } }, { "second", count = 2, gpus = { 1, 2 } } }
    local narrow = tables.merge(child, { gpus = { 2 } })
    assert.equal("child:2", with_child(3, { { gpus = { 0 } } }, waiting[1], waiting[2], narrow))
  end)

  it("passes its user's own request that needs all their max_held", function()
    local wide = { "wide", user = "holder", count = 2, max_held = 2 }
    assert.equal("child:1", with_child(4, { { gpus = { 0 } } }, wide, tables.merge(child, { max_held = 2 })))
  end)
end)

describe("a forecast", function()
  it("gives each copy a start where the limits tell, and none behind a job with no limit", function()
    local _, times = forecast(
      worlds.of({
        gpus = 2,
        leases = { { gpus = { 0 }, ends = HOUR }, { gpus = { 1 }, ends = 2 * HOUR } },
        waiting = { { "a", copies = 3, ["for"] = 2 * HOUR }, { "endless", count = 2 }, { "last", ["for"] = 9 * HOUR } },
      }),
      true
    )
    assert.same({ a = { HOUR, 2 * HOUR, 3 * HOUR }, endless = { 5 * HOUR } }, times)
  end)

  it("lets another user in after one job of a sweep", function()
    local _, times = forecast(worlds.of({
      gpus = 1,
      leases = { { gpus = { 0 }, ends = HOUR } },
      waiting = { { "sweep", copies = 100, ["for"] = HOUR, queue = "q" }, { "guest", user = "bo", ["for"] = 60 } },
    }))
    assert.equal(2 * HOUR, times.guest[1])
  end)
end)

describe("a drain", function()
  local function plan_with(drain, described)
    local world = worlds.of(tables.merge({ gpus = 1 }, described))
    world.drains = { tables.merge({ gpus = { "0" }, from = 0, ends = math.huge }, drain) }
    return schedule.plan(world), world
  end

  it("lets only those start that will have gone by then, taking a day for one with no limit", function()
    for _, case in ipairs({
      { 2 * HOUR, { ["for"] = 2 * HOUR }, "a:0" },
      { 2 * HOUR, { ["for"] = 2 * HOUR + 1 }, "" },
      { 23 * HOUR, {}, "" },
      { 25 * HOUR, {}, "a:0" },
      { HOUR, { preempt = "requeue" }, "a:0" },
      { HOUR, { preempt = "pause" }, "" },
      { HOUR, { preempt = "pause", resumes = "paused" }, "a:0" },
      { 0, { preempt = "requeue" }, "" },
      { 0, { resumes = "asleep", is_waking = true }, "a:0" },
    }) do
      local plan = plan_with({ from = case[1] }, { waiting = { tables.merge({ "a" }, case[2]) } })
      assert.equal(case[3], worlds.starts(plan))
    end
  end)

  it("makes no GPU wait for a request that it shuts out, and tells when that will start", function()
    local waiting = { { "wide", count = 2 }, { "narrow", ["for"] = HOUR } }
    local plan, world = plan_with({ ends = 3 * HOUR }, { gpus = 2, waiting = waiting })
    assert.same({ "narrow:1", "drained" }, { worlds.starts(plan), plan.waits.wide.reason.kind })
    assert.same({ 3 * HOUR }, select(2, forecast(world)).wide)
  end)

  it("has those yield that can, once it has begun", function()
    local leases = { { id = "can", gpus = { 0 }, share = 1, preempt = "pause" }, { gpus = { 0 }, share = 1 } }
    assert.same({ "can" }, tables.keys(plan_with({}, { leases = leases }).yields))
    assert.same({}, plan_with({ from = 1 }, { leases = leases }).yields)
  end)
end)

describe("steps with no GPU", function()
  it("run four at a time for each user, whoever waits for GPUs", function()
    local plan = plan_of({
      gpus = 1,
      leases = { { gpus = { 0 } }, { gpus = {}, user = "ana" } },
      waiting = { { "wide" }, { "a", count = 0, gpus = {}, copies = 9 }, { "b", count = 0, gpus = {}, user = "bo" } },
    })
    assert.same({ "a: a: a: b:", "steps" }, { worlds.starts(plan), plan.waits.a.reason.kind })
  end)

  it("that a step waits for are let in beside those four", function()
    local leases = tables.map({ "1", "2", "3", "4" }, function(id) return { id = id, gpus = {}, user = "ana" } end)
    local waiting = { { "later", count = 0, gpus = {} }, { "child", count = 0, gpus = {}, awaited_by = { "1" } } }
    assert.equal("child:", starts({ gpus = 1, leases = leases, waiting = waiting }))
  end)
end)
