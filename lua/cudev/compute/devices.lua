-- Questions about all of CUDA's devices at once.

local core = require("cudev.core")
local failure = require("cudev.util.failure")
local options = require("cudev.util.options")
local units = require("cudev.util.units")

local devices = {}

---@return integer count 0 with no driver or GPU.
function devices.count() return core.start_devices() or 0 end

---@param device cudev.Device
---@param least integer
---@return boolean
local function has_capability(device, least)
  local traits = device:arch_traits()
  return traits ~= nil and traits.compute_capability >= least
end

---@param given { min_cc: string|number? }?
---@return cudev.Device[]
function devices.list(given)
  local min_cc, list = options.read(given, { min_cc = units.capability }).min_cc, {}
  for ordinal = 0, devices.count() - 1 do
    local device = assert(core.device(ordinal))
    if not min_cc or has_capability(device, min_cc) then
      table.insert(list, device)
    end
  end
  return list
end

---@return { num_devices: integer, num_multiprocessors: integer[], num_threads_per_multiprocessor: integer[] }
function devices.properties()
  local properties = { num_devices = devices.count(), num_multiprocessors = {}, num_threads_per_multiprocessor = {} }
  for i, device in ipairs(devices.list()) do
    properties.num_multiprocessors[i] = device:attr("multiprocessor_count")
    properties.num_threads_per_multiprocessor[i] = device:attr("max_threads_per_multiprocessor")
  end
  return properties
end

---@param arch string|number Such as "sm_90", "sm_90a" or 9.0.
---@return table<string, integer|boolean>
function devices.arch_traits(arch)
  local sm, cause = units.capability(arch)
  if not sm then
    failure.raise("USAGE", "bad architecture: %s", cause)
  end
  local unknown = ("there are no traits for %s; dev:arch_traits() asks a chip itself"):format(arch)
  return failure.check(core.arch_traits(sm --[[@as integer]], tostring(arch):find("a$") ~= nil), unknown, "UNSUPPORTED")
end

return devices
