-- The site's and the user's configuration files: Lua that returns defaults for any option.

local environment = require("cudev.util.environment")
local failure = require("cudev.util.failure")
local files = require("cudev.util.files")
local options = require("cudev.util.options")

local config = {}

---@param source string
---@param key any
---@return integer line Where the key is set; 1 if that cannot be found.
local function line_of(source, key)
  local number, pattern = 0, "%f[%w_]" .. tostring(key):gsub("%p", "%%%0") .. "[\"'%]%s]*="
  for line in source:gmatch("[^\n]*") do
    number = number + 1
    if line:find(pattern) and not line:find("^%s*%-%-") then
      return number
    end
  end
  return 1
end

---@param path string
---@param readers cudev.OptionReaders
---@param what string
---@return table
local function read_values(path, readers, what)
  local given, source = files.run(path, what)
  local values = {}
  for key, value in pairs(given) do
    if key == "policy" and type(value) == "string" and value:find("^[^/].*%.lua$") then
      value = (path:match("^.*/") or "") .. value
    end
    local result, problem = options.read_one(key, value, readers)
    if problem then
      failure.raise("BAD_INPUT", "%s:%d: %s", path, line_of(source, key), problem)
    end
    values[key] = result
  end
  return values
end

---@param path string
---@param readers cudev.OptionReaders
---@param what string
---@return table
function config.read_file(path, readers, what)
  local values, problem = failure.catch(read_values, path, readers, what)
  if problem then
    problem.is_of_settings = true
    error(problem, 0)
  end
  return values --[[@as table]]
end

---The site's values of these apply beside a request's own. Its others are only defaults.
config.BINDING = { "exclude", "where", "ignore", "max_held" }

---@param path string
---@return table
local function read_options(path)
  return config.read_file(path, require("cudev.pick.options").readers("config"), "the configuration")
end

---@return table options
function config.site()
  if not files.exists(environment.site_config()) then
    return {}
  end
  return read_options(environment.site_config())
end

---@return table options
function config.user()
  -- HOME may be another user's: closed to us after su, or kept by sudo, and root runs no user's code.
  local path, system = (os.getenv("HOME") or "") .. "/.config/cudev/config.lua", require("cudev.core").system
  local function is_a_users(each) return (select(2, system.inode_of(each)) or 0) ~= 0 end
  if system.uid() == 0 and (is_a_users(path) or is_a_users(environment.get("HOME") or "/")) then
    return {}
  end
  local readable <close> = io.open(path)
  if not readable then
    return {}
  end
  return read_options(path)
end

return config
