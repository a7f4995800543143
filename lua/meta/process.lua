---@meta _
-- Starting, watching and signalling other processes. A call that fails returns nil, a message and errno.

---@class cudev.Core
---@field process cudev.ProcessCalls

---@class cudev.ProcessCalls
local process = {}

---@class cudev.Program
---@field program string Looked for on this process's PATH.
---@field words string[]
---@field environment string[] As NAME=value.
---@field descriptors integer[] These become 0, 1, 2 and on; -1 is /dev/null. It gets no other.
---@field is_detached boolean? It is no child of this process.
---@field blocks_signals boolean?

---The program leads a session of its own.
---@param program cudev.Program
---@return integer? pid 0 if it is detached.
---@return string?, integer?
function process.spawn(program) end

---@param pid integer
---@return integer? descriptor Readable once that process has ended. Linux before 5.3 has none.
function process.watch(pid) end

---@param descriptor integer
---@param seconds number
---@return boolean is_readable
function process.await_readable(descriptor, seconds) end

---@param descriptor integer
function process.close(descriptor) end

---@param descriptor integer
---@return true?, string?, integer?
function process.keep_across_exec(descriptor) end

---@return string[] variables As NAME=value.
function process.environment() end

---@return string? path The working folder.
---@return string?, integer?
function process.folder() end

---@param path string
---@return true?, string?, integer?
function process.enter_folder(path) end

---@param name string What ps and pgrep call this process.
function process.set_name(name) end
