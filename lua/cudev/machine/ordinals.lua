-- Which GPUs another program is sure to find under their numbers in PCI order.

local files = require("cudev.util.files")
local gpus = require("cudev.machine.gpus")
local tables = require("cudev.util.tables")

local ordinals = {}

---A program works through MPS if it finds the control daemon's socket.
---@param environment table<string, string>?
---@return boolean
local function reaches_mps(environment)
  local folder = os.getenv("CUDA_MPS_PIPE_DIRECTORY")
  if environment then
    folder = environment.CUDA_MPS_PIPE_DIRECTORY
  end
  return files.exists((folder or "/tmp/nvidia-mps") .. "/control")
end

---Its clients number the GPUs as the server does, which goes by the variables that it was started with.
---@param sorted cudev.Gpu[] All of them, in PCI order.
---@return boolean
local function does_mps_keep_numbers(sorted)
  local server = tables.find(sorted[1].processes or {}, gpus.is_mps_server)
  local file <close> = server and io.open(("/proc/%d/environ"):format(server.pid))
  local settings = file and file:read("a")
  if not settings or settings == "" then
    return false
  end
  local function variable(name) return ("\0" .. settings):match("\0" .. name .. "=([^\0]*)") end
  local numbers, is_pci_order = {}, variable("CUDA_DEVICE_ORDER") == "PCI_BUS_ID"
  for position, gpu in ipairs(sorted) do
    numbers[position] = position - 1
    if not gpus.has_mps_server(gpu) or (gpu.name ~= sorted[1].name and not is_pci_order) then
      return false
    end
  end
  local shown = variable("CUDA_VISIBLE_DEVICES")
  return shown == nil or shown == table.concat(numbers, ",")
end

---@param chosen cudev.Gpu[]
---@param sorted cudev.Gpu[]
---@param environment table<string, string>?
---@return boolean
local function may_mps_renumber(chosen, sorted, environment)
  if not tables.find(sorted, gpus.has_mps_server) then
    return false
  elseif require("cudev.machine.replay").machine then -- its processes are not this machine's
    return tables.find(chosen, gpus.has_mps_server) ~= nil
  elseif not tables.find(chosen, gpus.has_mps_server) and not reaches_mps(environment) then
    return false
  end
  return not does_mps_keep_numbers(sorted)
end

---CUDA may count a GPU that is lost, or split by MIG, as none or as several, which moves only those after it.
---@param chosen cudev.Gpu[]
---@param snapshot cudev.Snapshot
---@param environment table<string, string>? The program's; by default, this process's.
---@return integer[]? numbers nil unless all are sure.
function ordinals.of(chosen, snapshot, environment)
  local sorted, sure, numbers = gpus.in_pci_order(snapshot), {}, {}
  for position, gpu in ipairs(sorted) do
    if not gpus.is_device(gpu) then
      break
    end
    sure[gpu.uuid] = position - 1
  end
  for position, gpu in ipairs(chosen) do
    if not sure[gpu.uuid] then
      return nil
    end
    numbers[position] = sure[gpu.uuid]
  end
  if may_mps_renumber(chosen, sorted, environment) then
    return nil
  end
  return numbers
end

return ordinals
