-- The reductions in plain Lua, written from NumPy's definitions, and the error that each answer is allowed.

local compute = require("spec.support.compute")

local oracle = {}

---Each takes an array and the options, if any.
oracle.CALLS = {
  norm1 = function(a, options) return a:norm(1, options) end,
  norm_inf = function(a, options) return a:norm(math.huge, options) end,
}
for name in ("sum mean min max argmin argmax var std norm count_nonzero"):gmatch("%S+") do
  oracle.CALLS[name] = function(a, options) return a[name](a, options) end
end

-- Neumaier's compensated sum.
local function total(first, last, term)
  local sum, lost = 0.0, 0.0
  for i = first, last do
    local value = term(i) + 0.0
    local next_sum = sum + value
    if math.abs(sum) >= math.abs(value) then
      lost = lost + (sum - next_sum + value)
    else
      lost = lost + (value - next_sum + sum)
    end
    sum = next_sum
  end
  return sum + lost
end

---The relative error allowed in an answer; for `sum`, `mean` and `dot` it is relative to the terms' sizes.
function oracle.tolerance(name, dtype)
  if name == "mean" or name == "sum" and compute.is_real(dtype) then
    return 2 ^ -39
  elseif name == "dot" and compute.is_real(dtype) then
    return 2 ^ -51 -- this oracle's own error; rational.lua has none
  elseif name == "var" or name == "std" or name == "norm" or name == "norm1" then
    if dtype == "f64" or dtype == "i32" or dtype == "i64" then
      return 1e-11
    end
    return 2 ^ -18
  end
  return 0
end

---Every answer for a list of finite numbers, and the scales of those whose error is not relative to themselves.
function oracle.reduce(x)
  local n, wrapped, answers = #x, 0, { count_nonzero = 0, norm_inf = 0.0 }
  for i, value in ipairs(x) do
    wrapped = wrapped + value
    if value ~= 0 then
      answers.count_nonzero = answers.count_nonzero + 1
    end
    answers.norm_inf = math.max(answers.norm_inf, math.abs(value + 0.0))
    if i == 1 or value < answers.min then
      answers.min, answers.argmin = value, i
    end
    if i == 1 or value > answers.max then
      answers.max, answers.argmax = value, i
    end
  end
  local sum = total(1, n, function(i) return x[i] end)
  answers.sum, answers.mean = sum, sum / n
  if math.type(wrapped) == "integer" then
    answers.sum = wrapped
  end
  answers.var = total(1, n, function(i) return (x[i] - answers.mean) ^ 2 end) / n
  answers.std = math.sqrt(answers.var)
  answers.norm = math.sqrt(total(1, n, function(i) return x[i] ^ 2 end))
  answers.norm1 = total(1, n, function(i) return math.abs(x[i] + 0.0) end)
  return answers, { sum = answers.norm1, mean = answers.norm1 / n }
end

---The dot product and its scale.
function oracle.dot(x, y)
  local wrapped = 0
  for i = 1, #x do
    wrapped = wrapped + x[i] * y[i]
  end
  if math.type(wrapped) == "integer" then
    return wrapped, 0
  end
  return total(1, #x, function(i) return x[i] * y[i] end), total(1, #x, function(i) return math.abs(x[i] * y[i]) end)
end

---Raises unless `actual` is near enough to `expected`, and like it an integer or a float.
function oracle.check(name, dtype, expected, actual, scale, where)
  local allowed = oracle.tolerance(name, dtype) * math.abs(scale or expected)
  local near = expected == actual or allowed > 0 and allowed < math.huge and math.abs(actual - expected) <= allowed
  if not (near or expected ~= expected and actual ~= actual) or math.type(expected) ~= math.type(actual) then
    error(
      ("%s of %s, %s: expected %q (%s), got %q (%s)"):format(name, dtype, where, expected, expected, actual, actual),
      2
    )
  end
end

local DRAW = {
  f16 = function(random) return random(-2000, 2000) / 64 end,
  bf16 = function(random) return random(-250, 250) / 16 end,
  f32 = function(random) return random(-1 << 23, 1 << 23) / 1024 end,
  f64 = function(random) return 2 * random() - 1 end,
  i32 = function(random) return random(-1 << 31, (1 << 31) - 1) end,
  i64 = function(random) return random(0, 1 << 32) << 32 | random(0, 1 << 31) end,
  u8 = function(random) return random(0, 255) end,
}

---A list of values that the type holds exactly, with some zeros among them.
function oracle.draw(random, dtype, count)
  local values = {}
  for i = 1, count do
    values[i] = DRAW[dtype](random)
    if random(20) == 1 then
      values[i] = values[i] * 0
    end
  end
  return values
end

return oracle
