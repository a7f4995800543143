local cudev = require("cudev")
local helper = require("spec.support.helper")
local machines = require("spec.support.machines")

local WEIGHTS = { SYS = 1, NODE = 2, PHB = 3, PXB = 4, PIX = 5, NV1 = 10, NV2 = 20, NV4 = 40 }
local WORDS = { "SYS", "NV1", "NV2", "PIX", "NODE", "PHB", "PXB", "NV4" }

---Every set of that size from the list, in rising order.
local function subsets(list, size, from)
  local found = { size == 0 and {} or nil }
  for i = from or 1, size > 0 and #list or 0 do
    for _, rest in ipairs(subsets(list, size - 1, i + 1)) do
      found[#found + 1] = { list[i], table.unpack(rest) }
    end
  end
  return found
end

local function worth(links, set)
  local weakest, sum = 999, 0
  for _, pair in ipairs(subsets(set, 2)) do
    local weight = WEIGHTS[links[pair[1] + 1][pair[2] + 1]]
    weakest, sum = math.min(weakest, weight), sum + weight
  end
  return ("%03d %06d"):format(weakest, sum)
end

local function brute_force(links, pool, size, must_have)
  local best, best_key
  for _, set in ipairs(subsets(pool, size)) do
    local members, left = require("cudev.util.tables").set(set), ""
    local rest = require("cudev.util.tables").filter(pool, function(i) return not members[i] end)
    for _, other in ipairs(subsets(rest, size)) do
      if worth(links, other) > left then
        left = worth(links, other)
      end
    end
    local key = worth(links, set) .. left .. worth(links, rest):sub(4) -- last, the sum of all that is left
    if (not must_have or members[must_have]) and (not best or key > best_key) then
      best, best_key = set, key
    end
  end
  return table.concat(best, ",")
end

local function sorted(choice)
  table.sort(choice.gpus, function(a, b) return a.index < b.index end)
  return machines.indexes(choice)
end

describe("topology", function()
  it("agrees with brute force on random machines, as a policy and as the tie-break", function()
    local random = helper.random(5)
    for _ = 1, 250 do
      local count, kinds, classes, class, between = random(2, 9), random(1, 4), random(2, 9), {}, {}
      for index = 0, count - 1 do
        class[index] = random(classes)
      end
      local favourite = random(0, count - 1)
      local machine = machines.linked(machines.idle(count, { [favourite] = { memory_free = 81 << 30 } }), function(a, b)
        local key = math.min(class[a], class[b]) * 16 + math.max(class[a], class[b])
        between[key] = between[key] or WORDS[random(2 * kinds)]
        return between[key]
      end)
      local pool = {}
      for index = 0, count - 1 do
        pool[#pool + 1] = (index == favourite or random(6) > 1) and index or nil
      end
      local size = random(#pool)
      helper.use(machine)
      assert.equal(
        brute_force(machine.links, pool, size),
        sorted(cudev.pick({ policy = "topology", count = size, gpus = pool }))
      )
      assert.equal(brute_force(machine.links, pool, size, favourite), sorted(cudev.pick({ count = size, gpus = pool })))
    end
  end)

  it("gives a tie between PCIe links to one NUMA node, and lets no node outweigh a link", function()
    local nodes = { [0] = { numa_node = 0 }, { numa_node = 0 }, { numa_node = 1 }, { numa_node = 1 } }
    for _, word in ipairs({ "SYS", "PHB" }) do
      helper.use(machines.linked(machines.idle(4, nodes), function() return word end))
      assert.equal("2,3", sorted(cudev.pick({ policy = "topology", count = 2, exclude = 0 })))
      assert.equal("2,3", sorted(cudev.pick({ count = 2, exclude = 0 })))
    end
    helper.use(
      machines.linked(machines.idle(4, nodes), function(a, b) return a == 1 and b == 2 and "NODE" or "SYS" end)
    )
    assert.equal("1,2", sorted(cudev.pick({ policy = "topology", count = 2 })))
  end)

  it("keeps groups whole for later leases, however they are numbered", function()
    for expected, case in pairs({ ["0 2 1,3"] = { 4, 1, 1, 2 }, ["0,2 4,6 1,3,5,7"] = { 8, 2, 2, 4 } }) do
      helper.use(machines.linked(machines.idle(case[1]), function(a, b) return (b - a) % 2 == 0 and "NV4" or "SYS" end))
      local first <close> = cudev.acquire({ policy = "topology", count = case[2] })
      local second <close> = cudev.acquire({ policy = "topology", count = case[3] })
      local third <close> = cudev.acquire({ policy = "topology", count = case[4] })
      assert.equal(expected, table.concat({ sorted(first), sorted(second), sorted(third) }, " "))
    end
  end)

  it("reads the links and nodes from the driver for one GPU too", function()
    local fake = require("spec.support.fake")
    local driver = fake.driver(4):nvlinks(0, 0, 4, 2):nvlinks(2, 0, 4, 0):nvlinks(1, 0, 4, 3):nvlinks(3, 0, 4, 1)
    assert.equal(fake.uuid(2) .. "\n", driver:cudev({ "pick", "--policy", "topology", "--exclude", "0" }).stdout)
    assert.matches("MemoryAffinity", driver:log())
  end)

  it("takes the weaker side of a link that is reported on one side only", function()
    local machine = machines.linked(machines.idle(3), function(a) return a == 1 and "PIX" or "SYS" end)
    machine.links[1][2] = "NV4"
    helper.use(machine)
    assert.equal("1,2", sorted(cudev.pick({ policy = "topology", count = 2 })))
  end)

  it("finds the island in a machine too large to search whole", function()
    local random = helper.random(6)
    helper.use(
      machines.linked(
        machines.idle(64),
        function(a, b) return a % 8 == 5 and b % 8 == 5 and "NV4" or WORDS[random(7)] end
      )
    )
    assert.equal("5,13,21,29,37,45,53,61", sorted(cudev.pick({ policy = "topology", count = 8 })))
    assert.equal(30, #cudev.pick({ policy = "topology", count = 30 }).gpus)
  end)
end)
