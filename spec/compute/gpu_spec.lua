-- What only a real GPU can show.

local compute = require("spec.support.compute")
local cudev = require("cudev")
local helper = require("spec.support.helper")
local oracle = require("spec.support.oracle")

local backend = helper.backends.cuda
local MiB, GiB = 1 << 20, 1 << 30

describe("a real GPU #heavy", function()
  local it = helper.needing("gpu", backend.available)
  setup(function() helper.use(nil) end)
  teardown(compute.finish)

  local function manager()
    local m = assert(cudev.manager())
    m:collect()
    return m
  end

  local function needs_free_memory(bytes)
    if (cudev.max_multiprocessor_device():memory() or 0) < bytes then
      pending("needs free-gpu-memory")
    end
  end

  it("reduces more than 2^32 elements", function()
    needs_free_memory(6 * GiB)
    local n = (1 << 32) + (1 << 20)
    local a <close> = assert(manager():scratch(n, "u8")):fill(1)
    a[n - 2], a[(1 << 32) + 5] = 9, 0
    assert.same({ n + 7, n - 2, (1 << 32) + 5 }, { a:sum(), a:argmax(), a:argmin() })
    assert.same({ n - 1, n + 79, n + 6 }, { a:count_nonzero(), a:dot(a), a:slice(2):sum() })
    local stats = a:stats()
    assert.same({ n, n + 7, n - 2, 9 }, { stats.count, stats.sum, stats.argmax, stats.max })

    local rows = n >> 16
    local matrix = a:reshape({ rows, 1 << 16 })
    assert.equal((1 << 16) + 8, matrix:sum({ axis = 2 })[rows])
    assert.equal(rows, matrix:argmax({ axis = 1 })[(1 << 16) - 2])
  end)

  it("computes expressions of more than 2^32 elements", function()
    needs_free_memory(6 * GiB)
    local m, rows, cols = manager(), (1 << 16) + 1, (1 << 16) + 3
    local n, a <close> = rows * cols, assert(m:scratch({ rows, cols }, "u8")):fill(1)
    local row, column = assert(m:zeros(cols, "u8")), assert(m:zeros({ rows, 1 }, "u8"))
    row[cols - 1], column[rows] = 2, 4
    assert.same({ n + 2 * rows + 4 * cols, n - 1 }, { (a + row + column):sum(), (a + row + column):argmax() })
    a:copy(a * 3 + row + column)
    assert.same({ 3 * n + 2 * rows + 4 * cols, 9, 7 }, { a:sum(), a[n - 1], a[n] })
    assert.equal(3.5 * cols + 1, (a * 0.5):sum({ axis = 2 })[rows])
    assert.equal(rows, (a + 1):argmax({ axis = 1 })[cols])
    assert.equal(4, (a:slice(2):astype("i32") - a:slice(1, n - 1)):max())
  end)

  it("gives the same bits in 1,000 repeats", function()
    local m = manager()
    for _, dtype in ipairs({ "f32", "f64" }) do
      local a <close> = assert(m:random(3000 * 3001, dtype, 1)):scale(math.pi)
      local tall, wide = a:reshape({ 3001 * 100, 30 }), a:reshape({ 30, 3001 * 100 })
      local function bits()
        local stats = a:stats()
        local columns <close>, rows = tall:sum({ axis = 1 }), wide:var({ axis = 2 })
        return string.pack("dddddd", a:sum(), a:var(), a:norm(), a:dot(a), stats.sum, stats.var)
          .. columns:bytes()
          .. rows:bytes()
      end
      local first, differing = bits(), 0
      for _ = 1, 1000 do
        if bits() ~= first then
          differing = differing + 1
        end
      end
      assert.equal(0, differing)
      oracle.check("var", dtype, a:var(), a:stats().var, nil, "in stats")
    end
  end)

  it("ends a reduction whose kernel faults with DEVICE_FAULT, which then lasts", function()
    local output = compute.in_child(
      backend,
      [[
      local owner = assert(m:zeros(1 << 28, "f32"))
      local dangling = assert(m:wrap(owner:pointer(), #owner, "f32"))
      assert(dangling:sum() == 0)
      owner:close()
      m:collect()
      print(select(2, pcall(dangling.sum, dangling)))
      print(select(3, m:zeros(8)))
      m:close()
      print(select(3, cudev.manager()))
    ]]
    )
    assert.matches("%(DEVICE_FAULT%)\nDEVICE_FAULT\nDEVICE_FAULT\n$", output)
  end)

  it("gives OUT_OF_MEMORY while another process fills it, and works afterwards", function()
    needs_free_memory(3 * GiB)
    local m = manager()
    local script = compute.script(
      backend,
      [[
      local held, bytes = {}, m.device:memory() - (1 << 30)
      while bytes >= 128 << 20 do
        local block = m:scratch(bytes, "u8")
        held[#held + 1] = block
        if block then
          bytes = math.min(bytes, m.device:memory())
        end
        bytes = bytes // 2
      end
      m:sync()
      print("full")
      io.stdout:flush()
      require("cudev.core").system.sleep(120)
    ]]
    )
    do
      local hog <close> = helper.start(
        { "lua5.4", "-l", "cudev", helper.write(script, "hog.lua") },
        { env = backend.env }
      )
      helper.await(function() return hog:output():find("full") or hog:poll() end, 60)
      assert.is_nil(hog:poll(), (select(2, hog:output())))
      compute.fails("OUT_OF_MEMORY", "cannot allocate 2 GiB", m:zeros(2 * GiB, "u8"))
    end
    local a <close> = helper.await(function() return m:zeros(2 * GiB, "u8") end)
    assert.equal(2 * GiB, a:fill(1):sum())
  end)

  it("keeps host and GPU memory flat over a million mixed operations", function()
    needs_free_memory(GiB)
    local output = compute.in_child(
      backend,
      [[
      local x, turn = assert(m:random(4096, "f32")), 0
      local function ten_operations()
        turn = turn + 1
        local n = 64 * (1 + turn % 61)
        local y <close> = assert(m:scratch(n, "f32"))
        local part = x:slice(1, n)
        y:fill(1):axpy(2, part):mul(part)
        assert(y:sum() > 0)
        assert(#y:reshape({ 64, n // 64 }):max({ axis = 2 }) == 64)
        assert(m:scratch(n))
      end
      local function footprint(operations)
        for _ = 1, operations // 10 do
          ten_operations()
        end
        m:collect()
        local free = m.device:memory() -- first, since it loads NVML
        local status <close> = assert(io.open("/proc/self/status"))
        return 1024 * tonumber(status:read("a"):match("VmRSS:%s*(%d+)")), free, m:usage().live
      end
      local host, free, live = footprint(100000)
      local later_host, later_free, later_live = footprint(1000000)
      print(later_host - host, free - later_free, later_live - live)
    ]],
      { ASAN_OPTIONS = "protect_shadow_gap=0:quarantine_size_mb=1" }
    )
    local host, gpu, live = output:match("(%S+)%s+(%S+)%s+(%S+)")
    assert.is_true(tonumber(host) < 8 * MiB and tonumber(gpu) < 64 * MiB and tonumber(live) == 0, output)
  end)

  it("gets its context back when the manager closes", function()
    needs_free_memory(GiB)
    cudev.shutdown()
    local output = compute.in_child(
      backend,
      [[
      local system = require("cudev.core").system
      local device = m.device
      local a = assert(m:zeros(1000, "f32"))
      local open, deadline = device:memory(), system.steady_clock() + 10
      m:close()
      -- The pool and the workspace come to less than this, and a context to more.
      while device:memory() - open < 80 << 20 and system.steady_clock() < deadline do
        system.sleep(0.01)
      end
      print(device:memory() - open, a)
    ]]
    )
    assert.is_true(tonumber(output:match("%S+")) >= 80 * MiB, output)
  end)
end)
