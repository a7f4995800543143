-- What one reading of the ledger means for this process: who holds which GPU, and how much more it may hold.
--
-- Inside a lease (CUDEV_LEASE), only its other children count. Outside, a lease stands for all that is inside it.

local core = require("cudev.core")
local files = require("cudev.util.files")
local holders = require("cudev.lease.holders")
local tables = require("cudev.util.tables")
local units = require("cudev.util.units")

local system = core.system

---@class cudev.Holdings
---@field scope cudev.Record? The lease that this process is inside.
---@field leases table<string, cudev.Record[]> By UUID.
---@field claims table<string, integer>
---@field live table<string, cudev.Record> Every lease and reservation, by id.
---@field held table<integer, table<string, true>> The GPUs of each user.
---@field children table<string, cudev.Record[]> The leases inside each lease, at any depth.
---@field has_shares boolean
---@field since integer?
---@field turns cudev.Turns? Reading a long queue is costly, so it is put off until some GPU would otherwise do.
local Holdings = {}
Holdings.__index = Holdings

---@param record cudev.Record
---@return boolean
function Holdings.holds(record) return record.kind == "lease" or record.kind == "reservation" end

---@param uid integer
---@return integer
function Holdings:count_held(uid) return tables.count_keys(self.held[uid] or {}) end

---@param record cudev.Record
function Holdings:add(record)
  for _, uuid in ipairs(record.gpus) do
    if record.kind == "claim" then
      self.claims[uuid] = (self.claims[uuid] or 0) + 1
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

---@param records cudev.Record[] Any waiters among them are ignored.
---@param since integer? This request's place in the queue; without it, the queue does not count.
---@param from_outside boolean? Ignores CUDEV_LEASE.
---@return cudev.Holdings
function Holdings.new(records, since, from_outside)
  local self = setmetatable(
    { live = {}, leases = {}, claims = {}, held = {}, children = {}, has_shares = false, since = since },
    Holdings
  )
  for _, record in ipairs(tables.filter(records, Holdings.holds)) do
    self.live[record.id] = record
    for _, id in ipairs(record.within) do
      table.insert(tables.group(self.children, id), record)
    end
  end
  self.scope = not from_outside and self.live[os.getenv("CUDEV_LEASE") or ""] or nil
  for _, record in ipairs(records) do
    if record.kind ~= "waiter" and self:is_in_scope(record) then
      self:add(record)
    end
  end
  return self
end

---@return string?
function Holdings:scope_id() return self.scope and self.scope.id end

---@param gpu cudev.Gpu
---@param needed integer Bytes.
---@return string? reason
function Holdings:outside_scope(gpu, needed)
  local scope = self.scope
  if scope and not tables.set(scope.gpus)[gpu.uuid] then
    return "outside the lease " .. scope.id
  elseif scope and needed > (scope.share or needed) then
    local size = units.format_size
    return ("the lease %s has %s, needs %s"):format(scope.id, size(scope.share), size(needed))
  end
end

---@param lease cudev.Record
---@param process cudev.Process
---@return boolean belongs False also where that cannot be told.
function Holdings:owns(lease, process)
  -- The probe names only a process whose id it is sure of.
  if not process.pid or not process.name and core.backend() == "cuda" then
    return false
  end
  local pids = {}
  for _, record in ipairs({ lease, table.unpack(self.children[lease.id] or {}) }) do
    pids[record.pid_namespace == system.pid_namespace() and record.pid or false] = true
  end
  local pid = process.pid
  while pid and pid > 0 and not pids[pid] do
    local status = files.first_line("/proc/" .. pid .. "/stat") or ""
    pid = math.tointeger(tonumber(status:match("^.*%) %S (%d+)")))
  end
  return pids[pid or 0] == true
end

---@param lease cudev.Record
---@param gpu cudev.Gpu
---@return integer bytes The part of its promise that it has not taken yet.
function Holdings:outstanding(lease, gpu)
  local left = lease.share or 0
  for _, process in ipairs(lease.share and gpu.processes or {}) do
    left = left - (self:owns(lease, process) and process.memory or 0)
  end
  return math.max(left, 0)
end

---@param gpu cudev.Gpu
---@return cudev.Process[] strangers Those that are known to run under none of its leases.
function Holdings:strangers(gpu)
  local leases = self.leases[gpu.uuid] or {}
  return tables.filter(leases[1] and gpu.processes or {}, function(process)
    return process.name
      and not tables.find(
        leases,
        function(lease)
          return not lease.pid or lease.pid_namespace ~= system.pid_namespace() or self:owns(lease, process)
        end
      )
  end)
end

---Gives the GPU `leases`, `claims` and `memory_available`.
---@param gpu cudev.Gpu
---@return cudev.Gpu gpu
function Holdings:annotate(gpu)
  local leases = self.leases[gpu.uuid] or {}
  local available, allowance = gpu.memory_free, self.scope and self.scope.share or math.maxinteger
  for _, lease in ipairs(available and leases or {}) do
    available, allowance =
      math.max(available - self:outstanding(lease, gpu), 0), math.max(allowance - (lease.share or 0), 0)
  end
  gpu.leases, gpu.claims = tables.map(leases, holders.of), self.claims[gpu.uuid] or 0
  gpu.memory_available = available and math.min(available, allowance)
  return gpu
end

---@param request cudev.Request
---@return integer? max_held Inside a lease its GPUs are counted already.
function Holdings:limit(request) return not self.scope and request.max_held or nil end

---@param request cudev.Request
---@return string
local function limit_name(request)
  return ("%smax_held of %d"):format(request.site.max_held and "the site's " or "", request.max_held)
end

---@param count integer
---@param request cudev.Request
---@return string? reason Why so many can never be held.
function Holdings:beyond_limit(count, request)
  return count > (self:limit(request) or count) and ("%d GPUs are more than %s"):format(count, limit_name(request))
    or nil
end

---@param chosen cudev.Gpu[]
---@param request cudev.Request
---@return string? reason
function Holdings:over_limit(chosen, request)
  local limit = self:limit(request)
  local total = limit
    and tables.count_keys(tables.merge(self.held[system.uid()] or {}, tables.set(tables.pluck(chosen, "uuid"))))
  return limit and total > limit and ("you would hold %d GPUs, over %s"):format(total, limit_name(request)) or nil
end

---@param candidates cudev.Gpu[]
---@param request cudev.Request
---@return integer count How many "all" comes to.
function Holdings:most_of(candidates, request)
  return math.max(math.min(#candidates, (self:limit(request) or math.maxinteger) - self:count_held(system.uid())), 1)
end

---Why a lease may not have this GPU yet, though it is free.
---@param gpu cudev.Gpu
---@param request cudev.Request
---@return string? reason
function Holdings:out_of_turn(gpu, request)
  if request.kind ~= "lease" then
    return nil
  end
  self.turns = self.turns or require("cudev.lease.queue").play(self)
  local waiter = self.turns.kept_for[gpu.uuid] or self.turns.yields_to
  return self:over_limit({ gpu }, request)
    or waiter and ("kept for %s (pid %s), who is ahead in the queue"):format(holders.of(waiter).user, waiter.pid)
end

return Holdings
