local compute = require("spec.support.compute")
local helper = require("spec.support.helper")
local oracle = require("spec.support.oracle")

local raises = compute.raises

for _, backend in ipairs(helper.backends) do
  describe("an array on the " .. backend.name .. " backend", function()
    local it = helper.needing("gpu", backend.available)
    local m
    setup(function() m = backend.available and backend.open() end)
    teardown(compute.finish)

    for _, dtype in ipairs(compute.TYPES) do
      it("of " .. dtype .. " keeps its values through tables, bytes, elements and copies", function()
        local values = oracle.draw(helper.random(1), dtype, 300)
        local a <close> = assert(m:array(values, dtype))
        assert.same({ 300, dtype, { 300 }, values }, { #a, a.dtype, a.shape, a:table() })
        assert.same(values, m:array(a:bytes(), dtype):table())
        assert.same(values, a:to(m):table())
        assert.equal(compute.is_real(dtype) and "float" or "integer", math.type(a[300]))
        a[2] = values[300]
        assert.same({ values[1], values[300], values[3] }, { a[1], a[2], a[3] })
      end)

      it("of " .. dtype .. " is filled exactly as far as its view reaches", function()
        for _, length in ipairs({ 0, 1, 255, 256, 257 }) do
          local a <close> = assert(m:zeros(length + 2, dtype))
          a:slice(2, length + 1):fill(3)
          assert.same({ 0, 3 * length, length, 0 }, { a[1], a:sum(), a:count_nonzero(), a[length + 2] })
        end
      end)

      it("of " .. dtype .. " has random values that depend on the seed alone", function()
        local a <close> = assert(m:random(5000, dtype, 1))
        assert.equal(a:slice(1, 300):bytes(), m:random({ 3, 100 }, dtype, 1):bytes())
        assert.not_equal(a:bytes(), m:random(5000, dtype, 2):bytes())
        local low, high =
          table.unpack(({ u8 = { 0, 256 }, i32 = { -2 ^ 31, 2 ^ 31 }, i64 = { -2 ^ 63, 2 ^ 63 } })[dtype] or { 0, 1 })
        assert.is_true(a:min() >= low and a:max() < high)
        assert.near(0.5, (a:mean() - low) / (high - low), 0.02)
        assert.near(12 ^ -0.5, a:std() / (high - low), 0.02)
      end)
    end

    it("is walked with ipairs, though any other read past its end raises", function()
      local a, seen = assert(m:array({ { 5, 0 }, { 7, 8 } }, "i32")), {}
      for position, value in ipairs(a) do
        seen[position] = value
      end
      for position in ipairs(assert(m:zeros(0))) do
        seen[position] = "none"
      end
      assert.same({ 5, 0, 7, 8 }, seen)
      raises("position 5 is out of range", function() return a[5] end)
      raises("position 5 is out of range", table.unpack, a, 1, 5)
    end)

    it("has the random values of SplitMix64 on every backend", function()
      local random, values = helper.random(0), m:random(300, "f64", 0):table()
      for _, value in ipairs(values) do
        assert.equal(random(), value)
      end
    end)

    it("is f64 by default, and takes its shape from nested tables", function()
      local nested = { { { 1, 2 }, { 3, 4 }, { 5, 6 } } }
      local a = assert(m:array(nested))
      assert.same({ "f64", { 1, 3, 2 }, 6, 4, nested }, { a.dtype, a.shape, #a, a[4], a:table() })
      assert.same(
        { { 0 }, { 2, 0 }, { {}, {} } },
        { m:array({}).shape, m:array({ {}, {} }).shape, m:zeros({ 2, 0 }):table() }
      )
      assert.same({ {}, { 0 } }, { m:zeros({}).shape, m:zeros({}):table() })
    end)

    it("is laid out in little-endian rows", function()
      assert.equal(string.pack("<i4i4i4i4", 1, -2, 3, 4), m:array({ { 1, -2 }, { 3, 4 } }, "i32"):bytes())
      assert.equal(string.pack("<I2I2", 0x3c00, 0xfbff), m:array({ 1, -65504 }, "f16"):bytes())
      assert.equal(string.pack("<I2I2", 0x3f80, 0x8000), m:array({ 1, -0.0 }, "bf16"):bytes())
    end)

    it("rounds to the nearest half, and to even on a tie", function()
      local given = { 2049, 2051, 2049.0001, 65519, 2 ^ -25, 1.01 * 2 ^ -25, 2 ^ -14 - 2 ^ -26 }
      assert.same({ 2048, 2052, 2050, 65504, 0, 2 ^ -24, 2 ^ -14 }, m:array(given, "f16"):table())
      assert.same({ 256, 260, 258 }, m:array({ 257, 259, 257 + 2 ^ -30 }, "bf16"):table())
    end)

    it("keeps every finite f16 and bf16 bit for bit", function()
      for dtype, infinity in pairs({ f16 = 0x7c00, bf16 = 0x7f80 }) do
        local words = {}
        for bits = 0, infinity do
          words[#words + 1] = string.pack("<I2I2", bits, bits | 0x8000)
        end
        local bytes = table.concat(words)
        assert.is_true(bytes == m:array(m:array(bytes, dtype):table(), dtype):bytes())
      end
    end)

    it("shares its memory with its slices and reshapes", function()
      local a = assert(m:array({ 1, 2, 3, 4, 5, 6 }))
      a:slice(3, 6):reshape({ 2, 2 }):slice(2, 3):fill(0)
      assert.same({ { 1, 2, 3 }, { 0, 0, 6 } }, a:reshape({ 2, 3 }):table())
      assert.equal(compute.address(a) + 16, compute.address(a:slice(3)))
      assert.same({ 0, 0 }, { #a:slice(7), #a:slice(1, 0) })
    end)

    it("shows its type, shape, device and first values", function()
      local on = " on GPU " .. m.device.ordinal
      assert.equal("Array f32[1x2]" .. on .. ": {1.5, -2}", tostring(m:array({ { 1.5, -2 } }, "f32")))
      assert.equal("Array u8[7]" .. on .. ": {0, 0, 0, 0, 0, 0, ...}", tostring(m:zeros(7, "u8")))
      assert.equal("Array f64[0]" .. on .. ": {}", tostring(m:zeros(0)))
    end)

    it("raises on a value that does not fit its type", function()
      local misfits = {
        u8 = { 256, -1 },
        i32 = { 1 << 31, 0.5 },
        i64 = { 2 ^ 63, 0 / 0 },
        f16 = { 65520 },
        bf16 = { 1e39 },
        f32 = { -1e39 },
      }
      for dtype, values in pairs(misfits) do
        local a = assert(m:zeros(1, dtype))
        for _, value in ipairs(values) do
          raises("element 2: " .. tostring(value) .. " does not fit " .. dtype, m.array, m, { 0, value }, dtype)
          raises("does not fit " .. dtype, a.fill, a, value)
          raises("does not fit " .. dtype, function() a[1] = value end)
        end
        assert.equal(0, a[1])
      end
    end)

    it("raises on what is not a block of numbers", function()
      local endless = {}
      endless[1] = endless
      raises("ragged", m.array, m, { { 1, 2 }, { 3 } })
      raises("ragged", m.array, m, { { 1 }, 2 })
      raises("element 2: a number was expected, got string", m.array, m, { 1, "2" })
      raises("nested more than 64 deep", m.array, m, endless)
      raises("5 bytes are not a whole number of f32", m.array, m, "12345", "f32")
      raises("table, string or expression expected", m.array, m, 5)
    end)

    it("raises on a position, slice or shape that is out of range", function()
      local a = assert(m:zeros(6))
      raises("position 0 is out of range (1 to 6)", function() return a[0] end)
      raises("position 7 is out of range (1 to 6)", function() a[7] = 1 end)
      for _, range in ipairs({ { 0, 1 }, { 1, 7 }, { 4, 2 }, { math.mininteger, 1 }, { math.maxinteger } }) do
        raises("out of range (1 to 6)", a.slice, a, table.unpack(range))
      end
      raises("the shape has 8 elements, and the array 6", a.reshape, a, { 2, 4 })
    end)
  end)
end
