-- Which GPUs are idle, on each kind of machine.

local cudev = require("cudev")
local fake = require("spec.support.fake")
local helper = require("spec.support.helper")
local machines = require("spec.support.machines")

local MiB, GiB = 1 << 20, 1 << 30
local ABSENT = 999999 -- a process id

local function process(name, mebibytes, fields)
  local own = { pid = 7, type = "compute", name = name, memory = mebibytes and mebibytes * MiB }
  return require("cudev.util.tables").merge(own, fields or {})
end

---Why one GPU with these fields cannot be leased; nil if it can.
local function refusal(fields, options)
  helper.use(machines.idle(1, { [0] = fields }))
  local lease <close>, message = cudev.acquire(options)
  return not lease and message or nil
end

describe("a job", function()
  it("is any compute process, and its refusal names the options that would lift it", function()
    local busy = { processes = { process("python", 10), process("my tool", 10), process("python", 10) } }
    assert.matches(
      "in use by python %(pid 7%); %-%-ignore 'my tool' %-%-ignore python or %-%-share would",
      refusal(busy)
    )
    assert.is_nil(refusal(busy, { ignore = { "python", "my tool" } }))
    assert.is_nil(refusal(busy, { share = "1G" }))
    assert.matches("in use by a process %(pid 7%); %-%-share would", refusal({ processes = { process(nil, 10) } }))
    assert.matches("%-%-share in place of %-%-idle", refusal(busy, { idle = true, share = "1G" }))
  end)

  it("is not one that also draws and holds under 1 GiB", function()
    assert.is_nil(refusal({ processes = { process("chromium", 1023, { graphics = true }) } }))
    assert.matches("blender", refusal({ processes = { process("blender", 1024, { graphics = true }) } }))
    local unmeasured = { process("blender", nil, { graphics = true }) }
    assert.is_nil(refusal({ processes = unmeasured }))
    assert.matches("9 GiB in use", refusal({ processes = unmeasured, memory_used = 9 * GiB }))
  end)

  it("is ignored by its whole name, though Linux cuts it and nvidia-smi gives a path", function()
    for _, name in ipairs({ "a-very-long-dae", "/opt/a-very-long-daemon", "/opt/a-very-long-daemon --log /x/y" }) do
      assert.is_nil(refusal({ processes = { process(name, 10) } }, { ignore = "other, a-very-long-daemon" }))
    end
    assert.matches("python3", refusal({ processes = { process("python3", 10) } }, { ignore = "python" }))
    assert.matches("by py ", refusal({ processes = { process("py", 10) } }, { ignore = "python" }))
    for _, bad in ipairs({ "", 5, { x = "a" } }) do
      assert.error_matches(function() cudev.pick({ ignore = bad }) end, "bad option ignore")
    end
  end)

  it("is ignored by the site, the user and each flag together", function()
    local home = helper.folder()
    helper.run({ "mkdir", "-p", home .. "/.config/cudev" })
    helper.write_to(home .. "/.config/cudev/config.lua", "return { ignore = { 'b' } }")
    local options = { env = { HOME = home, CUDEV_SITE_CONFIG = helper.write("return { ignore = 'a' }") } }
    local four = { process("a", 1), process("b", 1), process("c", 1), process("d", 1) }
    local run = { "run", "--machine", machines.file(machines.idle(1, { [0] = { processes = four } })), "--ignore", "c" }
    assert.matches("in use by d ", helper.cudev({ run, "true" }, options).stderr)
    assert.equal(0, helper.cudev({ run, "--ignore", "d", "true" }, options).status)
  end)
end)

