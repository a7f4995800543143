-- Describes a machine to the fake driver libraries, and runs cudev against it.

local helper = require("spec.support.helper")
local json = require("dkjson")

local GiB = 1 << 30
local fake = { HANG = -1, DIE = -2, NOT_SUPPORTED = 3, NO_PERMISSION = 4, NOT_LOADED = 9, LOST = 15, MISMATCH = 18 }

local Driver = {}
Driver.__index = Driver

function fake.uuid(index) return (("GPU-xxxx-xx-xx-xx-xxxxxx"):gsub("x", ("%02x"):format(0xa0 + index))) end

function fake.slice(index, position) return 1000 * (index + 1) + position end

function fake.slice_uuid(position) return (fake.uuid(0x20 + position):gsub("GPU", "MIG")) end

---Starts a process with that name, which looks as if it used a GPU even from inside a container.
function fake.process(name)
  local folder = helper.folder() .. "/dev/nvidia"
  helper.run({ "sh", "-c", 'mkdir -p "$0" && cp /bin/sleep "$0/$1"', folder, name })
  local child = helper.start({ folder .. "/" .. name, "120" })
  helper.await(function() return (helper.read(("/proc/%d/maps"):format(child.pid)) or ""):find("/dev/nvidia") end)
  return child
end

function fake.pci(index) return ("0000FAFA:%02X:00.0"):format(0x10 + index) end

---A later line for the same call wins. `device` is nil for a call about the whole system.
function Driver:set(device, call, status, ...)
  local file <close> = assert(io.open(self.path, "a"))
  file:write(self.condition or "", ("%d %s %d %s\n"):format(device or -1, call, status, table.concat({ ... }, " ")))
  return self
end

---What is set through the result holds only for a process that was shown this GPU or slice alone.
function Driver:seeing(uuid)
  return setmetatable({ condition = ("?CUDA_VISIBLE_DEVICES=%s "):format(uuid) }, { __index = self })
end

---What is set through the result holds only for so many calls. A driver has one such line at most.
function Driver:at_first(calls) return setmetatable({ condition = ("#%d "):format(calls) }, { __index = self }) end

function Driver:memory(device, total, free, used)
  self:set(device, "nvmlDeviceGetMemoryInfo", 0, total, free, used)
  return self:set(device, "nvmlDeviceGetMemoryInfo_v2", 0, total, free, used)
end

---`list` is pid, memory, pid, memory...
function Driver:processes(device, kind, list, grows)
  for _, version in ipairs({ "_v2", "_v3" }) do
    self:set(
      device,
      "nvmlDeviceGet" .. kind .. "RunningProcesses" .. version,
      0,
      24,
      grows and 1 or 0,
      #list // 2,
      table.unpack(list)
    )
  end
  return self
end

---Splits a GPU. Each of `slices` is { GPU instance, compute instance }, and has 40 GiB; slice s is device
---`fake.slice(index, s)`.
function Driver:mig(index, slices)
  self:set(index, "nvmlDeviceGetMigMode", 0, 1, 1):set(index, "nvmlDeviceGetMaxMigDeviceCount", 0, 7)
  for position, ids in ipairs(slices) do
    local device = fake.slice(index, position - 1)
    self:set(index, "nvmlDeviceGetMigDeviceHandleByIndex/" .. position - 1, 0, device + 1)
    self:set(device, "nvmlDeviceGetUUID", 0, fake.slice_uuid(position - 1))
    self:set(device, "nvmlDeviceGetName", 0, "NVIDIA H100 MIG 3g.40gb")
    self:set(device, "nvmlDeviceGetGpuInstanceId", 0, ids[1]):set(device, "nvmlDeviceGetComputeInstanceId", 0, ids[2])
    self:memory(device, 40 * GiB, 40 * GiB, 0):processes(device, "Compute", {})
  end
  return self
end

---An integrated GPU, as NVML shows it: with no memory figure.
function Driver:integrated(index, name, capability)
  self
    :set(index, "nvmlDeviceGetMemoryInfo", fake.NOT_SUPPORTED)
    :set(index, "nvmlDeviceGetMemoryInfo_v2", fake.NOT_SUPPORTED)
  return self:set(index, "nvmlDeviceGetName", 0, name):set(index, "nvmlDeviceGetCudaComputeCapability", 0, capability)
end

