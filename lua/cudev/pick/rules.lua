-- The site's rules, which bind every lease whatever its options.

local config = require("cudev.pick.config")
local failure = require("cudev.util.failure")
local files = require("cudev.util.files")
local options = require("cudev.util.options")
local system = require("cudev.core").system
local tables = require("cudev.util.tables")
local units = require("cudev.util.units")

local rules = {}

---@class cudev.Rules
---@field path string
---@field enforce boolean?
---@field max_time number|function?
---@field max_held integer|function?
---@field admit function?

---@param value any
---@return integer?
---@return string?
local function count(value)
  if value == 0 then
    return 0
  end
  return options.positive(value), tostring(value) .. " is not a whole number of GPUs"
end

---@param value any
---@return number?
---@return string?
local function longest_time(value)
  if value == "forever" or value == math.huge then
    return math.huge
  end
  return units.term(value)
end

local LIMITS = { max_time = longest_time, max_held = count }

---@param read fun(value: any): any, string?
---@return fun(value: any): any, string?
local function or_function(read)
  return function(value)
    if type(value) == "function" then
      return value
    end
    return read(value)
  end
end

---@type cudev.OptionReaders
local READERS = {
  enforce = options.typed("boolean"),
  max_time = or_function(longest_time),
  max_held = or_function(count),
  admit = options.typed("function"),
}

---@return cudev.Rules? site nil where it has none.
function rules.read()
  local path = (config.site_path():match("^.*/") or "") .. "rules.lua"
  if not files.exists(path) then
    return nil
  end
  return tables.merge(config.read_file(path, READERS, "the site's rules"), { path = path })
end

---@param site cudev.Rules
---@param reason any
local function refuse(site, reason)
  failure.raise("NO_MATCH", "refused by the site's rules (%s): %s", site.path, tostring(reason))
end

---@param site cudev.Rules
---@param name string A rule that is a function.
---@return string
local function where_is(site, name)
  return ("the site's rule %s (%s:%d)"):format(name, site.path, debug.getinfo(site[name], "S").linedefined)
end

---@param site cudev.Rules
---@param name "max_time"|"max_held"
---@return any limit This user's; nil for none.
local function limit_of(site, name)
  if type(site[name]) ~= "function" then
    return site[name]
  end
  local value = failure.blame(where_is(site, name), site[name], system.user_name(system.uid()))
  if value == nil then
    return nil
  end
  local limit, cause = LIMITS[name](value)
  if not limit then
    failure.raise("BAD_INPUT", "%s returned nonsense: %s", where_is(site, name), cause)
  end
  return limit
end

---@param site cudev.Rules?
---@param seconds number? How long a lease is to last, from its start.
---@return number? seconds With the site's default.
function rules.settle_time(site, seconds)
  local longest = site and limit_of(site, "max_time")
  if not site or not longest or longest == math.huge then
    return seconds
  elseif seconds and seconds > longest then
    local asked, most = units.format_exact_duration(seconds), units.format_exact_duration(longest)
    refuse(site, ("%s is longer than their max_time of %s"):format(asked, most))
  end
  return seconds or longest
end

---What `admit` is shown of a request.
local SHOWN = { "count", "share", "cap", "for", "note", "command", "min_free", "name", "is_reservation" }

---@param site cudev.Rules
---@param request table A request, or as much of one as is known.
local function admit(site, request)
  local shown = {}
  for _, key in ipairs(SHOWN) do
    shown[key] = tables.deep_copy(request[key])
  end
  local is_admitted, reason = failure.blame(where_is(site, "admit"), site.admit, shown, system.user_name(system.uid()))
  if is_admitted == false or (is_admitted == nil and type(reason) == "string") then
    refuse(site, reason or "admit gives no reason")
  elseif is_admitted ~= true then
    local cause = "true, or false and a reason, was expected"
    failure.raise("BAD_INPUT", "%s returned %s: %s", where_is(site, "admit"), tostring(is_admitted), cause)
  end
end

---Adds the site's limits to a request for a lease, or refuses it.
---@param request cudev.Request
function rules.apply(request)
  local site = rules.read()
  if not site then
    return
  end
  request["for"], request.site.enforce = rules.settle_time(site, request["for"]), site.enforce
  local max_held = limit_of(site, "max_held")
  if max_held and max_held <= (request.max_held or max_held) then
    request.max_held, request.site.max_held, request.site.rules = max_held, max_held, site.path
  end
  if site.admit then
    admit(site, request)
  end
end

---Refuses a reservation's new length, if the site would have refused a request for so long.
---@param record cudev.Record
---@param seconds number From its start.
function rules.check_extension(record, seconds)
  local site = rules.read()
  rules.settle_time(site, seconds)
  if site and site.admit then
    local share = record.share and { bytes = record.share }
    admit(site, { count = #record.gpus, share = share, ["for"] = seconds, note = record.note, is_reservation = true })
  end
end

return rules
