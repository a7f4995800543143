-- What /proc says of a process.

local processes = {}

---@class cudev.ProcessState
---@field pid integer
---@field name string
---@field parent integer
---@field started integer In clock ticks since the boot. With the id, it tells a process from every other.

---@param pid integer
---@param file string
---@return string? contents
function processes.read(pid, file)
  local opened <close> = io.open(("/proc/%d/%s"):format(pid, file), "rb")
  return opened and opened:read("a")
end

local STAT = "^%d+ %((.*)%) (%S) (%d+)" .. (" %S+"):rep(15) .. " (%d+) %S+ (%d+)"

---@param pid integer
---@return cudev.ProcessState? state nil if it has ended.
function processes.find(pid)
  local name, state, parent, threads, started = (processes.read(pid, "stat") or ""):match(STAT)
  if not name or (state:find("[ZX]") and tonumber(threads) <= 1) then
    return nil
  end
  return { pid = pid, name = name, parent = tonumber(parent), started = tonumber(started) }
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
