-- What a GPU lacks for a request. Each filter gives a reason, or nothing if the GPU passes.

local gpus = require("cudev.machine.gpus")
local holders = require("cudev.lease.holders")
local shares = require("cudev.pick.shares")
local units = require("cudev.util.units")

local size = units.format_size
local filters = {}

---@alias cudev.Filter fun(gpu: cudev.Gpu, request: cudev.Request): string|false|nil

---@param set cudev.GpuSet?
---@param gpu cudev.Gpu
---@return boolean listed A slice is listed with its parent.
local function is_listed(set, gpu)
  for _, prefix in ipairs(set and set.prefixes or {}) do
    for _, uuid in ipairs({ gpu.uuid, gpu.parent }) do
      if uuid:lower():sub(1, #prefix) == prefix then
        return true
      end
    end
  end
  return set ~= nil and set.indexes[gpu.index] == true
end

---@param where cudev.Where?
---@param gpu cudev.Gpu
---@param whose string
---@return string?
local function fails(where, gpu, whose)
  if where then
    local holds, unknown = where.test(gpu)
    return not holds and ("fails %swhere: %s"):format(whose, unknown and unknown .. " is unknown" or where.text) or nil
  end
end

---@param gpu cudev.Gpu
---@param request cudev.Request
---@param fixed boolean Which of the two kinds of condition to test.
---@return string?
local function conditions(gpu, request, fixed)
  local site, own = request.site.where, request.where
  return fails(site and site.is_fixed == fixed and site or nil, gpu, "the site's ")
    or fails(own and own.is_fixed == fixed and own or nil, gpu, "")
end

---@type cudev.Filter
local function unusable(gpu, request)
  return gpu.error
    or gpu.mig and (gpu.mig[1] and "split into MIG slices, which are offered instead" or "MIG is on, with no slices")
    or not gpu.uuid and "its UUID is unknown"
    or gpu.slice and request.count ~= 1 and "a MIG slice goes only to a request for one GPU"
    or gpu.compute_mode == "prohibited" and "its compute mode is prohibited"
end

---@type cudev.Filter
local function unwanted(gpu, request)
  local name = request.name and (gpu.parent_name and gpu.parent_name .. " MIG " or "") .. gpu.name
  return is_listed(request.site.exclude, gpu) and "excluded by the site's exclude"
    or is_listed(request.exclude, gpu) and "excluded"
    or request.gpus and not is_listed(request.gpus, gpu) and "not among the GPUs " .. request.gpus.text
    or name and not name:lower():find(request.name:lower(), 1, true) and ('its name has no "%s"'):format(request.name)
end

---@type cudev.Filter
local function too_old(gpu, request)
  return request.min_cc
    and (gpu.sm or 0) < request.min_cc
    and ("compute capability %s, needs %s"):format(
      gpu.compute_capability or "unknown",
      units.format_capability(request.min_cc)
    )
end

---@type cudev.Filter
local function too_small(gpu, request)
  local needed = math.max(request.min_free or 0, request.share and request.share.bytes or 0)
  local whole = shares.capacity(gpu)
  if (needed > 0 or request.share) and not gpu.memory_free then
    return "its free memory is unknown (the driver gives no figure)"
  end
  return needed > 0
    and whole
    and whole < needed
    and ("%s free of %s, needs %s"):format(size(gpu.memory_free), size(gpu.memory_total or whole), size(needed))
end

---What no wait can cure.
---@type cudev.Filter
function filters.lasting(gpu, request)
  return unusable(gpu, request)
    or unwanted(gpu, request)
    or too_old(gpu, request)
    or too_small(gpu, request)
    or request.max_util and not gpu.utilization and "its utilization is unknown"
    or conditions(gpu, request, true)
end

---@type cudev.Filter
local function short_of_memory(gpu, request)
  local needed = shares.needed(gpu, request)
  local promised = gpu.memory_available ~= gpu.memory_free and " after promises" or ""
  return needed > 0
    and gpu.memory_available < needed
    and ("%s free%s, needs %s"):format(size(gpu.memory_available), promised, size(needed))
end

---@param gpu cudev.Gpu
---@return string|false|nil
function filters.not_idle(gpu)
  return gpu.leases[1] and "shared by " .. holders.describe(gpu.leases[1])
    or gpus.occupant(gpu)
    or not gpu.processes and not gpus.memory_used(gpu) and "whether it is idle is unknown"
end

---@type cudev.Filter
local function occupied(gpu, request)
  if request.idle or request.idle_for then
    return filters.not_idle(gpu)
  elseif gpu.compute_mode == "exclusive_process" then
    return gpus.occupant(gpu) and "in exclusive-process mode and " .. gpus.occupant(gpu)
  end
  -- Inside a lease, what runs on its GPUs is the holder's own affair.
  return request.kind == "lease" and not request.share and not request.nested and gpus.occupant(gpu)
end

---@type cudev.Filter
local function too_busy(gpu, request)
  return request.max_util
    and gpu.utilization > request.max_util
    and ("%g%% utilization, needs at most %g%%"):format(gpu.utilization, request.max_util)
end

---What its present load keeps a request from. The GPU has passed `lasting`.
---@type cudev.Filter
function filters.transient(gpu, request)
  local lacks = {}
  for _, filter in ipairs({ short_of_memory, too_busy, occupied }) do
    lacks[#lacks + 1] = filter(gpu, request) or nil
  end
  return lacks[1] and table.concat(lacks, "; ") or conditions(gpu, request, false)
end

return filters
