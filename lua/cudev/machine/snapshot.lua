-- The machine as plain tables: from the replayed machine, from NVML, or from CUDA where there is no NVML.

local core = require("cudev.core")
local failure = require("cudev.util.failure")
local gpus = require("cudev.machine.gpus")
local health = require("cudev.machine.health")
local replay = require("cudev.machine.replay")
local tables = require("cudev.util.tables")
local units = require("cudev.util.units")

local snapshot = { TIMEOUT = 10 }

---The group of NVML calls behind each field that is not always read.
snapshot.READINGS = {
  driver_version = "versions",
  cuda_driver_version = "versions",
  minor = "minor",
  multiprocessors = "multiprocessors",
  utilization = "utilization",
  temperature = "temperature",
  power = "power",
  display = "display",
  ecc_errors = "health",
  remap_pending = "health",
  remap_failed = "health",
  hardware_slowdown = "health",
  fabric_unhealthy = "health",
  recovery_action = "health",
  numa_node = "nodes",
  cpus = "cpus",
  memory_kind = "processes",
  processes = "processes",
  links = "links",
  sockets = "sockets",
}

---What the kernel could free, such as its cache of files, counts as free.
---@param gpu cudev.Gpu
local function use_host_memory(gpu)
  local file <close> = io.open("/proc/meminfo")
  gpu.memory_kind = "host"
  if file then
    local total, available = file:read("a"):match("MemTotal:%s*(%d+) kB.-MemAvailable:%s*(%d+) kB")
    if total then
      gpu.memory_total, gpu.memory_free = total * 1024, available * 1024
      gpu.memory_used = gpu.memory_total - gpu.memory_free
    end
  end
end

---@param gpu table As the probe gives it.
---@param groups table<string, true>
local function finish(gpu, groups)
  -- A machine file needs both, and a GPU that is lost gives neither.
  gpu.uuid, gpu.name = gpu.uuid or ("GPU-unknown-" .. gpu.index), gpu.name or "unknown GPU"
  if gpu.compute_capability then
    gpu.sm = units.capability(gpu.compute_capability)
  end
  if gpu.memory_kind == "host" or gpus.is_integrated(gpu) then
    use_host_memory(gpu)
  end
  if gpu.near_cpus and gpu.near_cpus[1] then
    gpu.cpus = require("cudev.util.ranges").format(gpu.near_cpus)
  end
  if gpu.near_nodes then
    gpu.numa_node = require("cudev.machine.cpus").home_node(gpu.near_nodes)
  elseif groups.links and not groups.nodes and gpu.pci then
    gpu.numa_node = require("cudev.machine.cpus").node_of(gpu.pci) -- it decides between equal links
  end
  gpu.near_cpus, gpu.near_nodes = nil, nil
end

---@param ordinal integer
---@return table gpu
local function gpu_from_cuda(ordinal)
  local device = assert(core.device(ordinal))
  local gpu = {
    index = ordinal,
    uuid = device:uuid(),
    name = device:name(),
    multiprocessors = device:attr("multiprocessor_count"),
    compute_mode = device:attr("compute_mode"),
    memory_total = select(2, device:memory()),
  }
  local major, minor = device:attr("compute_capability_major"), device:attr("compute_capability_minor")
  if major and minor then
    gpu.compute_capability = major .. "." .. minor
  end
  if device:pci() then
    gpu.pci = tostring(device:pci())
  end
  if gpu.compute_mode == "exclusive" then
    gpu.compute_mode = "exclusive_process"
  end
  if device:attr("integrated") then
    gpu.memory_kind = "host"
  end
  return gpu
end

---@param count integer
---@return table
local function from_cuda(count)
  local machine = { cuda_driver_version = core.driver_version(), gpus = {} }
  for ordinal = 0, count - 1 do
    machine.gpus[ordinal + 1] = gpu_from_cuda(ordinal)
  end
  return machine
end

---@param needs table<string, true>?
---@return table<string, true>
local function groups_for(needs)
  local groups = {}
  for field, group in pairs(snapshot.READINGS) do
    if not needs or needs[field] then
      groups[group] = true
    end
  end
  groups.nodes = groups.nodes or groups.cpus
  groups.loads = needs and needs.loads -- each process's; too slow to be among all
  return groups
end