describe("a hidden job", function()
  it("is memory that the listed processes do not explain", function()
    local display = { process("Xorg", 4, { type = "graphics" }) }
    local hidden = { processes = display, memory_used = 70 * GiB + 4 * MiB, memory_free = 9 * GiB }
    assert.matches("70 GiB in use by processes that are hidden; %-%-idle%-under 71G or %-%-share", refusal(hidden))
    assert.is_nil(refusal(hidden, { idle_under = "71G" }))
    assert.is_nil(refusal(hidden, { share = "1G" }))
    assert.is_nil(refusal({ processes = { process("game", 9000, { type = "graphics" }) }, memory_used = 9100 * MiB }))
    assert.is_nil(refusal({ processes = { process("viewer", 9000) }, memory_used = 9100 * MiB }, { ignore = "viewer" }))
    assert.matches("300 MiB in use", refusal({ memory_used = 300 * MiB }, { idle_under = "200M" }))
    assert.is_nil(refusal({ memory_used = 0 }, { idle_under = 0 }))
  end)

  it("is seen beside the caller's own context, which alone is no job", function()
    local driver = fake.driver(2):memory(0, 80 * GiB, 9 * GiB, 70 * GiB):memory(1, 80 * GiB, 77 * GiB, 2 * GiB)
    local result = driver:lua([[
      local pid, script = require("cudev.core").system.pid(), assert(io.open(os.getenv("FAKE_DRIVER"), "a"))
      for gpu = 0, 1 do
        script:write(("%d nvmlDeviceGetComputeRunningProcesses_v3 0 24 0 1 %d %d\n"):format(gpu, pid, 2 << 30))
      end
      script:close()
      print(cudev.acquire({ count = 2 }))]])
    assert.matches("GPU 0 [^\n]*68 GiB in use by processes that are hidden.*GPU 1 [^\n]*fits", result.stdout)
  end)

  for kind, answer in pairs({ windows = { "DriverModel", 0, 0, 0 }, numa = { "NumaNodeId", 0, 1 } }) do
    it("takes a load of 30% as well, where the memory's kind is " .. kind, function()
      local driver = fake.driver(1):memory(0, 8 * GiB, 5 * GiB, 3 * GiB)
      assert.equal(125, driver:cudev({ "run", "true" }).status)
      driver
        :set(0, "nvmlDeviceGet" .. answer[1], table.unpack(answer, 2))
        :set(0, "nvmlDeviceGetUtilizationRates", 0, 29)
      assert.equal(kind, driver:snapshot().gpus[1].memory_kind)
      local commands = { { "run", "true" }, { "run", "--share", "4G", "true" }, { "pick", "--idle" }, "list" }
      for _, command in ipairs(commands) do
        assert.equal(0, driver:cudev({ command }).status)
      end
      assert.is_nil(driver:cudev({ "check" }).stdout:find("in use"))
      driver:set(0, "nvmlDeviceGetUtilizationRates", 0, 30)
      assert.matches("3 GiB in use by .* at 30%% utilization", driver:cudev({ "run", "true" }).stderr)
    end)
  end
end)

describe("a desktop", function()
  it("runs a job beside a browser that is in both of the driver's lists", function()
    local driver = fake.driver(1):memory(0, 12 * GiB, 10 * GiB, 1300 * MiB)
    driver:processes(0, "Compute", { ABSENT, 183 * MiB })
    driver:processes(0, "Graphics", { ABSENT - 1, 1000 * MiB, ABSENT, 183 * MiB })
    assert.equal(0, driver:cudev({ "run", "true" }).status)
    assert.matches("183 MiB, compute and graphics\n", driver:cudev({ "list" }).stdout)
    assert.equal(0, helper.cudev({ "run", "--machine", machines.file(driver:snapshot()), "true" }).status)
  end)

  it("in exclusive-process mode has no room beside any context", function()
    local fields = { compute_mode = "exclusive_process", processes = { process("chromium", 9, { graphics = true }) } }
    assert.matches("exclusive%-process mode and in use by chromium", refusal(fields, { ignore = "chromium" }))
  end)
end)

describe("a GPU under MPS", function()
  it("is chosen in exclusive-process mode, and is in use only with a client", function()
    local server <close> = fake.process("nvidia-cuda-mps-server")
    local driver =
      fake.driver(1):set(0, "nvmlDeviceGetComputeMode", 0, 3):processes(0, "Compute", { server.pid, 30 * MiB })
    assert.equal(0, driver:cudev({ "pick" }).status)
    assert.equal("0\n", driver:cudev({ "run", "printenv", "CUDA_VISIBLE_DEVICES" }).stdout)
    assert.matches("nvidia%-cuda%-mps, pid %d+, [^\n]*MPS server\n", driver:cudev({ "list" }).stdout)
    driver:processes(0, "MPSCompute", { ABSENT, GiB })
    assert.matches("in use by a process %(pid 999999%); %-%-share", driver:cudev({ "run", "true" }).stderr)
    local ledger = { CUDEV_LOCK_DIR = helper.path("ledger") }
    assert.equal(0, driver:cudev({ "reserve", "--for", "1m", "--share", "1G" }, ledger).status)
    assert.equal(0, driver:cudev({ "run", "--share", "1G", "true" }, ledger).status)
  end)
end)

