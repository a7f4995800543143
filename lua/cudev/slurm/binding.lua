-- Which GPU and CPUs a local rank gets. Every rank works it out alone, and all agree.

local core = require("cudev.core")
local failure = require("cudev.util.failure")
local gpus = require("cudev.machine.gpus")
local ranges = require("cudev.util.ranges")
local replay = require("cudev.machine.replay")
local snapshot = require("cudev.machine.snapshot")
local tables = require("cudev.util.tables")

local binding = {}

---The innermost launcher first: torchrun or mpirun may run inside an srun task.
local RANK_VARIABLES = { "LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "SLURM_LOCALID" }

---@return integer
local function local_rank()
  for _, name in ipairs(RANK_VARIABLES) do
    local value = os.getenv(name)
    if value then
      local rank = value:find("^%d+$") and math.tointeger(tonumber(value)) or nil
      return failure.check(rank, ('%s is "%s", which is no rank'):format(name, value), "BAD_INPUT")
    end
  end
  local none = "no local rank: none of %s is set; start it with srun, mpirun or torchrun"
  return failure.check(nil, none:format(table.concat(RANK_VARIABLES, ", ")), "BAD_INPUT")
end

---@param gpu cudev.Gpu
---@param timeout number?
---@return string?
local function cpus_near(gpu, timeout)
  local known = gpu.cpus or not replay.machine and gpu.pci and require("cudev.machine.cpus").near(gpu.pci)
  for _, again in ipairs(not known and not replay.machine and snapshot.take({ cpus = true }, timeout).gpus or {}) do
    known = again.index == gpu.index and again.cpus or known
  end
  return known or nil
end

---@class cudev.Binding
---@field rank integer
---@field gpu cudev.Gpu
---@field survey cudev.Survey
---@field cpus integer[]? nil where none that is near is allowed, or that is unknown: the mask then stays as it is.

---@param timeout number?
---@return cudev.Binding
function binding.plan(timeout)
  local rank, survey = local_rank(), snapshot.survey({}, timeout)
  local granted = tables.filter(
    survey.parts,
    function(gpu) return survey.inside[gpu] and gpus.is_device(gpu) and gpu.compute_mode ~= "prohibited" end
  )
  if #granted == 0 then
    failure.raise("NO_DEVICE", "no GPU to bind to%s", survey.visible and " inside " .. survey.visible.name or "")
  end
  table.sort(granted, gpus.by_index)
  local gpu = granted[rank % #granted + 1]
  local near = tables.set(ranges.parse(cpus_near(gpu, timeout) or "") or {})
  local cpus = tables.filter(failure.check(core.system.allowed_cpus()), function(cpu) return near[cpu] end)
  return { rank = rank, gpu = gpu, survey = survey, cpus = cpus[1] and cpus or nil }
end

return binding
