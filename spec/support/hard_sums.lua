-- Inputs on which a sum or a dot product is hard to round.

local hard_sums = {}

-- Every integer below 2^precision, times a power of two from least to greatest, is a value of the type.
local FORMATS = {
  f16 = { precision = 11, least = -24, greatest = 5 },
  bf16 = { precision = 8, least = -133, greatest = 120 },
  f32 = { precision = 24, least = -149, greatest = 104 },
  f64 = { precision = 53, least = -1074, greatest = 971 },
}

local function clamp(value, low, high) return math.max(low, math.min(value, high)) end

local Case = {}
Case.__index = Case

function Case:one_of(...) return (select(self.random(select("#", ...)), ...)) end
function Case:sign() return self:one_of(-1, 1) end
function Case:scaled(integer, power) return integer * 2.0 ^ clamp(power, self.least, self.greatest) end
function Case:all_ones(power) return self:scaled((1 << self.precision) - 1, power) end
function Case:length() return self.random(self:one_of(3, 40, self.longest)) end

---Often at an end of the range.
function Case:power()
  local anywhere = self.random(self.least, self.greatest)
  return self:one_of(self.least, self.greatest, -self.precision, anywhere, anywhere // 2)
end

---A function that gives values within some window of sizes.
function Case:source()
  local width = self:one_of(0, 8, self.random(40), self.greatest - self.least)
  local low, sign = clamp(self:power(), self.least, self.greatest - width), self:one_of(1, -1, nil, nil)
  return function()
    local any = self.random(0, (1 << self.precision) - 1)
    local integer = self:one_of(any, any, any, any, any, 0, 1 << self.precision - 1, (1 << self.precision) - 1)
    return (sign or self:sign()) * self:scaled(integer, low + self.random(0, width))
  end
end

function Case:add(x, y) table.insert(self.terms, { x, y }) end

---Adds sign * 2^power, if the type can give that term.
function Case:add_bit(sign, power)
  local second = self.is_dot and power // 2 or 0
  local first = power - second
  if math.min(first, second) >= self.least and first < self.greatest + self.precision then
    self:add(sign * 2.0 ^ first, 2.0 ^ second)
  end
end

function Case:add_any(count)
  local x, y = self:source(), self:source()
  for _ = 1, count do
    self:add(x(), y())
  end
end

function Case:add_cancelling(count)
  local x, y = self:source(), self:source()
  for _ = 1, count // 2 do
    local left, right = x(), y()
    self:add(left, right)
    self:add(-left, right)
  end
end

function Case:shuffle()
  for i = #self.terms, 2, -1 do
    local j = self.random(i)
    self.terms[i], self.terms[j] = self.terms[j], self.terms[i]
  end
end

---Half of the last place, and perhaps a far smaller term that breaks the tie.
function Case:add_tie(sign, last_place)
  self:add_bit(sign, last_place - 1)
  self:add_bit(self:one_of(-1, 0, 1), last_place - 1 - self.random(self:one_of(3, 70, 1000)))
  self:add_cancelling(self:one_of(0, self:length()))
end

local KINDS = {}

function KINDS.any(case) case:add_any(case:length()) end

function KINDS.cancelling(case)
  case:add_cancelling(case:length())
  case:add_any(case.random(0, 3))
end

function KINDS.tie(case)
  local factors, sign = case.is_dot and 2 or 1, case:sign()
  local top = factors * (case.greatest + case.precision - 1)
  local first = case.random(math.min(factors * case.least + 53, top), top)
  case:add_bit(sign, first)
  case:add_bit(case:one_of(-1, 0, 1), first - 52)
  case:add_tie(case:sign(), first - case:one_of(52, 52, 53))
end

function KINDS.near_overflow(case)
  local sign = case:sign()
  for _ = 1, case:one_of(1, 1, 2, case:length()) do
    case:add(sign * case:all_ones(case.greatest), 1.0)
  end
  case:add_tie(sign, case.greatest)
end

function KINDS.near_underflow(case)
  case:add(case:scaled(case.random(-3, 3), case.least), 1.0)
  case:add_tie(case:sign(), case.least)
end

---Their last bits lie near the least of the type.
function KINDS.tiny_products(case)
  local power, half = case.least // 2 + case.random(-4, 4), 1 << case.precision - 1
  local function any() return case:scaled(half + case.random(0, half - 1), power) end
  for _ = 1, 64 do
    case:add(any(), any())
  end
end

function KINDS.not_finite(case)
  case:add_any(case:length())
  for _ = 1, case.random(2) do
    case:add(case:one_of(math.huge, math.huge, -math.huge, -math.huge, 0 / 0), case:one_of(1.0, -2.0, 0.0, math.huge))
  end
end

---Runs of large terms with one small one, which only just fit in an f64, or only just do not. The large cancel.
function KINDS.full_runs(case)
  local power, count = case:power(), case:one_of(64, case.longest // 2)
  local large, y = case:all_ones(power), case:all_ones(case:one_of(-case.precision, case:power()))
  for i = 1, 2 * count do
    case:add(i <= count and large or -large, y)
  end
  local gap = 49 - case:one_of(1, 2) * case.precision + case.random(-2, 3)
  table.insert(case.terms, case.random(count), { case:all_ones(power - gap), y })
  case.keeps_order = true
end

local NAMES = require("cudev.util.tables").keys(KINDS)
table.sort(NAMES)

---Gives x; y, for a dot product; and the name of their kind, which the seed takes in turn.
function hard_sums.draw(seed, dtype, is_dot, longest)
  local case = { random = require("spec.support.helper").random(seed), is_dot = is_dot, longest = longest, terms = {} }
  for key, value in pairs(FORMATS[dtype]) do
    case[key] = value
  end
  local kind, x, y = NAMES[seed % #NAMES + 1], {}, {}
  KINDS[kind](setmetatable(case, Case))
  if not case.keeps_order then
    case:shuffle()
  end
  for i, term in ipairs(case.terms) do
    x[i], y[i] = term[1], term[2]
  end
  return x, is_dot and y or nil, kind
end

return hard_sums
