-- What /proc says of processes.

local system = require("cudev.core").system
local tables = require("cudev.util.tables")

local processes = {}

processes.SIGNALS = {
  HUP = 1,
  INT = 2,
  QUIT = 3,
  ABRT = 6,
  BUS = 7,
  FPE = 8,
  KILL = 9,
  USR1 = 10,
  SEGV = 11,
  USR2 = 12,
  PIPE = 13,
  TERM = 15,
  CHLD = 17,
  CONT = 18,
  STOP = 19,
  TSTP = 20,
  WINCH = 28,
}

---@class cudev.ProcessState
---@field pid integer
---@field parent integer
---@field session integer
---@field started integer In clock ticks since the boot. With the id, it tells a process from every other.

---@param pid integer
---@param file string
---@return string? contents
function processes.read(pid, file)
  local opened <close> = io.open(("/proc/%d/%s"):format(pid, file), "rb")
  return opened and opened:read("a")
end

---@param pid integer
---@return string name The first word of its command line; empty if it has gone.
function processes.name_of(pid) return (processes.read(pid, "cmdline") or ""):match("^%Z*") end

local STAT = "^%d+ %(.*%) (%S) (%d+) %S+ (%d+)" .. (" %S+"):rep(13) .. " (%d+) %S+ (%d+)"
local LAYOUT = "^%d+ %(.*%)" .. (" %S+"):rep(20) .. " (%d+) %S+ %S+ (%d+)" .. (" %S+"):rep(23) .. " (%d+) (%d+)"

---@param pid integer
---@return cudev.ProcessState? state nil if it has ended.
function processes.find(pid)
  local state, parent, session, threads, started = (processes.read(pid, "stat") or ""):match(STAT)
  if not state or (state:find("[ZX]") and tonumber(threads) <= 1) then
    return nil
  end
  return { pid = pid, parent = tonumber(parent), session = tonumber(session), started = tonumber(started) }
end

---@return string id Of this start of the machine.
function processes.boot() return require("cudev.util.files").first_line("/proc/sys/kernel/random/boot_id") or "" end

---@return integer? pid The last that was given to a new process or thread.
function processes.last_id()
  return math.tointeger(tonumber(require("cudev.util.files").first_line("/proc/sys/kernel/ns_last_pid") or ""))
end

---@param pid integer
---@return boolean
function processes.is_thread(pid)
  return tonumber((processes.read(pid, "status") or ""):match("\nTgid:%s*(%d+)") or pid) ~= pid
end

---@param pid integer
---@return integer? uid
function processes.user_of(pid) return math.tointeger((processes.read(pid, "status") or ""):match("\nUid:%s*(%d+)")) end

---@return string name It tells this process's session from every other, before and since.
function processes.own_session()
  local session = (processes.find(system.pid()) or {}).session or 0
  return ("%s %d %s"):format(processes.boot():sub(1, 8), session, (processes.find(session) or {}).started)
end

---@return integer[]
function processes.ids()
  return tables.map(system.list_folder("/proc") or {}, function(name) return math.tointeger(tonumber(name)) end)
end

---@param process { pid: integer, started: integer }
---@return boolean is_running False also if another process now has its id.
function processes.is_running(process)
  local now = processes.find(process.pid)
  return now ~= nil and now.started == process.started
end

---@param pid integer
---@return string? variables In one read, for any usual size, so that an exec cannot cut them short.
local function read_variables(pid)
  local opened <close> = io.open(("/proc/%d/environ"):format(pid), "rb")
  return opened and (opened:read(1 << 16) or "") .. (opened:read("a") or "")
end

---A process that has the memory for a new program, and no code there yet, is in an exec.
---@param pid integer
---@return boolean has_none Whether it has gone, or runs a program that was given no variables.
local function has_no_variables(pid)
  local size, code, first, last = (processes.read(pid, "stat") or ""):match(LAYOUT)
  return not size or size == "0" or (code ~= "0" and first == last)
end

---In the middle of an exec a process shows no variables, so this waits for the end of that, for a second at most.
---@param pid integer
---@param name string
---@return string? value As the process was started with it.
function processes.variable(pid, name)
  local variables, waits = read_variables(pid), 0
  while variables == "" and waits < 1000 and not has_no_variables(pid) do
    system.sleep(0.001)
    variables, waits = read_variables(pid), waits + 1
  end
  return ("\0" .. (variables or "")):match("%z" .. name .. "=(%Z*)")
end

---@param pid integer
---@param name string A file's, without its folder.
---@return boolean
function processes.has_open_for_writing(pid, name)
  local folder = ("/proc/%d/fd/"):format(pid)
  for _, descriptor in ipairs(system.list_folder(folder) or {}) do
    local path = (system.read_link(folder .. descriptor) or ""):gsub(" %(deleted%)$", "")
    if path:match("/([^/]*)$") == name then
      local flags = (processes.read(pid, "fdinfo/" .. descriptor) or ""):match("flags:%s*(%d+)")
      if flags and tonumber(flags, 8) & 3 ~= 0 then
        return true
      end
    end
  end
  return false
end

---@param descriptor integer From system.catch_signals, and readable.
---@return table<integer, true> signals
function processes.take_signals(descriptor)
  local INFO_BYTES, bytes, signals = 128, system.read_once(descriptor) or "", {}
  for at = 1, #bytes, INFO_BYTES do
    signals[string.unpack("I4", bytes, at)] = true
  end
  return signals
end

---@param pid integer
---@return integer[] line It, its parent, and so on.
function processes.ancestry(pid)
  local line, state = { pid }, processes.find(pid)
  while state and state.parent > 0 do
    line[#line + 1] = state.parent
    state = processes.find(state.parent)
  end
  return line
end

return processes
