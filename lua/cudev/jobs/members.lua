-- A job's processes: its descendants, those that were seen as such earlier, and those that have its lease's descriptor
-- or its CUDEV_LEASE. cudev's own processes are not among them, nor is what those start.

local processes = require("cudev.util.processes")
local records = require("cudev.lease.records")
local system = require("cudev.core").system
local tables = require("cudev.util.tables")

local SIGNALS = processes.SIGNALS
local MOST_PROBES = 2000
local OWN_NAMES = tables.set({ "cudev-shim", "cudev-keeper", "cudev-dispatcher" })

---@class cudev.Members
---@field record cudev.Record
---@field known table<integer, cudev.ProcessState>
---@field floor integer? The processes up to this id have been looked at, or are too old to belong.
---@field next_floor { id: integer?, at: number }?
---@field parent cudev.ProcessState? The shim that started the job, and adopts its orphans.
local Members = {}
Members.__index = Members

---Seconds from SIGTERM to SIGKILL.
Members.GRACE = 30

---@param record cudev.Record A lease.
---@return cudev.Members
function Members.of(record)
  local self = setmetatable({ record = record, known = {} }, Members)
  local first = records.local_pid(record) and processes.find(record.pid)
  if first and first.started == record.pid_start then
    self.known[first.pid] = first
  end
  local parent = records.is_local(record) and record.parent
  if parent and processes.name_of(parent) == "cudev-shim" and processes.has_open_for_writing(parent, record.file) then
    self.parent = processes.find(parent)
  end
  return self
end

---Ids are given out in order, so the new processes are those after an earlier look's last. One may show late.
---@param at_all boolean?
---@return integer[] ids
function Members:new_ids(at_all)
  local last, now, floor, ids = processes.last_id(), system.steady_clock(), self.floor, {}
  if not self.next_floor or now >= self.next_floor.at + 1 then
    self.floor, self.next_floor = self.next_floor and self.next_floor.id or floor or last, { id = last, at = now }
  end
  if at_all or not (last and floor) or last < floor or last > floor + MOST_PROBES then
    return processes.ids()
  end
  for id = floor + 1, last do
    ids[#ids + 1] = id
  end
  return ids
end

---@param pid integer
---@return boolean
function Members:holds_lease(pid) return processes.has_open_for_writing(pid, self.record.file) end

---@param pid integer
---@return boolean
function Members:is_marked(pid)
  local named = processes.variable(pid, "CUDEV_LEASE")
  return named == self.record.id or self:holds_lease(pid)
end

---A job that this one submitted comes to this shim too, if its own is killed.
---@param process cudev.ProcessState
---@return boolean
function Members:is_child(process)
  if not self.parent or process.parent ~= self.parent.pid then
    return false
  end
  local job = processes.variable(process.pid, "CUDEV_JOB")
  return job == nil or job == processes.variable(self.parent.pid, "CUDEV_JOB") or self:is_marked(process.pid)
end

---Looks only at the processes that are new, so it is cheap enough for every second.
---@param at_all boolean? Looks at every process instead.
function Members:track(at_all)
  local children, found = {}, {}
  if self.parent and not processes.is_running(self.parent) then
    self.parent = nil
  end
  for _, pid in ipairs(self:new_ids(at_all)) do
    local process = not self.known[pid] and processes.find(pid)
    if process and (self:is_child(process) or ((at_all or not self.parent) and self:is_marked(pid))) then
      table.insert(found, process)
    elseif process then
      table.insert(tables.group(children, process.parent), process)
    end
  end
  for _, process in pairs(self.known) do
    local now = processes.find(process.pid)
    if now and now.started == process.started then
      table.insert(found, now)
    end
  end
  self.known = {}
  for _, process in ipairs(found) do -- it grows meanwhile
    local is_new = not self.known[process.pid] and process.pid ~= system.pid()
    -- A user's record can name any process, so root believes it only of that user's.
    local owner = self.record.uid
    is_new = is_new and (not owner or owner == system.uid() or processes.user_of(process.pid) == owner)
    if is_new and not OWN_NAMES[processes.name_of(process.pid)] and not processes.is_thread(process.pid) then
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

---A process that forks and exits during a look may leave a child that only the next look finds.
---@return boolean
function Members:are_any_left()
  self:track()
  if not next(self.known) then
    self:track()
  end
  return next(self.known) ~= nil
end

---Parents come first: a shell that saw its child die would go on to its next command, which would get no signal.
---@param ... integer
function Members:signal(...)
  self:track(true)
  local signals, left = { ... }, tables.merge(self.known)
  ---@param process cudev.ProcessState
  local function send(process)
    left[process.pid] = nil
    if left[process.parent] then
      send(left[process.parent])
    end
    for _, signal in ipairs(signals) do
      if processes.is_running(process) then
        system.kill(process.pid, signal)
      end
    end
  end
  for _, process in pairs(left) do
    send(process)
  end
end

---One that is stopped must run to see it.
function Members:terminate() self:signal(SIGNALS.TERM, SIGNALS.CONT) end

function Members:kill() self:signal(SIGNALS.KILL) end

return Members
