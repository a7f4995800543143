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
---@return string value With a slice's UUID for each name of the form MIG-GPU-<uuid>/<instance>/<instance>.
local function with_slices_by_uuid(value, snapshot)
  if not value:find("/", 1, true) then
    return value
  end
  local by_old_name = {}
  for _, gpu in ipairs(gpus.with_slices(snapshot)) do
    local name = gpus.old_mig_name(gpu)
    if name then
      by_old_name[name:lower()] = gpu.uuid
    end
  end
  return (value:gsub("MIG%-[^,%s]+", function(name) return by_old_name[name:lower()] end))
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
  return core.read_visible(with_slices_by_uuid(value, snapshot), uuids, ordinals)
end

---CUDA puts the fastest GPU first, by a rule that it does not publish.
---@param timeout number
---@return string[]
local function ask_cuda(timeout)
  local count, message, code = core.start_devices(timeout)
  local uuids = {}
  if code == "NO_DEVICE" then
    return uuids
  end
  for ordinal = 0, failure.check(count, message, code) - 1 do
    uuids[ordinal + 1] = assert(core.device(ordinal)):uuid()
  end
  return uuids
end

---A batch script and salloc's shell have numbers from here on, or none; they have the whole job's GPUs.
local FIRST_SPECIAL_STEP = 0xfffffff0

---@return boolean
local function is_in_step()
  local step = tonumber(os.getenv("SLURM_STEP_ID") or "")
  return step ~= nil and step >= 0 and step < FIRST_SPECIAL_STEP
end

---For a job whose variable was removed. Slurm's own variables number the node's GPUs; where cgroups hide all but
---the grant, that is everything in sight.
---@param snapshot cudev.Snapshot
---@param replayed boolean
---@return cudev.VisibleSet
local function slurm_grant(snapshot, replayed)
  local grant, what = os.getenv("SLURM_STEP_GPUS"), "job"
  if not grant and os.getenv("SLURM_JOB_GPUS") and is_in_step() then
    what = "step" -- it inherits the job's variable even with --gres=none
  elseif not grant then
    grant = os.getenv("SLURM_JOB_GPUS")
  end
  if not grant then
    local name = "this Slurm %s, which has no GPU (ask with --gres=gpu:N, or set CUDA_VISIBLE_DEVICES)"
    return { uuids = {}, name = name:format(what) }
  end
  local name = "Slurm's grant of GPUs " .. grant
  if #(require("cudev.util.ranges").parse(grant) or {}) == #snapshot.gpus then
    return { uuids = tables.pluck(snapshot.gpus, "uuid"), name = name }
  end
  return { uuids = resolve(grant, snapshot, replayed), name = name }
end

---@param snapshot cudev.Snapshot
---@param timeout number? How long CUDA may take to start; nil for a replayed machine.
---@return cudev.VisibleSet? visible nil where there is none.
function visible.read(snapshot, timeout)
  local value = os.getenv("CUDA_VISIBLE_DEVICES")
  if not value and os.getenv("SLURM_JOB_ID") then
    return slurm_grant(snapshot, not timeout)
  elseif not value then
    return nil
  end
  local uuids, numeric, repeated = resolve(value, snapshot, not timeout)
  if timeout and numeric and #uuids > 0 and not counts_in_pci_order() and has_mixed_models(snapshot) then
    uuids = ask_cuda(timeout)
  end
  local name = ('CUDA_VISIBLE_DEVICES="%s"'):format(value:sub(1, 90))
  if repeated then
    name = name .. ", which names a GPU twice and so none"
  end
  return { uuids = uuids, name = name }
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
    for _, uuid in pairs({ gpu.parent, gpu.uuid }) do
      table.insert(tables.group(named, uuid), gpu)
    end
  end
  local taken = {}
  for _, uuid in ipairs(limits.uuids) do
    for _, gpu in ipairs(named[uuid] or {}) do
      if not taken[gpu] then
        inside[#inside + 1], taken[gpu] = gpu, true
      end
    end
  end
  return inside
end

---The variables that show another program these GPUs. Many programs cannot read UUIDs, so they get ordinals in
---PCI order wherever those are sure.
---@param chosen cudev.Gpu[]
---@param snapshot cudev.Snapshot
---@param by_uuid boolean?
---@param environment table<string, string>? The program's others; by default, this process's.
---@return table<string, string>
function visible.variables(chosen, snapshot, by_uuid, environment)
  local numbers = not by_uuid and require("cudev.machine.ordinals").of(chosen, snapshot, environment)
  if not numbers then
    return { CUDA_VISIBLE_DEVICES = table.concat(tables.pluck(chosen, "uuid"), ",") }
  end
  return { CUDA_VISIBLE_DEVICES = table.concat(numbers, ","), CUDA_DEVICE_ORDER = "PCI_BUS_ID" }
end

return visible
