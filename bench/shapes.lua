-- Reductions along an axis of 2^28 f32 at widths from 2 to 2^20, against PyTorch and torch.compile.

local axes = require("bench.axes")
local measure = require("bench.measure")

local WORK, TARGET = axes.WORK, 0.85
local SWEPT = { WORK.row_sums, WORK.row_maxima, WORK.column_sums, WORK.products }

-- torch.compile takes seconds for each shape, so it gets only these.
local COMPILED = {
  { work = WORK.row_sums, cols = 4 },
  { work = WORK.row_maxima, cols = 4 },
  { work = WORK.products, cols = 4 },
  { work = WORK.products, cols = 1 << 14 },
}

---Every power of two, and between them widths that suit no pack, warp or tile.
---@return integer[]
local function list_widths()
  local widths = { 3, 5, 7, 12, 17, 31, 33, 100, 300, 1000, 1500, 3001, 10000, 50001, 100003, 150001, 700001 }
  for power = 1, 20 do
    table.insert(widths, 1 << power)
  end
  table.sort(widths)
  return widths
end

---@param work bench.AxisWork
---@param cols integer
---@return string
local function name_of(work, cols) return work.peer .. "/" .. cols end

---@param widths integer[]
---@return table<string, number> seconds
local function time_pytorch(widths)
  local words = { "axes" }
  for _, case in ipairs(COMPILED) do
    table.insert(words, name_of(case.work, case.cols) .. "/compiled")
  end
  for _, cols in ipairs(widths) do
    for _, work in ipairs(SWEPT) do
      table.insert(words, name_of(work, cols))
    end
  end
  return measure.pytorch(table.concat(words, " "))
end

---@param m cudev.Manager
---@param peak number Bytes a second.
return function(m, peak)
  local widths = list_widths()
  local torch = time_pytorch(widths)
  local data <close> = assert(m:random(1 << 28, "f32", 1))
  local function time(work, cols)
    local seconds, bytes = axes.time(work, data, cols)
    local share = bytes / seconds / peak
    return measure.micros(seconds), measure.judge(share >= TARGET, "%.1f%%", 100 * share)
  end

  measure.table(
    "Along an axis of 2^28 f32; cudev's sums are f64, and PyTorch's f32",
    "work",
    "columns",
    "µs",
    "of peak bandwidth",
    "PyTorch, µs",
    "`torch.compile`, µs"
  )
  for _, case in ipairs(COMPILED) do
    local name, micros, share = name_of(case.work, case.cols), time(case.work, case.cols)
    local eager, compiled = measure.micros(torch[name]), measure.micros(torch[name .. "/compiled"])
    measure.row("`" .. case.work.code .. "`", tostring(case.cols), micros, share, eager, compiled)
  end

  local titles = {}
  for i, work in ipairs(SWEPT) do
    titles[i] = "`" .. work.code .. "`"
  end
  measure.table("By width: µs, the share of peak bandwidth, and (PyTorch's µs)", "columns", table.unpack(titles))
  for _, cols in ipairs(widths) do
    local cells = {}
    for i, work in ipairs(SWEPT) do
      local micros, share = time(work, cols)
      cells[i] = ("%s, %s (%s)"):format(micros, share, measure.micros(torch[name_of(work, cols)]))
    end
    measure.row(tostring(cols), table.unpack(cells))
  end
end
