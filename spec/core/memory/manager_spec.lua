local compute = require("spec.support.compute")
local cudev = require("cudev")
local helper = require("spec.support.helper")
local tables = require("cudev.util.tables")

local fails, raises, address = compute.fails, compute.raises, compute.address
local MiB = 1 << 20

for _, backend in ipairs(helper.backends) do
  describe("a manager on the " .. backend.name .. " backend", function()
    local it = helper.needing("gpu", backend.available)
    local m
    setup(function() helper.use(backend.machine) end)
    teardown(compute.finish)

    -- A context takes a while to make, so the specs that do not close the manager share it.
    before_each(function()
      if backend.available then
        m = assert(cudev.manager(backend.ordinal))
        m:set_limit(nil)
        m:collect()
      end
    end)

    it("is the only one of its device", function()
      assert.equal(m, cudev.manager(m.device:uuid()))
      assert.equal(1024, m.max_threads_per_block)
      assert.equal("Manager of " .. tostring(m.device), tostring(m))
      assert.is_true(m:sync())
      fails("NO_DEVICE", "the ordinals are", cudev.manager(99))
      raises("a manager is open", cudev.replay, "workstation")
    end)

    it("counts scratch in elements, and aligns it to 256 bytes", function()
      for _, dtype in ipairs(compute.TYPES) do
        local a <close>, b = m:scratch(1000, dtype), m:scratch(3, dtype)
        assert.same({ 1000, dtype, 1000 * compute.SIZE[dtype] }, { #a, a.dtype, #a:fill(0):bytes() })
        assert.same({ 0, 0 }, { address(a) % 256, address(b) % 256 })
      end
    end)

    it("serves scratch of the same or a smaller size with no driver call", function()
      m:scratch(MiB):close()
      local before = m:usage().driver_allocations
      for _, length in ipairs({ MiB, MiB - 1, 1, 0, 1000, MiB }) do
        local _ <close> = assert(m:scratch(length))
      end
      assert.equal(before, m:usage().driver_allocations)
    end)

    it("never lets two live arrays overlap", function()
      local random, live, checked = helper.random(1), {}, 0
      m:scratch(MiB, "u8"):close()
      for turn = 1, 600 do
        local slot = random(20)
        if live[slot] then
          local a, value = table.unpack(live[slot])
          assert.same({ value, value }, { a:min(), a:max() })
          a:close()
          checked = checked + 1
        end
        local make = ({ m.scratch, m.zeros })[random(2)]
        live[slot] = { make(m, random(1 << random(13)), "i32"):fill(turn), turn }
      end
      assert.equal(580, checked)
    end)

    it("reports its usage, and gives back what is cached or garbage", function()
      local kept <close> = assert(m:zeros(MiB, "u8"))
      local closed = assert(m:zeros(2 * MiB, "u8"))
      closed:close()
      local usage = m:usage()
      assert.same({ MiB, 2 * MiB }, { usage.live, usage.cached, usage.limit })
      assert.is_true(usage.peak >= 3 * MiB)
      assert.equal(2 * MiB, m:collect())
      m:zeros(4 * MiB, "u8")
      assert.equal(4 * MiB, cudev.collect())
      assert.same({ MiB, 0, 0 }, { m:usage().live, m:usage().cached, kept:sum() })
    end)

    it("keeps to its limit, and says what was asked, held and free", function()
      m:set_limit("4MiB")
      local held = assert(m:scratch(3 * MiB, "u8"))
      assert.equal(4 * MiB, m:usage().limit)
      local _, message, code = m:scratch(2 * MiB, "u8")
      assert.equal("OUT_OF_MEMORY", code)
      assert.matches("cannot allocate 2 MiB on GPU %d+ %(3 MiB held of a limit of 4 MiB, .* free%)", message)
      held:close()
      assert.is_not_nil(m:scratch(4 * MiB, "u8"))
      raises("not a size", m.set_limit, m, "lots")
    end)

    it("lets go of its cache to come under a lower limit", function()
      local a = assert(m:scratch(4 * MiB, "u8"))
      m:set_limit(MiB)
      fails("OUT_OF_MEMORY", "limit", m:scratch(1))
      a:close()
      assert.same({ 0, 0 }, { m:usage().live, m:usage().cached })
    end)

    it("refuses more than the GPU has, and goes on working", function()
      local _, total = m.device:memory()
      fails("OUT_OF_MEMORY", "cannot allocate", m:scratch(2 * total, "u8"))
      assert.equal(6, m:array({ 1, 2, 3 }):sum())
    end)

    it("raises on a length that is negative, fractional or overflows", function()
      raises("not negative, got -1", m.scratch, m, -1)
      raises("whole number", m.scratch, m, 1.5)
      raises("got none", m.scratch, m)
      raises("overflows", m.scratch, m, 1 << 61, "f64")
      raises("overflows", m.zeros, m, { 1 << 32, 1 << 32, 0 })
      raises('did you mean "f32"', m.scratch, m, 1, "fp32")
    end)

    it("has a return buffer that a kernel writes", function()
      local buffer = m:return_buffer("f64")
      assert.equal(buffer, m:return_buffer())
      assert.same({ 1, "f64", 2.5 }, { #buffer, buffer.dtype, buffer:fill(2.5)[1] })
      assert.equal(7, m:return_buffer("i32"):copy(m:array({ 7 }, "i32"))[1])
      buffer:close()
      assert.equal(0, m:return_buffer("f64")[1])
    end)

    it(backend.name == "cuda" and "makes each native handle once" or "has no native handles", function()
      for _, get in ipairs({ m.stream, m.cublas, m.cusparse }) do
        if backend.name == "cuda" then
          assert.is_true(address(assert(get(m))) > 0)
          assert.equal(get(m), get(m))
        else
          fails("UNSUPPORTED", "no native handles", get(m))
        end
      end
    end)

    it("lets a view outlive its base's collection but not its close", function()
      local view = m:array({ 1, 2, 3 }):slice(2)
      m:collect()
      assert.equal(5, view:sum())
      local base = assert(m:zeros(4))
      local first, second = base:slice(1, 2), base:reshape({ 2, 2 })
      first:close()
      assert.equal(0, second:sum())
      base:close()
      base:close()
      raises("the array is closed", base.sum, base)
      raises("a view of one that is closed", second.sum, second)
      assert.equal("Array (closed)", tostring(second))
    end)

    it("takes back what an abandoned coroutine held", function()
      coroutine.wrap(function()
        local _ <close> = assert(m:scratch(MiB, "u8"))
        coroutine.yield()
      end)()
      assert.equal(MiB, m:collect())
    end)

    it("raises on any use after close, and can be opened again", function()
      local a = assert(m:zeros(4))
      local A = assert(m:csr({ rows = 1, cols = 1, offsets = { 0, 1 }, columns = { 0 }, values = { 1 } }))
      cudev.shutdown()
      m:close()
      local needed = { scratch = { 1 }, zeros = { 1 }, random = { 1 } }
      for name, method in pairs(getmetatable(m).methods) do
        if name ~= "close" and name ~= "from_dlpack" then
          raises("the manager is closed", method, m, table.unpack(needed[name] or {}))
        end
      end
      needed = { dot = { a }, copy = { a }, mul = { a }, save = { "x" }, scale = { 1 }, axpy = { 1, a } }
      needed.matmul = { a }
      for name, method in pairs(getmetatable(a).methods) do
        if name ~= "close" then
          raises("the array's manager is closed", method, a, table.unpack(needed[name] or {}))
        end
      end
      raises("closed", A.diagonal, A)
      assert.matches("closed$", tostring(m))
      local again = assert(cudev.manager(backend.ordinal))
      assert.not_equal(m, again)
      assert.equal(3, again:array({ 1, 2 }):sum())
    end)

    it("stays under a limit of 1 GiB with 10,000 temporaries of 64 MiB, and bounded with none", function()
      local output = compute.in_child(
        backend,
        [[
        for _, limit in ipairs({ "1GiB", false }) do
          m:set_limit(limit or nil)
          for _ = 1, limit and 10000 or 1000 do
            assert(m:scratch(64 << 20, "u8"))
          end
        end
        print(m:usage().peak)
      ]]
      )
      assert.is_true(tonumber(output) <= 1024 * MiB, output)
    end)

    it("is left to its parent by a forked child, which gets a clear error", function()
      local output = compute.in_child(
        backend,
        [[
        local native = require("support.native")
        local a, ordinal = assert(m:array({ 1, 2, 3 })), m.device.ordinal
        local pid = native.fork()
        if pid == 0 then
          print(select(2, pcall(a.sum, a)))
          print(select(2, pcall(m.scratch, m, 1)))
          print(select(2, cudev.manager(ordinal)))
          a:close()
          os.exit(0, true)
        end
        print((native.wait(pid, true)), a:sum())
      ]],
        { LSAN_OPTIONS = "detect_leaks=0" }
      )
      assert.equal(3, select(2, output:gsub("before this process was forked", "")), output)
      assert.matches("\n0\t6.0\n$", output)
    end)

    it("is closed by lua_close, whatever is open and whichever finaliser runs last", function()
      local output = compute.in_child(
        backend,
        [[
        Last = setmetatable({}, { __gc = function(self) print(pcall(self.a.sum, self.a)) end })
        Last.a = assert(m:zeros(8))
        View, Buffer = m:zeros(8):slice(2), m:return_buffer()
        Imported = assert(m:from_dlpack(m:zeros(8):to_dlpack()))
        coroutine.wrap(function()
          local _ <close> = m:scratch(8)
          coroutine.yield()
        end)()
      ]]
      )
      assert.matches("^false\t.*closed", output)
    end)
  end)
end

describe("managers on a replayed machine", function()
  teardown(compute.finish)

  it("lose nothing in any order of closing, collection and lua_close", function()
    local output = compute.in_child(
      helper.backends.replay,
      [[
      local dlpack = require("support.native_dlpack")
      local device, names, orders = m.device, { "manager", "base", "view", "matrix", "export" }, 0
      local free = device:memory()
      local function open()
        local held = { manager = assert(cudev.manager(device)) }
        held.base = assert(held.manager:zeros(1000))
        held.view, held.export = held.base:slice(2), held.base:to_dlpack()
        local csr = { rows = 1, cols = 1, offsets = { 0, 1 }, columns = { 0 }, values = { 1 } }
        held.matrix = assert(held.manager:csr(csr))
        return held
      end
      local function try(by_closing)
        local held = open()
        for _, name in ipairs(names) do
          if name == "export" then
            dlpack.delete(held.export)
          elseif name == "manager" or by_closing[name] then
            held[name]:close()
          end
          held[name] = nil
          collectgarbage()
        end
        assert(device:memory() == free, table.concat(names, " "))
        orders = orders + 1
      end
      local function permute(count)
        for i = 1, count do
          names[i], names[count] = names[count], names[i]
          permute(count - 1)
          names[i], names[count] = names[count], names[i]
        end
        if count > 0 then
          return
        end
        for mask = 0, 7 do
          try({ base = mask & 1 > 0, view = mask & 2 > 0, matrix = mask & 4 > 0 })
        end
      end
      permute(#names)
      Left = open()
      Importer = setmetatable({}, { __gc = function() dlpack.delete(Left.export) end })
      print(orders)
    ]]
    )
    assert.equal(120 * 8, tonumber(output))
  end)

  it("open on the largest device by default, and are closed by leaving their scope", function()
    helper.use("workstation")
    local a
    do
      local m <close> = assert(cudev.manager())
      assert.equal(1, m.device.ordinal)
      a = m:zeros(1)
    end
    raises("closed", a.sum, a)
  end)

  it("collect garbage before they give up on the GPU's free memory", function()
    helper.use({
      format = 1,
      gpus = { { uuid = "GPU-1", name = "Small", memory_total = 16 * MiB, memory_free = 10 * MiB } },
    })
    local m = assert(cudev.manager())
    for size = 4, 9 do
      assert.is_true(m:scratch(size * MiB, "u8") ~= nil)
    end
    local _ <close> = assert(m:scratch(9 * MiB, "u8"))
    fails("OUT_OF_MEMORY", "cannot allocate 2 MiB on GPU 0 (9 MiB held, 1 MiB free)", m:scratch(2 * MiB, "u8"))
    fails("OUT_OF_MEMORY", "8 EiB", m:scratch(math.maxinteger, "u8"))
  end)

  it("copy an array to another device, and let only peers reach their pool", function()
    helper.use("dgx1-v100")
    local m, near, far = cudev.manager(0), cudev.manager(4), cudev.manager(5)
    local a = assert(m:array({ { 1, 2 }, { 3, 4 } }, "i32"))
    local copy = assert(a:to(far))
    raises("GPU 0 and GPU 5", a.dot, a, copy)
    assert.is_true(m:enable_peer_access(near) and m:enable_peer_access(3) and m:enable_peer_access(m.device))
    fails("UNSUPPORTED", "GPU 5 has no peer access to GPU 0", m:enable_peer_access(far))
    fails("NO_DEVICE", "the ordinals are", m:enable_peer_access(8))
    near:set_limit(0)
    fails("OUT_OF_MEMORY", "on GPU 4", a:to(near))
    m:close()
    assert.same({ "i32", { { 1, 2 }, { 3, 4 } } }, { copy.dtype, copy:table() })
  end)
end)

describe("a cap", function()
  for _, backend in ipairs(helper.backends) do
    helper.needing("gpu", backend.available)("limits a program's own managers on " .. backend.name, function()
      local code = [[
        local function fits(m, mib) local a <close>, _, code = m:zeros(mib << 20, "u8") return code or a ~= nil end
        local lease = assert(cudev.acquire({ cap = "64M" }))
        local m = assert(cudev.manager(lease.gpus[1]))
        print(fits(m, 32), fits(m, 128))
        lease:release()
        print(fits(m, 128))
        m:set_limit("96M")
        lease = assert(cudev.acquire({ cap = "1G", gpus = lease.gpus }))
        print(m:usage().limit >> 20, pcall(cudev.pick, { cap = "1G" }))]]
      local result = helper.lua(code, { env = tables.merge(backend.env, { CUDEV_MACHINE = backend.machine }) })
      assert.matches("^true\tOUT_OF_MEMORY\ntrue\n96\tfalse\t.*leases only", result.stdout .. result.stderr)
    end)
  end
end)
