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
  if not found[1] then
    return nil
  end
  return tables.map(
    found,
    function(socket) return { cpus = ranges.format(socket.cpus), cores = tables.count_keys(socket.cores) } end
  )
end

---The kernel answers at once what costs NVML 16 ms a GPU.
---@param pci string
---@return string? list
function cpus.near(pci) return files.first_line("/sys/bus/pci/devices/" .. pci .. "/local_cpulist") end

---@param pci string
---@return integer? node
function cpus.node_of(pci)
  local line = files.first_line("/sys/bus/pci/devices/" .. pci .. "/numa_node") or ""
  return math.tointeger(tonumber(line:match("^%d+$")))
end

---With a Grace CPU the driver lists that CPU's node, and then those that GPUs' memory makes, as in 1,18-33. A run such
---as 0-1 means that no node is nearest.
---@param nodes integer[] Those that the driver calls near a GPU, rising.
---@return integer? node
function cpus.home_node(nodes)
  if nodes[1] and nodes[2] ~= nodes[1] + 1 then
    return nodes[1]
  end
end

return cpus
