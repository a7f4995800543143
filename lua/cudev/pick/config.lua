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
  local ok, result = pcall(read_values, path, readers, what)
  if ok then
    return result
  elseif failure.is(result) then
    result.is_of_settings = true
  end
  error(result, 0)
end

---@return string
function config.site_path() return environment.get("CUDEV_SITE_CONFIG") or "/etc/cudev/config.lua" end

---@param readers cudev.OptionReaders
---@return table site
---@return table user
function config.read(readers)
  local site_path, home, site, user = config.site_path(), os.getenv("HOME"), {}, {}
  if files.exists(site_path) then
    site = config.read_file(site_path, readers, "the configuration")
  end
  if home then
    -- HOME may be another user's and closed to us, as after su; the site's rules must never be skipped so.
    local user_path = home .. "/.config/cudev/config.lua"
    local readable <close> = io.open(user_path)
    if readable then
      user = config.read_file(user_path, readers, "the configuration")
    end
  end
  return site, user
end

return config
