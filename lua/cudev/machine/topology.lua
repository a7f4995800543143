-- The best-linked set of GPUs: its weakest link is strongest, then its links sum highest, then it has the most PCIe
-- links within one NUMA node, then it leaves the best set of the same size behind. Further ties go to fewer claims,
-- then to the set that is least linked to the GPUs left behind, then to the lowest indexes.

local gpus = require("cudev.machine.gpus")
local links = require("cudev.machine.links")
local tables = require("cudev.util.tables")

local topology = {}

local EXACT_UP_TO = 16
---Links looked at, for a larger machine: about 50 ms.
local BUDGET = 1500000
---A link's weight here is UNIT times its own, and 1 more for PCIe within a NUMA node.
local UNIT = 1 << 12
---A set's worth is weakest // UNIT * SCALE + sum, so that one comparison orders by all three.
local SCALE = 1 << 46

---GPUs are numbers here: their positions in the pool, sorted by index.
---@class cudev.Graph
---@field weight integer[][]
---@field strongest integer
---@field claims integer[]
---@field count integer
---@field budget number

---GPUs with the same links to all others are interchangeable, so a set need only ever take the first few of them.
---@param graph cudev.Graph
---@param open integer[]
---@return table<integer, integer> twins For each, the nearest such GPU before it.
local function twins_among(graph, open)
  local function alike(a, b)
    local from_a, from_b = graph.weight[a], graph.weight[b]
    for other = 1, #from_a do
      if from_a[other] ~= from_b[other] and other ~= a and other ~= b then
        return false
      end
    end
    return graph.claims[a] == graph.claims[b]
  end
  local twins, latest = {}, {}
  for _, gpu in ipairs(open) do
    local class = 1
    while latest[class] and not alike(latest[class], gpu) do
      class = class + 1
    end
    twins[gpu], latest[class] = latest[class], gpu
  end
  return twins
end

---@param graph cudev.Graph
---@param set integer[]
---@return integer weakest
---@return integer sum
local function measure(graph, set)
  local weakest, sum = graph.strongest, 0
  for i = 2, #set do
    for j = 1, i - 1 do
      local weight = graph.weight[set[i]][set[j]]
      weakest, sum = math.min(weakest, weight), sum + weight
    end
  end
  return weakest, sum
end

