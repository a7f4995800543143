-- Exact arithmetic on fractions whose denominator is a power of two. A number is a table whose entry i counts
-- 65536^i, and may be any integer. The nearest f64 is found by comparing, so nothing here rounds.

local rational = {}

local INFINITY_BITS = 0x7ff << 52

local function float_of(bits) return (string.unpack("d", string.pack("i8", bits))) end

---From the hexadecimal form, which is exact.
local function of(value, doublings)
  local sign, whole, fraction, power = ("%.13a"):format(value):match("^(-?)0x(%x)%.(%x+)p(.*)$")
  local integer, exponent, number = tonumber(whole .. fraction, 16), tonumber(power) - 52 + (doublings or 0), {}
  for i = 0, 3 do
    number[exponent // 16 + i] = tonumber(sign .. "1") * ((integer >> 16 * i & 0xffff) << exponent % 16)
  end
  return number
end

local function add(total, number, times)
  for i, count in pairs(number) do
    total[i] = (total[i] or 0) + count * times
  end
  return total
end

local function add_product(total, a, b)
  for i, left in pairs(a) do
    for j, right in pairs(b) do
      total[i + j] = (total[i + j] or 0) + left % 65536 * right
      total[i + j + 1] = (total[i + j + 1] or 0) + left // 65536 * right
    end
  end
end

local function sign_of(number)
  local carry, has_rest = 0, false
  for i = -145, 135 do
    carry = carry + (number[i] or 0)
    has_rest = has_rest or carry % 65536 ~= 0
    carry = carry // 65536
  end
  if carry < 0 then
    return -1
  end
  return has_rest and 1 or 0
end

---For rounding, infinity stands at 2^1024.
local function value_at(bits, doublings)
  if bits == INFINITY_BITS then
    return of(2 ^ 1023, doublings + 1)
  end
  return of(float_of(bits), doublings)
end

---The f64 nearest to number / 2^halvings. Positive floats are in the order of their bits.
local function nearest(number, halvings)
  local sign = sign_of(number)
  local twice, low, high = add({}, number, 2 * sign), 0, INFINITY_BITS
  while low < high do
    local bits = low + (high - low) // 2
    local side = sign_of(add(add(add({}, twice, 1), value_at(bits, halvings), -1), value_at(bits + 1, halvings), -1))
    if side > 0 or side == 0 and bits % 2 == 1 then
      low = bits + 1
    else
      high = bits
    end
  end
  return sign < 0 and -float_of(low) or float_of(low)
end

local function is_finite(value) return value - value == 0 end

---The f64 nearest to the sum of x, or of x times y; and the mean that follows from it.
function rational.sum(x, y)
  local total, not_finite = {}, 0.0
  for i, value in ipairs(x) do
    local factor = y and y[i] or 1.0
    if not (is_finite(value) and is_finite(factor)) then
      not_finite = not_finite + value * factor
    elseif y then
      add_product(total, of(value), of(factor))
    else
      add(total, of(value), 1)
    end
  end
  if not is_finite(not_finite) then
    return not_finite, not_finite
  end
  local sum = nearest(total, 0)
  if is_finite(sum) then
    return sum, sum / #x
  end
  return sum, nearest(total, 100) / #x * 2 ^ 100
end

return rational
