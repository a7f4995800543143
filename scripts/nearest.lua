-- A policy: the GPU nearest to a PCI device, such as a network card or a capture board.
--   NEAR=0000:3b:00.0 cudev pick --policy scripts/nearest.lua
-- It counts the bridges that the two have above them in common. Where sysfs has no such devices, as for a replayed
-- machine, nearer bus numbers stand in: a bridge numbers the buses below it in one run.

local cudev = require("cudev")

local target = assert(cudev.pci.parse(os.getenv("NEAR") or error("set NEAR to a PCI location", 0)))

---@param location cudev.PciLocation
---@return string[] bridges From the root down; empty if sysfs does not have it.
local function path_to(location)
  local name = ("%04x:%02x:%02x.%x"):format(location.domain or 0, location.bus, location.device, location.func or 0)
  local bridges = {}
  if cudev.backend() == "replay" then
    return bridges
  end
  local link <close> = assert(io.popen("readlink /sys/bus/pci/devices/" .. name))
  for bridge in (link:read("l") or ""):gmatch("[^/]*:[^/]*") do
    bridges[#bridges + 1] = bridge
  end
  return bridges
end

local target_path = path_to(target)

---@type cudev.Policy
return {
  needs = {},
  score = function(gpu)
    local location = gpu.pci and cudev.pci.parse(gpu.pci)
    if not location then
      return nil
    end
    local path, shared = path_to(location), 0
    while path[shared + 1] and path[shared + 1] == target_path[shared + 1] do
      shared = shared + 1
    end
    local buses_apart = 256
    if (location.domain or 0) == (target.domain or 0) then
      buses_apart = math.abs(location.bus - target.bus)
    end
    return 1000 * shared - buses_apart
  end,
}
