-- A GPU's memory as leases divide it: what a request needs, what is left to promise, and which leases are in its way.

local gpus = require("cudev.machine.gpus")
local holders = require("cudev.lease.holders")
local share_bytes = require("cudev.schedule.shares").bytes
local tables = require("cudev.util.tables")
local units = require("cudev.util.units")

local shares = {}

---@param gpu cudev.Gpu
---@param share cudev.Share?
---@return integer asked 0 for no share, or if the GPU's memory is unknown.
---@return integer least What will do.
local function bytes_of(gpu, share) return share_bytes(share, gpus.capacity(gpu)) end

---@param gpu cudev.Gpu
---@param share cudev.Share
---@return integer bytes
function shares.asked(gpu, share) return (bytes_of(gpu, share)) end

---@param bytes integer
---@param terms cudev.Terms
---@return string reason
function shares.too_small_a_cap(bytes, terms)
  local size = units.format_size
  local reason = ("a cap of %s cannot hold a CUDA context; the least is %s"):format(size(bytes), size(terms.least_cap))
  if terms.site.enforce then
    return reason .. ", and the site's rules make every share a cap"
  end
  return reason
end

---@param gpu cudev.Gpu
---@return integer bytes What no lease has been promised.
local function unpromised(gpu)
  local left = gpus.capacity(gpu) or 0
  for _, lease in ipairs(gpu.leases) do
    left = left - (lease.share or 0)
  end
  return math.max(left, 0)
end

---@param gpu cudev.Gpu
---@return integer bytes The most that can be promised now.
function shares.room(gpu) return math.min(gpu.memory_available or 0, unpromised(gpu)) end

---@param gpu cudev.Gpu One that fits.
---@param share cudev.Share
---@return integer bytes
function shares.promise(gpu, share) return math.min(bytes_of(gpu, share), shares.room(gpu)) end

---@param gpu cudev.Gpu
---@param terms cudev.Terms
---@return integer bytes The least that must be available.
function shares.needed(gpu, terms)
  local _, least = bytes_of(gpu, terms.share)
  return math.max(terms.min_free or 0, least)
end

---@param gpu cudev.Gpu
---@param terms cudev.Terms
---@return boolean? needs Whether even a share there cannot start beside another lease.
function shares.needs_it_alone(gpu, terms) return gpus.admits_one_process(gpu) or terms.verify end

---What leases alone keep a request from, which can be told without asking the driver again.
---@param gpu cudev.Gpu
---@param terms cudev.Terms
---@return string? reason
function shares.conflict(gpu, terms)
  local wants_it_whole = terms.kind ~= "pick" and not terms.share
  for _, lease in ipairs(gpu.leases) do
    if not lease.share then
      return "leased to " .. holders.describe(lease)
    elseif wants_it_whole or gpus.admits_one_process(gpu) then
      return "shared by " .. holders.describe(lease)
    elseif terms.verify then
      return "cannot be verified while it is shared by " .. holders.describe(lease)
    end
  end
  local _, least = bytes_of(gpu, terms.share)
  if gpu.leases[1] and unpromised(gpu) < least then
    local size = units.format_size
    return ("%s not promised to others, needs %s"):format(size(unpromised(gpu)), size(least))
  end
end

---@param gpu cudev.Gpu
---@param staying cudev.Process[]
---@return cudev.Gpu emptied As it would be with all its other jobs gone.
function shares.emptied(gpu, staying)
  local emptied = tables.merge(gpu, { processes = staying, leases = {} })
  local capacity, used = gpus.capacity(gpu), gpus.memory_listed(emptied)
  if capacity then
    emptied.memory_used, emptied.memory_free, emptied.memory_available = used, capacity - used, capacity - used
  end
  if gpu.utilization then
    emptied.utilization = 0
  end
  return emptied
end

return shares