---Depth first, in rising order, leaving a branch once it cannot reach `floor`.
---@param graph cudev.Graph
---@param sure integer[]
---@param open integer[]
---@param floor integer
---@param keep_ties boolean
---@return integer worth The best, or `floor` if none is better.
---@return integer[][] sets Those that have it.
local function search(graph, sure, open, floor, keep_ties)
  local count, weights, strongest = graph.count, graph.weight, graph.strongest
  local twins, set, taken, found = twins_among(graph, open), tables.merge(sure), {}, {}
  local function extend(size, from, weakest, sum)
    if size == count then
      local worth = weakest // UNIT * SCALE + sum
      if worth > floor then
        found = {}
      end
      floor, found[#found + 1] = worth, tables.slice(set, 1, count)
      return
    end
    local hope = (count * (count - 1) - size * (size + 1)) // 2 * strongest
    if not keep_ties then
      hope = hope - 1
    end
    for at = from, #open - (count - size) + 1 do
      local gpu = open[at]
      if graph.budget > 0 and (not twins[gpu] or taken[twins[gpu]]) then
        local row, least, total = weights[gpu], weakest, sum
        for i = 1, size do
          local weight = row[set[i]]
          total = total + weight
          if weight < least then
            least = weight
          end
        end
        graph.budget = graph.budget - size - 4
        if least // UNIT * SCALE + total + hope >= floor then
          set[size + 1], taken[gpu] = gpu, true
          extend(size + 1, at + 1, least, total)
          taken[gpu] = nil
        end
      end
    end
  end
  extend(#sure, 1, measure(graph, sure))
  return floor, found
end

---Grows a set from `seed`, always by the GPU that keeps it best.
---@param graph cudev.Graph
---@param sure integer[]
---@param open integer[]
---@param seed integer
---@return integer[]
local function grow(graph, sure, open, seed)
  local set, least, total = {}, {}, {}
  for _, gpu in ipairs(open) do
    least[gpu], total[gpu] = graph.strongest, 0
  end
  local function add(member)
    set[#set + 1], least[member] = member, nil
    local best, best_worth = nil, -1
    for _, gpu in ipairs(open) do
      if least[gpu] then
        local weight = graph.weight[member][gpu]
        least[gpu], total[gpu] = math.min(least[gpu], weight), total[gpu] + weight
        local worth = least[gpu] // UNIT * SCALE + total[gpu]
        if worth > best_worth then
          best, best_worth = gpu, worth
        end
      end
    end
    return best
  end
  for _, member in ipairs(sure) do
    add(member)
  end
  ---@type integer?
  local following = seed
  while #set < graph.count do
    following = add(following)
  end
  return set
end

---@param graph cudev.Graph
---@param sure integer[]
---@param open integer[]
---@return integer worth
---@return integer[] set The best that greed finds, from as many seeds as the budget allows.
local function greedy(graph, sure, open)
  local best, best_worth = {}, -1
  for i = 1, math.min(#open, math.max(1, BUDGET // (4 * #open * graph.count))) do
    local set = grow(graph, sure, open, open[i])
    local weakest, sum = measure(graph, set)
    local worth = weakest // UNIT * SCALE + sum
    if worth > best_worth then
      best, best_worth = set, worth
    end
  end
  return best_worth, best
end

---@param graph cudev.Graph
---@param sets integer[][] Equally good, in rising order.
local function sort_ties(graph, sets)
  local all_links, keys = {}, {}
  for gpu, row in ipairs(graph.weight) do
    all_links[gpu] = 0
    for _, weight in ipairs(row) do
      all_links[gpu] = all_links[gpu] + weight
    end
  end
  for position, set in ipairs(sets) do
    local key = { claims = 0, links = 0, position = position }
    for _, gpu in ipairs(set) do
      key.claims, key.links = key.claims + graph.claims[gpu], key.links + all_links[gpu]
    end
    keys[set] = key
  end
  table.sort(sets, function(a, b)
    local first, second = keys[a], keys[b]
    if first.claims ~= second.claims then
      return first.claims < second.claims
    elseif first.links ~= second.links then
      return first.links < second.links
    end
    return first.position < second.position
  end)
end

---@param graph cudev.Graph
---@param sets integer[][] Equally good, in rising order.
---@param ceiling number No set left behind is worth more.
---@return integer[]
local function leaving_most(graph, sets, ceiling)
  sort_ties(graph, sets)
  local best, best_left = sets[1], -1
  if #sets == 1 or #graph.weight < 2 * graph.count then
    return best
  end
  for _, set in ipairs(sets) do
    local members, rest = tables.set(set), {}
    for gpu in ipairs(graph.weight) do
      if not members[gpu] then
        rest[#rest + 1] = gpu
      end
    end
    local left = search(graph, {}, rest, best_left, false)
    if left > best_left then
      best, best_left = set, left
    end
    if best_left >= ceiling or graph.budget <= 0 then
      break
    end
  end
  return best
end

---@class cudev.TopologyTask
---@field sure cudev.Gpu[] Already in the set.
---@field open cudev.Gpu[] What may complete it.
---@field pool cudev.Gpu[] All that can be left behind; it has the other two.
---@field count integer

---@param pool cudev.Gpu[] By index.
---@param count integer
---@param snapshot cudev.Snapshot
---@return cudev.Graph
local function graph_of(pool, count, snapshot)
  local between = links.between(snapshot)
  local graph = { weight = {}, claims = {}, strongest = 0, count = count, budget = BUDGET }
  if #pool <= EXACT_UP_TO then
    graph.budget = math.huge
  end
  for a, gpu in ipairs(pool) do
    graph.claims[a], graph.weight[a] = gpu.claims or 0, {}
    for b, other in ipairs(pool) do
      local weight = 0
      if a ~= b then
        local strength, word = between(gpu, other)
        weight = strength * UNIT
        if gpu.numa_node and gpu.numa_node == other.numa_node and links.is_pcie(word) then
          weight = weight + 1
        end
      end
      graph.weight[a][b], graph.strongest = weight, math.max(graph.strongest, weight)
    end
  end
  return graph
end

---@param task cudev.TopologyTask
---@param snapshot cudev.Snapshot
---@return cudev.Gpu[] set `sure`, then the rest by index.
function topology.best(task, snapshot)
  local pool, number = tables.merge(task.pool), {}
  table.sort(pool, gpus.by_index)
  for position, gpu in ipairs(pool) do
    number[gpu] = position
  end
  local graph = graph_of(pool, task.count, snapshot)
  local function numbers(list)
    return tables.map(list, function(gpu) return number[gpu] end)
  end
  local sure, open = numbers(task.sure), numbers(task.open)
  table.sort(open)

  local floor, best = greedy(graph, sure, open)
  local worth, sets = search(graph, sure, open, floor, true)
  if sets[1] then
    if #open < #pool then
      worth = search(graph, {}, numbers(pool), 0, false)
    end
    best = leaving_most(graph, sets, worth)
  end
  local added = tables.slice(best, #sure + 1, #best)
  table.sort(added)
  return tables.map(tables.joined(sure, added), function(position) return pool[position] end)
end

return topology
