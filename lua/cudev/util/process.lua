-- A child process: started with no shell, waited for until a deadline, and killed when it is closed.

local failure = require("cudev.util.failure")
local system = require("cudev.core").system
local tables = require("cudev.util.tables")

local process = {}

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
    local status = system.reap(self.pid)
    if status ~= false then
      self.has_ended, self.status = true, status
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

---@param changes table<string, string|false> false removes a variable.
---@return string[] environment
local function environment_with(changes)
  local entries = tables.filter(system.environment(), function(entry) return changes[entry:match("^[^=]*")] == nil end)
  for name, value in pairs(changes) do
    if value then
      table.insert(entries, name .. "=" .. value)
    end
  end
  return entries
end

---@param words string[]
---@param variables table<string, string|false>? Changes to this process's environment.
---@return cudev.Child
function process.start(words, variables)
  local file = failure.check(system.memory_file())
  local pid, message = system.spawn(words, environment_with(variables or {}), file)
  if not pid then
    file:close()
    failure.raise("IO", "cannot run %s", message)
  end
  return setmetatable({ pid = pid, has_ended = false, file = file }, Child)
end

---The command that calls a function of one of cudev's modules in a new interpreter, which finds the modules that this
---one finds. It is for the command line: in a program that embeds Lua, /proc/self/exe is that program.
---@param module string
---@param name string
---@param ... string|number Its arguments.
---@return string[] words
function process.lua_call(module, name, ...)
  local arguments = tables.map({ ... }, function(argument) return ("%q"):format(argument) end)
  local paths = ("package.path, package.cpath = %q, %q"):format(package.path, package.cpath)
  local call = ("require(%q).%s(%s)"):format(module, name, table.concat(arguments, ", "))
  return { "/proc/self/exe", "-E", "-e", paths .. " " .. call }
end

return process
