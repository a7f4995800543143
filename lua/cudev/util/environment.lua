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

---Gives this process those variables, and no others.
---@param variables table<string, string>
function environment.replace(variables)
  local before = environment.variables()
  for name in pairs(tables.merge(before, variables)) do
    if before[name] ~= variables[name] then
      system.set_variable(name, variables[name])
    end
  end
end

---The same, with that working folder, until the result is closed.
---@param variables table<string, string>
---@param folder string
---@return table guard
---@return string? problem Why the folder could not be entered.
function environment.enter(variables, folder)
  local own, own_folder = environment.variables(), system.folder() or "/"
  local function leave()
    environment.replace(own)
    system.enter_folder(own_folder)
  end
  local guard = setmetatable({}, { __close = leave })
  environment.replace(variables)
  return guard, (select(2, system.enter_folder(folder)))
end

---@param name string
---@return string? value nil also if it is empty.
function environment.get(name)
  local value = os.getenv(name)
  if value ~= "" then
    return value
  end
end

---@return string path
function environment.site_config() return environment.get("CUDEV_SITE_CONFIG") or "/etc/cudev/config.lua" end

return environment
