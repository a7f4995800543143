-- Local times as people write them. A reader gives seconds since 1970, or nil and the cause.

local text = require("cudev.util.text")
local units = require("cudev.util.units")

local times = {}

---@param value any "2027-01-09 18:00", "2027-01-09", or "18:00".
---@param days 1|-1 Where a time with no day is looked for, if today's is on the wrong side of now.
---@return integer? time nil also for a day or an hour that does not exist.
local function local_time(value, days)
  local spelt = tostring(value):sub(1, 64):gsub("^%s+", ""):gsub("%s+$", "")
  local year, month, day, clock = spelt:match("^(%d%d%d%d)%-(%d%d)%-(%d%d)%f[%D][ T]? *(.*)$")
  local hour, min, sec = (clock == "" and "0:00" or clock or spelt):match("^(%d%d?):(%d%d)%f[%D]:?(%d?%d?)$")
  if not hour then
    return nil
  end
  local today = os.date("*t")
  local function on(offset)
    local wanted = { year = tonumber(year) or today.year, month = tonumber(month) or today.month }
    wanted.day, wanted.hour, wanted.min = (tonumber(day) or today.day) + offset, tonumber(hour), tonumber(min)
    wanted.sec = tonumber(sec) or 0
    local time = os.time(wanted) -- it normalises the table
    local is_as_given = wanted.hour == tonumber(hour) and wanted.min == tonumber(min)
    return is_as_given and (not day or (wanted.day == tonumber(day) and wanted.month == tonumber(month))) and time
      or nil
  end
  local time = on(0)
  if time and not day and (time - os.time()) * days < -60 then
    return on(days)
  end
  return time
end

---@param value any
---@return integer? time A time with no day is the next such.
---@return string? cause
function times.coming(value)
  return local_time(value, 1),
    ("%s is not a time such as 2027-01-09 18:00, or 18:00"):format(text.quote(tostring(value)))
end

---@param value any A time, or how long ago.
---@return number? time
---@return string? cause
function times.past(value)
  local time = local_time(value, -1)
  local seconds = not time and units.duration(value)
  if not (time or seconds) then
    return nil,
      ("%s is neither a duration such as 30d nor a day such as 2026-01-31"):format(text.quote(tostring(value)))
  end
  return time or math.max(os.time() - seconds, 0)
end

return times
