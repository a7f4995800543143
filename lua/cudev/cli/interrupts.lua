-- Lua's interpreter puts a handler of its own on SIGINT before any script runs, and so forgets that it was ignored. For
-- the commands that become a job, this finds that out from what is left, and ignores it again.

local processes = require("cudev.util.processes")
local system = require("cudev.core").system

local SIGNALS = processes.SIGNALS

---@param pid integer
---@param signal integer
---@return boolean
local function ignores(pid, signal)
  local mask = (processes.read(pid, "status") or ""):match("\nSigIgn:%s*%x*(%x%x)\n")
  return tonumber(mask or "0", 16) >> (signal - 1) & 1 == 1
end

---A shell ignores SIGQUIT too in a command that it starts with `&`, and passes on a SIGINT that it ignores itself.
return function()
  local parent = (processes.find(system.pid()) or {}).parent or 1
  local is_shell = (system.read_link(("/proc/%d/exe"):format(parent)) or ""):find("/%a*sh$")
  if ignores(system.pid(), SIGNALS.QUIT) or (is_shell and ignores(parent, SIGNALS.INT)) then
    system.ignore_interrupts()
  end
end
