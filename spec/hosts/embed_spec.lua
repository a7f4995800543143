local cudev = require("cudev")
local helper = require("spec.support.helper")

local HOSTS = helper.build .. "/hosts/"
local EXAMPLES = helper.root .. "/examples/"
local NOWHERE = "/nonexistent/?"

local function exists(path)
  local file <close> = io.open(path)
  return file ~= nil
end

local function stdout_of(result)
  assert.equal(0, result.status, result.stdout .. result.stderr)
  return result.stdout
end

---Every host runs with no Lua module in reach, which shows that libcudev.a needs nothing on disk.
local function run_host(backend, program, script)
  local env = { LUA_PATH_5_4 = NOWHERE, LUA_CPATH_5_4 = NOWHERE, CUDEV_MACHINE = backend.machine }
  for name, value in pairs(backend.env) do
    env[name] = value
  end
  return helper.run({ program, script }, { env = env })
end

local function host(backend, code, program)
  return run_host(backend, program or HOSTS .. "host", helper.write(code, "script.lua"))
end

local can_trap = host(helper.backends.replay, "io.write(tostring(host.trap()))").stdout == "true"

-- A state that ends untidily: its manager, arrays, view, matrix, export and pending sum are all left open.
local UNTIDY = [[
  local m = assert(cudev.manager())
  local x = assert(m:array({ 1, 2, 3, 4 }))
  local view, big = x:slice(2, 3), assert(m:scratch(cudev.backend() == "cuda" and 1 << 26 or 1000, "u8"))
  local A = assert(m:csr({ rows = 2, cols = 2, offsets = { 0, 1, 2 }, columns = { 1, 0 }, values = { 1, 1 } }))
  local y = assert(m:zeros(2))
  x:scale(2)
  A:spmv(view, y)
  assert(y[1] == 6 and y[2] == 4 and x:sum() == 20)
  local pending = (x * x):sum({ async = true })
  local again = assert(m:from_dlpack(y:to_dlpack()))
  assert(again:sum() == 10 and m:return_buffer("f64"))
  return big:to_dlpack()
]]

