-- Generated code and users' kernels through the real NVRTC, and the cache of what it gives. The driver is a fake
-- one, so these need no GPU.

local cudev = require("cudev")
local fake = require("spec.support.fake")
local helper = require("spec.support.helper")

local OPENING = 'local m = assert(cudev.manager(0)) local x = m:zeros(8, "f32")\n'
local function copy_of(formula) return ("x:copy(%s)"):format(formula) end

local function driver_of(major, minor)
  local driver = fake.driver(1):cuda({ 0 })
  return driver:set(0, "cuDeviceGetAttribute/75", 0, major):set(0, "cuDeviceGetAttribute/76", 0, minor)
end

local function start(driver, cache, code)
  local script = helper.write(OPENING .. code, "script.lua")
  return helper.start({ "lua5.4", "-l", "cudev", script }, driver:options({ XDG_CACHE_HOME = cache }))
end

local function output(child)
  local _ <close> = child
  child:wait()
  assert.same({ 0, "" }, { child.status, child.stderr })
  return child.stdout
end

local function run(code, cache, driver)
  local child = start(driver or driver_of(9, 0), cache or helper.path(), code)
  return output(child)
end

---Each file of the cache, as "inode path".
local function entries(cache)
  local list = {}
  for line in helper.run({ "find", cache, "-type", "f", "-printf", "%i %p\n" }).stdout:gmatch("[^\n]+") do
    table.insert(list, line)
  end
  table.sort(list)
  return list
end

local function path_of(entry) return entry:match("^%d+ (.*)") end

