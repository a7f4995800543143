-- The other whole-array reductions, against CUB and cuBLAS.

local chart = require("bench.chart")
local measure = require("bench.measure")
local peers = require("peers")
local sizes = require("bench.sizes")

local GiB = 1 << 30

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

---@param deal fun(n: integer): cudev.Array
---@param op string
---@param dtype string
local function against_cub(deal, op, dtype)
  local cells = {}
  for i, power in ipairs(sizes.POWERS) do
    local n = 1 << power
    local sample = deal(n)
    assert(sample[op](sample) == select(2, peers.cub(op, dtype, sample:pointer(), n)), "cudev and CUB disagree")
    local ours, theirs = measure.race(
      sizes.repeats(power),
      function() return sizes.time(op, deal(n)) end,
      function() return (peers.cub(op, dtype, deal(n):pointer(), n)) end
    )
    cells[i] = measure.judge(theirs / ours >= target_for(power, dtype), "%.2f", theirs / ours)
    if op ~= "min" then -- it is the same as max
      chart.add(op .. ", against CUB", dtype, power, theirs / ours)
    end
  end
  measure.row(op .. " " .. dtype, table.unpack(cells))
end

---@param deal fun(n: integer): cudev.Array
---@param dtype string
---@return string[] cells
local function norm_against_cublas(deal, dtype)
  local cells = { "norm " .. dtype }
  for _, power in ipairs(sizes.POWERS) do
    local n = 1 << power
    local function peer(on_host, x) return peers.cublas("norm", dtype, x:pointer(), n, nil, on_host) end
    local x = deal(n)
    assert(math.abs(select(2, peer(true, x)) / x:norm() - 1) <= 1e-3, "cudev and cuBLAS disagree")
    local ours, by_host, by_device = measure.race(
      sizes.repeats(power),
      function() return sizes.time("norm", deal(n)) end,
      function() return (peer(true, deal(n))) end,
      function() return (peer(false, deal(n))) end
    )
    local ratio = math.min(by_host, by_device) / ours
    cells[#cells + 1] = measure.judge(ratio >= 1, "%.2f", ratio)
    chart.add("norm, against cuBLAS", dtype, power, ratio)
  end
  return cells
end

---@param m cudev.Manager
---@param peak number Bytes a second.
return function(m, peak)
  local bandwidths, norms = {}, {}
  sizes.table("Times as fast as CUB")
  for _, dtype in ipairs({ "f16", "f32", "f64", "i32" }) do
    local data <close> = assert(m:random(16 * GiB // sizes.BYTES[dtype], dtype, 1))
    local deal, cells = measure.dealer(data), { dtype }
    m:sync()
    for _, op in ipairs({ "min", "max", "argmax", dtype == "i32" and "sum" or nil }) do
      against_cub(deal, op, dtype)
      local seconds = measure.race(30, function() return sizes.time(op, deal(4 * GiB // sizes.BYTES[dtype])) end)
      local share = 4 * GiB / seconds / peak
      cells[#cells + 1] = measure.judge(share >= 0.92, "%.1f%%", 100 * share)
    end
    cells[5] = cells[5] or "" -- sums of reals have a table of their own
    bandwidths[#bandwidths + 1] = cells
    if dtype == "f32" or dtype == "f64" then
      table.insert(norms, norm_against_cublas(deal, dtype))
    end
  end

  local title = ("Share of the peak bandwidth (%.0f GB/s) at 4 GiB"):format(peak / 1e9)
  measure.table(title, "type", "min", "max", "argmax", "sum")
  for _, cells in ipairs(bandwidths) do
    measure.row(table.unpack(cells))
  end
  sizes.table("Times as fast as cuBLAS", norms)
end
