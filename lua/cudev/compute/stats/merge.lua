-- Joins the statistics of parts into those of the whole.

local failure = require("cudev.util.failure")
local tables = require("cudev.util.tables")

local merge = {}

local ALWAYS = { "count", "nans", "infs", "sum", "mean", "var" }
local WITH_VALUES = tables.joined(ALWAYS, { "min", "max", "argmin", "argmax" })
local WHOLE = { count = true, nans = true, infs = true, argmin = true, argmax = true }

---@param part any
---@return string? flaw
function merge.flaw(part)
  if type(part) ~= "table" then
    return "it is a " .. type(part)
  end
  local keys = WITH_VALUES
  if part.count == 0 then
    keys = ALWAYS
  end
  for _, key in ipairs(keys) do
    local value = part[key]
    if value == nil then
      return ("its %s is missing"):format(key)
    elseif type(value) ~= "number" or (WHOLE[key] and not (math.tointeger(value) and value >= 0)) then
      return ("its %s is not a proper number"):format(key)
    end
  end
  if type(part.mean_low or 0) ~= "number" then
    return "its mean_low is not a proper number"
  elseif part.var == math.huge and type(part.std or 0) ~= "number" then
    return "its std is not a proper number"
  end
end

---@return cudev.Stats
function merge.empty() return { count = 0, nans = 0, infs = 0, sum = 0, mean = 0 / 0, var = 0 / 0 } end

---@param stats cudev.Stats
---@return number
local function std_of(stats)
  if stats.var == math.huge and stats.std then
    return stats.std
  end
  return math.sqrt(stats.var)
end

---Rounding a mean costs a merged variance about 2^-52 * mean / deviation of its value. So a mean of more than 1024
---standard deviations keeps what was rounded off, as `mean_low`.
---@param total cudev.Stats With its new `var`.
---@param step number
local function move_mean(total, step)
  local low = (total.mean_low or 0) + step
  local mean = total.mean + low
  low = low - (mean - total.mean)
  total.mean, total.mean_low = mean, nil
  if low ~= 0 and math.abs(mean) > 1024 * std_of(total) then
    total.mean_low = low
  end
end

---The formula below, on values that are scaled down so that no square overflows.
---@param total cudev.Stats
---@param part cudev.Stats
---@param kept number The total's share of the elements.
---@param weight number The part's.
---@return number var
---@return number? std If `var` is beyond f64 even so.
local function large_variance(total, part, kept, weight)
  local SCALE = 2.0 ^ -600
  local distance = (part.mean * SCALE - total.mean * SCALE) + ((part.mean_low or 0) - (total.mean_low or 0)) * SCALE
  local scaled = kept * (std_of(total) * SCALE) ^ 2 + weight * (std_of(part) * SCALE) ^ 2 + kept * weight * distance ^ 2
  local var = scaled / SCALE / SCALE
  if var == math.huge and scaled < math.huge then
    return var, math.sqrt(scaled) / SCALE
  end
  return var
end

---Chan's formula, which never subtracts two large sums of squares.
---@param total cudev.Stats
---@param part cudev.Stats
local function add_moments(total, part)
  if total.count == 0 then
    total.mean, total.mean_low, total.var = part.mean, part.mean_low, part.var
    if part.var == math.huge then
      total.std = part.std
    end
    return
  end
  local count = total.count + part.count
  local kept, weight = total.count / count, part.count / count
  local distance = (part.mean - total.mean) + ((part.mean_low or 0) - (total.mean_low or 0))
  local var = kept * total.var + weight * part.var + kept * weight * distance * distance
  if var == math.huge then
    total.var, total.std = large_variance(total, part, kept, weight)
  else
    total.var, total.std = var, nil
  end
  if math.abs(distance) < math.huge then
    move_mean(total, weight * distance)
  else
    total.mean, total.mean_low = kept * total.mean + weight * part.mean, nil
  end
end

---@param stats cudev.Stats
---@return number sum Also where a sum of integers has wrapped.
local function real_sum(stats)
  if math.type(stats.sum) == "integer" and math.abs(stats.mean * stats.count) >= 2 ^ 63 then
    return stats.mean * stats.count
  end
  return stats.sum
end

---@param total cudev.Stats
---@param part cudev.Stats
---@return number sum It wraps only if both are of integers.
local function sum_of(total, part)
  if math.type(total.sum) == "integer" and math.type(part.sum) == "integer" then
    return total.sum + part.sum
  end
  return real_sum(total) + real_sum(part)
end

---Of equal extremes, the one with the lower position wins.
---@param total cudev.Stats Is changed.
---@param part cudev.Stats
---@param offset integer How many elements of the whole come before the part's position 1.
function merge.add(total, part, offset)
  total.sum = sum_of(total, part)
  if part.count > 0 then
    add_moments(total, part)
    local argmin, argmax = part.argmin + offset, part.argmax + offset
    if not total.min or part.min < total.min or part.min == total.min and argmin < total.argmin then
      total.min, total.argmin = part.min, argmin
    end
    if not total.max or part.max > total.max or part.max == total.max and argmax < total.argmax then
      total.max, total.argmax = part.max, argmax
    end
  end
  for _, key in ipairs({ "count", "nans", "infs" }) do
    total[key] = total[key] + part[key]
  end
  -- A part's sum may overflow where the whole's does not. No mean does.
  if total.infs == 0 and (total.sum ~= total.sum or math.abs(total.sum) == math.huge) then
    total.sum = total.mean * total.count
  end
end

---@param list any What should be a list of Stats, of arrays that follow one another.
---@return cudev.Stats
function merge.concatenated(list)
  if type(list) ~= "table" or list.count then
    failure.raise("USAGE", "merge_stats takes a list of what a:stats() gives")
  end
  local total = merge.empty()
  for i, part in ipairs(list) do
    if merge.flaw(part) then
      failure.raise("USAGE", "item %d is not what a:stats() gives: %s", i, merge.flaw(part))
    end
    merge.add(total, part, total.count + total.nans)
  end
  return total
end

return merge
