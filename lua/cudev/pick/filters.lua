-- What a GPU lacks for a request. Each filter gives a reason, or nothing if the GPU passes.

local gpus = require("cudev.machine.gpus")
local health = require("cudev.machine.health")
local holders = require("cudev.lease.holders")
local idle = require("cudev.machine.idle")
local shares = require("cudev.pick.shares")
local units = require("cudev.util.units")

local size = units.format_size
local filters = {}

---@alias cudev.Filter fun(gpu: cudev.Gpu, terms: cudev.Terms): string?

---@param set cudev.GpuSet?
---@param gpu cudev.Gpu
---@return boolean listed A slice is listed with its parent.
function filters.is_listed(set, gpu)
  if not set then
    return false
  end
  for _, prefix in ipairs(set.prefixes) do
    for _, uuid in ipairs({ gpu.uuid, gpu.parent }) do
      if uuid:lower():sub(1, #prefix) == prefix then
        return true
      end
    end
    if prefix == (gpus.old_mig_name(gpu) or ""):lower() then
      return true
    end
  end
  return set.indexes[gpu.index] == true
end

---@param where cudev.Where?
---@param gpu cudev.Gpu
---@param is_fixed boolean Which of the two kinds of condition to test.
---@param whose string
---@return string?
local function fails(where, gpu, is_fixed, whose)
  if not where or where.is_fixed ~= is_fixed then
    return nil
  end
  local holds, unknown = where.test(gpu)
  if holds then
    return nil
  elseif unknown then
    return ("fails %swhere: %s is unknown"):format(whose, unknown)
  end
  return ("fails %swhere: %s"):format(whose, where.text)
end

---@param gpu cudev.Gpu
---@param terms cudev.Terms
---@param is_fixed boolean
---@return string?
local function conditions(gpu, terms, is_fixed)
  return fails(terms.site.where, gpu, is_fixed, "the site's ") or fails(terms.where, gpu, is_fixed, "")
end

---@type cudev.Filter
local function unusable(gpu, terms)
  if gpu.mig and gpu.mig[1] then
    return "split into MIG slices, which are offered instead"
  elseif gpu.mig then
    return "MIG is on, with no slices"
  elseif not gpu.uuid then
    return "its UUID is unknown"
  elseif gpu.slice and terms.count ~= 1 then
    return "a MIG slice goes only to a request for one GPU"
  elseif gpu.compute_mode == "prohibited" then
    return "its compute mode is prohibited"
  elseif terms.is_movable and (gpu.compute_mode == "exclusive_process" or gpus.has_mps_server(gpu)) then
    return "no job can be paused in exclusive-process mode, or under MPS"
  end
end

---@param gpu cudev.Gpu
---@return string
local function full_name(gpu)
  if gpu.parent_name then
    return gpu.parent_name .. " MIG " .. gpu.name
  end
  return gpu.name
end

---@type cudev.Filter
local function unwanted(gpu, terms)
  if filters.is_listed(terms.site.exclude, gpu) then
    return "excluded by the site's exclude"
  elseif filters.is_listed(terms.exclude, gpu) then
    return "excluded"
  elseif terms.gpus and not filters.is_listed(terms.gpus, gpu) then
    return "not among the GPUs " .. terms.gpus.text
  elseif terms.name and not full_name(gpu):lower():find(terms.name:lower(), 1, true) then
    return ('its name has no "%s"'):format(terms.name)
  end
end

---@type cudev.Filter
local function too_old(gpu, terms)
  if terms.min_cc and (gpu.sm or 0) < terms.min_cc then
    local needed = units.format_capability(terms.min_cc)
    return ("compute capability %s, needs %s"):format(gpu.compute_capability or "unknown", needed)
  end
end

---@type cudev.Filter
local function too_small(gpu, terms)
  local needed, whole = terms.min_free or 0, gpus.capacity(gpu)
  if terms.share then
    needed = math.max(needed, terms.share.bytes or 0)
  end
  if (needed > 0 or terms.share) and not gpu.memory_free then
    return "its free memory is unknown (the driver gives no figure)"
  elseif whole and whole < needed then
    return ("%s free of %s, needs %s"):format(size(gpu.memory_free), size(gpu.memory_total or whole), size(needed))
  elseif terms.least_cap and shares.asked(gpu, terms.share) < terms.least_cap then
    return shares.too_small_a_cap(shares.asked(gpu, terms.share), terms)
  end
end

---@type cudev.Filter
local function load_unknown(gpu, terms)
  if terms.max_util and not gpu.utilization then
    return "its utilization is unknown"
  end
end

---What no wait can cure.
---@type cudev.Filter
function filters.lasting(gpu, terms)
  ---@type cudev.Filter[]
  local in_order = { health.out_of_service, unusable, unwanted, too_old, too_small, load_unknown }
  for _, filter in ipairs(in_order) do
    local reason = filter(gpu, terms)
    if reason then
      return reason
    end
  end
  return conditions(gpu, terms, true)
end

---@type cudev.Filter
local function short_of_memory(gpu, terms)
  local needed = shares.needed(gpu, terms)
  if needed == 0 or gpu.memory_available >= needed then
    return nil
  elseif gpu.memory_available ~= gpu.memory_free then
    return ("%s free after promises, needs %s"):format(size(gpu.memory_available), size(needed))
  end
  return ("%s free, needs %s"):format(size(gpu.memory_available), size(needed))
end

---@type cudev.Filter
local function in_use(gpu, terms)
  local occupant, flags = idle.occupant(gpu, terms)
  if not occupant then
    return nil
  end
  local sharing = "--share"
  if terms.idle or terms.idle_for then
    sharing = "--share in place of --idle"
  end
  if flags then
    return ("%s; %s or %s would allow it"):format(occupant, flags, sharing)
  end
  return ("%s; %s would allow it"):format(occupant, sharing)
end

---@type cudev.Filter
function filters.not_idle(gpu, terms)
  if gpu.leases[1] then
    return "shared by " .. holders.describe(gpu.leases[1])
  elseif not gpu.processes and not gpus.memory_used(gpu) then
    return "whether it is idle is unknown"
  end
  return idle.locked_out(gpu, terms) or in_use(gpu, terms)
end

---@type cudev.Filter
local function occupied(gpu, terms)
  if terms.idle or terms.idle_for then
    return filters.not_idle(gpu, terms)
  elseif gpus.admits_one_process(gpu) then
    return idle.locked_out(gpu, terms)
  elseif terms.kind ~= "pick" and not terms.share and not terms.nested then
    -- Inside a lease, what runs on its GPUs is for the holder to manage.
    return in_use(gpu, terms)
  end
end

---@type cudev.Filter
local function too_busy(gpu, terms)
  if terms.max_util and gpu.utilization > terms.max_util then
    return ("%g%% utilization, needs at most %g%%"):format(gpu.utilization, terms.max_util)
  end
end

---What its present load keeps a request from. The GPU has passed `lasting`.
---@type cudev.Filter
function filters.transient(gpu, terms)
  local lacks = {}
  for _, filter in ipairs({ short_of_memory, too_busy, occupied }) do
    lacks[#lacks + 1] = filter(gpu, terms)
  end
  if lacks[1] then
    return table.concat(lacks, "; ")
  end
  return conditions(gpu, terms, false)
end

return filters
