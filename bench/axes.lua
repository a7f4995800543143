-- The reductions along an axis that are timed at many widths, and the checks of their results.

local measure = require("bench.measure")

---@class bench.AxisWork
---@field code string Of the matrix `t`, and a `row` as wide.
---@field peer string Its name in bench/torch_peer.py.
---@field reduction "sum"|"max"
---@field axis integer
---@field times_row boolean?

local axes = {}

---@type table<string, bench.AxisWork>
axes.WORK = {
  row_sums = { code = "t:sum{ axis = 2 }", peer = "row_sums", reduction = "sum", axis = 2 },
  row_maxima = { code = "t:max{ axis = 2 }", peer = "row_maxima", reduction = "max", axis = 2 },
  column_sums = { code = "t:sum{ axis = 1 }", peer = "column_sums", reduction = "sum", axis = 1 },
  products = { code = "(t * row):sum{ axis = 1 }", peer = "products", reduction = "sum", axis = 1, times_row = true },
}

---The reference is a reduction of the whole matrix. Each sum gets a random weight, so one in the wrong place shows.
---@param m cudev.Manager
---@param work bench.AxisWork
---@param input cudev.Array|cudev.Expression
---@param result cudev.Array
---@return boolean
local function is_right(m, work, input, result)
  local shape = { 1, #result }
  if work.axis == 2 then
    shape = { #result, 1 }
  end
  if work.reduction == "max" then
    local maxima = result:reshape(shape)
    return input:gt(maxima):count_nonzero() == 0 and input:eq(maxima):count_nonzero() >= #result
  end
  local weights <close> = assert(m:random(#result, "f64", 3))
  local expected = (input * weights:reshape(shape)):sum()
  return math.abs(result:dot(weights) - expected) <= 2 ^ -39 * expected
end

---Checks and times the work on as many rows of that width as the data have, with the allocation of its result.
---@param work bench.AxisWork
---@param data cudev.Array Of f32, none negative.
---@param cols integer
---@return number seconds
---@return integer bytes Read and written.
function axes.time(work, data, cols)
  local m, rows, options = data.manager, #data // cols, { axis = work.axis }
  local t = data:slice(1, rows * cols):reshape({ rows, cols })
  local row <close> = assert(m:random(cols, "f32", 2))
  local function input()
    if work.times_row then
      return t * row
    end
    return t
  end
  local function reduce()
    local x = input()
    return x[work.reduction](x, options)
  end

  local result <close> = reduce()
  assert(is_right(m, work, input(), result), ("%s is wrong for %d columns"):format(work.code, cols))
  local seconds = measure.race(
    10,
    measure.timed(function()
      local _ <close> = reduce()
      m:sync()
    end)
  )
  return seconds, 4 * #t + (result.dtype == "f32" and 4 or 8) * #result
end

return axes
