-- Checks a table of options against the readers of the ones that are allowed.

local core = require("cudev.core")
local failure = require("cudev.util.failure")
local tables = require("cudev.util.tables")

local options = {}

---Each gives the value, or nil and the cause. On the command line a size needs its unit.
---@alias cudev.OptionReaders table<string, fun(value: any, needs_unit: boolean?): any, string?>

---@param value any
---@return integer?
---@return string?
function options.positive(value)
  local number = math.tointeger(tonumber(value))
  if not number or number < 1 then
    return nil, tostring(value) .. " is not a whole number above 0"
  end
  return number
end

---@param value any
---@return integer?
---@return string?
function options.whole(value)
  if tonumber(value) == 0 then
    return 0
  end
  return options.positive(value), tostring(value) .. " is not a whole number"
end

---@param kind type
---@return fun(value: any): any, string?
function options.typed(kind)
  return function(value)
    if type(value) == kind then
      return value
    end
    return nil, ("a %s was expected, got %s"):format(kind, type(value))
  end
end

---@param key any
---@param value any
---@param readers cudev.OptionReaders
---@return any value
---@return string? problem
function options.read_one(key, value, readers)
  if not readers[key] then
    return nil, core.unknown_name("option", tostring(key), tables.keys(readers))
  end
  local result, cause = readers[key](value)
  if result == nil then
    return nil, ("bad option %s: %s"):format(key, cause)
  end
  return result
end

---@param given table?
---@param readers cudev.OptionReaders
---@return table
function options.read(given, readers)
  if given ~= nil and type(given) ~= "table" then
    failure.raise("USAGE", "the options must be a table, not a %s", type(given))
  end
  local values = {}
  for key, value in pairs(given or {}) do
    local result, problem = options.read_one(key, value, readers)
    if problem then
      failure.raise("USAGE", "%s", problem)
    end
    values[key] = result
  end
  return values
end

return options
