-- Runs a function of one of cudev's modules in a new interpreter, which finds the modules that this one finds.
-- It is for the command line: in a program that embeds Lua, /proc/self/exe is that program.

local system = require("cudev.core").system
local tables = require("cudev.util.tables")

local interpreter = {}

---@class cudev.Program
---@field path string
---@field words string[]
---@field variables table<string, string>

---@param templates string As package.path.
---@return string absolute So that the program can leave this folder.
local function from_anywhere(templates)
  local folder = system.folder() or ""
  return (
    templates:gsub("[^;]+", function(template)
      if not template:find("^/") then
        return folder .. "/" .. template
      end
    end)
  )
end

---@param name string What ps calls it.
---@param variables table<string, string>
---@param module string One that returns a function.
---@param ... string|number|boolean|nil The function's arguments.
---@return cudev.Program
function interpreter.program(name, variables, module, ...)
  local arguments = table.pack(...)
  for position = 1, arguments.n do
    arguments[position] = ("%q"):format(arguments[position])
  end
  variables = tables.merge(variables)
  variables.LUA_PATH_5_4, variables.LUA_CPATH_5_4 = from_anywhere(package.path), from_anywhere(package.cpath)
  variables.LUA_INIT, variables.LUA_INIT_5_4 = nil, nil
  local call = ("require(%q)(%s)"):format(module, table.concat(arguments, ","))
  return { path = "/proc/self/exe", words = { name, "-e", call }, variables = variables }
end

return interpreter
