-- Expressions against CUB, torch.compile and cuBLAS; compiling them; and reductions in flight.

local chart = require("bench.chart")
local measure = require("bench.measure")
local peers = require("peers")
local processes = require("bench.processes")
local sizes = require("bench.sizes")

local IN_FLIGHT = 64

---@alias bench.Deal fun(n: integer): cudev.Array

---@param deal bench.Deal
---@return table<integer, number> seconds cudev's, by power.
local function against_cub(deal)
  local seconds, our_cells, their_cells, ratios = {}, {}, {}, {}
  for i, power in ipairs(sizes.POWERS) do
    local n = 1 << power
    local x, y = deal(n), deal(n)
    local _, expected = peers.squared_distance(x:pointer(), y:pointer(), n)
    assert(math.abs(((x - y) ^ 2):sum() - expected) <= 1e-3 * expected, "cudev and CUB disagree")
    local ours, theirs = measure.race(sizes.repeats(power), function()
      local a, b = deal(n), deal(n)
      local start = measure.now()
      local _ = ((a - b) ^ 2):sum()
      return measure.now() - start
    end, function() return (peers.squared_distance(deal(n):pointer(), deal(n):pointer(), n)) end)
    local target = 0.99
    if power >= 16 and power <= 20 then
      target = 1.2
    end
    seconds[power] = ours
    chart.add("((a - b)^2):sum(), against CUB", "f32", power, theirs / ours)
    our_cells[i], their_cells[i] = measure.micros(ours), measure.micros(theirs)
    ratios[i] = measure.judge(theirs / ours >= target, "%.2f", theirs / ours)
  end
  sizes.table("`((a - b)^2):sum()` of f32, building the Expression included")
  measure.row("cudev, µs", table.unpack(our_cells))
  measure.row("CUB's `TransformReduce`, µs", table.unpack(their_cells))
  measure.row("times as fast", table.unpack(ratios))
  return seconds
end

---@param work string
---@param ours number
---@param peer string
---@param theirs number
---@param target number
local function compare(work, ours, peer, theirs, target)
  local ratio = measure.judge(theirs / ours >= target, "%.2f", theirs / ours)
  measure.row(work, measure.micros(ours), peer, measure.micros(theirs), ratio, ("%.3g"):format(target))
end

---@param m cudev.Manager
---@param deal bench.Deal
local function against_axpy(m, deal)
  local n = 1 << 28
  local x, y = deal(n), deal(n)
  local expected <close> = assert(m:array(y))
  m:sync()
  peers.axpy(2, x:pointer(), expected:pointer(), n)
  assert(y:copy(2 * x + y):ne(expected):count_nonzero() == 0, "cudev and cuBLAS disagree")
  local ours, theirs = measure.race(
    100,
    measure.timed(function()
      y:copy(2 * x + y)
      m:sync()
    end),
    function() return (peers.axpy(2, x:pointer(), y:pointer(), n)) end
  )
  compare("`y:copy(2 * x + y)`, 2^28", ours, "cuBLAS's `axpy`", theirs, 0.99)
end

---@param deal bench.Deal
local function in_flight(deal)
  local options, parts, pending = { async = true }, {}, {}
  local ours, theirs = measure.race(200, function()
    for i = 1, IN_FLIGHT do
      parts[i] = deal(1 << 16)
    end
    local start = measure.now()
    for i = 1, IN_FLIGHT do
      pending[i] = parts[i]:sum(options)
    end
    for i = 1, IN_FLIGHT do
      pending[i]:wait()
    end
    return measure.now() - start
  end, function() return (peers.empty_launches(IN_FLIGHT)) end)
  assert(pending[1]:wait() == parts[1]:sum())
  compare("each of 64 sums of 2^16 in flight", ours / IN_FLIGHT, "an empty launch", theirs / IN_FLIGHT, 1 / 1.2)
end

---@param m cudev.Manager
---@param deal bench.Deal
---@param peak number
local function other_shapes(m, deal, peak)
  local n = 1 << 28
  local x, y = deal(n), deal(n)
  local matrix, row = x:reshape({ 1 << 14, 1 << 14 }), y:slice(1, 1 << 14)
  local half <close> = assert(m:scratch(n, "f16"))
  measure.table("Other expressions of 2^28 f32", "work", "µs", "of peak bandwidth")
  for _, case in ipairs({
    { code = "(x - 0.5):abs():gt(0.25):count_nonzero()", bytes = 4 },
    { code = "(x:slice(2) - y:slice(1, n - 1)):norm()", bytes = 8 },
    { code = "((matrix - row) ^ 2):sum{ axis = 2 }", bytes = 4 },
    { code = "((matrix - row) ^ 2):sum{ axis = 1 }", bytes = 4 },
    { code = "(x * x:log()):sum()", bytes = 4 },
    { code = "half:copy(x * y)", bytes = 10 },
  }) do
    local code, bytes = case.code, case.bytes
    local work =
      assert(load("return " .. code, code, "t", { n = n, x = x, y = y, matrix = matrix, row = row, half = half }))
    local seconds = measure.race(
      30,
      measure.timed(function()
        work()
        m:sync()
      end)
    )
    measure.row("`" .. code .. "`", measure.micros(seconds), ("%.0f%%"):format(100 * bytes * n / seconds / peak))
  end
end

local FIRST_CALL = [[
  local cudev = require("cudev")
  local m = assert(cudev.manager(0))
  local a, b = assert(m:random(1 << 20, "f32", 1)), assert(m:random(1 << 20, "f32", 2))
  m:sync()
  local start = cudev.now()
  local _ = ((a - b) ^ 2):sum()
  print(cudev.now() - start)
]]

---Each is a new process, so loading NVRTC is included.
local function first_calls()
  local script, compiled, cached = processes.write("first_call.lua", FIRST_CALL), {}, {}
  for turn = 1, 3 do
    for _, times in ipairs({ compiled, cached }) do
      local output <close> = assert(io.popen(("XDG_CACHE_HOME=%s.%d lua5.4 %s"):format(script, turn, script)))
      times[turn] = assert(output:read("n"))
    end
  end
  local first, again = measure.median(compiled), measure.median(cached)
  measure.table("A process's first `((a - b)^2):sum()`", "its kernel is", "ms", "target")
  measure.row("compiled", measure.judge(first < 0.5, "%.0f", first * 1e3), "under 500")
  measure.row("in the cache on disk", measure.judge(again < 0.01, "%.1f", again * 1e3), "under 10")
end

---@param m cudev.Manager
---@param peak number Bytes a second.
return function(m, peak)
  local torch = measure.pytorch("distances 20 28")
  local data <close> = assert(m:random(1 << 32, "f32", 1))
  local deal = measure.dealer(data)
  m:sync()
  local seconds = against_cub(deal)
  measure.table("Expressions and `async` against other peers", "work", "µs", "peer", "µs", "times as fast", "target")
  compare("`((a - b)^2):sum()`, 2^20", seconds[20], "`torch.compile`", torch["20"], 4)
  compare("`((a - b)^2):sum()`, 2^28", seconds[28], "`torch.compile`", torch["28"], 1.2)
  against_axpy(m, deal)
  in_flight(deal)
  other_shapes(m, deal, peak)
  first_calls()
end
