-- The correctly rounded sum and dot, against CUB's two modes and cuBLAS.

local chart = require("bench.chart")
local measure = require("bench.measure")
local peers = require("peers")
local sizes = require("bench.sizes")

local GiB = 1 << 30
local REPEATABLE_TARGETS = { f32 = 1.2, f64 = 1.1 }

---@param cells string[]
---@param ratio number
---@param target number
local function add_ratio(cells, ratio, target) table.insert(cells, measure.judge(ratio >= target, "%.2f", ratio)) end

---@param ours number
---@param theirs number
---@param scale number
---@return boolean
local function agree(ours, theirs, scale) return math.abs(ours - theirs) <= 1e-3 * scale end

---@param name string
---@param data cudev.Array
---@param rows table<string, string[][]>
---@return { power: integer, ours: number, theirs: number }[]
local function against_cub(name, data, rows)
  local deal, dtype, points, usual, repeatable = measure.dealer(data), data.dtype, {}, { name }, { name }
  local modes = { "sum" }
  if peers.has_gpu_to_gpu and REPEATABLE_TARGETS[dtype] then
    modes[2] = "gpu_to_gpu"
    table.insert(rows.repeatable, repeatable)
  end
  for i, power in ipairs(sizes.POWERS) do
    local n = 1 << power
    local sample, contenders = deal(n), { function() return sizes.time("sum", deal(n)) end }
    for _, mode in ipairs(modes) do
      local sum, _, answer = sample:sum(), peers.cub(mode, dtype, sample:pointer(), n)
      if not agree(sum, answer, sample:norm(1)) then
        assert(mode == "gpu_to_gpu", "cudev and CUB disagree")
        print(("\nFor 2^%d %s, `gpu_to_gpu` gives %.4g and not %.4g."):format(power, name, answer, sum))
      end
      table.insert(contenders, function() return (peers.cub(mode, dtype, deal(n):pointer(), n)) end)
    end
    local ours, theirs, repeating = measure.race(sizes.repeats(power), table.unpack(contenders))
    add_ratio(usual, theirs / ours, power >= 16 and power <= 20 and 1.3 or 0.99)
    chart.add("sum, against CUB", dtype, power, theirs / ours)
    if repeating then
      chart.add("sum, against CUB's gpu_to_gpu", dtype, power, repeating / ours)
      add_ratio(repeatable, repeating / ours, REPEATABLE_TARGETS[dtype])
    end
    points[i] = { power = power, ours = ours, theirs = theirs }
  end
  table.insert(rows.usual, usual)
  return points
end

---@param name string
---@param data cudev.Array
---@return string[] cells
local function against_cublas(name, data)
  local deal, cells = measure.dealer(data), { name }
  for _, power in ipairs(sizes.POWERS) do
    local n = 1 << power
    local function peer(on_host, x, y) return peers.cublas("dot", data.dtype, x:pointer(), n, y:pointer(), on_host) end
    local x = deal(n)
    assert(agree(x:dot(x), select(2, peer(true, x, x)), x:dot(x)), "cudev and cuBLAS disagree")
    local ours, by_host, by_device = measure.race(
      sizes.repeats(power),
      function() return sizes.time("dot", deal(n), deal(n)) end,
      function() return (peer(true, deal(n), deal(n))) end,
      function() return (peer(false, deal(n), deal(n))) end
    )
    add_ratio(cells, math.min(by_host, by_device) / ours, 0.99)
    chart.add("dot, against cuBLAS", data.dtype, power, math.min(by_host, by_device) / ours)
  end
  return cells
end

---@param data cudev.Array
---@return number seconds
local function time_4_gib(data)
  local deal, n = measure.dealer(data), 4 * GiB // sizes.BYTES[data.dtype]
  return (measure.race(20, function() return sizes.time("sum", deal(n)) end))
end

---Box and Muller's method, in place.
---@param uniform cudev.Array
local function make_normal(uniform)
  local turns <close> = assert(uniform.manager:random(#uniform, uniform.dtype, 2))
  uniform:copy((-2 * (1 - uniform):log()):sqrt() * (2 * math.pi * turns):cos())
  uniform.manager:sync()
end

---@param m cudev.Manager
---@param dtype string
---@param ordinary number Seconds.
---@return string[] cells
local function hard_data(m, dtype, ordinary)
  local data <close> = assert(m:random(4 * GiB // sizes.BYTES[dtype], dtype, 1))
  data:copy(((data - 0.5) * math.log(2 ^ 120)):exp())
  local wide = time_4_gib(data) / ordinary
  data:slice(#data // 2 + 1):copy(-data:slice(1, #data // 2))
  assert(data:sum() == 0)
  local cancelling = time_4_gib(data) / ordinary
  return { dtype, ("%.2f"):format(wide), measure.judge(cancelling <= 4, "%.2f", cancelling) }
end

---@param points { power: integer, ours: number, theirs: number }[]
local function print_times(points)
  local ours, theirs = { "cudev" }, { "CUB" }
  for i, point in ipairs(points) do
    ours[i + 1], theirs[i + 1] = measure.micros(point.ours), measure.micros(point.theirs)
  end
  sizes.table("`sum` of uniform f32, in microseconds", { ours, theirs })
end

---@param m cudev.Manager
---@param peak number Bytes a second.
return function(m, peak)
  local rows, points, seconds, names, shares = { usual = {}, repeatable = {}, dot = {} }, {}, {}, {}, {}
  local function run(name, data)
    points[name], seconds[name] = against_cub(name, data, rows), time_4_gib(data)
    local share = 4 * GiB / seconds[name] / peak
    table.insert(names, name)
    table.insert(shares, measure.judge(share >= 0.92, "%.1f%%", 100 * share))
  end
  for _, dtype in ipairs({ "f16", "f32", "f64" }) do
    local data <close> = assert(m:random(16 * GiB // sizes.BYTES[dtype], dtype, 1))
    m:sync()
    run("uniform " .. dtype, data)
    if dtype ~= "f16" then
      table.insert(rows.dot, against_cublas("uniform " .. dtype, data))
      make_normal(data)
      run("normal " .. dtype, data)
      table.insert(rows.dot, against_cublas("normal " .. dtype, data))
    end
  end

  sizes.table("`sum`, times as fast as CUB " .. peers.cub_version, rows.usual)
  print_times(points["uniform f32"])
  if peers.has_gpu_to_gpu then
    sizes.table("`sum`, times as fast as CUB's `gpu_to_gpu`", rows.repeatable)
  end
  sizes.table("`dot`, times as fast as cuBLAS", rows.dot)
  measure.table(
    ("`sum` of 4 GiB, as a share of the peak bandwidth (%.0f GB/s)"):format(peak / 1e9),
    table.unpack(names)
  )
  measure.row(table.unpack(shares))
  measure.table(
    "`sum` of 4 GiB, times as long as of uniform data",
    "type",
    "from 2^-60 to 2^60",
    "the same, cancelling to 0"
  )
  for _, dtype in ipairs({ "f32", "f64" }) do
    measure.row(table.unpack(hard_data(m, dtype, seconds["uniform " .. dtype])))
  end
end
