-- What one reading of the ledger means for this process: who holds which GPU, and how much more it may hold.
--
-- Inside a lease (CUDEV_LEASE), only the other leases nested in it count. Outside, a lease stands for all that is
-- nested in it.

local core = require("cudev.core")
local gpus = require("cudev.machine.gpus")
local holders = require("cudev.lease.holders")
local records = require("cudev.lease.records")
local tables = require("cudev.util.tables")
local text = require("cudev.util.text")
local units = require("cudev.util.units")

local system = core.system

local MOST_STAYING = require("cudev.schedule.shares").MOST_STAYING
---What a paused job has on its GPU is known only so well.
local STAYING_SLACK = 512 << 20

---@class cudev.Holdings
---@field scope cudev.Record? The lease that this process is inside.
---@field live table<string, cudev.Record> Every lease and reservation, by id.
---@field nested table<string, cudev.Record[]> The leases inside each lease, at any depth.
---@field present cudev.Record[] The leases and reservations of this scope.
---@field leases table<string, cudev.Record[]> By UUID.
---@field paused table<string, cudev.Record[]> By UUID: those that have left it to others.
---@field claims table<string, integer> By UUID.
---@field held table<integer, table<string, true>> The GPUs of each user.
---@field drains cudev.Drain[] None inside a job, which a drain leaves alone.
---@field has_shares boolean?
local Holdings = {}
Holdings.__index = Holdings

---@param uid integer
---@return integer
function Holdings:count_held(uid) return tables.count_keys(self.held[uid] or {}) end

---@param uid integer
---@return integer count Of that user's jobs with no GPU.
function Holdings:count_steps(uid)
  return #tables.filter(self.present, function(lease) return lease.uid == uid and not lease.gpus[1] end)
end

---@param gpu cudev.Gpu
---@param need cudev.Need|{}
---@return string? reason
function Holdings:drained(gpu, need)
  local drain = self.drains[1]
    and require("cudev.schedule.drains").against(self.drains, gpu.uuid, need, system.wall_clock())
  return drain and require("cudev.lease.drains").describe(drain)
end

---@param record cudev.Record
function Holdings:add(record)
  if record.out and (record.staying or 0) > MOST_STAYING then
    record = tables.merge(record, { share = record.staying })
    record.out = nil
  end
  if record.kind ~= "claim" then
    table.insert(self.present, record)
  end
  for _, uuid in ipairs(record.gpus) do
    if record.kind == "claim" then
      self.claims[uuid] = (self.claims[uuid] or 0) + 1
    elseif record.out then
      table.insert(tables.group(self.paused, uuid), record)
      if record.lends then -- it can have that back at any time
        tables.group(self.held, record.uid)[uuid] = true
      end
    else
      table.insert(tables.group(self.leases, uuid), record)
      tables.group(self.held, record.uid)[uuid] = true
      self.has_shares = self.has_shares or record.share ~= nil
    end
  end
end

---@param record cudev.Record
---@return boolean is_here Whether the innermost lease around it that is still there is this process's.
function Holdings:is_in_scope(record)
  local parent
  for _, id in ipairs(record.within) do
    parent = self.live[id] or parent
  end
  return parent == self.scope
end

---@param found cudev.Records
---@param scope string|true? The id of the lease to look from, or true for none; by default, CUDEV_LEASE.
---@return cudev.Holdings
function Holdings.new(found, scope)
  local self = { live = {}, nested = {}, present = {}, leases = {}, paused = {}, claims = {}, held = {} }
  setmetatable(self, Holdings)
  for _, record in ipairs(tables.filter(found, records.holds)) do
    self.live[record.id] = record
    for _, id in ipairs(record.within) do
      table.insert(tables.group(self.nested, id), record)
    end
  end
  self.scope, self.drains = self.live[scope or os.getenv("CUDEV_LEASE") or ""], {}
  local has_drains = false
  for _, record in ipairs(found) do
    has_drains = has_drains or record.kind == "drain"
    if (records.holds(record) or record.kind == "claim") and self:is_in_scope(record) then
      self:add(record)
    end
  end
  if has_drains and (not self.scope or self.scope.kind == "reservation") then
    local drains = require("cudev.lease.drains")
    self.drains = tables.map(drains.among(found), drains.of)
  end
  return self
end

---@return string?
function Holdings:scope_id() return self.scope and self.scope.id end

---@return string[] ids Of the leases that this process or an ancestor holds, but for those that it is inside.
function Holdings:around_this_process()
  if not self.present[1] then
    return {}
  end
  local ancestors = tables.set(require("cudev.util.processes").ancestry(system.pid()))
  local around = tables.filter(
    self.present,
    function(lease) return records.is_local(lease) and (ancestors[lease.pid] or ancestors[lease.parent]) end
  )
  return tables.pluck(around, "id")
end

---@param gpu cudev.Gpu
---@param needed integer Bytes.
---@return string? reason
function Holdings:outside_scope(gpu, needed)
  local scope = self.scope
  if scope and not tables.set(scope.gpus)[gpu.uuid] then
    return "outside the lease " .. scope.id
  elseif scope and scope.share and needed > scope.share then
    local size = units.format_size
    return ("the lease %s has %s, needs %s"):format(scope.id, size(scope.share), size(needed))
  end
