-- Unhealthy GPUs: in a pick, in `list`, and in `check`.

local check = require("cudev.check")
local cudev = require("cudev")
local fake = require("spec.support.fake")
local helper = require("spec.support.helper")
local json = require("dkjson")
local machines = require("spec.support.machines")
local tables = require("cudev.util.tables")

local GiB = 1 << 30
local RECOVERY, OLD_RESET, OLD_DRAIN =
  "nvmlDeviceGetFieldValues/230", "nvmlDeviceGetFieldValues/226", "nvmlDeviceGetFieldValues/227"
local READINGS_ONLY = { CUDA_VISIBLE_DEVICES = "" }

describe("a GPU whose driver asks for a recovery", function()
  for cause, line in pairs({
    ["a reset"] = { RECOVERY, 0, 1 },
    ["a reboot"] = { RECOVERY, 0, 2 },
    ["a drain"] = { RECOVERY, 0, 3 },
    ["a drain and a reset"] = { RECOVERY, 0, 4 },
    ["a reset\n"] = { OLD_RESET, 0, 1 },
    ["a drain and a reset\n"] = { OLD_DRAIN, 0, 1 },
  }) do
    it(("is never chosen, and fails check: %s is %d"):format(line[1], line[3]), function()
      local driver = fake.driver(2):set(0, table.unpack(line))
      assert.equal(fake.uuid(1) .. "\n", driver:cudev({ "pick", "-n", "all" }).stdout)
      local result = driver:cudev({ "run", "-n", "2", "--wait", "forever", "true" })
      assert.matches("waiting would not help.*GPU 0 [^\n]*its driver asks for " .. cause, result.stderr)
      assert.matches("GPU 0: its driver asks for " .. cause, driver:cudev({ "check" }, READINGS_ONLY).stderr)
      assert.equal(125, driver:cudev({ "bind", "true" }, { LOCAL_RANK = "0" }).status)
    end)
  end

  it("is not waited for, also while another GPU is reserved", function()
    local driver, ledger = fake.driver(3):set(2, RECOVERY, 0, 1), { CUDEV_LOCK_DIR = helper.folder() }
    assert.equal(0, driver:cudev({ "reserve", "--for", "1h", "--gpus", "0" }, ledger).status)
    local result = driver:cudev({ "run", "-n", "3", "--wait", "forever", "true" }, ledger)
    assert.matches("waiting would not help.*only 2 can be had.*GPU 2 [^\n]*asks for a reset", result.stderr)
  end)

  it("is left out with its slices, and also when it only says so by an error", function()
    local RESET_REQUIRED = 16
    local driver = fake.driver(3):mig(0, { { 1, 0 } }):set(0, RECOVERY, 0, 1):memory(2, 80 * GiB, GiB, 0)
    driver:set(1, "nvmlDeviceGetRemappedRows", RESET_REQUIRED)
    assert.equal(fake.uuid(2) .. "\n", driver:cudev({ "pick" }).stdout)
    assert.matches("GPU 0:0 [^\n]*FAILED", driver:cudev({ "check" }, READINGS_ONLY).stdout)
  end)
end)

describe("a GPU that is lost", function()
  it("makes bind warn the rank that must share another", function()
    local LOST = 15
    local driver = fake.driver(2):set(0, "nvmlDeviceGetMemoryInfo_v2", LOST):set(0, "nvmlDeviceGetMemoryInfo", LOST)
    local function bind(rank) return driver:cudev({ "bind", "true" }, { LOCAL_RANK = rank }).stderr end
    assert.same({ "", "cudev: warning: GPU 0 is lost, and rank 1 shares GPU 1\n" }, { bind("0"), bind("1") })
  end)
end)