---Links from `first` on lead to that GPU, or to an NVSwitch.
function Driver:nvlinks(device, first, count, other)
  for link = first, first + count - 1 do
    self:set(device, "nvmlDeviceGetNvLinkState/" .. link, 0, 1)
    self:set(device, "nvmlDeviceGetNvLinkRemoteDeviceType/" .. link, 0, other and 0 or 2)
    self:set(device, "nvmlDeviceGetNvLinkRemotePciInfo_v2/" .. link, 0, fake.pci(other or 99))
  end
  return self
end

---CUDA lists these GPUs, in this order.
function Driver:cuda(indexes)
  self:set(nil, "cuInit", 0):set(nil, "cuDeviceGetCount", 0, #indexes)
  for position, index in ipairs(indexes) do
    local ordinal = position - 1
    self:set(ordinal, "cuDeviceGetName", 0, "Fake " .. index):set(ordinal, "cuDeviceGetPCIBusId", 0, fake.pci(index))
    self:set(ordinal, "cuDeviceGetUuid", 0, 0xa0 + index):set(ordinal, "cuDeviceGetUuid_v2", 0, 0xa0 + index)
    self:set(ordinal, "cuDeviceTotalMem_v2", 0, 80 * GiB)
    for attribute, value in pairs({ [16] = 132, [20] = 0, [75] = 99, [76] = 0 }) do
      self:set(ordinal, "cuDeviceGetAttribute/" .. attribute, 0, value)
    end
  end
  return self
end

local function add_gpu(driver, index, count)
  driver:set(nil, "nvmlDeviceGetHandleByIndex_v2/" .. index, 0, index + 1)
  driver:set(nil, "nvmlDeviceGetHandleByUUID/" .. fake.uuid(index), 0, index + 1)
  for call, values in pairs({
    UUID = fake.uuid(index),
    Name = "NVIDIA H100",
    PciInfo_v3 = fake.pci(index),
    MinorNumber = count - 1 - index,
    CudaComputeCapability = "9 0",
    NumGpuCores = 132 * 128,
    ComputeMode = 0,
    UtilizationRates = 10 * index,
    Temperature = 40 + index,
    TemperatureV = 40 + index,
    PowerUsage = 61500,
    DisplayActive = 0,
    TotalEccErrors = 0,
    RemappedRows = "0 0 0 0",
    CurrentClocksEventReasons = 1,
    CurrentClocksThrottleReasons = 1,
    CpuAffinity = "0xf0 0x3",
    MemoryAffinity = 2,
  }) do
    driver:set(index, "nvmlDeviceGet" .. call, 0, values)
  end
  driver:memory(index, 80 * GiB, 79 * GiB, 0):processes(index, "Compute", {}):processes(index, "Graphics", {})
  for other = 0, count - 1 do
    driver:set(index, "nvmlDeviceGetTopologyCommonAncestor/" .. other + 1, 0, other // 2 == index // 2 and 10 or 50)
  end
end

---So many idle H100s. `age` is "usual", "old", "new", or "bare" for a machine with no NVML.
function fake.driver(count, age)
  local driver = setmetatable({ path = helper.write("", "driver") }, Driver)
  local folders = ("%s/fake/%s:%s/fake/bare:"):format(helper.build, age or "usual", helper.build)
  driver.env = { FAKE_DRIVER = driver.path, LD_LIBRARY_PATH = folders .. (os.getenv("LD_LIBRARY_PATH") or "") }
  driver:set(nil, "nvmlInit_v2", 0):set(nil, "nvmlShutdown", 0):set(nil, "nvmlDeviceGetCount_v2", 0, count)
  driver:set(nil, "nvmlSystemGetDriverVersion", 0, "580.65.06"):set(nil, "cuDriverGetVersion", 0, 99000)
  driver:set(nil, "nvmlSystemGetCudaDriverVersion_v2", 0, 13000):set(nil, "nvmlSystemGetCudaDriverVersion", 0, 13000)
  for index = 0, count - 1 do
    add_gpu(driver, index, count)
  end
  return driver:set(nil, "cuInit", 100)
end

---A machine whose driver is not loaded, whatever this one has.
function fake.no_driver() return fake.driver(0):set(nil, "nvmlInit_v2", fake.NOT_LOADED):set(nil, "cuInit", 34) end

function Driver:options(env) return { env = require("cudev.util.tables").merge(self.env, env or {}) } end

function Driver:cudev(args, env) return helper.cudev(args, self:options(env)) end

function Driver:lua(code, env) return helper.lua(code, self:options(env)) end

function Driver:snapshot()
  local result = self:cudev({ "snapshot" })
  assert(result.status == 0, result.stderr)
  return (json.decode(result.stdout))
end

function Driver:log() return helper.read(self.path .. ".log") or "" end

return fake
