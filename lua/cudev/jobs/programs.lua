-- Starts cudev's own background programs. Each is a Lua script of this folder, in an interpreter of its own, that is no
-- child of this process and that no signal but SIGKILL reaches.

local core = require("cudev.core")
local failure = require("cudev.util.failure")
local tables = require("cudev.util.tables")

local programs = {}

---@return table<string, string> variables This process's.
function programs.environment()
  local variables = {}
  for _, entry in ipairs(core.process.environment()) do
    local name, value = entry:match("^([^=]*)=(.*)$")
    if name and not variables[name] then
      variables[name] = value
    end
  end
  return variables
end

---@param variables table<string, string>
---@return string[] entries As NAME=value.
function programs.entries(variables)
  return tables.map(tables.keys(variables), function(name) return name .. "=" .. variables[name] end)
end

---@param templates string As package.path.
---@return string absolute So that the program can leave this folder.
local function from_anywhere(templates)
  local folder = core.process.folder() or ""
  return (
    templates:gsub("[^;]+", function(template)
      if not template:find("^/") then
        return folder .. "/" .. template
      end
    end)
  )
end

---It is for the command line: in a program that embeds Lua, /proc/self/exe is that program.
---@param name "keeper" What ps calls it, after "cudev-".
---@param script string
---@param arguments string[]
---@param descriptors integer[] These become 3, 4 and on.
function programs.start(name, script, arguments, descriptors)
  local variables = programs.environment()
  variables.LUA_PATH_5_4, variables.LUA_CPATH_5_4 = from_anywhere(package.path), from_anywhere(package.cpath)
  variables.LUA_INIT, variables.LUA_INIT_5_4, variables.CUDEV_LEASE = nil, nil, nil
  local path = failure.check(package.searchpath("cudev.jobs." .. script, variables.LUA_PATH_5_4))
  local started, message = core.process.spawn({
    program = "/proc/self/exe",
    words = tables.joined({ "cudev-" .. name, path }, arguments),
    environment = programs.entries(variables),
    descriptors = tables.joined({ -1, -1, -1 }, descriptors),
    is_detached = true,
    blocks_signals = true,
  })
  if not started then
    failure.raise("IO", "cannot start the %s: %s", name, message)
  end
end

return programs
