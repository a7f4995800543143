-- Sums along an axis and one-pass statistics, against PyTorch.

local measure = require("bench.measure")

local SHAPES = { { 1 << 22, 16 }, { 1 << 18, 256 }, { 4096, 16384 }, { 16, 1 << 22 } }

---@return table<string, number>
local function time_pytorch()
  local command = "sums"
  for _, shape in ipairs(SHAPES) do
    command = command .. " " .. table.concat(shape, "x")
  end
  return measure.pytorch(command)
end

---@param m cudev.Manager
---@param data cudev.Array
---@param torch table<string, number>
---@param peak number
local function axis_sums(m, data, torch, peak)
  measure.table(
    "Sums along an axis, f32",
    "shape",
    "axis",
    "cudev, µs",
    "PyTorch, µs",
    "times as fast",
    "of peak bandwidth"
  )
  for _, shape in ipairs(SHAPES) do
    local n, matrices, turn = shape[1] * shape[2], {}, 0
    for first = 1, #data, n do
      matrices[#matrices + 1] = data:slice(first, first + n - 1):reshape(shape)
    end
    for axis = 1, 2 do
      local options = { axis = axis }
      local ours = measure.race(
        200,
        measure.timed(function()
          turn = turn % #matrices + 1
          local _ <close> = matrices[turn]:sum(options)
          m:sync()
        end)
      )
      local name = table.concat(shape, "x")
      local theirs, share = torch[name .. "/" .. axis], (4 * n + 8 * shape[3 - axis]) / ours / peak
      measure.row(
        name,
        tostring(axis),
        measure.micros(ours),
        measure.micros(theirs),
        measure.judge(theirs >= ours, "%.2f", theirs / ours),
        measure.judge(share >= 0.7, "%.0f%%", 100 * share)
      )
    end
  end
end

---@param data cudev.Array
---@param torch table<string, number>
local function statistics(data, torch)
  local stats, sum =
    measure.race(30, measure.timed(function() data:stats() end), measure.timed(function() data:sum() end))
  measure.table("`stats` of 2^30 f32", "work", "µs", "ratio", "target")
  measure.row("`a:stats()`", measure.micros(stats), "", "")
  measure.row(
    "`a:sum()`",
    measure.micros(sum),
    measure.judge(stats <= 1.15 * sum, "%.2f", stats / sum),
    "stats at most 1.15 times as long"
  )
  measure.row(
    "PyTorch: sum, aminmax, var_mean",
    measure.micros(torch.stats),
    measure.judge(torch.stats >= 3 * stats, "%.2f", torch.stats / stats),
    "stats 3 times as fast"
  )
end

---@param m cudev.Manager
---@param peak number Bytes a second.
return function(m, peak)
  local torch = time_pytorch()
  local data <close> = assert(m:random(1 << 30, "f32", 1))
  axis_sums(m, data, torch, peak)
  statistics(data, torch)
end