end

---@param lease cudev.Record
---@param process cudev.Process
---@return boolean belongs False also where that cannot be told.
function Holdings:owns(lease, process)
  -- The probe names only a process whose id it is sure of.
  if not process.pid or (not process.name and core.backend() == "cuda") then
    return false
  end
  local makers = tables.set(tables.map(tables.joined({ lease }, self.nested[lease.id] or {}), records.local_pid))
  if lease.parent and records.is_local(lease) then
    makers[lease.parent] = true
  end
  local ancestry = require("cudev.util.processes").ancestry(process.pid)
  return tables.find(ancestry, function(pid) return makers[pid] end) ~= nil
end

---A process may be under several leases, and its memory counts once among them.
---@param leases cudev.Record[]
---@param processes cudev.Process[]
---@return integer bytes What they were promised and have not taken yet.
function Holdings:outstanding(leases, processes)
  local total, credited = 0, {}
  for _, lease in ipairs(leases) do
    local left = lease.share or 0
    for _, process in ipairs(processes) do
      if left > 0 and process.memory and self:owns(lease, process) then
        local credit = math.min(left, process.memory - (credited[process] or 0))
        left, credited[process] = left - credit, (credited[process] or 0) + credit
      end
    end
    total = total + left
  end
  return total
end

---@param gpu cudev.Gpu
---@return cudev.Process[] strangers Those that are known to run under none of its leases.
function Holdings:strangers(gpu)
  local leases = self.leases[gpu.uuid]
  if not leases then
    return {}
  end
  return tables.filter(gpu.processes or {}, function(process)
    local function may_own(lease) return not records.local_pid(lease) or self:owns(lease, process) end
    return process.name and not process.is_paused and not tables.find(leases, may_own)
  end)
end

---@param uuid string
---@param for_whole integer? What a lease with no share counts as.
---@return integer bytes
function Holdings:promised(uuid, for_whole)
  local bytes = 0
  for _, lease in ipairs(self.leases[uuid] or {}) do
    bytes = bytes + (lease.share or for_whole or 0)
  end
  return bytes
end

---MIG slices that are in one pool have their memory, and so their promises, in common. A lease of a whole slice
---counts as an equal part of it.
---@param gpu cudev.Gpu
---@return integer? bytes What is free, and neither promised nor beyond the lease around this process.
function Holdings:available(gpu)
  if not gpu.memory_free then
    return nil
  end
  local leases, siblings = self.leases[gpu.uuid] or {}, 0
  local free = gpu.memory_free - self:outstanding(leases, gpu.processes or {})
  local capacity = gpu.memory_free + (gpus.memory_used(gpu) or 0)
  for _, uuid in ipairs(gpu.pool or {}) do
    if uuid ~= gpu.uuid then
      siblings = siblings + self:promised(uuid, capacity // #gpu.pool)
    end
  end
  if siblings > 0 then
    local unpromised = capacity - self:promised(gpu.uuid) - siblings
    free = math.min(free - math.max(siblings - gpu.sibling_memory, 0), unpromised)
  end
  if self.scope and self.scope.share then
    free = math.min(free, self.scope.share - self:promised(gpu.uuid) - siblings)
  end
  return math.max(free, 0)
end

---What paused jobs have left on a GPU does not make it busy. Where their processes cannot be told, their memory can.
---@param gpu cudev.Gpu
function Holdings:mark_paused(gpu)
  local paused, unexplained = self.paused[gpu.uuid] or {}, 0
  for _, lease in ipairs(paused) do
    unexplained = unexplained + (lease.staying or 0) + STAYING_SLACK
  end
  for _, process in ipairs(gpu.processes or {}) do
    local is_small = not process.name and paused[1] and (process.memory or 0) <= unexplained
    process.is_paused = (is_small or tables.find(paused, function(lease) return self:owns(lease, process) end)) and true
      or nil
    if process.is_paused then
      unexplained = math.max(unexplained - (process.memory or 0), 0)
    end
  end
  gpu.paused_memory = paused[1] and unexplained
end

---Gives the GPU `leases`, `claims` and `memory_available`.
---@param gpu cudev.Gpu
---@return cudev.Gpu gpu
function Holdings:annotate(gpu)
  gpu.leases, gpu.claims = tables.map(self.leases[gpu.uuid] or {}, holders.of), self.claims[gpu.uuid] or 0
  gpu.memory_available = self:available(gpu)
  self:mark_paused(gpu)
  return gpu
end

---@param terms cudev.Terms
---@return integer? max_held Inside a lease there is none, since its GPUs are counted already.
function Holdings:limit(terms)
  if not self.scope then
    return terms.max_held
  end
end

---@param chosen cudev.Gpu[]
---@param terms cudev.Terms
---@return string? reason
function Holdings:over_limit(chosen, terms)
  local limit = self:limit(terms)
  if not (limit and chosen[1]) then
    return nil
  end
  local total = tables.count_keys(tables.merge(self.held[system.uid()] or {}, tables.set(tables.pluck(chosen, "uuid"))))
  if total > limit then
    return ("you would hold %s, over %s"):format(text.count(total, "GPU"), terms.limit_name)
  end
end

return Holdings
