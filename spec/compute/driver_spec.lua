-- The cuda backend's dealings with the driver and NVIDIA's other libraries.

local compute = require("spec.support.compute")
local cudev = require("cudev")
local fake = require("spec.support.fake")
local helper = require("spec.support.helper")

local COPY = [[
  for _, dtype in ipairs({ "f32", "f64" }) do
    local both = m:zeros(8, dtype)
    both:slice(5):copy(both:slice(1, 4))
  end
  print(io.open("/proc/self/maps"):read("a"):match("libcublas"))
]]

describe("on a fake driver", function()
  local it = helper.needing("kernels", cudev.runtime_version() > 0)

  local function output(driver, code)
    local child = driver:lua(code)
    assert.equal(0, child.status, child.stderr)
    return child.stdout
  end

  it("each error of CUDA's gets its code, and an unknown one DRIVER_ERROR", function()
    local codes = {
      [1] = "DRIVER_ERROR",
      [2] = "OUT_OF_MEMORY",
      [46] = "NO_DEVICE",
      [209] = "UNSUPPORTED",
      [700] = "DEVICE_FAULT",
      [801] = "UNSUPPORTED",
      [999] = "DRIVER_ERROR",
      [12345] = "DRIVER_ERROR",
    }
    for number, code in pairs(codes) do
      local driver = fake.driver(1):cuda({ 0 }):set(nil, "cuStreamCreate", number)
      local expected = ("(error %d from cuStreamCreate)\t%s\n"):format(number, code)
      assert.matches(expected, output(driver, "print(cudev.manager(0))"), 1, true)
    end
  end)

  it("y:copy(x) is the driver's copy, and does not load cuBLAS", function()
    local driver = fake.driver(1):cuda({ 0 })
    assert.equal("nil\n", output(driver, "local m = assert(cudev.manager(0))\n" .. COPY))
    assert.equal(2, select(2, driver:log():gsub("cuMemcpyAsync", "")))
  end)

  ---A driver of that CUDA version, beside a runtime for each of the others.
  local function with_runtimes(driver_version, ...)
    local driver, folder = fake.driver(1):cuda({ 0 }), helper.folder()
    for _, version in ipairs({ ... }) do
      local source = ("int cudaRuntimeGetVersion(int *out) { *out = %d; return 0; }"):format(version)
      local file = ("%s/libcudart.so.%d"):format(folder, version // 1000)
      assert.equal(0, helper.run({ "cc", "-shared", "-fPIC", "-xc", "-", "-o", file }, { stdin = source }).status)
    end
    driver.env.LD_LIBRARY_PATH = folder .. ":" .. driver.env.LD_LIBRARY_PATH
    return driver:set(nil, "cuDriverGetVersion", 0, driver_version)
  end

  it("cudart is the host's own copy, or else the toolkit's, if the driver can run it", function()
    local SHOW = 'print(cudev.has("cudart"), (cudev.interface("cudart") or {}).version)'
    local major = math.max(cudev.runtime_version() // 1000, 12)
    local other = 12
    if major == 12 then
      other = 13
    end
    local driver = with_runtimes(99000, 1000 * major + 70, 1000 * other + 40)
    assert.equal(("true\t%d.7\n"):format(major), output(driver, SHOW))
    local host = ('assert(package.loadlib("libcudart.so.%d", "cudaRuntimeGetVersion"))\n'):format(other)
    assert.equal(("true\t%d.4\n"):format(other), output(driver, host .. SHOW))
    assert.equal("false\tnil\n", output(with_runtimes(11040, 1000 * major), SHOW))
    assert.equal("false\tnil\n", output(fake.no_driver(), SHOW))
  end)
end)

describe("on a real GPU", function()
  local it = helper.needing("gpu", helper.has_gpu)

  it(
    "y:copy(x) does not load cuBLAS",
    function() assert.equal("nil\n", compute.in_child(helper.backends.cuda, COPY)) end
  )
end)

describe("cudev.now", function()
  it("counts seconds, also while the process sleeps", function()
    local start = cudev.now()
    helper.sleep(0.02)
    assert.is_true(cudev.now() - start >= 0.02 and cudev.now() - start < 20)
  end)
end)
