-- What a job has used, added up from samples of its GPUs.

local files = require("cudev.util.files")
local idle = require("cudev.machine.idle")
local tables = require("cudev.util.tables")

---@class cudev.Usage
---@field fraction number How much of each GPU it has.
---@field is_shared boolean
---@field has_container boolean
---@field sampled_at number By the steady clock, as are the other times.
---@field loaded_at number When its load was last sampled.
---@field peak_memory integer? On its fullest GPU.
---@field energy number? Joules.
---@field load_seconds number For how long its load is known.
---@field mean_utilization number?
---@field idle_seconds number? The mean over its GPUs.
---@field idle_since number? Since when all of them have been idle.
---@field busy_at number? When they were last seen with the load of a long kernel, which a desktop does not give.
local Usage = {}
Usage.__index = Usage

---The utilization, in percent, under which a job is idle, and from which it is busy.
local IDLE_LOAD, BUSY_LOAD = 5, 50

---@param brief cudev.Brief
---@param so_far cudev.Usage? What an earlier keeper had noted.
---@return cudev.Usage
function Usage.new(brief, so_far)
  local self = { fraction = brief.fraction, is_shared = brief.record.share ~= nil, load_seconds = 0 }
  self.has_container = tables.set(brief.command)["{docker-gpus}"]
    or tables.set({ "docker", "podman", "nerdctl" })[files.last_part(brief.command[1])]
    or false
  self.sampled_at, self.loaded_at = brief.clock, brief.clock
  return setmetatable(tables.merge(self, so_far or {}), Usage)
end

---@param gpu cudev.Gpu
---@param own cudev.Process[] The job's, among those that it lists.
---@param field "memory"|"utilization"
---@param has_container boolean? Whether docker starts its processes, so that none of them is known as its own.
---@return number? total nil where it cannot be told.
function Usage.of_processes(gpu, own, field, has_container)
  local figures = tables.pluck(own, field)
  local function is_unidentified(process) return not process.name end
  if not gpu.processes or #figures < #own then
    return nil
  elseif #own == 0 and (has_container or tables.find(gpu.processes, is_unidentified) or idle.hidden_job(gpu)) then
    return nil
  end
  local total = 0
  for _, figure in ipairs(figures) do
    total = total + figure
  end
  return total
end

---@param gpu cudev.Gpu
---@param own cudev.Process[]
---@param counted integer? What its cap counts.
---@return number?
function Usage:memory_on(gpu, own, counted)
  local listed = Usage.of_processes(gpu, own, "memory", self.has_container)
  if listed and listed > 0 then
    return listed
  elseif counted or self.is_shared then
    return counted or listed
  elseif not gpu.memory_kind then
    return gpu.memory_used -- its processes may be hidden, or docker's
  end
end

---@param gpu cudev.Gpu
---@param own cudev.Process[]
---@return number? percent
function Usage:load_on(gpu, own)
  if not self.is_shared then
    return gpu.utilization
  end
  local load = Usage.of_processes(gpu, own, "utilization", self.has_container)
  return load and math.min(load, 100)
end

---@param loads number[] One for each GPU.
---@param now number
function Usage:add_loads(loads, now)
  local seconds, total, idle_count = math.max(now - self.loaded_at, 1e-3), 0, 0
  for _, load in ipairs(loads) do
    total = total + load
    if load < IDLE_LOAD then
      idle_count = idle_count + 1
    end
  end
  local before = (self.mean_utilization or 0) * self.load_seconds
  self.load_seconds = self.load_seconds + seconds
  self.mean_utilization = (before + total / #loads * seconds) / self.load_seconds
  self.idle_seconds = (self.idle_seconds or 0) + idle_count / #loads * seconds
  if total / #loads >= BUSY_LOAD then
    self.busy_at = now
  end
  if idle_count < #loads then
    self.idle_since = nil
  elseif not self.idle_since then
    self.idle_since = now
  end
end

---@class cudev.Sample
---@field gpu cudev.Gpu
---@field own cudev.Process[]
---@field counted integer?

---@param samples cudev.Sample[] One for each GPU.
---@param has_loads boolean
---@param now number
function Usage:add(samples, has_loads, now)
  local loads = {}
  for _, sample in ipairs(samples) do
    local memory = self:memory_on(sample.gpu, sample.own, sample.counted)
    if memory then
      self.peak_memory = math.max(self.peak_memory or 0, memory)
    end
    if sample.gpu.power then
      self.energy = (self.energy or 0) + sample.gpu.power * self.fraction * math.max(now - self.sampled_at, 0)
    end
    loads[#loads + 1] = self:load_on(sample.gpu, sample.own)
  end
  self.sampled_at = now
  if has_loads then
    if loads[1] then
      self:add_loads(loads, now)
    else
      self.idle_since = nil
    end
    self.loaded_at = now
  end
end

return Usage
