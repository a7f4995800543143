-- The host's CPUs, as sysfs describes them.

local files = require("cudev.util.files")
local ranges = require("cudev.util.ranges")
local tables = require("cudev.util.tables")

local cpus = {}

---@param root string? Stands in for /sys/devices/system/cpu.
---@return { cpus: string, cores: integer }[]? sockets In the order of their first CPUs, which is Slurm's.
function cpus.sockets(root)
  root = root or "/sys/devices/system/cpu"
  local by_package, found = {}, {}
  for _, cpu in ipairs(ranges.parse(files.first_line(root .. "/online") or "") or {}) do
    local folder = ("%s/cpu%d/topology/"):format(root, cpu)
    local id, siblings =
      files.first_line(folder .. "physical_package_id"), files.first_line(folder .. "thread_siblings_list")
    if not (id and siblings) then
      return nil
    elseif not by_package[id] then
      by_package[id] = { cpus = {}, cores = {} }
      found[#found + 1] = by_package[id]
    end
    table.insert(by_package[id].cpus, cpu)
    by_package[id].cores[siblings] = true
  end
  return found[1]
    and tables.map(
      found,
      function(socket) return { cpus = ranges.format(socket.cpus), cores = tables.count_keys(socket.cores) } end
    )
end

---The kernel answers at once what costs NVML 16 ms a GPU.
---@param pci string
---@return string? list
function cpus.near(pci) return files.first_line("/sys/bus/pci/devices/" .. pci .. "/local_cpulist") end

return cpus
