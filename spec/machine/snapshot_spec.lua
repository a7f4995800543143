local fake = require("spec.support.fake")
local helper = require("spec.support.helper")
local machines = require("spec.support.machines")

local GiB = 1 << 30
local has_kernels = require("cudev").runtime_version() > 0

describe("a snapshot from NVML", function()
  it("has every reading, and replays as it was taken", function()
    local driver =
      fake.driver(2):processes(1, "Compute", { 999999, GiB }):processes(1, "Graphics", { 999999, GiB, 999998, 5 })
    local taken = driver:snapshot()
    assert.same({
      index = 1,
      uuid = fake.uuid(1),
      name = "NVIDIA H100",
      pci = "fafa:11:00.0",
      minor = 0,
      compute_capability = "9.0",
      multiprocessors = 132,
      compute_mode = "default",
      memory_total = 80 * GiB,
      memory_free = 79 * GiB,
      memory_used = 0,
      utilization = 10,
      temperature = 41,
      power = 61.5,
      display = false,
      ecc_errors = 0,
      remap_pending = false,
      remap_failed = false,
      hardware_slowdown = false,
      numa_node = 1,
      cpus = "4-7,64-65",
      processes = {
        { pid = 999999, type = "compute", graphics = true, memory = GiB },
        { pid = 999998, type = "graphics", memory = 5 },
      },
    }, taken.gpus[2])
    assert.same(
      { "580.65.06", 13000, { { "X", "PIX" }, { "PIX", "X" } } },
      { taken.driver_version, taken.cuda_driver_version, taken.links }
    )
    local text = driver:cudev({ "snapshot" }).stdout
    assert.equal(text, helper.cudev({ "snapshot", "--machine", helper.write(text) }).stdout)
  end)

  it("never starts CUDA, so workers forked after a pick can", function()
    local driver = fake.driver(2):cuda({ 0, 1 })
    local result = driver:lua([[
      local native = require("support.native")
      assert(cudev.snapshot() and cudev.pick() and cudev.acquire())
      assert(not io.open(os.getenv("FAKE_DRIVER") .. ".log"):read("a"):find("cuInit"))
      local pid = native.fork()
      if pid == 0 then require("cudev.core").system.exit(cudev.device_count()) end
      print((native.wait(pid, true)))]])
    assert.equal("2\n", result.stdout, result.stderr)
  end)

  it("skips the slow calls that a pick does not need, and makes those that it does", function()
    local driver = fake.driver(2)
    assert.equal(fake.uuid(0) .. "\n", driver:cudev({ "pick" }).stdout)
    for _, slow in ipairs({ "Affinity", "Utilization", "Power", "EccErrors 1", "NvLink", "Processes" }) do
      assert.is_nil(driver:log():find(slow), slow)
    end
    assert.equal(fake.uuid(1) .. "\n", driver:cudev({ "pick", "--where", "temperature > 40" }).stdout)
    assert.is_nil(driver:log():find("Power"))
    local policy = helper.write("return { score = function(gpu) return gpu.utilization + gpu.power + #gpu.cpus end }")
    assert.equal(fake.uuid(1) .. "\n", driver:cudev({ "pick", "--policy", policy }).stdout)
  end)

  for _, age in ipairs({ "old", "new" }) do
    it("takes the newest calls that an " .. age .. " driver has", function()
      local gpu = fake.driver(1, age):processes(0, "Compute", { 999999, 7 }):snapshot().gpus[1]
      assert.same(
        { 79 * GiB, age == "old" and GiB or 0, 40, false },
        { gpu.memory_free, gpu.memory_used, gpu.temperature, gpu.hardware_slowdown }
      )
      assert.same({ { pid = 999999, type = "compute", memory = 7 } }, gpu.processes)
      assert.equal(age == "new" and 132 or nil, gpu.multiprocessors)
    end)
  end

  it("avoids the process list that early 535 drivers lay out differently", function()
    local driver = fake.driver(1):processes(0, "Compute", { 999998, 1, 999999, 2 })
    driver:set(nil, "nvmlSystemGetDriverVersion", 0, "535.54.03")
    driver:set(0, "nvmlDeviceGetComputeRunningProcesses_v3", 0, 32, 0, 2, 999998, 1, 999999, 2)
    assert.same({ pid = 999999, type = "compute", memory = 2 }, driver:snapshot().gpus[1].processes[2])
  end)

  it("goes by NVML's own version for that, since under WSL2 the driver's is Windows's", function()
    local driver = fake.driver(1):processes(0, "Compute", { 999998, 1, 999999, 2 })
    driver:set(nil, "nvmlSystemGetDriverVersion", 0, "536.23"):set(nil, "nvmlSystemGetNVMLVersion", 0, "12.535.54.03")
    driver:set(0, "nvmlDeviceGetComputeRunningProcesses_v3", 0, 32, 0, 2, 999998, 1, 999999, 2)
    assert.same({ pid = 999999, type = "compute", memory = 2 }, driver:snapshot().gpus[1].processes[2])
  end)

  it("takes a Grace CPU's node for the nearest, and none of a run of nodes", function()
    local driver = fake.driver(2):set(0, "nvmlDeviceGetMemoryAffinity", 0, 0x3fffc0002)
    local gpus = driver:set(1, "nvmlDeviceGetMemoryAffinity", 0, 3):snapshot().gpus
    assert.same({ 1 }, { gpus[1].numa_node, gpus[2].numa_node })
  end)

  it("follows a process list that grows between calls", function()
    local list = {}
    for i = 1, 600 do
      list[i] = 5000000 + i
    end
    assert.equal(300, #fake.driver(1):processes(0, "Compute", list, true):snapshot().gpus[1].processes)
  end)

  it("leaves unsupported readings and sentinels unknown, and still picks the GPU", function()
    local driver = fake.driver(1):processes(0, "Compute", { 999999, "0xffffffffffffffff" })
    driver:set(0, "nvmlDeviceGetUtilizationRates", fake.NOT_SUPPORTED):set(0, "nvmlDeviceGetPowerUsage", 0, 0xffffffff)
    driver:set(0, "nvmlDeviceGetTotalEccErrors", 0, "0xffffffffffffffff"):set(0, "nvmlDeviceGetNumGpuCores", 999)
    local gpu = driver:snapshot().gpus[1]
    assert.same(
      {},
      { gpu.utilization, gpu.power, gpu.ecc_errors, gpu.multiprocessors, gpu.processes[1].memory, gpu.error }
    )
    assert.equal(0, driver:cudev({ "pick" }).status)
    assert.matches("utilization is unknown", driver:cudev({ "pick", "--max-util", "50" }).stderr)
  end)

  it("picks a GPU with no memory figure, unless asked about memory", function()
    local driver = fake.driver(1):set(0, "nvmlDeviceGetMemoryInfo", 3):set(0, "nvmlDeviceGetMemoryInfo_v2", 3)
    assert.equal(0, driver:cudev({ "run", "--", "true" }).status)
    assert.matches("free memory is unknown", driver:cudev({ "pick", "--min-free", "1G" }).stderr)
  end)

  it("never picks a prohibited GPU, or an exclusive one in use", function()
    local driver = fake.driver(3):set(0, "nvmlDeviceGetComputeMode", 0, 2):set(1, "nvmlDeviceGetComputeMode", 0, 3)
    local result = driver
      :set(2, "nvmlDeviceGetComputeMode", 0, 3)
      :processes(1, "Compute", { 999999, 1 })
      :cudev({ "pick", "--explain" })
    assert.equal(fake.uuid(2) .. "\n", result.stdout)
    assert.matches("GPU 0 .*prohibited.*GPU 1 .*exclusive%-process mode and in use", result.stderr)
  end)

  it("offers the slices of a MIG parent that answers no permission", function()
    local driver = fake.driver(1):set(0, "nvmlDeviceGetMigMode", 0, 1, 1):set(0, "nvmlDeviceGetMaxMigDeviceCount", 0, 7)
    for _, call in ipairs({ "MemoryInfo", "MemoryInfo_v2", "ComputeRunningProcesses_v3" }) do
      driver:set(0, "nvmlDeviceGet" .. call, fake.NO_PERMISSION)
    end
    driver:set(0, "nvmlDeviceGetMigDeviceHandleByIndex/2", 0, 1003):memory(1002, 40 * GiB, 39 * GiB, GiB // 2)
    driver:set(1002, "nvmlDeviceGetUUID", 0, "MIG-9f3e"):set(1002, "nvmlDeviceGetName", 0, "NVIDIA H100 MIG 3g.40gb")
    driver:set(1002, "nvmlDeviceGetAttributes_v2", 0, 42)
    assert.same({
      {
        uuid = "MIG-9f3e",
        name = "3g.40gb",
        multiprocessors = 42,
        memory_total = 40 * GiB,
        memory_free = 39 * GiB,
        memory_used = GiB // 2,
      },
    }, driver:snapshot().gpus[1].mig)
    assert.equal("MIG-9f3e\n", driver:cudev({ "run", "--", "printenv", "CUDA_VISIBLE_DEVICES" }).stdout)
  end)

  for _, age in ipairs({ "usual", "old" }) do
    it("counts links through a switch and takes the weaker side, on an " .. age .. " driver", function()
      local driver = fake
        .driver(4, age)
        :nvlinks(0, 0, 18)
        :nvlinks(1, 0, 12)
        :nvlinks(2, 0, 2, 3)
        :nvlinks(3, 4, 1, 2)
        :nvlinks(2, 2, 1, 0)
      assert.same({
        { "X", "NV12", "SYS", "SYS" },
        { "NV12", "X", "SYS", "SYS" },
        { "SYS", "SYS", "X", "NV1" },
        { "SYS", "SYS", "NV1", "X" },
      }, driver:snapshot().links)
    end)
  end

  it("reads a PCI domain above 0xffff", function()
    local driver = fake.driver(1):set(0, "nvmlDeviceGetPciInfo_v3", 0, "00010000:01:00.0")
    assert.equal("10000:01:00.0", driver:snapshot().gpus[1].pci)
  end)

  local in_host_namespace = require("cudev.core").system.pid_namespace() == 0xEFFFFFFC
  local with_host_pids = helper.needing("host-pids", in_host_namespace)
  with_host_pids("names a process and its user", function()
    local sleeper <close> = helper.start({ "sleep", "30" })
    local process = fake.driver(1):processes(0, "Compute", { sleeper.pid, 1 }):snapshot().gpus[1].processes[1]
    assert.same({ "sleep", helper.run({ "id", "-un" }).stdout }, { process.name, process.user .. "\n" })
  end)

  local container = { "unshare", "--pid", "--fork", "--mount-proc" }
  local in_container = helper.needing(
    "plain-build",
    not helper.sanitized,
    helper.needing("root", helper.run({ container, "true" }).status == 0)
  )
  in_container("guesses no name for a host's process id in a container", function()
    local result =
      helper.run({ container, helper.command, "snapshot" }, fake.driver(1):processes(0, "Compute", { 1, 9 }):options())
    assert.same(
      { { pid = 1, type = "compute", memory = 9 } },
      require("dkjson").decode(result.stdout).gpus[1].processes
    )
  end)
end)

describe("a sick driver", function()
  it("has a lost GPU listed and the others chosen, by UUID", function()
    local driver = fake.driver(3):set(nil, "nvmlDeviceGetHandleByIndex_v2/0", fake.LOST)
    driver:set(1, "nvmlDeviceGetMemoryInfo_v2", fake.LOST):set(1, "nvmlDeviceGetMemoryInfo", fake.LOST)
    assert.matches("0 .*GPU is lost\n1 .*GPU is lost\n2 +H100", driver:cudev({ "list" }).stdout)
    assert.equal(fake.uuid(2) .. "\n", driver:cudev({ "run", "--", "printenv", "CUDA_VISIBLE_DEVICES" }).stdout)
    assert.equal(
      "2\n",
      helper.cudev({ "pick", "--format", "index", "--machine", machines.file(driver:snapshot()) }).stdout
    )
  end)

  it("gives exit 3 and the cure when its versions differ", function()
    local result = fake.driver(1):set(nil, "nvmlInit_v2", fake.MISMATCH):cudev({ "pick" })
    assert.equal(3, result.status)
    assert.matches("different versions.*reboot", result.stderr)
  end)

  it("is given up on when a call never returns, which is named, and no record is left", function()
    local driver, ledger = fake.driver(2):set(1, "nvmlDeviceGetName", fake.HANG), helper.folder()
    for command, status in pairs({ pick = 3, list = 3, check = 3, run = 125 }) do
      local result = driver:cudev(
        { command, "--timeout", "0.2", command == "run" and "true" or nil },
        { CUDEV_LOCK_DIR = ledger }
      )
      assert.equal(status, result.status)
      assert.matches("did not answer nvmlDeviceGetName within 0.2 s", result.stderr)
    end
    assert.equal("", helper.run({ "ls", "-A", ledger }).stdout)
    assert.matches(
      "cuInit",
      fake.driver(1):set(nil, "cuInit", fake.HANG):cudev({ "pick", "--verify", "--timeout", "0.2" }).stderr
    )
  end)

  it("that is absent gives exit 3 and a hint, and the library still loads", function()
    local result = fake.no_driver():cudev({ "pick" })
    assert.same({ 3, "" }, { result.status, result.stdout })
    assert.matches("no NVIDIA driver.*%-%-machine", result.stderr)
    assert.equal(
      "0\tNO_DRIVER\n",
      fake.no_driver():lua("print(cudev.device_count(), (select(3, cudev.pick())))").stdout
    )
    assert.equal(3, fake.driver(0):cudev({ "pick" }).status)
  end)

  it("with no NVML has its snapshot taken from CUDA", function()
    local driver = fake.driver(0, helper.has_driver and "usual" or "bare"):set(nil, "nvmlInit_v2", 12):cuda({ 1 })
    local gpu = driver:snapshot().gpus[1]
    assert.same(
      { fake.uuid(1), "Fake 1", 132, 80 * GiB },
      { gpu.uuid, gpu.name, gpu.multiprocessors, gpu.memory_total, gpu.memory_free }
    )
    assert.equal(
      fake.uuid(1) .. "\n",
      driver:cudev({ "run", "printenv", "CUDA_VISIBLE_DEVICES" }, { CUDA_VISIBLE_DEVICES = "1" }).stdout
    )
  end)
end)

describe("numbering", function()
  it("asks CUDA what the visible set's integers mean only among mixed models", function()
    local driver = fake.driver(2):cuda({ 1 })
    assert.equal(fake.uuid(0) .. "\n", driver:cudev({ "pick" }, { CUDA_VISIBLE_DEVICES = "0" }).stdout)
    driver:set(1, "nvmlDeviceGetName", 0, "NVIDIA H200")
    for _, name in ipairs({ "CUDA_DEVICE_ORDER", "SLURM_JOB_ID" }) do
      assert.equal(
        fake.uuid(0) .. "\n",
        driver:cudev({ "pick" }, { CUDA_VISIBLE_DEVICES = "0", [name] = "PCI_BUS_ID" }).stdout
      )
    end
    assert.is_nil(driver:log():find("cuInit"))
    assert.equal(fake.uuid(1) .. "\n", driver:cudev({ "pick" }, { CUDA_VISIBLE_DEVICES = "0" }).stdout)
  end)

  it("counts from 0 the GPUs that a cgroup leaves", function()
    local driver = fake
      .driver(4)
      :set(nil, "nvmlDeviceGetHandleByIndex_v2/0", fake.NO_PERMISSION)
      :set(nil, "nvmlDeviceGetHandleByIndex_v2/1", 17)
    local job = { SLURM_JOB_ID = "7", CUDA_VISIBLE_DEVICES = "0,1" }
    assert.equal(fake.uuid(2) .. "," .. fake.uuid(3) .. "\n", driver:cudev({ "pick", "-n", "all" }, job).stdout)
    assert.equal("1\n", driver:cudev({ "run", "--gpus", "3", "printenv", "CUDA_VISIBLE_DEVICES" }, job).stdout)
    assert.equal(0, driver:cudev({ "pick", "-n", "2" }, { SLURM_JOB_ID = "7", SLURM_JOB_GPUS = "2,3" }).status)
  end)
end)

describe("cudev as a guest of CUDA", function()
  local it = helper.needing("kernels", has_kernels)
  local FAILED_LAUNCH = "local m = cudev.manager(0); print(select(3, m:zeros(4)), (select(3, m:scratch(1 << 20))))"

  it("makes a context on the GPU that it works on and on no other, and gives it back", function()
    local driver = fake.driver(4):cuda({ 0, 1, 2, 3 })
    assert.equal(
      0,
      driver:lua("cudev.device(0):attrs(); cudev.device(0):memory(); cudev.manager(3):zeros(4):sum()").status
    )
    local log, contexts = driver:log(), {}
    for line in log:gmatch("cuDevicePrimaryCtx[^\n]*") do
      contexts[#contexts + 1] = line
    end
    assert.same({ "cuDevicePrimaryCtxRetain 3", "cuDevicePrimaryCtxRelease_v2 3" }, contexts)
    assert.equal(select(2, log:gsub("cuCtxPush", "")), select(2, log:gsub("cuCtxPop", "")))
  end)

  it("passes over a GPU that gives a wrong answer, and check fails it", function()
    local driver = fake.driver(1):cuda({ 0 })
    for _, args in ipairs({ { "pick", "--verify" }, { "check" } }) do
      local result = driver:cudev(args)
      assert.equal(1, result.status)
      assert.matches("sum gave 0.0, not %d+", result.stderr)
    end
  end)

  -- cuda.h says of each that the process must start again, or that the error cannot be corrected.
  for _, result in ipairs({ 214, 220, 226, 700, 702, 710, 714, 715, 716, 717, 718, 719, 721, 810, 911 }) do
    it(("takes error %d for a fault, which lasts"):format(result), function()
      local output = fake.driver(1):cuda({ 0 }):set(nil, "cuLaunchKernel", result):lua(FAILED_LAUNCH).stdout
      assert.equal("DEVICE_FAULT\tDEVICE_FAULT\n", output)
    end)
  end

  it("goes on after a launch that is only refused", function()
    local OUT_OF_RESOURCES = 701
    local output = fake.driver(1):cuda({ 0 }):set(nil, "cuLaunchKernel", OUT_OF_RESOURCES):lua(FAILED_LAUNCH).stdout
    assert.equal("UNSUPPORTED\tnil\n", output)
  end)

  it("names both versions when the driver or the GPU is too old for the kernels, and still chooses", function()
    local driver = fake.driver(1):cuda({ 0 }):set(0, "cuDeviceGetAttribute/75", 0, 3)
    local code = "print(cudev.manager(0)); assert(cudev.pick())"
    assert.matches(
      "capability is 3.0, but the kernels were built for %d+.%d and newer\tUNSUPPORTED",
      driver:lua(code).stdout
    )
    local result = driver:set(nil, "cuDriverGetVersion", 0, 11040):lua(code)
    assert.matches("supports CUDA 11.4, but the kernels were built with CUDA %d+.%d+\tUNSUPPORTED", result.stdout)
    assert.equal(0, result.status)
  end)
end)

describe("the real driver", function()
  helper.needing("gpu", helper.has_gpu)("is closed to allow a reset, and opened by the next snapshot", function()
    local code = [[
      local snapshot = require("cudev.machine.snapshot")
      local function is_open()
        local list = io.popen("ls -l /proc/$PPID/fd"):read("a")
        return list:find("/dev/nvidia%d") ~= nil
      end
      local machine = snapshot.take()
      print(is_open())
      machine.gpus[1].remap_pending = true
      snapshot.allow_reset(machine)
      print(is_open(), snapshot.take().gpus[1].uuid == machine.gpus[1].uuid)]]
    assert.equal("true\nfalse\ttrue\n", helper.lua(code).stdout)
  end)
end)
