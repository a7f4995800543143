-- Whether systemd-logind will end this session's processes, and so its jobs, when the user logs out.

local files = require("cudev.util.files")
local system = require("cudev.core").system
local tables = require("cudev.util.tables")

---A file in a later one hides that of the same name in an earlier one.
local FOLDERS = { "/usr/lib/systemd", "/usr/local/lib/systemd", "/run/systemd", "/etc/systemd" }
local YES = tables.set({ "1", "yes", "y", "true", "t", "on" })

---@return string[] paths In the order in which they apply.
local function configuration_files()
  local main, by_name = nil, {}
  for _, folder in ipairs(FOLDERS) do
    if files.exists(folder .. "/logind.conf") then
      main = folder .. "/logind.conf"
    end
    for _, name in ipairs(system.list_folder(folder .. "/logind.conf.d") or {}) do
      if name:find("%.conf$") then
        by_name[name] = folder .. "/logind.conf.d/" .. name
      end
    end
  end
  return tables.joined({ main }, tables.map(tables.keys(by_name), function(name) return by_name[name] end))
end

---@return table<string, string>
local function settings()
  local values = {}
  for _, path in ipairs(configuration_files()) do
    local file <close> = io.open(path)
    local contents = file and file:read("a")
    for key, value in ("\n" .. (contents or "")):gmatch("\n[ \t]*(Kill%a+)[ \t]*=([^\n]*)") do
      value = value:match("^%s*(.-)%s*$")
      if key ~= "KillUserProcesses" and value ~= "" then -- the lists add up
        value = (values[key] or "") .. " " .. value
      end
      values[key] = value
    end
  end
  return values
end

---@return boolean
return function()
  local cgroup = require("cudev.util.processes").read(system.pid(), "cgroup") or ""
  if cgroup:find("/user@%d+%.service") or cgroup:find("/system%.slice/") then
    return false
  end
  local values, user = settings(), system.user_name(system.uid())
  local function is_among(list) return (" " .. list .. " "):find(" " .. user .. " ", 1, true) ~= nil end
  if is_among(values.KillExcludeUsers or "root") then
    return false
  elseif (values.KillOnlyUsers or "") ~= "" then
    return is_among(values.KillOnlyUsers)
  end
  return YES[(values.KillUserProcesses or ""):lower()] == true
end
