---@meta _
-- The system calls that Lua's own library lacks. One that fails returns nil, a message and errno.

---@class cudev.System
local system = {}

---@return number seconds Since 1970.
function system.wall_clock() end

---@return number seconds
function system.steady_clock() end

---A signal ends it early.
---@param seconds number
function system.sleep(seconds) end

---@return integer
function system.pid() end

---@return integer uid The effective one.
function system.uid() end

---@return integer
function system.pid_namespace() end

---@param uid integer
---@return string
function system.user_name(uid) end

---@return string?
function system.host_name() end

---@param descriptor integer
---@return integer? columns nil unless it is a terminal.
function system.terminal_width(descriptor) end

---@param name string
---@param value string? nil unsets it.
---@return true?, string?, integer?
function system.set_variable(name, value) end

---Replaces this process, and so returns only on failure.
---@param words string[]
---@return nil, string, integer
function system.execute(words) end

---@return string[] entries Each is NAME=value.
function system.environment() end

---@return file*? file An empty one with no name, for reading and appending.
---@return string?, integer?
function system.memory_file() end

---Its standard input is empty.
---@param words string[]
---@param environment string[]
---@param output file* Gets its standard output and standard error.
---@return integer? pid, string?, integer?
function system.spawn(words, environment, output) end

---@param pid integer A child's.
---@return integer|false|nil status Negative for a signal; false while it runs.
---@return string?, integer?
function system.reap(pid) end

---@param pid integer
---@param signal integer
---@return true?, string?, integer?
function system.kill(pid, signal) end

---Runs no exit handlers.
---@param status integer A negative one dies by that signal.
function system.exit(status) end

---@return integer[]?, string?, integer?
function system.allowed_cpus() end

---@param cpus integer[]
---@return true?, string?, integer?
function system.pin_to_cpus(cpus) end

---From now on every Ctrl-C raises "interrupted!".
function system.catch_interrupts() end

---@return boolean ready False if a signal came first.
function system.await_input() end