for _, backend in ipairs(helper.backends) do
  describe("examples/embed.c on the " .. backend.name .. " backend", function()
    local real = backend.name == "cuda"
    local program = HOSTS .. (real and "embed-cuda" or "embed")
    local it = helper.needing("gpu", backend.available and (not real or exists(program)))

    it("lends its memory to a script, and sees what the script wrote there", function()
      local output = stdout_of(run_host(backend, program, EXAMPLES .. "embed_script.lua"))
      local norm = ("%.6f"):format(2 * math.sqrt(1000 * 1001 * 2001 / 6))
      assert.matches("^lent 1000 samples on GPU %d+ with no copy\n", output)
      assert.equal(norm, output:match("the script's norm: (%S+)"))
      assert.same({ real and "cuBLAS" or "a loop", norm }, { output:match("the host's norm, by (.-): (%S+)") })
    end)
  end)

  describe("a host with floating-point traps on the " .. backend.name .. " backend", function()
    local it = helper.needing("fp-traps", can_trap, helper.needing("gpu", backend.available))

    it("gets the answers that it gets with none, and keeps its traps", function()
      local code = [[
        local work, trapping = dofile(%q), %s
        assert(not trapping or host.trap())
        work(cudev, %q)
        assert(host.is_trapping() == trapping)
      ]]
      local script, folder = helper.root .. "/spec/hosts/awkward.lua", helper.folder()
      local expected = stdout_of(host(backend, code:format(script, false, folder)))
      assert.matches("Array f64[2] on GPU 0: {1e+308, 1e+308}", expected, 1, true)
      assert.equal(expected, stdout_of(host(backend, code:format(script, true, folder))))
    end)
  end)

  describe("cudev.h on the " .. backend.name .. " backend", function()
    local it = helper.needing("gpu", backend.available)

    it("gives C the same arrays and handles as Lua has", function()
      local output = stdout_of(host(
        backend,
        [[
        local m = assert(cudev.manager(0))
        local a = m:array({ 1, 2, 3, 4, 5, 6 }, "i32"):reshape({ 2, 3 })
        local data, description = host.describe(a)
        print(data == a:pointer(), description)

        local lent = host.lend(m, data, 4, "i32")
        print(lent:pointer() == data, lent:sum())
        local scratch, memory = host.scratch(m, 7, "f32")
        print(scratch:pointer() == memory, #scratch, scratch.dtype)
        local buffer, pinned = host.return_buffer(m, "f64")
        print(buffer:pointer() == pinned, buffer == m:return_buffer("f64"))

        local stream, cublas, cusparse = host.handles(m)
        print(stream == m:stream(), cublas == m:cublas(), cusparse == m:cusparse(), stream ~= nil)
      ]]
      ))
      local lines = {
        "true\t6 i32 on GPU 0, writable, shape 2 3",
        "true\t10",
        "true\t7\tf32",
        "true\ttrue",
        "true\ttrue\ttrue\t" .. tostring(backend.name == "cuda"),
      }
      assert.equal(table.concat(lines, "\n") .. "\n", output)
    end)
  end)
end

describe("a host", function()
  local replay = helper.backends.replay

  it("runs on the GPU that the user's script chose", function()
    local script = helper.write("return cudev.manager(5), function(x) return x:sum() end")
    local output = stdout_of(run_host(replay, HOSTS .. "embed", script))
    assert.matches("on GPU 5 ", output)
    assert.matches("the script's norm: 500500.000000", output, 1, true)
  end)

  it("gets a Lua error from a script that returns no manager", function()
    local result = run_host(replay, HOSTS .. "embed", helper.write("return 3"))
    assert.equal(1, result.status)
    assert.matches("Manager expected", result.stderr)
  end)

  for _, case in ipairs({
    { "host.describe(m)", "Array expected" },
    { "local a = m:zeros(1); a:close(); host.describe(a)", "closed" },
    { "m:close(); host.handles(m)", "the manager is closed" },
    { "host.scratch(m, 1, 'f65')", "f65" },
    { "host.scratch(m, -1, 'f64')", "negative" },
    { "host.scratch(m, 1 << 50, 'f64')", "(OUT_OF_MEMORY)" },
    { "host.lend(m, nil, 4, 'f64')", "(BAD_INPUT)" },
  }) do
    it("gets a Lua error from " .. case[1], function()
      local result = host(replay, "local m = cudev.manager(0); " .. case[1])
      assert.equal(1, result.status)
      assert.matches(case[2], result.stderr, 1, true)
    end)
  end

  local it_with_traps = helper.needing("fp-traps", can_trap)

  it_with_traps(
    "with floating-point traps chooses by any policy, and has them back after a yield or an error",
    function()
      local code = [[
      assert(host.trap())
      for _, policy in ipairs(cudev.policies()) do
        assert(cudev.acquire({ policy = policy, share = "1GiB" })):release()
      end
      local function score(gpu)
        coroutine.yield()
        return -math.min(1 / gpu.index, 9)
      end
      local pick, choice = coroutine.wrap(function() return assert(cudev.pick({ policy = { score = score } })) end)
      repeat
        choice = pick()
      until choice
      print(choice.gpus[1].index, (pcall(cudev.pick, { nonsense = 1 })), host.is_trapping())
    ]]
      assert.equal("7\tfalse\ttrue\n", stdout_of(host(replay, code)))
    end
  )

  it_with_traps("has its floating-point traps back from a pick that it closes or drops halfway", function()
    local code = [[
      assert(host.trap())
      local function halfway()
        local pick = coroutine.create(cudev.pick)
        assert(coroutine.resume(pick, { policy = { score = function() coroutine.yield() end } }))
        assert(not host.is_trapping())
        return pick
      end
      print(coroutine.close(halfway()), host.is_trapping())
      halfway()
      collectgarbage()
      print(host.is_trapping())
    ]]
    assert.equal("true\ttrue\ntrue\n", stdout_of(host(replay, code)))
  end)

  it("reads machine files, picks and leases with no module on disk", function()
    local machine = helper.write('{ "format": 1, "gpus": [{ "uuid": "GPU-1", "name": "One" }] }', "machine.json")
    local code = [[
      assert(not package.searchpath("cudev", package.path) and not package.searchpath("dkjson", package.path))
      for _, name in ipairs(cudev.machines()) do
        assert(cudev.replay(name))
      end
      assert(cudev.replay("dgx-a100"))
      for _, policy in ipairs(cudev.policies()) do
        assert(cudev.pick({ policy = policy, verify = true }))
      end
      assert(cudev.acquire({ share = "1GiB" })):release()
      assert(cudev.replay(%q))
      io.write(cudev.version, " ", cudev.snapshot().gpus[1].name)
    ]]
    assert.equal(cudev.version .. " One", stdout_of(host(replay, code:format(machine))))
  end)
end)

describe("Lua states that open and close", function()
  local PICKING = 'local lease = assert(cudev.acquire({ share = "1MiB" }));' .. UNTIDY
  local CYCLES = ("io.write(host.cycle(4, 25, %q))"):format(PICKING)

  it("work side by side in threads", function()
    local result = host(helper.backends.replay, CYCLES)
    assert.equal("100", stdout_of(result), result.stderr)
  end)

  for name, program in pairs({
    ThreadSanitizer = helper.build .. "/thread-sanitized/hosts/host",
    LeakSanitizer = HOSTS .. "host-leaks",
  }) do
    -- Some kernels and sandboxes give a sanitizer's runtime no room or no ptrace; it then fails before any script.
    local runs = exists(program) and helper.run({ program }).status == 2
    local it = helper.needing("sanitizer-runtime", runs)

    it("are clean under " .. name, function()
      local result = host(helper.backends.replay, CYCLES, program)
      assert.same({ 0, "100", "" }, { result.status, result.stdout, result.stderr })
    end)

    if name == "LeakSanitizer" then
      it("would be caught leaking an export", function()
        local result = host(helper.backends.replay, "for _ = 1, 9 do cudev.manager():zeros(9):to_dlpack() end", program)
        assert.matches("detected memory leaks", result.stderr)
      end)
    end
  end

  local on_gpu = helper.needing("gpu", helper.has_gpu)

  on_gpu("lose no memory on a real GPU", function()
    -- The open manager keeps the context alive, whose end would sweep away any leak. The first cycles load the
    -- libraries' kernels, which stay.
    local code = [[
      local m, source = assert(cudev.manager()), %q
      assert(host.cycle(4, 1, source) == 4)
      local before = m.device:memory()
      local finished = host.cycle(4, 25, source)
      io.write(finished, " ", (before - m.device:memory()) // (1 << 20))
    ]]
    local result = host(helper.backends.cuda, code:format(UNTIDY))
    local finished, lost = stdout_of(result):match("^(%d+) (%S+)$")
    assert.equal("100", finished, result.stderr)
    assert.is_true(tonumber(lost) < 64, lost .. " MiB were lost")
  end)
end)

describe("examples/pytorch.py", function()
  local usable = helper.has_gpu and not helper.sanitized and helper.has_python_module("torch")
  local it = helper.needing("pytorch", usable)

  it("shares tensors both ways, in stream order, and leaves PyTorch working", function()
    local result = helper.run({ "python3", EXAMPLES .. "pytorch.py" }, { env = helper.backends.cuda.env })
    if result.stderr:find("PyTorch sees no GPU") then
      pending("needs pytorch")
    end
    local lines = {
      "Lua shares the tensor's memory: True",
      "mean of zeros, in Lua: 0.0",
      "PyTorch was still writing: True",
      "sum after the additions, in Lua: " .. (500 << 26),
      "sum after Lua halved it, in PyTorch: " .. (250 << 26),
      "PyTorch shares the array's memory: True",
      "sum after PyTorch scaled it, in Lua: 210",
      "MiB that shutdown gave back to PyTorch: 256",
      "the export outlives cudev: [[1400.0, 3200.0], [3200.0, 7700.0]]",
      "PyTorch goes on: 499500",
    }
    assert.equal(table.concat(lines, "\n") .. "\n", stdout_of(result))
  end)
end)

describe("cudev.h", function()
  local header = helper.root .. "/src/cudev.h"

  for _, compiler in ipairs({ { "cc", "-xc", "-std=c99" }, { "c++", "-xc++", "-std=c++11" } }) do
    it("compiles alone with " .. compiler[3] .. ", reading no CUDA or Lua header", function()
      local strict = { "-Wall", "-Wextra", "-Werror", "-pedantic" }
      local source = helper.write('#include "cudev.h"\n')
      local result = helper.run({ compiler, strict, "-I", helper.root .. "/src", "-fsyntax-only", "-H", source })
      assert.equal(0, result.status, result.stderr)
      local included = {}
      for path in result.stderr:gmatch("%f[.]%.%.? (%S+)") do
        included[#included + 1] = path:match("[^/]*$")
      end
      assert.same({ "cudev.h", "stdint.h" }, included)
    end)
  end

  it("names the library's functions from C++", function()
    local uses, wanted = {}, {}
    for name in helper.read(header):gmatch("\n%a[%w_ ]*[ *]([%w_]+)%(") do
      uses[#uses + 1], wanted[#wanted + 1] = ("auto use_%s = &%s;\n"):format(name, name), name
    end
    local source, object = helper.write(table.concat(uses), "user.cc"), helper.path("user.o")
    stdout_of(helper.run({ "c++", "-include", header, "-c", source, "-o", object }))
    local needed = stdout_of(helper.run({ "nm", "--undefined-only", object }))
    local defined = stdout_of(helper.run({ "nm", "--defined-only", helper.build .. "/libcudev.a" }))
    assert.is_true(#wanted >= 10)
    for _, name in ipairs(wanted) do
      assert.matches(" U " .. name .. "\n", needed)
      assert.is_truthy(defined:find(" T " .. name .. "\n"), name)
    end
  end)
end)

describe("the built libraries", function()
  local module = helper.build .. "/cudev/core.so"

  local function symbols(flag, path)
    local names = {}
    for name in stdout_of(helper.run({ "nm", flag, "--defined-only", path })):gmatch("%x+ %a (%S+)") do
      if not name:find("^__odr_asan") then
        table.insert(names, name)
      end
    end
    return names
  end

  it("export only the entry point", function() assert.same({ "luaopen_cudev_core" }, symbols("-D", module)) end)

  it("bring no name into a host but cudev's own", function()
    local names = symbols("-g", helper.build .. "/libcudev.a")
    assert.is_true(#names > 0)
    for _, name in ipairs(names) do
      assert.is_truthy(name:lower():find("^cudev_") or name:find("^luaopen_cudev"), name)
    end
  end)

  it("link no NVIDIA library and no liblua, and are never unloaded", function()
    local dynamic = stdout_of(helper.run({ "readelf", "--dynamic", module }))
    assert.matches("%[libc%.so", dynamic)
    for name in dynamic:gmatch("%(NEEDED%)[^\n]*%[(.-)%]") do
      assert.is_falsy(name:find("^libcu") or name:find("^libnv") or name:find("lua"), name)
    end
    assert.matches("NODELETE", dynamic)
  end)
end)