---@param groups table<string, true>
---@param timeout number
---@return table machine
---@return boolean is_from_cuda
local function ask_driver(groups, timeout)
  local machine, no_nvml, code = core.probe(groups, timeout)
  if code ~= "UNSUPPORTED" then
    return failure.check(machine, no_nvml, code), false
  end
  local count, no_cuda, cuda_code = core.start_devices(timeout)
  if cuda_code == "NO_DRIVER" then
    failure.raise("NO_DRIVER", "%s", no_nvml)
  end
  return from_cuda(failure.check(count, ("%s, and %s"):format(no_nvml, no_cuda), cuda_code)), true
end

---@param needs table<string, true>? The fields that must be read; nil is all. Some others are read anyway.
---@param timeout number?
---@return cudev.Snapshot
---@return boolean is_from_cuda If so, it has only the GPUs inside the visible set, and its indexes are ordinals.
function snapshot.take(needs, timeout)
  local replayed = replay.machine
  if replayed then
    return tables.deep_copy(replayed), false
  end
  local groups = groups_for(needs)
  local machine, is_from_cuda = ask_driver(groups, timeout or snapshot.TIMEOUT)
  machine.format, machine.host = 1, core.system.host_name()
  if groups.sockets then
    machine.sockets = require("cudev.machine.cpus").sockets()
  end
  for _, gpu in ipairs(machine.gpus) do
    finish(gpu, groups)
  end
  return machine, is_from_cuda
end

---For a process that goes on looking. A GPU cannot be reset while anyone has NVML open, so it is closed until the next
---snapshot if one is unwell. It stays open otherwise, since opening it can take seconds.
---@param machine cudev.Snapshot One with its health readings.
---@param timeout number?
function snapshot.allow_reset(machine, timeout)
  if not replay.machine and tables.find(machine.gpus, function(gpu) return health.problems(gpu)[1] end) then
    core.close_driver(timeout or snapshot.TIMEOUT)
  end
end

---Reads one GPU of the real machine, and no other.
---@param index integer
---@param needs table<string, true>
---@param timeout number
---@return cudev.Gpu[] parts It, and its slices.
function snapshot.take_one(index, needs, timeout)
  local groups = groups_for(needs)
  local machine = failure.check(core.probe(groups, timeout, index))
  for _, gpu in ipairs(machine.gpus) do
    finish(gpu, groups)
  end
  return gpus.with_slices(machine)
end

---@class cudev.Survey
---@field snapshot cudev.Snapshot
---@field parts cudev.Gpu[] Every GPU and MIG slice.
---@field visible cudev.VisibleSet?
---@field inside table<cudev.Gpu, true> The parts that the visible set allows.
---@field is_from_cuda boolean
---@field unread table<integer, true> The indexes of the GPUs whose health has yet to be read.
---@field taken number When, by the steady clock.

---A snapshot that has GPUs, with the visible set.
---@param needs table<string, true>?
---@param timeout number?
---@return cudev.Survey
function snapshot.survey(needs, timeout)
  local visible = require("cudev.machine.visible")
  local machine, is_from_cuda = snapshot.take(needs, timeout)
  gpus.expect_any(machine)
  local parts = gpus.with_slices(machine)
  local limits, unread = nil, {}
  if replay.machine then
    limits = visible.read(machine)
  elseif not is_from_cuda then
    limits = visible.read(machine, timeout or snapshot.TIMEOUT)
    if not groups_for(needs).health then
      unread = tables.set(tables.pluck(machine.gpus, "index"))
    end
  end
  return {
    snapshot = machine,
    parts = parts,
    visible = limits,
    inside = tables.set(visible.inside(limits, parts)),
    is_from_cuda = is_from_cuda,
    unread = unread,
    taken = core.system.steady_clock(),
  }
end

---Adds the health readings of some GPUs to a survey that lacks them. A slice has its GPU's.
---@param survey cudev.Survey
---@param list cudev.Gpu[] Some of its parts.
---@param timeout number?
---@return boolean found Whether that brought a problem to light.
function snapshot.read_health(survey, list, timeout)
  local found = false
  for _, gpu in ipairs(list) do
    if survey.unread[gpu.index] then
      local readings = failure.check(core.probe_health(gpu.index, timeout or snapshot.TIMEOUT))
      survey.unread[gpu.index] = nil
      for _, part in ipairs(survey.parts) do
        if part.index == gpu.index then
          for key, value in pairs(readings) do
            part[key] = value
          end
        end
      end
      found = found or #health.problems(gpu) > 0
    end
  end
  return found
end

return snapshot
