-- Questions about a snapshot's GPUs that picks, replay and the commands all ask.

local core = require("cudev.core")
local failure = require("cudev.util.failure")
local tables = require("cudev.util.tables")

local gpus = {}

local OWN_READINGS =
  { "uuid", "mig", "processes", "utilization", "memory_total", "memory_free", "memory_used", "multiprocessors" }

---A slice inherits its parent's fields but for its load and its size. Its name follows the parent's.
---@param parent cudev.Gpu
---@param position integer
---@return cudev.Gpu
local function slice_of(parent, position)
  local inherited, own = tables.merge(parent), parent.mig[position]
  for _, key in ipairs(OWN_READINGS) do
    inherited[key] = nil
  end
  return tables.merge(
    inherited,
    own,
    { slice = position - 1, parent = parent.uuid, name = own.name or "MIG slice", parent_name = parent.name }
  )
end

---@param gpu cudev.Gpu
---@return integer bytes What its listed processes are known to hold.
function gpus.memory_listed(gpu)
  local bytes = 0
  for _, process in ipairs(gpu.processes or {}) do
    bytes = bytes + (process.memory or 0)
  end
  return bytes
end

---The compute instances of one GPU instance have its memory in common, and each reports all of it.
---@param slices cudev.Gpu[] Of one GPU.
local function mark_pools(slices)
  local by_instance = {}
  for _, slice in ipairs(slices) do
    if slice.gpu_instance then
      table.insert(tables.group(by_instance, slice.gpu_instance), slice)
    end
  end
  for _, members in pairs(by_instance) do
    if #members > 1 then
      local pool, listed = tables.pluck(members, "uuid"), 0
      for _, slice in ipairs(members) do
        listed = listed + gpus.memory_listed(slice)
      end
      for _, slice in ipairs(members) do
        slice.pool, slice.sibling_memory = pool, listed - gpus.memory_listed(slice)
      end
    end
  end
end

---@param snapshot cudev.Snapshot
---@return cudev.Gpu[] parts Copies of every GPU, each followed by its MIG slices.
function gpus.with_slices(snapshot)
  local parts = {}
  for _, gpu in ipairs(snapshot.gpus) do
    local slices = {}
    for position in ipairs(gpu.mig or {}) do
      slices[position] = slice_of(gpu, position)
    end
    mark_pools(slices)
    table.insert(parts, tables.merge(gpu))
    table.move(slices, 1, #slices, #parts + 1, parts)
  end
  return parts
end

---@param snapshot cudev.Snapshot
function gpus.expect_any(snapshot)
  if #snapshot.gpus == 0 then
    failure.raise("NO_DEVICE", "no GPU was found")
  end
end

---@param gpu cudev.Gpu
---@return boolean usable Whether CUDA could show it as a device.
function gpus.is_device(gpu) return gpu.uuid ~= nil and not gpu.error and not gpu.mig end

---@param gpu { index: integer, slice: integer? }
---@return string label "3", or "3:1" for a slice.
function gpus.label(gpu)
  if gpu.slice then
    return gpu.index .. ":" .. gpu.slice
  end
  return tostring(gpu.index)
end

---@param gpu cudev.Gpu
---@return string? name What drivers before 470 call a slice, and later ones still accept.
function gpus.old_mig_name(gpu)
  if gpu.parent and gpu.gpu_instance and gpu.compute_instance then
    return ("MIG-%s/%d/%d"):format(gpu.parent, gpu.gpu_instance, gpu.compute_instance)
  end
end

---@param a cudev.Gpu
---@param b cudev.Gpu
---@return boolean
function gpus.by_index(a, b)
  if a.index ~= b.index then
    return a.index < b.index
  end
  return (a.slice or -1) < (b.slice or -1)
end

---@param snapshot cudev.Snapshot
---@return cudev.Gpu[] sorted By index, if a GPU's location is unknown.
function gpus.in_pci_order(snapshot)
  local sorted, locations = tables.merge(snapshot.gpus), {}
  for _, gpu in ipairs(sorted) do
    locations[gpu] = gpu.pci and core.parse_pci(gpu.pci)
    if not locations[gpu] then
      table.sort(sorted, gpus.by_index)
      return sorted
    end
  end
  table.sort(sorted, function(a, b)
    if locations[a] == locations[b] then
      return a.index < b.index
    end
    return locations[a] < locations[b]
  end)
  return sorted
end

---@param gpu cudev.Gpu
---@return integer?
function gpus.memory_used(gpu)
  if not gpu.memory_used and gpu.memory_total and gpu.memory_free then
    return math.max(gpu.memory_total - gpu.memory_free, 0)
  end
  return gpu.memory_used
end

---@param gpu cudev.Gpu
---@return integer? bytes What jobs can have between them: all but the driver's reserve.
function gpus.capacity(gpu)
  if gpu.memory_free and gpu.memory_used then
    return gpu.memory_free + gpu.memory_used
  end
  return gpu.memory_total or gpu.memory_free
end

---@param name string As Linux gives it, or as nvidia-smi does: a path, perhaps with flags after it.
---@return string
function gpus.program_of(name)
  local path = name:sub(1, (name:find(" -", 1, true) or 0) - 1)
  return path:match("^.*[/\\](.+)$") or path
end

---@param process cudev.Process
---@param name string
---@return boolean
function gpus.is_named(process, name)
  local KEPT_BY_LINUX = 15
  if not process.name then
    return false
  end
  local own, wanted = gpus.program_of(process.name), gpus.program_of(name)
  return own == wanted or own == wanted:sub(1, KEPT_BY_LINUX)
end

---@param process cudev.Process
---@return boolean
function gpus.is_mps_server(process) return gpus.is_named(process, "nvidia-cuda-mps-server") end

---@param gpu cudev.Gpu
---@return boolean
function gpus.has_mps_server(gpu) return tables.find(gpu.processes or {}, gpus.is_mps_server) ~= nil end

---In exclusive-process mode an MPS server is the one process, and any number of clients work through it.
---@param gpu cudev.Gpu
---@return boolean
function gpus.admits_one_process(gpu)
  local is_exclusive = gpu.compute_mode == "exclusive_process"
  return is_exclusive and not gpus.has_mps_server(gpu)
end

local INTEGRATED_CHIPS = tables.set({ "5.3", "6.2", "7.2", "8.7", "10.1", "11.0", "12.1" })
local INTEGRATED_NAMES = { "GB10", "Orin", "Thor", "Tegra", "nvgpu" }

---NVML has no memory figure for an integrated GPU, but it may lack one for another too.
---@param gpu cudev.Gpu
---@return boolean
function gpus.is_integrated(gpu)
  if gpu.memory_total then
    return false
  end
  local function is_in_name(word) return gpu.name:find("%f[%w]" .. word .. "%f[%W]") end
  return INTEGRATED_CHIPS[gpu.compute_capability] or tables.find(INTEGRATED_NAMES, is_in_name) ~= nil
end

return gpus
