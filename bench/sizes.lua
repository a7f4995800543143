-- The lengths at which reductions are timed, and the tables that have a column for each.

local measure = require("bench.measure")

local sizes = { POWERS = { 10, 12, 14, 16, 17, 18, 19, 20, 22, 24, 26, 28, 30 } }

sizes.BYTES = { f16 = 2, f32 = 4, f64 = 8, i32 = 4 }

---@param power integer
---@return integer
function sizes.repeats(power)
  if power <= 24 then
    return 300
  end
  return 50
end

---@param title string
---@param rows string[][]? Each starts with its name.
function sizes.table(title, rows)
  local titles = {}
  for i, power in ipairs(sizes.POWERS) do
    titles[i] = "2^" .. power
  end
  measure.table(title, "elements", table.unpack(titles))
  for _, cells in ipairs(rows or {}) do
    measure.row(table.unpack(cells))
  end
end

---Inputs that are dealt out before the call are not timed.
---@param op string
---@param x cudev.Array
---@param y cudev.Array?
---@return number seconds
function sizes.time(op, x, y)
  local now = measure.now
  local start = now()
  x[op](x, y)
  return now() - start
end

return sizes
