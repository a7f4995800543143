-- Expressions in plain Lua, written from the manual's rules, and random ones.
-- A term is a number, or { dtype, is_mask, values, actual }: what every element should be, and cudev's Array or
-- Expression.

local compute = require("spec.support.compute")
local cudev = require("cudev")

local is_real, INF = compute.is_real, math.huge
local formulas = {}

local RANGE = { u8 = { 0, 255 }, i32 = { -1 << 31, (1 << 31) - 1 }, i64 = { math.mininteger, math.maxinteger } }
local FORMAT = { f16 = { digits = 11, top = 15 }, bf16 = { digits = 8, top = 127 } }

local function with_sign_of(size, other) return (other < 0 or 1 / other < 0) and -size or size end

local function round_half(format, x)
  local size, exponent = math.abs(x), 1 - format.top
  if size ~= size or size == INF then
    return x
  end
  while exponent <= format.top and 2.0 ^ (exponent + 1) <= size do
    exponent = exponent + 1
  end
  local big = 2.0 ^ (exponent - format.digits + 53) -- adding it rounds to the format's last digit
  size = (size + big) - big
  return with_sign_of(size >= 2.0 ^ (format.top + 1) and INF or size, x)
end

local function to_real(dtype, x)
  if dtype == "f32" and math.type(x) == "integer" and (x > 1 << 53 or x < -1 << 53) and x & 2047 ~= 0 then
    x = x & ~2047 | 2048 -- so that it is rounded once
  end
  x = x * 1.0
  if dtype == "f32" then
    return (string.unpack("f", string.pack("f", x)))
  end
  return FORMAT[dtype] and round_half(FORMAT[dtype], x) or x
end

function formulas.convert(dtype, x)
  if is_real(dtype) then
    return to_real(dtype, x)
  end
  local least, most = table.unpack(RANGE[dtype])
  if math.type(x) == "integer" then
    return (x - least & most - least) + least
  elseif x ~= x then
    return 0
  elseif x <= least or x >= most then
    return x < 0 and least or x > 0 and most or 0
  end
  return math.tointeger(x < 0 and math.ceil(x) or math.floor(x))
end

local function round_down(x) return x // 1 end

-- Python's divmod.
local function divide_down(a, b, dtype)
  if not is_real(dtype) then
    return b == 0 and 0 or a // b, b == 0 and 0 or a % b
  end
  local rest = math.fmod(a, b)
  if b == 0 then
    return a / b, rest
  end
  local quotient = to_real(dtype, to_real(dtype, a - rest) / b)
  if rest == 0 then
    rest = with_sign_of(0.0, b)
  elseif (rest < 0) ~= (b < 0) then
    quotient, rest = to_real(dtype, quotient - 1), rest + b
  end
  if quotient == 0 then
    return with_sign_of(0.0, a / b), rest
  end
  return round_down(quotient) + (quotient - round_down(quotient) > 0.5 and 1 or 0), rest
end

local function method(name)
  return function(a, ...) return a[name](a, ...) end
end

---By name: how many inputs, what it is on elements, how it is written for cudev, and its rule for types.
local OPERATIONS = {}
local function define(name, inputs, rule, meaning, call)
  OPERATIONS[name] = { inputs = inputs, rule = rule, meaning = meaning, call = call or method(name) }
end
local function operator(text) return assert(load("local a, b = ... return " .. text)) end

for _, text in ipairs({ "a + b", "a - b", "a * b" }) do
  define(text, 2, "signed", operator(text), operator(text))
end
define("a / b", 2, "real", operator("a / b"), operator("a / b"))
define("a // b", 2, "same", divide_down, operator("a // b"))
define("a % b", 2, "same", function(...) return select(2, divide_down(...)) end, operator("a % b"))
define("a ^ 2", 1, "real", operator("a * a"), operator("a ^ 2"))
define("-a", 1, "signed", operator("-a"), operator("-a"))
define("a & b", 2, "logic", operator("a ~= 0 and b ~= 0"), operator("a & b"))
define("a | b", 2, "logic", operator("a ~= 0 or b ~= 0"), operator("a | b"))
define("a ~ b", 2, "logic", operator("(a == 0) ~= (b == 0)"), operator("a ~ b"))
define("~a", 1, "logic", operator("a == 0"), operator("~a"))
define("abs", 1, "same", math.abs)
define("sqrt", 1, "real", math.sqrt)
define("floor", 1, "same", round_down)
define("ceil", 1, "same", function(a) return -round_down(-a) end)
for name, sign in pairs({ lt = "<", le = "<=", gt = ">", ge = ">=", eq = "==", ne = "~=" }) do
  define(name, 2, "mask", operator("a " .. sign .. " b"))
