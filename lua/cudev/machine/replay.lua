-- Which machine this Lua state sees: the real one, or a machine file that the replay backend serves.

local core = require("cudev.core")
local failure = require("cudev.util.failure")

local replay = {}

---@type cudev.Snapshot?
replay.machine = nil

---What it was loaded from.
---@type string|table?
replay.source = nil

---The leases and waiters that its file has.
---@type cudev.Recorded
replay.recorded = {}

---Whether a machine was chosen, so that CUDEV_MACHINE no longer applies.
replay.settled = false

---The leases that are open; the machine cannot change under them.
---@type table<cudev.Lease, true>
replay.leases = setmetatable({}, { __mode = "k" })

---What follows from the GPU's own fields, then its `attrs`. The backend adds what follows from the architecture.
---@param gpu cudev.Gpu
---@return table<integer, integer> values By attribute number.
local function attributes_of(gpu)
  local derived = {
    multiprocessor_count = gpu.multiprocessors,
    compute_mode = gpu.compute_mode,
    host_numa_id = gpu.numa_node,
  }
  if gpu.sm then
    derived.compute_capability_major, derived.compute_capability_minor = gpu.sm // 10, gpu.sm % 10
  end
  local location = gpu.pci and core.parse_pci(gpu.pci)
  if location then
    derived.pci_domain_id, derived.pci_bus_id, derived.pci_device_id = location.domain, location.bus, location.device
  end
  local values = {}
  for _, source in ipairs({ derived, gpu.attrs or {} }) do
    for name, value in pairs(source) do
      local number, raw = core.encode_attribute(name, value)
      if number then
        values[number] = raw
      end
    end
  end
  return values
end

---Only whole GPUs with links between them can be peers, so the other pairs are not tried.
---@param machine cudev.Snapshot
---@param devices cudev.Gpu[]
---@return integer[][] peers For each device, the ordinals that it can reach, in rising order.
local function peers_of(machine, devices)
  local peers, linked = {}, {}
  for position, gpu in ipairs(devices) do
    peers[position] = {}
    if machine.links and not gpu.slice then
      table.insert(linked, position)
    end
  end
  local are_peers = require("cudev.machine.links").peer_test(machine)
  for _, from in ipairs(linked) do
    for _, to in ipairs(linked) do
      if are_peers(devices[from], devices[to]) then
        table.insert(peers[from], to - 1)
      end
    end
  end
  return peers
end

---@param machine cudev.Snapshot
---@return table[] devices As CUDA would list them under this process's CUDA_VISIBLE_DEVICES.
local function devices_of(machine)
  local gpus, tables = require("cudev.machine.gpus"), require("cudev.util.tables")
  local visible = require("cudev.machine.visible")
  local visible_set
  if os.getenv("CUDA_VISIBLE_DEVICES") then
    visible_set = visible.read(machine)
  end
  local parts = gpus.with_slices(machine)
  local devices = tables.filter(visible.inside(visible_set, parts), gpus.is_device)
  -- A job with a cap on a real GPU may replay any machine.
  local is_under_cap = os.getenv("CUDEV_CAP") ~= nil
    and tables.find(parts, function(gpu) return core.is_capped(gpu.uuid or "") end) ~= nil
  local peers, described = peers_of(machine, devices), {}
  for position, gpu in ipairs(devices) do
    described[position] =
      tables.merge(gpu, { attributes = attributes_of(gpu), peers = peers[position], is_under_cap = is_under_cap })
  end
  return described
end

---@param source string|table? nil goes back to the real machine.
---@return true
function replay.use(source)
  if next(replay.leases) then
    collectgarbage()
  end
  if next(replay.leases) then
    failure.raise("USAGE", "cannot change the machine while a lease is open; release it first")
  elseif #core.open_managers() > 0 then
    failure.raise("USAGE", "cannot change the machine while a manager is open; call cudev.shutdown() first")
  end
  local machine, recorded, devices
  if source ~= nil then
    machine, recorded = require("cudev.machine").load(source)
    devices = devices_of(machine)
  end
  failure.check(core.use_devices(devices))
  replay.machine, replay.source, replay.settled = machine, source, true
  replay.recorded = recorded or {}
  return true
end

---@return string? source What CUDEV_MACHINE names.
function replay.from_environment()
  local source = os.getenv("CUDEV_MACHINE")
  if source == "" then
    return nil
  end
  return source
end

---For a command that starts real jobs, and was not given --machine.
function replay.refuse_variable()
  if replay.from_environment() then
    failure.raise("USAGE", "CUDEV_MACHINE is set, and would give a real job a made-up GPU; unset it, or pass --machine")
  end
end

return replay
