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

---@return integer parent
---@return integer session
function system.parent_and_session() end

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
---@return integer? rows
function system.terminal_width(descriptor) end

---@param terminal file*
---@return string? mode
function system.terminal_mode(terminal) end

---@param terminal file*
---@param mode string
---@param is_by_key boolean Changes it so that each key is given at once, and not shown.
function system.set_terminal_mode(terminal, mode, is_by_key) end

---@param name string
---@param value string? nil unsets it.
---@return true?, string?, integer?
function system.set_variable(name, value) end

---Replaces this process, and so returns only on failure.
---@param words string[]
---@return nil, string, integer
function system.execute(words) end

---@param kind "child"|"session"|"daemon" See src/base/spawn.h.
---@param path string Looked for on this process's PATH.
---@param words string[]
---@param environment string[] As NAME=value.
---@param descriptors (integer|file*)[] These become 0, 1, 2 and on; -1 is /dev/null, or after 2 nothing.
---@return integer? pid 0 for a daemon.
---@return string?, integer?
function system.spawn(kind, path, words, environment, descriptors) end

---@param pid integer A child's.
---@return integer? pid The same if it has ended, and else 0.
---@return any status Negative for a signal.
function system.reap(pid) end

---@param pid integer
---@return integer? descriptor Readable once that process has ended.
function system.watch(pid) end

---@param pid integer
---@param signal integer
---@return true?, string?, integer?
function system.kill(pid, signal) end

---Blocks the signals, so that they can be read from a signalfd.
---@param ... integer
---@return integer? descriptor
---@return string?, integer?
function system.catch_signals(...) end

---@param name string What ps and pgrep call this process.
function system.set_name(name) end

---@return string[] entries Each is NAME=value.
function system.environment() end

---@return string? path The working folder.
---@return string?, integer?
function system.folder() end

---@param path string
---@return true?, string?, integer?
function system.enter_folder(path) end

---@param mask integer
---@return integer before
function system.set_umask(mask) end

---A signal ends it early.
---@param seconds number
---@param ... integer|file* A negative one is never readable.
---@return boolean ... Which are readable.
function system.await_readable(seconds, ...) end

---@param descriptor integer|file*
---@return string? bytes What one call of read gives.
---@return string?, integer?
function system.read_once(descriptor) end

---@param descriptor integer|file*
---@param text string A short one.
---@return boolean is_written
function system.write_if_ready(descriptor, text) end

---@param descriptor integer
function system.close(descriptor) end

---@param descriptor integer
---@return true?, string?, integer?
function system.keep_across_exec(descriptor) end

---@param mode "a+"|"r+"? The first by default.
---@return file*? file An empty one with no name.
---@return string?, integer?
function system.memory_file(mode) end

---@param descriptor integer|file*
---@param offset integer
---@param most integer
---@return string? bytes
---@return string?, integer?
function system.read_at(descriptor, offset, most) end

---@param descriptor integer|file*
---@param offset integer
---@param bytes string
---@return true?, string?, integer?
function system.write_at(descriptor, offset, bytes) end

---Makes a new one, and listens on it.
---@param path string
---@param is_for_all boolean? Otherwise only its owner can open it.
---@return file*? fifo
---@return string?, integer?
function system.open_fifo(path, is_for_all) end

---@param path string A FIFO's.
---@param text string A short one.
---@return boolean is_heard Whether some process listens there.
function system.tell(path, text) end

---@param path string
---@return string[]? names But those that start with a dot.
---@return string?, integer?
function system.list_folder(path) end

---@param path string
---@return string? target
---@return string?, integer?
function system.read_link(path) end

---Makes one that only its owner can open, unless there is one.
---@param kind "folder"|"file"
---@param path string
---@return true?, string?, integer?
function system.make_private(kind, path) end

---@param path string
---@return boolean
function system.is_program(path) end

---@param path string
---@return integer? inode
---@return integer? owner
---@return "file"|"directory"|"pipe"|"device"? kind A socket counts as a pipe.
---@return integer? changed Microseconds since 1970.
function system.inode_of(path) end

---The lock lasts while any process has this open file.
---@param file file*|integer
---@param offset integer
---@return boolean? is_taken False if another open file has it.
---@return string?, integer?
function system.lock_byte(file, offset) end

---@param file file*
---@param offset integer
---@return boolean? is_locked
---@return any owner Its process id, if the lock is a process's and not an open file's; else -1.
---@return integer?
function system.is_byte_locked(file, offset) end

---@param file integer|file*
function system.unlock_all(file) end

---What a process inherits and that can be put into numbers. -1 is no limit.
---@class cudev.Limits
---@field resources table<string, integer[]> The soft and the hard limit, by ulimit's name for each.
---@field nice integer
---@field io integer Its class and priority, as ioprio_get gives them.
---@field policy integer The scheduler's.
---@field personality integer
---@field no_new_privileges integer

---@return cudev.Limits
function system.limits() end

---Sets as many of them as it may.
---@param limits cudev.Limits
function system.set_limits(limits) end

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

---So does a program that this process becomes.
function system.ignore_interrupts() end
