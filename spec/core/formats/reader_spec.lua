local compute = require("spec.support.compute")
local core = require("cudev.core")
local helper = require("spec.support.helper")
local tensor_files = require("spec.support.tensor_files")

local fails = compute.fails

local function threads() return tonumber(helper.read("/proc/self/status"):match("Threads:%s*(%d+)")) end

---A thread that has been joined may still be counted for a moment.
local function assert_threads(expected)
  helper.await(function() return threads() <= expected end, 5)
end

for _, backend in ipairs(helper.backends) do
  describe("reading with threads on the " .. backend.name .. " backend", function()
    local it = helper.needing("gpu", backend.available)
    local m
    setup(function() m = backend.available and backend.open() end)
    teardown(compute.finish)

    it("puts every piece in its place, at the ends of pieces, chunks and the ring", function()
      local whole <close> = assert(m:random((70 << 17) + 3, "i64", 5))
      local path = helper.path("x.safetensors")
      for _, length in ipairs({ 1 << 17, (1 << 17) + 1, 8 << 17, (32 << 17) + 1, #whole }) do
        whole:slice(1, length):save(path)
        local loaded <close> = assert(m:load(path))
        assert.is_true(whole:slice(1, length):bytes() == loaded:bytes())
      end
    end)

    it("widens and rearranges across pieces", function()
      local narrow, period = "\1\2\3\4\5\6\255", { 1, 2, 3, 4, 5, 6, -1 }
      local repeats = 400000
      local path = tensor_files.safetensors({ { "x", "I8", ("[%d]"):format(7 * repeats), narrow:rep(repeats) } })
      assert.is_true(m:load(path):bytes() == string.pack(("i4"):rep(7), table.unpack(period)):rep(repeats))

      local header = ("{'descr': '|i1', 'fortran_order': True, 'shape': (7, %d), }\n"):format(repeats)
      local rows = assert(m:load(helper.write("\x93NUMPY\1\0" .. string.pack("<s2", header) .. narrow:rep(repeats))))
      assert.same({ period, period }, { rows:min({ axis = 2 }):table(), rows:max({ axis = 2 }):table() })
    end)

    it("names the first of several values that do not fit", function()
      local piece = ("\0"):rep((1 << 20) - 8) .. ("\255"):rep(8)
      local path = tensor_files.safetensors({ { "x", "U64", ("[%d]"):format(12 << 17), piece:rep(12) } })
      for _ = 1, 5 do
        fails("BAD_INPUT", "element 131072 is 18446744073709551615", m:load(path))
      end
    end)

    it("gives an error for a file that shrinks or a read that fails, and leaves no thread or memory", function()
      local path = tensor_files.sparse_npy(100 << 20)
      assert(m:load(path)):close()
      local shrinking <close> = core.open_file(path)
      local unmapped <close> = core.open_file("/proc/self/mem")
      local tensor, before, live = shrinking:npy_header(), threads(), m:usage().live
      helper.run({ "truncate", "-s", "45M", path })
      fails("IO", "it became shorter while it was read", shrinking:load(m, tensor))
      fails("IO", "it became shorter while it was read", shrinking:scan(m, tensor, 5 << 20, 4 << 20))
      fails("IO", "Input/output error", unmapped:load(m, tensor))
      fails("IO", "Input/output error", unmapped:scan(m, tensor, 0, tensor.count))
      assert_threads(before)
      assert.equal(live, m:usage().live)
    end)
  end)
end
