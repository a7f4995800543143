-- Whole-array reductions against CUB and cuBLAS.

local measure = require("bench.measure")
local peers = require("peers")

local POWERS = { 10, 12, 14, 16, 17, 18, 19, 20, 22, 24, 26, 28, 30 }
local SIZES = { f16 = 2, f32 = 4, f64 = 8, i32 = 4 }
local GiB = 1 << 30

---@param op string
---@param x cudev.Array
---@param y cudev.Array?
---@return number seconds
local function time_cudev(op, x, y)
  local now = measure.now
  local start = now()
  x[op](x, y)
  return now() - start
end

---@param what string
---@param ours number
---@param theirs number
---@param scale number
local function assert_agree(what, ours, theirs, scale)
  assert(math.abs(ours - theirs) <= 1e-3 * scale, ("%s: cudev gives %s, the peer %s"):format(what, ours, theirs))
end

---@param power integer
---@return integer
local function repeats_for(power)
  if power <= 24 then
    return 300
  end
  return 100
end

---@param power integer
---@param dtype string
---@return number times_as_fast_as_cub
local function target_for(power, dtype)
  if power < 16 or power > 20 then
    return 1
  elseif dtype == "f32" then
    return 1.4
  end
  return 1.3
end

---@return string[]
local function size_titles()
  local titles = {}
  for i, power in ipairs(POWERS) do
    titles[i] = "2^" .. power
  end
  return titles
end

---@param deal fun(n: integer): cudev.Array
---@param op string
---@param dtype string
---@return { power: integer, ours: number, theirs: number }[]
local function against_cub(deal, op, dtype)
  local cells, points = {}, {}
  for i, power in ipairs(POWERS) do
    local n = 1 << power
    local sample = deal(n)
    local answer = sample[op](sample)
    local scale = 0 -- exact
    if op == "sum" and dtype ~= "i32" then
      scale = answer
    end
    assert_agree(op, answer, select(2, peers.cub(op, dtype, sample:pointer(), n)), scale)
    local ours, theirs = measure.race(
      repeats_for(power),
      function() return time_cudev(op, deal(n)) end,
      function() return (peers.cub(op, dtype, deal(n):pointer(), n)) end
    )
    cells[i] = measure.judge(theirs / ours >= target_for(power, dtype), "%.2f", theirs / ours)
    points[i] = { power = power, ours = ours, theirs = theirs }
  end
  measure.row(op .. " " .. dtype, table.unpack(cells))
  return points
end

---@param deal fun(n: integer): cudev.Array
---@param op "dot"|"norm"
---@param dtype string
---@return string[] cells
local function against_cublas(deal, op, dtype)
  local cells = { op .. " " .. dtype }
  for _, power in ipairs(POWERS) do
    local n = 1 << power
    local function operands()
      if op == "dot" then
        return deal(n), deal(n)
      end
      return deal(n)
    end
    local function peer(on_host, x, y) return peers.cublas(op, dtype, x:pointer(), n, y and y:pointer(), on_host) end
    local x, y = operands()
    assert_agree(op, x[op](x, y), select(2, peer(true, x, y)), x[op](x, y))
    local ours, by_host, by_device = measure.race(
      repeats_for(power),
      function() return time_cudev(op, operands()) end,
      function() return (peer(true, operands())) end,
      function() return (peer(false, operands())) end
    )
    local ratio = math.min(by_host, by_device) / ours
    cells[#cells + 1] = measure.judge(ratio >= 1, "%.2f", ratio)
  end
  return cells
end

---@param m cudev.Manager
---@param peak number Bytes a second.
---@return { power: integer, ours: number, theirs: number }[] f32_sums
return function(m, peak)
  local sums, bandwidths, blas_rows = {}, {}, {}
  measure.table("Times as fast as CUB", "elements", table.unpack(size_titles()))
  for _, dtype in ipairs({ "f16", "f32", "f64", "i32" }) do
    local data <close> = assert(m:random(16 * GiB // SIZES[dtype], dtype, 1))
    local deal, cells = measure.dealer(data), { dtype }
    m:sync()
    for _, op in ipairs({ "sum", "min", "max", "argmax" }) do
      local points = against_cub(deal, op, dtype)
      if op == "sum" and dtype == "f32" then
        sums = points
      end
      local share = 4
        * GiB
        / measure.race(30, function() return time_cudev(op, deal(4 * GiB // SIZES[dtype])) end)
        / peak
      cells[#cells + 1] = measure.judge(share >= 0.92, "%.1f%%", 100 * share)
    end
    bandwidths[#bandwidths + 1] = cells
    if dtype == "f32" or dtype == "f64" then
      table.insert(blas_rows, against_cublas(deal, "dot", dtype))
      table.insert(blas_rows, against_cublas(deal, "norm", dtype))
    end
  end

  measure.table("Sum of f32, in microseconds", "elements", table.unpack(size_titles()))
  for _, who in ipairs({ { "cudev", "ours" }, { "CUB", "theirs" } }) do
    local cells = {}
    for i, point in ipairs(sums) do
      cells[i] = measure.micros(point[who[2]])
    end
    measure.row(who[1], table.unpack(cells))
  end
  measure.table(
    ("Share of the peak bandwidth (%.0f GB/s) at 4 GiB"):format(peak / 1e9),
    "type",
    "sum",
    "min",
    "max",
    "argmax"
  )
  for _, cells in ipairs(bandwidths) do
    measure.row(table.unpack(cells))
  end
  measure.table("Times as fast as cuBLAS", "elements", table.unpack(size_titles()))
  for _, cells in ipairs(blas_rows) do
    measure.row(table.unpack(cells))
  end
  return sums
end
