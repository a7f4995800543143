local compute = require("spec.support.compute")
local cudev = require("cudev")
local dlpack = require("support.native_dlpack")
local helper = require("spec.support.helper")
local merge = require("cudev.util.tables").merge

local fails, raises = compute.fails, compute.raises
local CPU, CUDA, READ_ONLY = 1, 2, 1
local CODES = { f16 = 2, bf16 = 4, f32 = 2, f64 = 2, i32 = 0, i64 = 0, u8 = 1 }

for _, backend in ipairs(helper.backends) do
  describe("borrowed memory on the " .. backend.name .. " backend", function()
    local it = helper.needing("gpu", backend.available)
    local m, owner
    setup(function() helper.use(backend.machine) end)
    teardown(compute.finish)

    before_each(function()
      if backend.available then
        m = assert(cudev.manager(backend.ordinal))
        m:collect()
        dlpack.deletions()
        owner = assert(m:array({ 1, 2, 3, 4, 5, 6 }))
      end
    end)

    -- A tensor over `owner`.
    local function tensor(changes)
      local plain = { major = 1, flags = 0, code = CODES.f64, bits = 64, lanes = 1, byte_offset = 0, shape = { 2, 3 } }
      return dlpack.make(
        merge(merge(plain, { data = owner:pointer(), device_type = CUDA, device_id = m.device.ordinal }), changes or {})
      )
    end

    it("is wrapped with no copy, and is not freed with its wrapper", function()
      local live = m:usage().live
      local wrapped = assert(m:wrap(owner:pointer(), { 2, 2 }, "f64"))
      assert.same({ { 1, 2 }, { 3, 4 } }, wrapped:table())
      wrapped:scale(2):close()
      assert.same({ 2, 4, 6, 8, 5, 6 }, owner:table())
      assert.equal(live, m:usage().live)
      assert.equal(11, m:wrap(compute.address(owner) + 32, 2):sum())
      assert.equal(0, m:wrap(0, 0):sum())
    end)

    it("is not wrapped from a null or misaligned pointer", function()
      fails("BAD_INPUT", "the pointer is null", m:wrap(0, 1))
      fails("BAD_INPUT", "not aligned to 8 bytes", m:wrap(compute.address(owner) + 4, 1))
      fails("BAD_INPUT", "its end", m:wrap(owner:pointer(), 1 << 42))
      raises("light userdata or an integer address", m.wrap, m, "0x10", 1)
      raises('did you mean "stream"', m.wrap, m, owner:pointer(), 1, "f64", { steam = 0 })
    end)

    if backend.name == "cuda" then
      it("is not wrapped from a host pointer", function()
        fails("BAD_INPUT", "host memory", m:wrap(dlpack.host_memory(), 8))
        fails("BAD_INPUT", "host memory", m:from_dlpack(tensor({ device_type = CPU })))
      end)

      it("follows the stream that its lender names", function()
        owner:fill(7)
        assert.equal(42, m:wrap(owner:pointer(), 6, "f64", { stream = m:stream() }):sum())
        assert.equal(42, m:from_dlpack(tensor(), { stream = m:stream() }):sum())
      end)
    end

    it("is imported with its shape and byte offset", function()
      assert.same({ { 1, 2, 3 }, { 4, 5, 6 } }, m:from_dlpack(tensor({ strides = { 3, 1 } })):table())
      assert.same(
        { { 3, 4 } },
        m:from_dlpack(tensor({ byte_offset = 16, shape = { 1, 2 }, strides = { 99, 1 } })):table()
      )
      assert.same({}, m:from_dlpack(tensor({ shape = {} })).shape)
      assert.equal("u8", m:from_dlpack(tensor({ code = 6, bits = 8 })).dtype)
    end)

    it("has its deleter called once, on close or when the last view is collected", function()
      local a = assert(m:from_dlpack(tensor()))
      assert.equal(0, dlpack.deletions())
      a:close()
      a:close()
      assert.equal(1, dlpack.deletions())

      local held = { m:from_dlpack(tensor()):slice(6) }
      m:collect()
      assert.same({ 0, 6 }, { dlpack.deletions(), held[1]:sum() })
      held[1] = nil
      m:collect()
      assert.equal(1, dlpack.deletions())
    end)

    it("is refused with its cause, and its deleter is still called", function()
      for cause, changes in pairs({
        ["major version 2"] = { major = 2 },
        ["is strided"] = { strides = { 1, 2 } },
        ["code 5, 64 bits"] = { code = 5 },
        ["2 lanes"] = { lanes = 2 },
        ["is on GPU 77"] = { device_id = 77 },
        ["device type 4"] = { device_type = 4 },
        ["negative or overflowing"] = { shape = { -1 } },
        ["has no shape"] = { shape = false },
        ["not aligned"] = { byte_offset = 3 },
        ["the pointer is null"] = { data = false },
      }) do
        fails("BAD_INPUT", cause, m:from_dlpack(tensor(changes)))
        assert.equal(1, dlpack.deletions(), cause)
      end
      raises("unknown option", m.from_dlpack, m, tensor(), { steam = 0 })
      assert.equal(1, dlpack.deletions())
      raises("the tensor is null", m.from_dlpack, m, 0)
    end)

    it("stays read-only, in views and exports too", function()
      local a = assert(m:from_dlpack(tensor({ flags = READ_ONLY })))
      local view = a:slice(1, 6)
      for name, arguments in pairs({
        fill = { 0 },
        scale = { 0 },
        copy = { owner },
        mul = { owner },
        axpy = { 1, owner },
      }) do
        raises("read-only", view[name], view, table.unpack(arguments))
      end
      raises("read-only", function() a[1] = 0 end)
      raises("read-only", view.copy, view, owner * 2)
      raises("read-only", view.copy, view, { 0, 0, 0, 0, 0, 0 })
      local kernel = assert(m:kernel("__global__ void k(void *) {}", "k", { a.dtype .. "*" }))
      raises("read-only", kernel, { blocks = 1, threads = 1 }, a)
      assert.same({ 21, 42 }, { a:sum(), (a * 2):sum() })
      local export = view:to_dlpack()
      assert.equal(READ_ONLY, dlpack.describe(export).flags)
      a:close()
      assert.equal(0, dlpack.deletions())
      dlpack.delete(export)
      assert.equal(1, dlpack.deletions())
    end)

    it("is exported in each type with no copy, and comes back the same", function()
      local on_gpu = backend.name == "cuda"
      for dtype, code in pairs(CODES) do
        local view = m:random(7, dtype):slice(2):reshape({ 2, 3 })
        local export = view:to_dlpack()
        assert.same({
          major = 1,
          flags = 0,
          data = view:pointer(),
          byte_offset = 0,
          shape = { 2, 3 },
          strides = { 3, 1 },
          device_type = on_gpu and CUDA or CPU,
          device_id = on_gpu and m.device.ordinal or 0,
          code = code,
          bits = 8 * compute.SIZE[dtype],
          lanes = 1,
        }, dlpack.describe(export))
        local back <close> = assert(m:from_dlpack(export))
        assert.same({ dtype, view:table() }, { back.dtype, back:table() })
      end
    end)

    it("is kept by an export after its array closes", function()
      local export = owner:to_dlpack()
      owner:close()
      m:collect()
      local live = m:usage().live
      m:zeros(6):close()
      local back = assert(m:from_dlpack(export))
      assert.equal(21, back:sum())
      back:close()
      assert.equal(live - 256, m:usage().live)
    end)

    it("is given back when the manager closes, which an export survives", function()
      local imported, export, late = assert(m:from_dlpack(tensor())), owner:to_dlpack(), tensor()
      m:close()
      assert.equal(1, dlpack.deletions())
      raises("closed", imported.sum, imported)
      raises("closed", m.from_dlpack, m, late)
      assert.equal(1, dlpack.deletions())
      local back <close> = assert(cudev.manager(backend.ordinal):from_dlpack(export))
      assert.equal(21, back:sum())
    end)
  end)
end

describe("borrowed memory on a replayed machine", function()
  teardown(compute.finish)

  it("may be the host's, but not another device's", function()
    local m = helper.backends.replay.open()
    assert.equal(16, m:wrap(dlpack.host_memory(), 8):fill(2):sum())
    local elsewhere = cudev.manager(4):zeros(1)
    fails("BAD_INPUT", "is on GPU 4, not on GPU 2", m:wrap(elsewhere:pointer(), 1))
  end)
end)