end
define("isnan", 1, "mask", operator("a ~= a"))
define("isfinite", 1, "mask", function(a) return -INF < a and a < INF end)
define("minimum", 2, "same", operator("(a < b or a ~= a) and a or b"), cudev.minimum)
define("maximum", 2, "same", operator("(a > b or a ~= a) and a or b"), cudev.maximum)
define("where", 3, "same", function(mask, a, b) return mask ~= 0 and a or b end, cudev.where)

formulas.OPERATIONS, formulas.NAMES = OPERATIONS, require("cudev.util.tables").keys(OPERATIONS)

local PROMOTED = {
  u8 = { u8 = "u8", i32 = "i32", i64 = "i64", f32 = "f32", f64 = "f64" },
  i32 = { u8 = "i32", i32 = "i32", i64 = "i64", f32 = "f64", f64 = "f64" },
  i64 = { u8 = "i64", i32 = "i64", i64 = "i64", f32 = "f64", f64 = "f64" },
  f32 = { u8 = "f32", i32 = "f64", i64 = "f64", f32 = "f32", f64 = "f64" },
  f64 = { u8 = "f64", i32 = "f64", i64 = "f64", f32 = "f64", f64 = "f64" },
}

local function working_type(rule, a, b)
  if type(a) == "number" then
    a, b = b, a
  end
  if rule == "signed" and a.is_mask and (not b or math.type(b) == "integer" or type(b) == "table" and b.is_mask) then
    return "i32"
  end
  local dtype = FORMAT[a.dtype] and "f32" or a.dtype
  if type(b) == "table" then
    dtype = PROMOTED[dtype][FORMAT[b.dtype] and "f32" or b.dtype]
  end
  return not is_real(dtype) and (rule == "real" or b and math.type(b) == "float") and "f64" or dtype
end

local function are_bits(...)
  for _, term in ipairs({ ... }) do
    if term ~= 0 and term ~= 1 and not (type(term) == "table" and term.is_mask) then
      return false
    end
  end
  return true
end

