-- Which machine this Lua state sees: the real one, or a machine file that the replay backend serves.

local core = require("cudev.core")
local failure = require("cudev.util.failure")

local replay = {}

---@type cudev.Snapshot?
replay.machine = nil

---Whether a machine was chosen, so that CUDEV_MACHINE no longer applies.
replay.settled = false

---The leases that are open; the machine cannot change under them.
---@type table<cudev.Lease, true>
replay.leases = setmetatable({}, { __mode = "k" })

---What follows from the GPU's own fields, then its `attrs`. The backend adds what follows from the architecture.
---@param gpu cudev.Gpu
---@return table<integer, integer> values By attribute number.
local function attributes_of(gpu)
  local location = gpu.pci and core.parse_pci(gpu.pci) or {}
  local derived = {
    compute_capability_major = gpu.sm and gpu.sm // 10,
    compute_capability_minor = gpu.sm and gpu.sm % 10,
    multiprocessor_count = gpu.multiprocessors,
    compute_mode = gpu.compute_mode,
    pci_domain_id = location.domain,
    pci_bus_id = location.bus,
    pci_device_id = location.device,
    host_numa_id = gpu.numa_node,
  }
  local values = {}
  for _, source in ipairs({ derived, gpu.attrs or {} }) do
    for name, value in pairs(source) do
      local number, raw = core.encode_attribute(name, value)
      values[number or 0] = raw
    end
  end
  return values
end

---@param machine cudev.Snapshot
---@return table[] devices As CUDA would list them under this process's CUDA_VISIBLE_DEVICES.
local function devices_of(machine)
  local gpus, tables = require("cudev.machine.gpus"), require("cudev.util.tables")
  local visible = require("cudev.machine.visible")
  local limits = os.getenv("CUDA_VISIBLE_DEVICES") and visible.read(machine) or nil
  local devices = tables.filter(visible.inside(limits, gpus.with_slices(machine)), gpus.is_device)
  local are_peers = require("cudev.machine.links").peer_test(machine)
  return tables.map(devices, function(gpu)
    local peers = tables.map(devices, function(other) return are_peers(gpu, other) end)
    return tables.merge(gpu, { attributes = attributes_of(gpu), peers = peers })
  end)
end

---@param source string|table? nil goes back to the real machine.
---@return true
function replay.use(source)
  if next(replay.leases) then
    collectgarbage()
  end
  if next(replay.leases) or #core.open_managers() > 0 then
    local open = next(replay.leases) and "a lease is open; release it" or "a manager is open; call cudev.shutdown()"
    failure.raise("USAGE", "cannot change the machine while %s first", open)
  end
  local machine = source ~= nil and require("cudev.machine").load(source) or nil
  failure.check(core.use_devices(machine and devices_of(machine)))
  replay.machine, replay.settled = machine, true
  return true
end

---@return string? source What CUDEV_MACHINE names.
function replay.from_environment()
  local source = os.getenv("CUDEV_MACHINE")
  return source ~= "" and source or nil
end

return replay
