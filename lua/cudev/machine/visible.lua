-- The visible set: which GPUs an inherited CUDA_VISIBLE_DEVICES, or Slurm's grant, lets this process use.

local core = require("cudev.core")
local failure = require("cudev.util.failure")
local gpus = require("cudev.machine.gpus")
local tables = require("cudev.util.tables")

local visible = {}

---@class cudev.VisibleSet
---@field uuids string[] In the variable's order. One of a GPU with MIG stands for its slices too.
---@field name string What to call it in a verdict.

---Slurm numbers GPUs in PCI order whatever CUDA does.
---@return boolean
local function counts_in_pci_order()
  return os.getenv("CUDA_DEVICE_ORDER") == "PCI_BUS_ID" or os.getenv("SLURM_JOB_ID") ~= nil
end

---@param snapshot cudev.Snapshot
---@return boolean
local function has_mixed_models(snapshot)
  local working = tables.filter(snapshot.gpus, function(gpu) return not gpu.error end)
  return tables.count_keys(tables.set(tables.pluck(working, "name"))) > 1
end

---@param snapshot cudev.Snapshot
---@param replayed boolean
---@return string[] uuids By CUDA's ordinal, with "" where there is a gap.
local function by_ordinal(snapshot, replayed)
  if not replayed or counts_in_pci_order() then
    return tables.pluck(gpus.in_pci_order(snapshot), "uuid")
  end
  local uuids = {}
  for _, gpu in ipairs(snapshot.gpus) do
    for ordinal = #uuids + 1, gpu.index do
      uuids[ordinal] = ""
    end
    uuids[gpu.index + 1] = gpu.uuid
  end
  return uuids
end

---@param value string
---@param snapshot cudev.Snapshot
---@param replayed boolean
---@return string[] uuids
---@return boolean numeric
---@return boolean repeated
local function resolve(value, snapshot, replayed)
  local uuids = by_ordinal(snapshot, replayed)
  local ordinals = #uuids
  for _, gpu in ipairs(snapshot.gpus) do
    for _, slice in ipairs(gpu.mig or {}) do
      uuids[#uuids + 1] = slice.uuid
    end
  end
  return core.read_visible(value, uuids, ordinals)
end

---CUDA puts the fastest GPU first, by a rule that it does not publish.
---@param timeout number
---@return string[]
local function ask_cuda(timeout)
  local count, message, code = core.start_devices(timeout)
  local uuids = {}
  for ordinal = 0, (code == "NO_DEVICE" and 0 or failure.check(count, message, code)) - 1 do
    uuids[ordinal + 1] = assert(core.device(ordinal)):uuid()
  end
  return uuids
end

---For a job whose variable was removed. Slurm's own variables number the node's GPUs; where cgroups hide all but
---the grant, that is everything in sight.
---@param snapshot cudev.Snapshot
---@param replayed boolean
---@return cudev.VisibleSet
local function slurm_grant(snapshot, replayed)
  local grant = os.getenv("SLURM_STEP_GPUS") or os.getenv("SLURM_JOB_GPUS")
  if not grant then
    return {
      uuids = {},
      name = "this Slurm job, which has no GPU (ask with --gres=gpu:N, or set CUDA_VISIBLE_DEVICES)",
    }
  end
  local all_in_sight = #(require("cudev.util.ranges").parse(grant) or {}) == #snapshot.gpus
  local uuids = all_in_sight and tables.pluck(snapshot.gpus, "uuid") or resolve(grant, snapshot, replayed)
  return { uuids = uuids, name = "Slurm's grant of GPUs " .. grant }
end

---@param snapshot cudev.Snapshot
---@param timeout number? How long CUDA may take to start; nil for a replayed machine.
---@return cudev.VisibleSet? visible nil where there is none.
function visible.read(snapshot, timeout)
  local value = os.getenv("CUDA_VISIBLE_DEVICES")
  if not value then
    return os.getenv("SLURM_JOB_ID") and slurm_grant(snapshot, not timeout) or nil
  end
  local uuids, numeric, repeated = resolve(value, snapshot, not timeout)
  if timeout and numeric and #uuids > 0 and not counts_in_pci_order() and has_mixed_models(snapshot) then
    uuids = ask_cuda(timeout)
  end
  local fault = repeated and ", which names a GPU twice and so none" or ""
  return { uuids = uuids, name = ('CUDA_VISIBLE_DEVICES="%s"%s'):format(value:sub(1, 90), fault) }
end

---@param limits cudev.VisibleSet?
---@param parts cudev.Gpu[] GPUs and slices.
---@return cudev.Gpu[] inside In the visible set's order.
function visible.inside(limits, parts)
  if not limits then
    return parts
  end
  local named, inside = {}, {}
  for _, gpu in ipairs(parts) do
    for _, uuid in ipairs({ gpu.parent or gpu.uuid, gpu.parent and gpu.uuid }) do
      table.insert(tables.group(named, uuid), gpu)
    end
  end
  local taken = {}
  for _, uuid in ipairs(limits.uuids) do
    for _, gpu in ipairs(named[uuid] or {}) do
      inside[#inside + 1], taken[gpu] = not taken[gpu] and gpu or nil, true
    end
  end
  return inside
end

---The variables that show another program these GPUs. Many programs cannot read UUIDs, so they get ordinals in
---PCI order, unless MIG or a GPU that does not answer makes those unsure.
---@param chosen cudev.Gpu[]
---@param snapshot cudev.Snapshot
---@param by_uuid boolean?
---@return table<string, string>
function visible.variables(chosen, snapshot, by_uuid)
  local ordinals = {}
  for position, gpu in ipairs(gpus.in_pci_order(snapshot)) do
    ordinals[gpu.uuid] = position - 1
    by_uuid = by_uuid or not gpus.is_device(gpu)
  end
  local names = tables.map(chosen, function(gpu) return by_uuid and gpu.uuid or ordinals[gpu.uuid] end)
  return { CUDA_VISIBLE_DEVICES = table.concat(names, ","), CUDA_DEVICE_ORDER = not by_uuid and "PCI_BUS_ID" or nil }
end

return visible
