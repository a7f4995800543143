-- Whether systemd will end this process's descendants, and so its jobs, when the user logs out.

local environment = require("cudev.util.environment")
local system = require("cudev.core").system

local SECONDS_TO_ANSWER = 2

---@param ... string
---@return table<string, string> properties None where logind does not answer.
local function ask(...)
  local path, properties = require("cudev.util.files").find_program("loginctl"), {}
  if not path then
    return properties
  end
  local program = { path = path, words = { "loginctl", "show-user", ... }, variables = environment.variables() }
  local child <close> = require("cudev.util.child").start(program)
  child:wait(system.steady_clock() + SECONDS_TO_ANSWER)
  for name, value in child:output():gmatch("(%a+)=([^\n]*)") do
    properties[name] = value
  end
  return properties
end

---@return boolean
local function kills_at_logout()
  local manager, user = ask(), " " .. system.user_name(system.uid()) .. " "
  local function is_among(list) return (" " .. (list or "") .. " "):find(user, 1, true) ~= nil end
  if is_among(manager.KillExcludeUsers) then
    return false
  elseif (manager.KillOnlyUsers or "") ~= "" then
    return is_among(manager.KillOnlyUsers)
  end
  return manager.KillUserProcesses == "yes"
end

---@return string? danger
---@return string? cure
return function()
  local cgroup = require("cudev.util.processes").read(system.pid(), "cgroup") or ""
  if cgroup:find("/user@%d+%.service") then
    if ask(tostring(system.uid())).Linger == "no" then
      return "your own systemd runs this shell, and stops at your last logout", "loginctl enable-linger"
    end
  elseif not cgroup:find("/system%.slice/") and kills_at_logout() then
    local cure = "loginctl enable-linger, then systemd-run --user --scope cudev submit ..."
    return "this machine ends your processes when you log out (logind's KillUserProcesses)", cure
  end
end
