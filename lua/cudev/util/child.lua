-- A child process: started with no shell, waited for until a deadline, and killed when it is closed.

local environment = require("cudev.util.environment")
local failure = require("cudev.util.failure")
local system = require("cudev.core").system

local SIGKILL, POLL_SECONDS = 9, 0.002

---@class cudev.Child
---@field pid integer
---@field has_ended boolean
---@field status integer? Negative for a signal. It stays unknown where SIGCHLD is ignored.
---@field file file*
local Child = {}
Child.__index = Child

---@param deadline number By the steady clock.
---@return boolean has_ended
function Child:wait(deadline)
  while not self.has_ended do
    local ended, status = system.reap(self.pid)
    if ended ~= 0 then
      self.has_ended, self.status = true, ended and status
    elseif system.steady_clock() >= deadline then
      break
    else
      system.sleep(POLL_SECONDS)
    end
  end
  return self.has_ended
end

---@return string output What it has written so far, on standard output and standard error.
function Child:output()
  self.file:seek("set")
  return self.file:read("a")
end

---One that is stuck inside a driver may not die, and is left behind.
function Child:close()
  if not self.has_ended then
    system.kill(self.pid, SIGKILL)
    self:wait(system.steady_clock() + 1)
  end
  if io.type(self.file) == "file" then
    self.file:close()
  end
end

Child.__close = Child.close

---@param program cudev.Program
---@return cudev.Child
function Child.start(program)
  local file, entries = failure.check(system.memory_file()), environment.entries(program.variables)
  local pid, message = system.spawn("child", program.path, program.words, entries, { -1, file, file })
  if not pid then
    file:close()
    failure.raise("IO", "cannot run %s", message)
  end
  return setmetatable({ pid = pid, has_ended = false, file = file }, Child)
end

return Child