describe("an integrated GPU", function()
  local host = helper.read("/proc/meminfo"):match("MemTotal:%s*(%d+)") * 1024

  it("has the host's memory, and a share is of that", function()
    local driver = fake.driver(1):integrated(0, "NVIDIA GB10", "12 1")
    local gpu = driver:snapshot().gpus[1]
    assert.same({ "host", host, host }, { gpu.memory_kind, gpu.memory_total, gpu.memory_free + gpu.memory_used })
    assert.equal(host // 64 .. "\n", driver:lua("print(cudev.acquire({ share = '1/64' }).share)").stdout)
    assert.equal(0, driver:cudev({ "run", "true" }).status)
    assert.equal(1, driver:cudev({ "pick", "--min-free", host + 1 .. "b" }).status)
    assert.matches("GiB.*its memory is the host's", driver:cudev({ "list" }).stdout)
  end)

  it("on a Jetson gets the prefix that CUDA wants, and its DLA is left out", function()
    local driver =
      fake.driver(3):integrated(1, "Orin (nvgpu)", "8 7"):set(1, "nvmlDeviceGetUUID", 0, fake.uuid(1):sub(5))
    driver:set(0, "nvmlDeviceGetUUID", 0, "DLA-" .. fake.uuid(0):sub(5)):set(2, "nvmlDeviceGetUUID", 0, "DLA-2")
    local calls = { "PciInfo_v3", "UtilizationRates", "ComputeRunningProcesses_v3", "CudaComputeCapability" }
    for _, call in ipairs(calls) do
      driver:set(1, "nvmlDeviceGet" .. call, fake.NOT_SUPPORTED)
    end
    assert.equal(fake.uuid(1) .. "\n", driver:cudev({ "pick", "-n", "all" }).stdout)
    assert.equal("0\n", driver:cudev({ "run", "--share", "1M", "printenv", "CUDA_VISIBLE_DEVICES" }).stdout)
    assert.equal(0, driver:cudev({ "run", "true" }).status)
    assert.same({ { "X" } }, driver:snapshot().links)
  end)

  it("has it also where there is no NVML", function()
    local INTEGRATED = 18
    local driver =
      fake.driver(0):set(nil, "nvmlInit_v2", 12):cuda({ 0 }):set(0, "cuDeviceGetAttribute/" .. INTEGRATED, 0, 1)
    assert.equal(host, driver:snapshot().gpus[1].memory_total)
    assert.equal(0, driver:cudev({ "run", "--share", "1M", "true" }).status)
  end)
end)

describe("a GPU with a job and a hidden job", function()
  it("is refused with the flags that lift both", function()
    local desktop <close> = fake.process("nxnode")
    local driver =
      fake.driver(1):processes(0, "Compute", { desktop.pid, 4 << 20 }):memory(0, 80 * GiB, 9 * GiB, 70 * GiB)
    assert.matches("; --ignore nxnode --idle-under 70G or", driver:cudev({ "run", "true" }).stderr, 1, true)
    assert.equal(0, driver:cudev({ "run", "--ignore", "nxnode", "--idle-under", "70G", "true" }).status)
  end)
end)

describe("MIG slices", function()
  local function split() return fake.driver(1):mig(0, { { 1, 0 }, { 1, 1 }, { 2, 0 } }) end

  ---Gives a function that reserves a slice of one split GPU, in one ledger, and gives the exit status.
  local function reserver()
    local driver, ledger = split(), { CUDEV_LOCK_DIR = helper.path("ledger") }
    return function(slice, ...)
      return driver:cudev({ "reserve", "--for", "1m", "--gpus", fake.slice_uuid(slice), ... }, ledger).status
    end
  end

  it("of one GPU instance are a pool, in which each one's processes explain the memory of all", function()
    local driver = split():processes(fake.slice(0, 0), "Compute", { ABSENT, 9 * GiB })
    driver:memory(fake.slice(0, 0), 40 * GiB, 31 * GiB, 9 * GiB):memory(fake.slice(0, 1), 40 * GiB, 31 * GiB, 9 * GiB)
    local parts = require("cudev.machine.gpus").with_slices(driver:snapshot())
    local pool = { fake.slice_uuid(0), fake.slice_uuid(1) }
    assert.same({ pool, pool }, { parts[2].pool, parts[3].pool, parts[4].pool })
    assert.equal(pool[2] .. "\n", driver:cudev({ "pick", "--idle", "--where", "pool" }).stdout)
  end)

  it("of one pool are promised its memory once between them", function()
    local reserve = reserver()
    local function share(slice, size) return reserve(slice, "--share", size) end
    assert.same({ 0, 1, 0, 0 }, { share(0, "30G"), share(1, "30G"), share(2, "30G"), share(1, "10G") })
  end)

  it("of one pool leave an equal part of it to a lease of a whole slice", function()
    local reserve = reserver()
    assert.equal(0, reserve(0, "--min-free", "39G"))
    assert.same({ 1, 1, 0 }, { reserve(1, "--min-free", "39G"), reserve(1, "--share", "39G"), reserve(1) })
  end)

  it("answer to the names that drivers before 470 gave them", function()
    local driver, name = split(), "MIG-" .. fake.uuid(0)
    assert.equal(fake.slice_uuid(1) .. "\n", driver:cudev({ "pick" }, { CUDA_VISIBLE_DEVICES = name .. "/1/1" }).stdout)
    assert.equal(fake.slice_uuid(2) .. "\n", driver:cudev({ "pick", "--gpus", name .. "/2/0" }).stdout)
    assert.equal(1, driver:cudev({ "pick" }, { CUDA_VISIBLE_DEVICES = name .. "/1/10" }).status)
  end)
end)

describe("a bundled machine", function()
  for _, name in ipairs({ "desktop", "mps-a100", "gb10" }) do
    it(name .. " works for pick, run, run --share, list and check", function()
      local function cudev_on(command, ...) return helper.cudev({ command, "--machine", name, ... }) end
      assert.same({ 0, 0, 0, 0 }, {
        cudev_on("pick", "--idle").status,
        cudev_on("run", "true").status,
        cudev_on("run", "--share", "1/2", "true").status,
        cudev_on("list").status,
      })
      assert.matches("ok: right answers", cudev_on("check").stdout)
    end)
  end
end)