describe("a GPU with another bad reading", function()
  it("is chosen only after every healthy one, whatever the policy", function()
    local sick = { ecc_errors = 2, remap_failed = true, memory_free = 81 * GiB }
    helper.use(
      machines.linked(machines.idle(3, { [0] = sick }), function(a, b) return a + b == 1 and "NV4" or "SYS" end)
    )
    for _, policy in ipairs(cudev.policies()) do
      assert.equal("1,2", machines.indexes(cudev.pick({ count = 2, policy = policy })), policy)
      assert.equal(3, #cudev.pick({ count = 3, policy = policy }).gpus)
    end
    assert.equal("1,2,0", machines.indexes(cudev.pick({ count = 3 })))
    assert.matches("unhealthy: 2 uncorrected ECC errors, a memory remap has failed", cudev.pick().verdicts[1].reason)
    local only_first = {
      select = function(list)
        return tables.filter(list, function(gpu) return gpu.index == 0 end)
      end,
    }
    assert.equal("0", machines.indexes(cudev.pick({ policy = only_first })))
  end)

  it("is found by reading only the GPUs that are about to be chosen", function()
    local driver = fake.driver(8):set(0, "nvmlDeviceGetTotalEccErrors", 0, 1):set(1, RECOVERY, 0, 9)
    assert.equal(fake.uuid(2) .. "\n", driver:cudev({ "pick" }).stdout)
    local read = {}
    for index in driver:log():gmatch("nvmlDeviceGetTotalEccErrors (%d)") do
      table.insert(read, index)
    end
    assert.same({ "0", "1", "2" }, read)
    local last_resort = driver:cudev({ "pick", "--gpus", "0" })
    assert.equal(fake.uuid(0) .. "\n", last_resort.stdout)
    assert.matches("warning: GPU 0 is unhealthy: 1 uncorrected", last_resort.stderr)
  end)

  it("is marked by list, as is one that is never chosen", function()
    local machine = machines.idle(3, { [0] = { recovery_action = "reboot" }, [1] = { fabric_unhealthy = true } })
    assert.matches(
      "asks for a reboot %(never chosen%)\n1 .*fabric is unhealthy %(chosen last%)\n2 [^\n]*\n$",
      helper.cudev({ "list", "--machine", machines.file(machine) }).stdout
    )
  end)
end)

describe("cudev check", function()
  for cause, fields in pairs({
    ["GPU is lost"] = { error = "GPU is lost" },
    ["2 uncorrected ECC errors"] = { ecc_errors = 2 },
    ["remap is pending"] = { remap_pending = true },
    ["remap has failed"] = { remap_failed = true },
    ["hardware slowdown"] = { hardware_slowdown = true },
    ["fabric is unhealthy"] = { fabric_unhealthy = true },
    ["asks for a reset"] = { recovery_action = "reset" },
    ["asks for a recovery action"] = { recovery_action = "other" },
  }) do
    it("fails a GPU for: " .. cause, function()
      local result = helper.cudev({ "check", "--json", "--machine", machines.file(machines.idle(2, { [1] = fields })) })
      local report = json.decode(result.stdout)
      assert.same({ 1, false, true, false }, { result.status, report.ok, report.gpus[1].ok, report.gpus[2].ok })
      assert.matches("GPU 1: .*" .. cause, report.reason)
    end)
  end

  it("reads each ailment from NVML, and minds only hardware slowdown", function()
    local driver =
      fake.driver(4):set(0, "nvmlDeviceGetTotalEccErrors", 0, 1):set(1, "nvmlDeviceGetRemappedRows", 0, 0, 1, 1, 0)
    driver:set(2, "nvmlDeviceGetCurrentClocksEventReasons", 0, 0x40):set(3, RECOVERY, 0, 0)
    driver:set(3, "nvmlDeviceGetCurrentClocksEventReasons", 0, 0x25)
    assert.matches(
      "0: 1 uncorrected.*1: a memory remap.*2: hardware slowdown[^;]*$",
      driver:cudev({ "check" }, READINGS_ONLY).stderr
    )
  end)

  it("fails an unhealthy fabric, and not one that is starting or merely slower", function()
    local driver = fake.driver(7)
    for position, answer in ipairs({ -- version, state, status, mask, summary
      "3 3 0 0xaa 2",
      "2 3 0 0x9a",
      "2 3 999 0",
      "3 3 0 0xaa 1",
      "3 3 0 0xa9 3",
      "3 2 27 0 0",
      "3 0 3 0 0",
    }) do
      driver:set(position - 1, "nvmlDeviceGetGpuFabricInfoV", 0, answer)
    end
    local reports = json.decode(driver:cudev({ "check", "--json" }, READINGS_ONLY).stdout).gpus
    assert.same({ false, false, false, true, true, true, true }, tables.pluck(reports, "ok"))
  end)

  it("passes a slowdown that does not last", function()
    local driver = fake.driver(1)
    driver:at_first(2):set(0, "nvmlDeviceGetCurrentClocksEventReasons", 0, 0x8)
    assert.is_true(driver:snapshot().gpus[1].hardware_slowdown)
    assert.equal(0, driver:cudev({ "check" }, READINGS_ONLY).status)
  end)

  it("fails a GPU far below its peak bandwidth, unless that is excused or the peak is unknown", function()
    for _, case in ipairs({
      { 1, 400e9, 1e12, false },
      { 0, 900e9, 1e12, false },
      { 0, 400e9, 1e12, true },
      { 0, 400e9, nil, false },
    }) do
      local report = { problems = {}, notes = {} }
      check.judge(report, { is_right = true, bandwidth = case[2], peak = case[3] }, case[4])
      assert.equal(case[1], #report.problems)
    end
  end)

  it("excuses a low bandwidth by a job or a load beside the test, and not by the test's own load", function()
    local slow, quiet = { is_right = true, bandwidth = 1, peak = 9 }, { leases = {}, utilization = 0 }
    local loaded, taken = { leases = {}, utilization = 90 }, { leases = {}, processes = { { type = "compute" } } }
    assert.is_true(check.is_contention(slow, quiet, taken))
    assert.is_true(check.is_contention(slow, loaded, quiet))
    assert.is_false(check.is_contention(slow, quiet, loaded))
  end)

  it("has no peak for an integrated GPU", function()
    local function peak(integrated)
      local attrs = { memory_clock_rate = 1000000, global_memory_bus_width = 256, integrated = integrated }
      helper.use(machines.idle(1, { [0] = { attrs = attrs } }))
      return (require("cudev.compute.self_tests").peak_bandwidth(cudev.device(0)))
    end
    assert.same({ 64e9 }, { peak(false), peak(true) })
  end)

  it("passes unknown readings, and counts the GPUs", function()
    local bare = machines.file({ format = 1, gpus = { { uuid = "GPU-1", name = "a" } } })
    assert.equal(0, helper.cudev({ "check", "--machine", bare, "--expect", "1" }).status)
    assert.matches("2 GPUs expected, 1 found", helper.cudev({ "check", "--machine", bare, "--expect", "2" }).stderr)
    assert.equal(0, helper.cudev({ "check", "--machine", "mig-a100", "--expect", "2" }).status)
  end)

  it("launches nothing on a busy or leased GPU without --force", function()
    local options = { env = { CUDEV_LOCK_DIR = helper.folder() } }
    helper.cudev({ "reserve", "--for", "1m", "--machine", "workstation" }, options)
    assert.matches(
      "0 .*right answers.*1 .*not tested: leased.*2 .*not tested: in use",
      helper.cudev({ "check", "--machine", "workstation" }, options).stdout
    )
    assert.is_nil(helper.cudev({ "check", "--machine", "workstation", "--force" }, options).stdout:find("not tested"))
  end)
end)

-- The fake CUDA computes nothing, so a GPU whose test runs to its end fails with "sum gave 0.0".
describe("cudev check's self-tests", function()
  local it = helper.needing("kernels", cudev.runtime_version() > 0)
  local CONTEXT, OUT_OF_MEMORY, UNAVAILABLE = "cuDevicePrimaryCtxRetain", 2, 46

  for _, call in ipairs({ "cuInit", CONTEXT }) do
    for _, result in ipairs({ 999, 802, 102, UNAVAILABLE, OUT_OF_MEMORY }) do
      it(("fail a GPU on which %s gives %d"):format(call, result), function()
        local checked = fake.driver(1):cuda({ 0 }):set(nil, call, result):cudev({ "check" })
        assert.equal(1, checked.status)
        assert.matches(("FAILED: .*error %d from %s"):format(result, call), checked.stdout)
      end)
    end
  end

  it("fail a GPU that CUDA does not show, and a broken one that --force reaches", function()
    assert.matches("GPU 0 [^\n]*FAILED", fake.driver(2):cuda({ 1 }):cudev({ "check" }).stdout)
    local busy = fake.driver(1):cuda({ 0 }):set(nil, CONTEXT, 999):processes(0, "Compute", { 999999, GiB })
    assert.same({ 0, 1 }, { busy:cudev({ "check" }).status, busy:cudev({ "check", "--force" }).status })
  end)

  it("reach a GPU that the site's configuration counts as idle", function()
    local exporter <close> = fake.process("dcgm-exporter")
    local driver =
      fake.driver(1):cuda({ 0 }):set(nil, CONTEXT, 999):processes(0, "Compute", { exporter.pid, 300 << 20 })
    local site = { CUDEV_SITE_CONFIG = helper.write('return { ignore = "dcgm-exporter" }') }
    assert.same({ 0, 1 }, { driver:cudev({ "check" }).status, driver:cudev({ "check" }, site).status })
  end)

  it("fail every GPU where the driver cannot be loaded", function()
    local driver, folder = fake.driver(2), helper.folder()
    helper.run({ "cc", "-shared", helper.write("int cuInit;", "old.c"), "-o", folder .. "/libcuda.so.1" })
    local result = driver:cudev({ "check" }, { LD_LIBRARY_PATH = folder .. ":" .. driver.env.LD_LIBRARY_PATH })
    assert.matches(("GPU %d [^\n]*: FAILED: the NVIDIA driver is older[^\n]*\n"):rep(2), result.stdout)
    assert.equal(1, result.status)
  end)

  it("excuse only a build whose kernels do not fit the driver", function()
    local UNSUPPORTED_PTX = 222
    for _, line in ipairs({ { nil, "cuDriverGetVersion", 0, 11040 }, { nil, "cuModuleLoadData", UNSUPPORTED_PTX } }) do
      local result = fake.driver(1):cuda({ 0 }):set(table.unpack(line, 1, 4)):cudev({ "check", "--json" })
      local report = json.decode(result.stdout).gpus[1]
      assert.same({ 0, true, "not tested" }, { result.status, report.unfit, report.notes[1]:match("^[^:]*") })
    end
  end)

  it("keep a fault, a crash and a hang to their own GPU, and leave no process behind", function()
    local driver = fake.driver(5):cuda({ 0, 1, 2, 3, 4 })
    driver:seeing(fake.uuid(0)):set(nil, "cuLaunchKernel", 700)
    driver:seeing(fake.uuid(1)):set(nil, "cuLaunchKernel", fake.DIE)
    driver:seeing(fake.uuid(2)):set(nil, "cuLaunchKernel", fake.HANG)
    driver:seeing(fake.uuid(3)):set(nil, "cuInit", fake.HANG)
    local checker <close> = helper.start({ helper.command, "check", "--json", "--timeout", "1.5" }, driver:options())
    local reports = json.decode(checker:wait().stdout).gpus
    local causes = { "error 700", "signal 9", "did not end within 4.5 s", "answer cuInit", "sum gave" }
    for position, cause in ipairs(causes) do
      assert.matches(cause, reports[position].problems[1])
    end
    assert.equal(1, checker.status)
    assert.equal(1, helper.run({ "sh", "-c", "kill -0 -" .. checker.pid }).status)
  end)

  it("give exit 3 where CUDA answers for no GPU", function()
    local driver = fake.driver(2):set(nil, "cuInit", fake.HANG)
    assert.equal(3, driver:cudev({ "check", "--timeout", "1" }).status)
  end)

  it("reach each slice and a whole GPU beside them, which CUDA shows only apart", function()
    local driver = fake.driver(2):mig(0, { { 1, 0 }, { 2, 0 } }):set(nil, "nvmlSystemGetDriverVersion", 0, "550.90.07")
    for position = 0, 1 do
      driver:seeing(fake.slice_uuid(position)):cuda({ 0 }):set(0, "cuDeviceGetUuid_v2", 0, 0xc0 + position)
    end
    assert.matches("GPU 1 [^\n]*ok: not tested: before driver 570", driver:cudev({ "check" }).stdout)
    driver:seeing(fake.uuid(1)):cuda({ 1 })
    assert.matches("0:0 [^\n]*sum gave.*0:1 [^\n]*sum gave.*GPU 1 [^\n]*sum gave", driver:cudev({ "check" }).stdout)
  end)

  for _, result in ipairs({ OUT_OF_MEMORY, UNAVAILABLE }) do
    it(("pass a GPU that gives %d because a job started meanwhile"):format(result), function()
      local driver = fake.driver(1):cuda({ 0 }):set(nil, CONTEXT, result):processes(0, "Compute", { 999999, GiB })
      driver:at_first(1):set(0, "nvmlDeviceGetComputeRunningProcesses_v3", 0, 24, 0, 0)
      assert.matches("ok: not tested: cannot open", driver:cudev({ "check" }).stdout)
    end)
  end

  it("try twice what a job that has gone again could have caused", function()
    local driver = fake.driver(1):cuda({ 0 }):set(nil, CONTEXT, UNAVAILABLE)
    assert.equal(1, driver:cudev({ "check" }).status)
    assert.equal(2, select(2, driver:log():gsub(CONTEXT, "")))
  end)
end)
