-- A job's processes: its descendants, those that were seen as such earlier, and those that have its lease's descriptor
-- or its CUDEV_LEASE. Keepers and dispatchers are not among them, nor is what those start.

local processes = require("cudev.util.processes")
local records = require("cudev.lease.records")
local system = require("cudev.core").system
local tables = require("cudev.util.tables")

local SIGNALS = processes.SIGNALS

---@class cudev.Members
---@field record cudev.Record
---@field known table<integer, { pid: integer, started: integer }>
---@field listed table<integer, true> Every process that there was at the last look.
---@field is_own boolean Whether this process took the lease, and so is the parent of the job and its orphans.
local Members = {}
Members.__index = Members

---Seconds from SIGTERM to SIGKILL.
Members.GRACE = 30

---@param record cudev.Record A lease.
---@return cudev.Members
function Members.of(record)
  local pid = records.local_pid(record)
  local self = setmetatable({ record = record, known = {}, listed = {}, is_own = pid == system.pid() }, Members)
  if pid and record.pid_start then
    self.known[pid] = { pid = pid, started = record.pid_start }
  end
  return self
end

---@param pid integer
---@return boolean
local function is_cudevs_own(pid)
  local name = (processes.read(pid, "cmdline") or ""):match("^%Z*")
  return pid == system.pid() or name == "cudev-keeper" or name == "cudev-dispatcher"
end

---@param pid integer
---@return boolean
function Members:is_marked(pid)
  return processes.variable(pid, "CUDEV_LEASE") == self.record.id
    or processes.has_open_for_writing(pid, self.record.file)
end

---A job that this one submitted comes to this keeper, if its own is killed.
---@param process cudev.ProcessState
---@return boolean
function Members:is_child(process)
  if not self.is_own or process.parent ~= system.pid() then
    return false
  end
  local job = processes.variable(process.pid, "CUDEV_JOB")
  return job == nil or job == os.getenv("CUDEV_JOB")
end

---Looks only at the processes that are new, so it is cheap enough for every second.
---@param by_marks boolean? Looks at every process instead, and at its variables and descriptors.
function Members:track(by_marks)
  local listed, children, found = {}, {}, {}
  for _, pid in ipairs(processes.ids()) do
    local process = (by_marks or not self.listed[pid]) and processes.find(pid)
    listed[pid] = true
    if process and (self:is_child(process) or (by_marks and self:is_marked(pid))) then
      table.insert(found, process)
    elseif process then
      table.insert(tables.group(children, process.parent), process)
    end
  end
  for _, process in pairs(self.known) do
    if processes.is_running(process) then
      table.insert(found, process)
    end
  end
  self.listed, self.known = listed, {}
  for _, process in ipairs(found) do -- it grows meanwhile
    if not self.known[process.pid] and not is_cudevs_own(process.pid) then
      self.known[process.pid] = process
      for _, child in ipairs(children[process.pid] or {}) do
        table.insert(found, child)
      end
    end
  end
end

---@param process cudev.Process One on a GPU. Only one whose id is sure has a name.
---@return boolean
function Members:has(process)
  if not process.name or not process.pid then
    return false
  elseif not self.known[process.pid] and self:is_marked(process.pid) then
    self.known[process.pid] = processes.find(process.pid)
  end
  return self.known[process.pid] ~= nil
end

---@return boolean
function Members:are_any_left()
  if next(self.known) then
    self:track()
  end
  if not next(self.known) then
    self:track(true)
  end
  return next(self.known) ~= nil
end

---@param ... integer
function Members:signal(...)
  self:track(true)
  for _, process in pairs(self.known) do
    for _, signal in ipairs({ ... }) do
      if processes.is_running(process) then
        system.kill(process.pid, signal)
      end
    end
  end
end

---One that is stopped must run to see it.
function Members:terminate() self:signal(SIGNALS.TERM, SIGNALS.CONT) end

function Members:kill() self:signal(SIGNALS.KILL) end

return Members
