-- What keeps a GPU from being idle, leases apart: a job, or a hidden job.

local core = require("cudev.core")
local gpus = require("cudev.machine.gpus")
local tables = require("cudev.util.tables")
local text = require("cudev.util.text")
local units = require("cudev.util.units")

local idle = {}

local GiB = 1 << 30

---The utilization, in percent, from which a GPU is taken to be at work.
idle.BUSY_LOAD = 30

---@class cudev.IdleRules
---@field ignore string[]?
---@field idle_under integer?

---@param process cudev.Process
---@return boolean
local function is_caller(process) return core.backend() == "cuda" and process.pid == core.system.pid() end

---@param process cudev.Process
---@return boolean computes Whether it has a CUDA context, and is not paused, this process or an MPS server.
local function computes(process)
  return process.type == "compute" and not (process.is_paused or is_caller(process) or gpus.is_mps_server(process))
end

---Browsers and remote desktops compute a little as they draw.
---@param process cudev.Process
---@param rules cudev.IdleRules?
---@return boolean
function idle.is_job(process, rules)
  if not computes(process) or (process.graphics and (process.memory or 0) < GiB) then
    return false
  end
  local ignored = (rules or {}).ignore or {}
  return not tables.find(ignored, function(name) return gpus.is_named(process, name) end)
end

---A container is not shown the processes of others, but their memory counts as used. Where an operating system
---manages the memory, so do its own pages, and only a load shows that a job is there.
---@param gpu cudev.Gpu
---@param rules cudev.IdleRules?
---@return integer? bytes The used memory that no listed process explains, if that counts as a job.
function idle.hidden_job(gpu, rules)
  local unexplained = (gpus.memory_used(gpu) or 0) - gpus.memory_listed(gpu) - (gpu.sibling_memory or 0)
  unexplained = unexplained - (gpu.paused_memory or 0)
  if unexplained <= 0 or unexplained < ((rules or {}).idle_under or GiB) then
    return nil
  elseif gpu.memory_kind and (gpu.utilization or 0) < idle.BUSY_LOAD then
    return nil
  end
  return unexplained
end

---@param process cudev.Process
---@return string
local function in_use_by(process)
  local about = { "pid " .. (process.pid or "unknown"), process.user }
  return ("in use by %s (%s)"):format(process.name or "a process", table.concat(about, ", "))
end

---@param jobs cudev.Process[]
---@return string? flags nil if one of them has no name.
local function ignoring(jobs)
  local flags = {}
  for _, job in ipairs(jobs) do
    if not job.name then
      return nil
    end
    flags["--ignore " .. text.shell_word(gpus.program_of(job.name))] = true
  end
  return table.concat(tables.keys(flags), " ")
end

---@param gpu cudev.Gpu
---@param rules cudev.IdleRules?
---@return string? occupant
---@return string? flags Those with which it would count as idle, if any would do.
function idle.occupant(gpu, rules)
  local jobs = tables.filter(gpu.processes or {}, function(process) return idle.is_job(process, rules) end)
  local bytes = idle.hidden_job(gpu, rules)
  local for_hidden = bytes and ("--idle-under %dG"):format(bytes // GiB + 1)
  if jobs[1] then
    local for_jobs = ignoring(jobs)
    return in_use_by(jobs[1]), for_jobs and table.concat({ for_jobs, for_hidden }, " ")
  elseif not bytes then
    return nil
  end
  local occupant = units.format_size(bytes) .. " in use by processes that are hidden"
  if gpu.memory_kind then
    occupant = ("%s, at %g%% utilization"):format(occupant, gpu.utilization)
  end
  return occupant, for_hidden
end

---On a GPU that admits one process, any context keeps the next out, whether or not it counts as a job.
---@param gpu cudev.Gpu
---@param rules cudev.IdleRules?
---@return string? reason
function idle.locked_out(gpu, rules)
  if not gpus.admits_one_process(gpu) then
    return nil
  end
  local holder = tables.find(gpu.processes or {}, computes)
  if holder then
    return "in exclusive-process mode and " .. in_use_by(holder)
  end
  local occupant, flags = idle.occupant(gpu, rules)
  if occupant then
    return ("in exclusive-process mode and %s; %s would allow it"):format(occupant, flags)
  end
end

return idle
