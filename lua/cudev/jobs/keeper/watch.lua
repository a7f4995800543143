-- A keeper's look at the GPUs: what its job uses, and whether it keeps to its cap and its lease.

local Backoff = require("cudev.machine.backoff")
local Usage = require("cudev.jobs.keeper.usage")
local ledger = require("cudev.lease.ledger")
local records = require("cudev.lease.records")
local system = require("cudev.core").system
local tables = require("cudev.util.tables")
local units = require("cudev.util.units")

---A load costs several times as much to read as the rest of a sample.
local SAMPLES_FOR_A_LOAD = 3
local SAMPLES_FOR_A_RENEWAL = 60
local OVER_CAP, OVER_CAP_SECONDS = 1.05, 10

---@class cudev.Watch
---@field brief cudev.Brief
---@field members cudev.Members
---@field usage cudev.Usage
---@field driver cudev.Backoff
---@field account cudev.CapAccount?
---@field samples integer
---@field on_a_gpu table<integer, true> The job's processes that the last sample showed.
---@field over_cap_since number?
local Watch = {}
Watch.__index = Watch

---@param brief cudev.Brief
---@param members cudev.Members
---@param usage cudev.Usage
---@return cudev.Watch
function Watch.new(brief, members, usage)
  local self = { brief = brief, members = members, usage = usage, driver = Backoff.new(), samples = 0, on_a_gpu = {} }
  if brief.account then
    self.account = require("cudev.util.failure").catch(require("cudev.lease.cap").open, brief.account)
  end
  return setmetatable(self, Watch)
end

---@param samples cudev.Sample[]
---@return string? breach
function Watch:mind_cap(samples)
  local most, now, cap = 0, system.steady_clock(), assert(self.brief.record.share)
  for _, sample in ipairs(samples) do
    most = math.max(most, Usage.of_processes(sample.gpu, sample.own, "memory") or 0)
  end
  if most <= OVER_CAP * cap then
    self.over_cap_since = nil
  elseif not self.over_cap_since then
    self.over_cap_since = now
  elseif now - self.over_cap_since >= OVER_CAP_SECONDS then
    return ("it has escaped its cap of %s, and holds %s"):format(units.format_size(cap), units.format_size(most))
  end
end

---@return table<string, cudev.Record> leases By UUID: the GPUs that only other jobs have leased.
function Watch:others_gpus()
  local own, others, allowed = self.brief.record, {}, {}
  for _, lease in ipairs(tables.filter(ledger.read(), records.holds)) do
    local is_own = tables.set(own.within)[lease.id] or self.members.known[records.local_pid(lease)]
    for _, uuid in ipairs(lease.gpus) do
      others[uuid], allowed[uuid] = self.brief.others[uuid] and lease, allowed[uuid] or is_own
    end
  end
  for uuid in pairs(allowed) do
    others[uuid] = nil
  end
  return others
end

---@param timeout number
---@return string? breach
function Watch:mind_lease(timeout)
  for uuid, lease in pairs(self:others_gpus()) do
    local parts = require("cudev.machine.snapshot").take_one(self.brief.others[uuid], { processes = true }, timeout)
    local gpu = tables.find(parts, function(part) return part.uuid == uuid end)
    for _, process in ipairs(gpu and gpu.processes or {}) do
      local is_its = process.type == "compute" and self.members:has(process)
      if gpu and is_its and require("cudev.util.processes").variable(process.pid, "CUDEV_LEASE") ~= lease.id then
        local reason = "it uses GPU %s, which is outside its lease and leased to %s; does it set CUDA_VISIBLE_DEVICES?"
        return reason:format(require("cudev.machine.gpus").label(gpu), require("cudev.lease.holders").of(lease).user)
      end
    end
  end
end

---@param timeout number
---@return string? breach
function Watch:read(timeout)
  local record, needs = self.brief.record, { processes = true, power = true }
  local has_loads, is_leased = self.samples % SAMPLES_FOR_A_LOAD == 0, tables.set(record.gpus)
  if record.share then
    needs.loads = has_loads
  else
    needs.utilization = has_loads
  end
  local function read()
    local parts = {}
    for _, index in ipairs(self.brief.indexes) do
      parts = tables.joined(parts, require("cudev.machine.snapshot").take_one(index, needs, timeout))
    end
    return tables.filter(parts, function(gpu) return is_leased[gpu.uuid] end)
  end
  local parts, counted = nil, {}
  if self.account then
    parts, counted = self.account:correct(read), self.account:counted()
  end
  local samples = tables.map(parts or read(), function(gpu)
    local own = tables.filter(gpu.processes or {}, function(process) return self.members:has(process) end)
    self.on_a_gpu = tables.merge(self.on_a_gpu, tables.set(tables.pluck(own, "pid")))
    return { gpu = gpu, own = own, counted = counted[gpu.uuid] }
  end)
  self.samples = self.samples + 1
  self.usage:add(samples, has_loads, system.steady_clock())
  local breach = record.cap and self:mind_cap(samples)
  if not breach and next(self.brief.others) and self.samples % SAMPLES_FOR_A_LOAD == 2 then
    return self:mind_lease(timeout)
  end
  return breach
end

---@param timeout number For the driver.
---@param is_paused boolean? The GPU's readings are then another job's.
---@return string? breach Why the job must be ended.
function Watch:sample(timeout, is_paused)
  if is_paused then
    self.usage.sampled_at, self.usage.loaded_at, self.usage.idle_since =
      system.steady_clock(), system.steady_clock(), nil
    return nil
  end
  self.on_a_gpu = {}
  if self.account and self.samples % SAMPLES_FOR_A_RENEWAL == 0 then
    self.account:keep()
  end
  if not (self.brief.indexes[1] or next(self.brief.others)) then
    self.usage.sampled_at = system.steady_clock()
    return nil
  end
  local breach = self.driver:ask(self.read, self, timeout)
  if self.driver.problem then
    self.usage.idle_since, self.over_cap_since = nil, nil
  end
  return breach
end

return Watch