---The term that an operation gives. Of two operands, one at most is a number.
function formulas.apply(name, ...)
  local operation, terms, actuals, count = OPERATIONS[name], { ... }, {}, nil
  local working = working_type(operation.rule, select(name == "where" and 2 or 1, ...))
  local result = { dtype = operation.rule == "mask" and "u8" or working, values = {} }
  result.is_mask = operation.rule == "mask"
    or operation.rule == "logic"
    or working == "u8" and are_bits(select(name == "where" and 2 or 1, ...))
  for i, term in ipairs(terms) do
    actuals[i] = type(term) == "table" and term.actual or term
    count = count or type(term) == "table" and #term.values
  end
  local inputs = { [#terms + 1] = working }
  for at = 1, count do
    for i, term in ipairs(terms) do
      inputs[i] = formulas.convert(working, type(term) == "table" and term.values[at] or term)
    end
    local value = operation.meaning(table.unpack(inputs, 1, #terms + 1))
    if type(value) == "boolean" then
      value = value and 1 or 0
    end
    result.values[at] = formulas.convert(result.dtype, value)
  end
  result.actual = operation.call(table.unpack(actuals))
  return result
end

function formulas.astype(term, dtype)
  local values = {}
  for i, value in ipairs(term.values) do
    values[i] = formulas.convert(dtype, value)
  end
  return { dtype = dtype, values = values, actual = term.actual:astype(dtype) }
end

-- stylua: ignore
local AWKWARD_REALS = {
  0.0, -0.0, 1.0, -1.0, 0.1, 0.5, -2.5, 3.0, 255.5, -7.75, 65519.0, 65520.0, 6e-8, 1e-40, 2 ^ 31, -2 ^ 63,
  1 + 2 ^ -8 + 2 ^ -40, 1 + 2 ^ -11 + 2 ^ -40, 3e38, 1e300, 5e-324, INF, -INF, 0 / 0,
}
-- stylua: ignore
local AWKWARD_INTEGERS = {
  0, 1, -1, 2, -7, 100, 255, 257, 65520, (1 << 24) + 1, (1 << 31) - 1, -1 << 31, (1 << 60) + (1 << 36) + 1,
  math.maxinteger, math.mininteger,
}

---The values of a type at which operations tend to go wrong.
function formulas.awkward(dtype)
  local values = {}
  for i, value in ipairs(is_real(dtype) and AWKWARD_REALS or AWKWARD_INTEGERS) do
    values[i] = formulas.convert(dtype, value)
  end
  return values
end

---An array of those values, which starts `skipped` elements past an aligned address.
function formulas.array(m, dtype, values, skipped)
  skipped = skipped or 0
  local view = assert(m:zeros(skipped + #values, dtype)):slice(skipped + 1):copy(values)
  return { dtype = dtype, values = values, actual = view }
end

---A term of rows by cols, with about `size` operations, on arrays of every type, alignment and fitting shape.
function formulas.random(m, random, rows, cols, size)
  local function any(list) return list[random(#list)] end
  local made, skipped = {}, random(0, 1) * random(15)

  local function new_array(dtype, shape)
    local awkward, own, values = formulas.awkward(dtype), {}, {}
    local is_tame = random(4) > 1
    for i = 1, shape[1] * (shape[2] or 1) do
      own[i] = (is_tame or random(8) > 1) and formulas.convert(dtype, random(-4000, 4000) / 37) or any(awkward)
    end
    for i = 0, rows * cols - 1 do
      values[i + 1] = own[1 + (shape[2] == 1 and i // cols or i % #own)]
    end
    local view = formulas.array(m, dtype, own, random(6) == 1 and random(15) or skipped).actual
    return { dtype = dtype, values = values, actual = view:reshape(shape) }
  end

  -- The first input of an operation has the whole shape, which the others then fit in.
  local function grow(operations, dtype, is_first)
    local term
    if operations > 0 then
      local name = any(formulas.NAMES)
      local operation, terms = OPERATIONS[name], {}
      for i = 1, operation.inputs do
        local is_mask = operation.rule == "logic" or name == "where" and i == 1
        if i == operation.inputs and i > 1 and not is_mask and random(4) == 1 then
          terms[i] = any({ 3, 0, 200, 0.1, -2.5 })
        else
          terms[i] = grow((operations - 1 + operation.inputs - i) // operation.inputs, is_mask and "u8" or nil, i == 1)
        end
      end
      if name:find("^a .* b$") and random(2) == 1 then
        terms[1], terms[2] = terms[2], terms[1]
      end
      term = formulas.apply(name, table.unpack(terms))
      table.insert(made, term)
    elseif #made > 0 and random(5) == 1 then
      term = any(made)
    else
      term = new_array(
        dtype or any(compute.TYPES),
        (is_first or random(2) == 1) and { rows, cols } or any({ { cols }, { 1, cols }, { rows, 1 } })
      )
    end
    if dtype and term.dtype ~= dtype then
      return formulas.apply("gt", term, 3)
    elseif not dtype and random(8) == 1 then
      return formulas.astype(term, any(compute.TYPES))
    end
    return term
  end
  return grow(size, nil, true)
end

---Raises unless the array has the term's type, and each value to the bit; any NaN is as good as another.
function formulas.check(term, array, where)
  assert(term.dtype == array.dtype and #term.values == #array, ("%s: %s is of the wrong kind"):format(where, array))
  for i, actual in pairs(array) do
    local expected = term.values[i]
    if not (actual == expected and 1 / actual == 1 / expected or actual ~= actual and expected ~= expected) then
      error(("%s, element %d of %s: expected %q, got %q"):format(where, i, term.actual, expected, actual), 2)
    end
  end
end

return formulas
