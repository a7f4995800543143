-- What NVML shows in a capped job. The fake's GPUs have 80 GiB, of which 79 are free.

local cap = require("cudev.lease.cap")
local capped = require("spec.cap.capped")
local fake = require("spec.support.fake")
local helper = require("spec.support.helper")
local json = require("dkjson")
local tables = require("cudev.util.tables")

local GiB = 1 << 30

describe("NVML in a capped job", function()
  local driver, path
  before_each(function()
    driver, path = fake.driver(2), capped.account(8192)
  end)

  local function check(script, env)
    local folders = ("%s/gnu:%s/fake/usual"):format(capped.programs, helper.plain_build)
    return capped.check(path, script, { env = tables.merge(driver.env, { LD_LIBRARY_PATH = folders }, env or {}) })
  end

  it("gives the cap's figures for the lease's GPUs, by either call, and the true ones for others", function()
    local script = "nvml totalV 0 = 8192, nvml usedV 0, retain 0, take plain 1000, nvml usedV 0 = 1256, "
      .. "nvml freeV 0 = 6936, nvml totalV 1 = 81920, nvml freeV 1 = 80896"
    check((script:gsub("V", "")))
    check(script:gsub("V", "_v2") .. ", nvml reserved_v2 0, nvml reserved_v2 1 = 1024")
  end)

  it("counts the job's other processes, and shows no more than the GPU has free", function()
    local other <close> = capped.start(path, "retain 0, take plain 1000, stay")
    capped.answers(other, 2)
    check("nvml used 0 = 1256")
    driver:memory(0, 80 * GiB, GiB, 78 * GiB)
    check("nvml total 0 = 8192, nvml free 0 = 1024, nvml used 0 = 7168")
  end)

  it("gives a MIG slice's cap", function()
    driver:mig(0, { { 1, 0 } }):set(fake.slice(0, 0), "nvmlDeviceGetAttributes_v2", 0, 42, 40960)
    path = capped.account(8192, { fake.slice_uuid(0) })
    check("nvml slice_total 0 = 8192, nvml slice_attributes 0 = 8192, nvml total 0 = 81920")
  end)

  it("gives the least of nested caps", function()
    local outer = cap.variables(capped.account(2048))
    check("nvml total 0 = 2048", cap.variables(capped.account(4096), outer))
  end)

  it(
    "leaves a process free to fork the ones that use CUDA",
    function()
      check("nvml total 0 = 8192, become_child, retain 0, take plain 9000 = 2, take plain 1000, nvml used 0 = 1256")
    end
  )

  it("gives no figure, and says why, where it cannot tell which GPU it is", function()
    driver:set(0, "nvmlDeviceGetUUID", 999)
    assert.matches("memory is not shown", check("nvml total 0 = -1, nvml total_v2 0 = -1").stderr)
  end)

  it("gives the true figures once the lease has ended", function()
    local env = cap.variables(path)
    os.remove(path)
    path = nil
    assert.equal("", check("nvml total 0 = 81920", env).stderr)
  end)

  it("gives cudev's commands the truth, with an old driver too", function()
    for _, age in ipairs({ "usual", "old" }) do
      local gpu = json.decode(fake.driver(1, age):cudev({ "snapshot" }, cap.variables(path)).stdout).gpus[1]
      assert.same({ 80 * GiB, 79 * GiB }, { gpu.memory_total, gpu.memory_free })
    end
  end)

  it("gives a script's device the cap, and its snapshot the truth", function()
    local env = tables.merge(cap.variables(path), {
      LD_LIBRARY_PATH = ("%s/fake/usual:%s/fake/bare"):format(helper.build, helper.build),
    })
    local code = "print(cudev.snapshot().gpus[1].memory_total >> 30, select(2, cudev.device(0):memory()) >> 30)"
    local result = driver:cuda({ 0 }):lua(code, env)
    assert.equal("80\t8\n", result.stdout .. result.stderr)
  end)
end)
