-- Which GPU and CPUs a local rank gets. Every rank works it out alone, and all agree.

local core = require("cudev.core")
local failure = require("cudev.util.failure")
local gpus = require("cudev.machine.gpus")
local health = require("cudev.machine.health")
local ranges = require("cudev.util.ranges")
local replay = require("cudev.machine.replay")
local snapshot = require("cudev.machine.snapshot")
local tables = require("cudev.util.tables")

local binding = {}

---The innermost launcher first: torchrun may run under mpirun, and the ranks of either inherit the SLURM_LOCALID of
---the script or task that started them.
local RANK_VARIABLES = {
  "LOCAL_RANK", -- torchrun
  "OMPI_COMM_WORLD_LOCAL_RANK", -- Open MPI
  "MPI_LOCALRANKID", -- MPICH and Intel MPI
  "MV2_COMM_WORLD_LOCAL_RANK", -- MVAPICH2
  "MVP_COMM_WORLD_LOCAL_RANK", -- MVAPICH 3
  "PALS_LOCAL_RANKID", -- HPE's PALS
  "SLURM_LOCALID",
}

---@return integer
local function local_rank()
  for _, name in ipairs(RANK_VARIABLES) do
    local value = os.getenv(name)
    if value then
      local rank = math.tointeger(tonumber(value:match("^%d+$")))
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
  if gpu.cpus or replay.machine then
    return gpu.cpus
  end
  local from_kernel = gpu.pci and require("cudev.machine.cpus").near(gpu.pci)
  if from_kernel then
    return from_kernel
  end
  for _, again in ipairs(snapshot.take({ cpus = true }, timeout).gpus) do
    if again.index == gpu.index then
      return again.cpus
    end
  end
end

---@class cudev.Binding
---@field rank integer
---@field gpu cudev.Gpu
---@field survey cudev.Survey
---@field warning string?
---@field cpus integer[]? nil where none that is near is allowed, or that is unknown: the mask then stays as it is.

---@param timeout number?
---@return cudev.Binding
function binding.plan(timeout)
  local rank, survey = local_rank(), snapshot.survey({}, timeout)
  local granted = tables.filter(
    survey.parts,
    function(gpu) return survey.inside[gpu] and gpus.is_device(gpu) and gpu.compute_mode ~= "prohibited" end
  )
  if #granted == 0 and survey.visible then
    failure.raise("NO_DEVICE", "no GPU to bind to inside %s", survey.visible.name)
  elseif #granted == 0 then
    failure.raise("NO_DEVICE", "no GPU to bind to")
  end
  table.sort(granted, gpus.by_index)
  local gpu = granted[rank % #granted + 1]
  snapshot.read_health(survey, { gpu }, timeout)
  if health.out_of_service(gpu) then
    failure.raise("NO_DEVICE", "rank %d cannot have GPU %s: %s", rank, gpus.label(gpu), health.out_of_service(gpu))
  end
  local near = tables.set(ranges.parse(cpus_near(gpu, timeout) or "") or {})
  local cpus = tables.filter(failure.check(core.system.allowed_cpus()), function(cpu) return near[cpu] end)
  local plan = { rank = rank, gpu = gpu, survey = survey }
  local lost = tables.find(survey.parts, function(each) return survey.inside[each] and each.error end)
  if lost and rank >= #granted then
    plan.warning = ("GPU %s is lost, and rank %d shares GPU %s"):format(gpus.label(lost), rank, gpus.label(gpu))
  end
  if cpus[1] then
    plan.cpus = cpus
  end
  return plan
end

return binding