describe("with the real NVRTC", function()
  local it = helper.needing("nvrtc", helper.has_nvrtc)

  it("random expressions compile, for a GPU that NVRTC knows and for a newer one", function()
    local RANDOM = [[
      local formulas, oracle = require("spec.support.formulas"), require("spec.support.oracle")
      local helper = require("spec.support.helper")
      local names = require("cudev.util.tables").keys(oracle.CALLS)
      for seed = %d, %d do
        local random = helper.random(seed)
        local expression = formulas.random(m, random, 3, 5, random(12)).actual
        assert(m:array(expression))
        local name = names[random(#names)]
        oracle.CALLS[name](expression, { axis = ({ 1, 2 })[random(3)] })
      end
      helper.clean_up()
    ]]
    local known <close> = start(driver_of(9, 0), helper.path(), RANDOM:format(1, 6))
    local new <close> = start(driver_of(99, 0), helper.path(), RANDOM:format(7, 12))
    assert.same({ "", "" }, { output(known), output(new) })
  end)

  it(
    "a stretched row and column compile for each way of reading a matrix, in a short formula and a long one",
    function()
      local STRETCHED = [[
      for _, case in ipairs({ { 9, 3, 1 }, { 1 << 21, 3, 2 }, { 9000, 1500, 2 }, { 90000, 1500, 1 } }) do
        local rows, cols, axis = table.unpack(case)
        local short = m:zeros({ rows, cols }, "u8") * m:zeros(cols, "f32") + m:zeros({ rows, 1 }, "u8")
        short:sum({ axis = axis })
        short:sin():exp():log():tanh():cos():sin():max({ axis = axis })
      end
    ]]
      local cache, kernels = helper.path(), {}
      run(STRETCHED, cache)
      for _, entry in ipairs(entries(cache)) do
        local shape = helper.read(path_of(entry)):match("KERNEL ([%l_]+)_%u")
        kernels[shape] = (kernels[shape] or 0) + 1
      end
      assert.same({ columns = 2, short_rows = 2, ragged_rows = 2, wide_columns = 2 }, kernels)
    end
  )

  it("a stretched row and column compile along both axes of f16, in a short formula and a long one", function()
    local STRETCHED = [[
      local short = m:zeros({ 100000, 3 }, "f16") * m:zeros(3, "f16") + m:zeros({ 100000, 1 }, "u8")
      for _, expression in ipairs({ short, short:sin():exp():log():tanh():cos() }) do
        print(#expression:max({ axis = 1 }), #expression:sum({ axis = 2 }))
      end
    ]]
    assert.equal(("3\t100000\n"):rep(2), run(STRETCHED))
  end)

  it("every operation compiles for every type that it works in", function()
    local cache = helper.path()
    run(
      [[
      for _, dtype in ipairs({ "f32", "f64", "i32", "i64", "u8" }) do
        local a = m:zeros(8, dtype)
        local e = cudev.minimum(-a // a % a, cudev.maximum(a:abs(), a:floor() * a:ceil() - a))
        e = cudev.where(~a:lt(e) & a:le(e) | a:gt(e) ~ a:ge(e), a:eq(e) + a:ne(e) + e:isnan() + e:isfinite(), e)
        assert(m:array((e:sqrt():exp():log():sin():cos():tanh() / a) ^ a ^ 2 + e:astype("f16") + e:astype("bf16")))
      end
      x:dot(x * 2); (x * 2):stats()
    ]],
      cache
    )
    assert.equal(7, #entries(cache))
  end)

  it("a call of a user's kernel makes the expressions of its arrays stale, and no others", function()
    local code = [[
      local given, other = x + 1, m:zeros(8, "f32") + 1
      assert(m:kernel("__global__ void k(float *x) { x[0] = 1; }", "k", { "f32*" }))({ blocks = 1, threads = 1 }, x)
      print((pcall(other.sum, other)), pcall(given.sum, given))
    ]]
    assert.matches("^true\tfalse\tthe expression is stale", run(code))
  end)

  it("a new number, length or array compiles and loads nothing", function()
    local driver, cache = driver_of(9, 0), helper.path()
    run(
      [[
      for _, beta in ipairs({ 2, 1, 0, 0.5, 2.0 }) do
        local y = m:zeros(math.random(100), "f32")
        y:copy(2 * m:zeros(#y, "f32") + beta * y)
      end
    ]],
      cache,
      driver
    )
    assert.equal(1, #entries(cache))
    assert.same(
      { 2, 2 },
      { select(2, driver:log():gsub("cuModuleLoadData", "")), select(2, driver:log():gsub("cuModuleUnload", "")) }
    )
  end)

  it("the cache serves the next process, which loads no compiler; but not another formula or architecture", function()
    local cache = helper.path()
    run(copy_of("-x"), cache)
    local first = entries(cache)
    assert.matches("/cudev/kernels/%x+%.kernel$", first[1])
    local MAPPED = 'print(io.open("/proc/self/maps"):read("a"):match("libnvrtc"))'
    assert.equal("nil\n", run(copy_of("-x") .. MAPPED, cache))
    assert.same(first, entries(cache))
    run(copy_of("x:abs()"), cache)
    run(copy_of("-x"), cache, driver_of(10, 0))
    assert.equal(3, #entries(cache))
  end)

  it("several processes may fill the cache at once", function()
    local cache, children = helper.path(), {}
    for i = 1, 4 do
      children[i] = start(driver_of(9, 0), cache, copy_of("-x") .. copy_of("x + 1"))
    end
    for _, child in ipairs(children) do
      output(child)
    end
    local filled = entries(cache)
    run(copy_of("-x") .. copy_of("x + 1"), cache)
    assert.equal(2, #filled)
    assert.same(filled, entries(cache))
  end)

  it("a damaged entry is compiled again", function()
    local cache, other = helper.path(), helper.path()
    run(copy_of("-x"), cache)
    run(copy_of("x:abs()"), other)
    local path = path_of(entries(cache)[1])
    local good = helper.read(path)
    local flipped = good:sub(1, -101) .. string.char(good:byte(-100) ~ 1) .. good:sub(-99)
    for _, damaged in ipairs({ "", good:sub(1, #good // 2), flipped, helper.read(path_of(entries(other)[1])) }) do
      helper.write_to(path, damaged)
      run(copy_of("-x"), cache)
      assert.is_true(good == helper.read(path))
    end
  end)

  it("a cache that cannot be written only costs time, and with no XDG_CACHE_HOME it is in the home", function()
    assert.equal("", run(copy_of("-x"), helper.write("a file, not a folder")))
    local home = helper.folder()
    local _ <close> = helper.with_env({ HOME = home })
    run(copy_of("-x"), "")
    assert.equal(1, #entries(home .. "/.cache/cudev"))
  end)

  it("the cache stays under 64 MiB, by deleting its own entries that have gone unused for longest", function()
    local cache = helper.path()
    run(copy_of("-x"), cache)
    local used, folder = path_of(entries(cache)[1]), cache .. "/cudev/kernels/"
    for name, age in pairs({ ["a.kernel"] = 3, ["b.kernel"] = 2, ["c.kernel"] = 1, notes = 9 }) do
      assert(
        os.execute(("truncate -s 30M %s%s && touch -d '%d days ago' %s%s"):format(folder, name, age, folder, name))
      )
    end
    assert(os.execute("touch -d '8 days ago' " .. used))
    run(copy_of("-x") .. copy_of("x + 1"), cache)
    assert.equal(5, #entries(cache))
    assert.is_nil(helper.read(folder .. "a.kernel"))
  end)

  it("m:kernel takes C++ names, macros, templates and the toolkit's headers, and a file saved on Windows", function()
    local cache = helper.path()
    local printed = run(
      [[
      local a = '\xef\xbb\xbfextern "C" __global__\r\nvoid a(const float *__restrict__, unsigned *) {} // end'
      local b = "#define T U\n#define f32 float\nnamespace n { template <class T> __global__ void b(T, float4 *) {} }"
      print(m:kernel(a, "a", { "f32*", "i32*" }))
      print(m:kernel(b, "n::b<long>", { "i64", "f32*" }))
      print(m:kernel("#include <cuda_fp16.h>\n__global__ void c(__half *, __half) {}", "c", { "f16*", "f16" }))
      local includes = "#include <cuda_bf16.h>\n#include <cub/block/block_reduce.cuh>\n"
      print(m:kernel(includes .. "__global__ void d(__nv_bfloat162 *, unsigned short) {}", "d", { "bf16*", "f16" }))
    ]],
      cache
    )
    assert.equal("Kernel a\nKernel n::b<long>\nKernel c\nKernel d\n", printed)
    assert.equal(2, #entries(cache), "a source that includes files was kept")
  end)

  it("m:kernel gives BAD_INPUT and the log for a source that is wrong, or that differs from its parameters", function()
    local SOURCE = "__global__ void k(float *x, int n) {}"
    local HALF = "#include <cuda_fp16.h>\n__global__ void k(const __half *x, __half y) {}"
    for call, cause in pairs({
      ['"\\n__global__ void k() { y = 1; }", "k", {}'] = 'kernel.cu(2): error: identifier "y" is undefined',
      ['SOURCE, "j", {}'] = 'identifier "j" is undefined',
      ['SOURCE, "k", { "f32*" }'] = "the kernel does not have 1 parameters",
      ['SOURCE, "k", { "f32*", "i64" }'] = "parameter 2 of the kernel is not i64",
      ['SOURCE, "k", { "f32*", "f32" }'] = "parameter 2 of the kernel is not f32",
      ['SOURCE, "k", { "i32*", "i32" }'] = "parameter 1 of the kernel is not i32*",
      ['SOURCE, "k", { "i64", "i32" }'] = "parameter 1 of the kernel is not i64",
      ['HALF, "k", { "u8*", "f16" }'] = "parameter 1 of the kernel is not u8*",
      ['HALF, "k", { "f16*", "bf16" }'] = "parameter 2 of the kernel is not bf16",
    }) do
      local printed = run(("local SOURCE, HALF = %q, %q print(m:kernel(%s))"):format(SOURCE, HALF, call))
      assert.matches("^nil\tcannot compile .*\tBAD_INPUT\n$", printed)
      assert.matches(cause, printed, 1, true)
    end
  end)

  it("the kernel of examples/histogram.lua compiles", function()
    local child = helper.run({ "lua5.4", "examples/histogram.lua" }, driver_of(9, 0):options())
    assert.same({ 0, "" }, { child.status, child.stderr })
  end)
end)

describe("without NVRTC", function()
  local it = helper.needing("kernels", cudev.runtime_version() > 0)

  it("expressions and m:kernel give UNSUPPORTED, and arrays still reduce", function()
    local driver, folder = driver_of(9, 0), helper.folder()
    local hollow = ("%s/libnvrtc.so.%d"):format(folder, cudev.runtime_version() // 1000)
    assert.equal(0, helper.run({ "cc", "-shared", "-xc", "/dev/null", "-o", hollow }).status)
    local cache = helper.path()
    start(driver, cache, "m:array(-x)"):wait() -- what another compiler made is not used
    driver.env.LD_LIBRARY_PATH = folder .. ":" .. driver.env.LD_LIBRARY_PATH
    local printed = run(
      [[
      print(cudev.has("nvrtc"), x:sum({ async = true }):wait())
      print(select(3, m:array(-x)), (select(3, m:kernel("", "k", {}))))
      print(pcall((-x).sum, -x))
    ]],
      cache,
      driver
    )
    assert.matches(
      "^false\t0.0\nUNSUPPORTED\tUNSUPPORTED\nfalse\t.*NVRTC cannot be loaded.*%(UNSUPPORTED%)\n$",
      printed
    )
  end)
end)
