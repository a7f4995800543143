-- Environment variables, as a table and as the list that a new program is given.

local system = require("cudev.core").system
local tables = require("cudev.util.tables")

local environment = {}

---@param entries string[]? Each is NAME=value; by default this process's.
---@return table<string, string>
function environment.variables(entries)
  local variables = {}
  for _, entry in ipairs(entries or system.environment()) do
    local name, value = entry:match("^([^=]*)=(.*)$")
    if name and not variables[name] then
      variables[name] = value
    end
  end
  return variables
end

---@param variables table<string, string>
---@return string[] entries
function environment.entries(variables)
  return tables.map(tables.keys(variables), function(name) return name .. "=" .. variables[name] end)
end

---@param name string
---@return string? value nil also if it is empty.
function environment.get(name)
  local value = os.getenv(name)
  if value ~= "" then
    return value
  end
end

return environment
