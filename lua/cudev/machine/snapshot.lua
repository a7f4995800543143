-- The machine as plain tables: from the replayed machine, from NVML, or from CUDA where there is no NVML.

local core = require("cudev.core")
local failure = require("cudev.util.failure")
local gpus = require("cudev.machine.gpus")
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
  numa_node = "affinity",
  cpus = "affinity",
  processes = "processes",
  links = "links",
  sockets = "sockets",
}

---@param gpu table As the probe gives it.
local function finish(gpu)
  -- A machine file needs both, and a GPU that is lost gives neither.
  gpu.uuid, gpu.name = gpu.uuid or ("GPU-unknown-" .. gpu.index), gpu.name or "unknown GPU"
  gpu.sm = gpu.compute_capability and units.capability(gpu.compute_capability)
  local cpus, nodes = gpu.near_cpus or {}, gpu.near_nodes or {}
  gpu.cpus = #cpus > 0 and require("cudev.util.ranges").format(cpus) or nil
  gpu.numa_node = #nodes == 1 and nodes[1] or nil
  gpu.near_cpus, gpu.near_nodes = nil, nil
end

---@param count integer
---@return table
local function from_cuda(count)
  local machine = { cuda_driver_version = core.driver_version(), gpus = {} }
  for ordinal = 0, count - 1 do
    local device = assert(core.device(ordinal))
    local major, minor, mode =
      device:attr("compute_capability_major"), device:attr("compute_capability_minor"), device:attr("compute_mode")
    machine.gpus[ordinal + 1] = {
      index = ordinal,
      uuid = device:uuid(),
      name = device:name(),
      pci = device:pci() and tostring(device:pci()),
      compute_capability = major and minor and major .. "." .. minor,
      multiprocessors = device:attr("multiprocessor_count"),
      compute_mode = mode == "exclusive" and "exclusive_process" or mode,
      memory_total = select(2, device:memory()),
    }
  end
  return machine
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
  local groups = {}
  for field, group in pairs(snapshot.READINGS) do
    groups[group] = groups[group] or not needs or needs[field]
  end
  local machine, is_from_cuda = ask_driver(groups, timeout or snapshot.TIMEOUT)
  machine.format, machine.host = 1, core.system.host_name()
  machine.sockets = groups.sockets and require("cudev.machine.cpus").sockets() or nil
  for _, gpu in ipairs(machine.gpus) do
    finish(gpu)
  end
  return machine, is_from_cuda
end

---@class cudev.Survey
---@field snapshot cudev.Snapshot
---@field parts cudev.Gpu[] Every GPU and MIG slice.
---@field visible cudev.VisibleSet?
---@field inside table<cudev.Gpu, true> The parts that the visible set allows.
---@field is_from_cuda boolean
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
  local limits = not is_from_cuda and visible.read(machine, not replay.machine and (timeout or snapshot.TIMEOUT) or nil)
    or nil
  return {
    snapshot = machine,
    parts = parts,
    visible = limits,
    inside = tables.set(visible.inside(limits, parts)),
    is_from_cuda = is_from_cuda,
    taken = core.system.steady_clock(),
  }
end

return snapshot
