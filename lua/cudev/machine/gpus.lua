-- Questions about a snapshot's GPUs that picks, replay and the commands all ask.

local core = require("cudev.core")
local failure = require("cudev.util.failure")
local tables = require("cudev.util.tables")
local units = require("cudev.util.units")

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

---@param snapshot cudev.Snapshot
---@return cudev.Gpu[] parts Copies of every GPU, each followed by its MIG slices.
function gpus.with_slices(snapshot)
  local parts = {}
  for _, gpu in ipairs(snapshot.gpus) do
    parts[#parts + 1] = tables.merge(gpu)
    for position in ipairs(gpu.mig or {}) do
      parts[#parts + 1] = slice_of(gpu, position)
    end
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
function gpus.label(gpu) return gpu.index .. (gpu.slice and ":" .. gpu.slice or "") end

---@param a cudev.Gpu
---@param b cudev.Gpu
---@return boolean
function gpus.by_index(a, b) return a.index < b.index or a.index == b.index and (a.slice or -1) < (b.slice or -1) end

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
  table.sort(
    sorted,
    function(a, b) return locations[a] < locations[b] or locations[a] == locations[b] and a.index < b.index end
  )
  return sorted
end

---@param gpu cudev.Gpu
---@return integer?
function gpus.memory_used(gpu)
  return gpu.memory_used or gpu.memory_total and gpu.memory_free and math.max(gpu.memory_total - gpu.memory_free, 0)
end

---Whether something other than this process computes on it. A container sees no processes but its own, so where
---none is listed, 1 GiB in use counts as one.
---@param gpu cudev.Gpu
---@return string? occupant
function gpus.occupant(gpu)
  local own_pid = core.backend() == "cuda" and core.system.pid()
  for _, process in ipairs(gpu.processes or {}) do
    if process.type == "compute" and (process.pid ~= own_pid or not own_pid) then
      local user = process.user and ", " .. process.user or ""
      return ("in use by %s (pid %s%s)"):format(process.name or "a process", process.pid or "unknown", user)
    end
  end
  local used = gpus.memory_used(gpu) or 0
  if #(gpu.processes or {}) == 0 and used >= 1 << 30 then
    return units.format_size(used) .. " in use by processes that are hidden"
  end
end

return gpus
