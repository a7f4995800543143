-- What a job has used, added up from samples of its GPUs.

local tables = require("cudev.util.tables")

---@class cudev.Usage
---@field fraction number How much of each GPU it has.
---@field is_shared boolean
---@field sampled_at number
---@field loaded_at number When its load was last sampled.
---@field ended number?
---@field peak_memory integer? On its fullest GPU.
---@field energy number? Joules.
---@field load_seconds number For how long its load is known.
---@field mean_utilization number?
---@field idle_seconds number? The mean over its GPUs.
---@field idle_since number? Since when all of them have been idle.
local Usage = {}
Usage.__index = Usage

---The utilization, in percent, under which a job is idle.
Usage.IDLE_LOAD = 5

---@param brief cudev.Brief
---@return cudev.Usage
function Usage.new(brief)
  local start = brief.record.since / 1e6
  local self = { fraction = brief.fraction, is_shared = brief.record.share ~= nil, load_seconds = 0 }
  self.sampled_at, self.loaded_at = start, start
  return setmetatable(self, Usage)
end

---@param gpu cudev.Gpu
---@param own cudev.Process[] The job's, among those that it lists.
---@param field "memory"|"utilization"
---@return number? total nil where it cannot be told.
function Usage.of_processes(gpu, own, field)
  local figures = tables.pluck(own, field)
  local function is_unidentified(process) return not process.name end
  if not gpu.processes or #figures < #own or (#own == 0 and tables.find(gpu.processes, is_unidentified)) then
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
  local listed = Usage.of_processes(gpu, own, "memory")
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
  local load = Usage.of_processes(gpu, own, "utilization")
  return load and math.min(load, 100)
end

---@param loads number[] One for each GPU.
---@param now number
function Usage:add_loads(loads, now)
  local seconds, total, idle = math.max(now - self.loaded_at, 1e-3), 0, 0
  for _, load in ipairs(loads) do
    total = total + load
    if load < Usage.IDLE_LOAD then
      idle = idle + 1
    end
  end
  local before = (self.mean_utilization or 0) * self.load_seconds
  self.load_seconds = self.load_seconds + seconds
  self.mean_utilization = (before + total / #loads * seconds) / self.load_seconds
  self.idle_seconds = (self.idle_seconds or 0) + idle / #loads * seconds
  if idle < #loads then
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
