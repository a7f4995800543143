-- Sizes, durations and compute capabilities as people write and read them. A reader gives nil and the cause.

local units = {}

local PREFIXES = "kmgtp"

---@param value any
---@return string
local function shown(value)
  if type(value) == "string" then
    return ('"%s"'):format(value:sub(1, 40))
  end
  return tostring(value)
end

---@param value any
---@return number? amount
---@return string unit In lower case.
local function split(value)
  if type(value) == "number" and value >= 0 then
    return value, ""
  elseif type(value) ~= "string" or #value > 64 then
    return nil, ""
  end
  local amount, unit = value:lower():match("^%s*(%d*%.?%d*)%s*(%a*)%s*$")
  return tonumber(amount or ""), unit or ""
end

---Every prefix is a power of 1024, as GPU memory is sold.
---@param value any A number of bytes, or text such as "20GiB", "20G" or "20 gb".
---@param needs_unit boolean?
---@return integer? bytes
---@return string? cause
function units.size(value, needs_unit)
  local amount, unit = split(value)
  local prefix = unit:match("^([" .. PREFIXES .. "])i?b?$")
  if not amount or not (prefix or unit == "" or unit == "b") then
    return nil, shown(value) .. " is not a size such as 20GiB or 512M"
  elseif unit == "" and needs_unit and amount ~= 0 then
    return nil, ("%s needs a unit, as in %sG or %sM"):format(shown(value), amount, amount)
  end
  local power = 0
  if prefix then
    power = assert(PREFIXES:find(prefix))
  end
  local bytes = math.tointeger((amount * 1024.0 ^ power) // 1)
  if not bytes then
    return nil, shown(value) .. " is too large a size"
  end
  return bytes
end

local SECONDS = { [""] = 1, ms = 0.001, s = 1, m = 60, min = 60, h = 3600, d = 86400 }

---@param value any
---@return number? seconds Of "1h30m", or of "48:00:00" and "2-00:00:00" as Slurm has them.
local function in_parts(value)
  local spelt, total, last = #tostring(value) <= 64 and tostring(value):lower():gsub("%s", "") or "", 0, math.huge
  local days, clock = spelt:match("^(%d+)%-(.*)$")
  local hours, minutes, seconds = (clock or spelt):match("^(%d+):([0-5]%d):([0-5]%d)$")
  if hours then
    return (tonumber(days) or 0) * 86400.0 + hours * 3600.0 + minutes * 60 + seconds
  end
  local rest = spelt:gsub("(%d+)(%a+)", function(amount, unit)
    if (SECONDS[unit] or last) < last then
      total, last = total + amount * 1.0 * SECONDS[unit], SECONDS[unit]
      return ""
    end
  end)
  return rest == "" and spelt ~= "" and total or nil
end

---@param value any Seconds, or text such as "90s", "4h", "1h30m", "48:00:00" or "forever".
---@return number? seconds
---@return string? cause
function units.duration(value)
  local amount, unit = split(value)
  if value == "forever" then
    return math.huge
  elseif not (amount and SECONDS[unit]) then
    local seconds = in_parts(value)
    return seconds, not seconds and shown(value) .. " is not a duration such as 90s, 1h30m or 48:00:00" or nil
  end
  return (amount + 0.0) * SECONDS[unit]
end

---@param value any
---@return number? seconds A duration that a lease can last.
---@return string? cause
function units.term(value)
  local seconds, cause = units.duration(value)
  if seconds and (seconds <= 0 or seconds > 366 * SECONDS.d) then
    return nil, "a time of more than 0s and at most 366d was expected"
  end
  return seconds, cause
end

---@param value any 8.6, "8.6", 86 or "sm_86"; 8 is 8.0.
---@return integer? sm 10 * major + minor.
---@return string? cause
function units.capability(value)
  local spelt = ""
  if type(value) == "number" then
    spelt = ("%g"):format(value)
  elseif type(value) == "string" then
    spelt = value
  end
  local major, minor = spelt:match("^(%d%d?)%.(%d)$")
  local whole = tonumber(spelt:match("^%d%d?%d?$") or "")
  local sm = whole or tonumber(spelt:lower():match("^sm_?(%d%d%d?)[af]?$") or "")
  if major then
    sm = major * 10 + minor
  elseif whole and whole < 20 then
    sm = whole * 10
  end
  if not sm then
    return nil, shown(value) .. " is not a compute capability such as 8.6 or sm_86"
  end
  return math.tointeger(sm)
end

---@param sm integer
---@return string
function units.format_capability(sm) return ("%d.%d"):format(sm // 10, sm % 10) end

---Rounds down, so that what falls short of a size is never shown as that size.
---@param bytes integer
---@return string
function units.format_size(bytes)
  for power = #PREFIXES, 1, -1 do
    if bytes >= 1024 ^ power then
      return ("%g %siB"):format(bytes / 1024 ^ power * 10 // 1 / 10, PREFIXES:sub(power, power):upper())
    end
  end
  return bytes .. " bytes"
end

---@param bytes integer
---@return string spelt In the largest unit that needs no rounding.
function units.format_exact_size(bytes)
  for power = #PREFIXES, 1, -1 do
    if bytes > 0 and bytes % (1 << 10 * power) == 0 then
      return (bytes >> 10 * power) .. PREFIXES:sub(power, power):upper()
    end
  end
  return bytes .. "B"
end

---@param seconds number
---@return string
function units.format_duration(seconds)
  for _, unit in ipairs({ "d", "h", "m" }) do
    if seconds >= 2 * SECONDS[unit] then
      return ("%.0f%s"):format(seconds / SECONDS[unit], unit)
    end
  end
  if seconds < 10 then
    return ("%.2gs"):format(seconds < 1e-4 and 0 or seconds)
  end
  return ("%.0fs"):format(seconds)
end

---@param seconds number
---@return string spelt In the largest unit that needs no rounding.
function units.format_exact_duration(seconds)
  for _, unit in ipairs({ "h", "m" }) do
    if seconds % SECONDS[unit] == 0 then
      return ("%.0f%s"):format(seconds / SECONDS[unit], unit)
    end
  end
  return ("%.10gs"):format(seconds)
end

return units
