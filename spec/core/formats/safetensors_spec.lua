local compute = require("spec.support.compute")
local helper = require("spec.support.helper")
local tensor_files = require("spec.support.tensor_files")

local fails, raw, safetensors = compute.fails, tensor_files.raw, tensor_files.safetensors
local python = tensor_files.python_with("safetensors, numpy, ml_dtypes")

for _, backend in ipairs(helper.backends) do
  describe("a safetensors file on the " .. backend.name .. " backend", function()
    local it = helper.needing("gpu", backend.available)
    local m
    setup(function() m = backend.available and backend.open() end)
    teardown(compute.finish)

    local function only(type, shape, data) return m:load(safetensors({ { "x", type, shape, data } })) end

    it("gives a tensor by its name, whatever its alignment", function()
      local path = safetensors({
        { "mask", "BOOL", "[3]", "\1\0\1" },
        { "caf\\u00e9.weight", "F64", "[2,1]", string.pack("<dd", 1.5, -2) },
        { "none", "F32", "[0,4]", "" },
        { "step", "I64", "[]", string.pack("<i8", 7) },
        { "packed", "F4", "[2]", "\0" },
      })
      assert.same({ 1, 0, 1 }, m:load(path, "mask"):table())
      assert.same({ { 1.5 }, { -2 } }, m:load(path, "café.weight"):table())
      assert.same({ 0, 4 }, m:load(path, "none").shape)
      assert.same({ {}, 7 }, { m:load(path, "step").shape, m:load(path, "step"):sum() })
      fails("BAD_INPUT", 'tensor "packed": its type is F4, which cudev does not read', m:load(path, "packed"))
    end)

    it("is known by its contents, even where its header's length looks like another format", function()
      local header = '{"x":{"dtype":"U8","shape":[1],"data_offsets":[0,1]}}'
      for _, length in ipairs({ 0x80, 0x4b50, 0x8b1f }) do
        local path = helper.write(helper.read(raw(header .. (" "):rep(length - #header), "\9")), "x.bin")
        assert.same({ 9 }, assert(m:load(path)):table())
      end
    end)

    it("has the integers that cudev lacks widened", function()
      for type, case in pairs({
        I8 = { "i32", "b", -128, 127 },
        I16 = { "i32", "i2", -32768, 32767 },
        U16 = { "i32", "I2", 1, 65535 },
        U32 = { "i64", "I4", 1, (1 << 32) - 1 },
        U64 = { "i64", "I8", 1, math.maxinteger },
      }) do
        local a = assert(only(type, "[3]", string.pack("<" .. case[2]:rep(3), case[3], case[4], 5)))
        assert.same({ case[1], { case[3], case[4], 5 } }, { a.dtype, a:table() })
      end
      local too_large = string.pack("<i8i8", 1, math.mininteger)
      fails("BAD_INPUT", "element 2 is 9223372036854775808, which does not fit i64", only("U64", "[2]", too_large))
    end)

    it("has fp8 widened", function()
      -- The least, one, the most negative and a NaN.
      for type, case in pairs({
        F8_E4M3 = { "\x01\x38\xfe\x7f", "f16", { 2 ^ -9, 1, -448 } },
        F8_E5M2 = { "\x01\x3c\xfc\x7d", "f16", { 2 ^ -16, 1, -math.huge } },
        F8_E4M3FNUZ = { "\x01\x40\xff\x80", "f16", { 2 ^ -10, 1, -240 } },
        F8_E5M2FNUZ = { "\x01\x40\xff\x80", "f16", { 2 ^ -17, 1, -57344 } },
        F8_E8M0 = { "\x00\x7f\xfe\xff", "bf16", { 2 ^ -127, 1, 2 ^ 127 } },
      }) do
        local a = assert(only(type, "[4]", case[1]))
        assert.same({ case[2], case[3], 1 }, { a.dtype, a:slice(1, 3):table(), a:stats().nans })
      end
    end)

    it("suggests the nearest name for a wrong one, and some for none", function()
      local tensors = {}
      for layer = 0, 20 do
        for _, part in ipairs({ "self_attn.q_proj", "self_attn.k_proj", "mlp.up_proj" }) do
          table.insert(tensors, { ("model.layers.%d.%s.weight"):format(layer, part), "U8", "[1]", "\0" })
        end
      end
      local path = safetensors(tensors)
      for _, name in ipairs({ "layers.12.mlp.up_proj", "model.layers.12.mlp.upproj.wieght" }) do
        fails("BAD_INPUT", '(did you mean "model.layers.12.mlp.up_proj.weight"?)', m:load(path, name))
      end
      fails("BAD_INPUT", 'it has 63 tensors, so name one, such as "model.layers.0.self_attn.q_proj', m:load(path))
      fails(
        "BAD_INPUT",
        'unknown tensor "y" (known: ?[2J)',
        m:load(safetensors({ { "\\u001b[2J", "U8", "[0]", "" } }), "y")
      )
      fails("BAD_INPUT", 'unknown tensor "bias"; cudev stats --each lists them all', m:load(path, "bias"))
      local long = ("block."):rep(12)
      local deep = safetensors({ { long .. "bias", "U8", "[0]", "" }, { long .. "weight", "U8", "[0]", "" } })
      fails("BAD_INPUT", 'block.weight"?)', m:load(deep, long .. "wieght"))
      fails("BAD_INPUT", "it has no tensors", m:load(safetensors({})))
      m:zeros(1):save(path .. ".npy")
      fails("BAD_INPUT", 'it is not safetensors, so it has no tensor "f32"', m:load(path .. ".npy", "f32"))
      compute.raises("a tensor's name expected", m.load, m, path, {})
    end)

    it("is refused with its cause, before anything is allocated", function()
      local function entry(name, shape, offsets)
        return ('"%s":{"dtype":"I16","shape":%s,"data_offsets":%s}'):format(name, shape, offsets)
      end
      local function with(data, ...) return raw("{" .. table.concat({ ... }, ",") .. "}", data) end
      local a = entry("a", "[2]", "[0,4]")
      local huge = helper.write(string.pack("<i8", (16 << 20) + 1) .. "{")
      helper.run({ "truncate", "-s", "20M", huge })
      assert(m:load(with("1234", a))):close()
      m:collect()
      local before = m:usage()
      for _, case in ipairs({
        { "promises 4 bytes of data, and it holds 3", with("123", a) },
        { "no tensor has its last 1 bytes", with("12345", a) },
        { 'tensors "a" and "b" overlap', with("123456", a, entry("b", "[2]", "[2,6]")) },
        { 'no tensor has the 2 bytes before "b"', with("12345678", a, entry("b", "[1]", "[6,8]")) },
        { 'has "a" twice', with("1234", a, a) },
        { "need 6 bytes, and its data_offsets span 4", with("1234", entry("a", "[3]", "[0,4]")) },
        { "promises 2199023255552 bytes", with("", entry("a", "[1099511627776]", "[0,2199023255552]")) },
        { "more elements than a file can hold", with("", entry("a", "[4294967296,4294967296]", "[0,0]")) },
        { "more elements than a file can hold", with("", entry("a", "[0,4294967296,4294967296]", "[0,0]")) },
        { "more than 64 dimensions", with("12", entry("a", "[" .. ("1,"):rep(64) .. "1]", "[0,2]")) },
        { "not a list of lengths", with("1234", entry("a", "[-1,-2]", "[0,4]")) },
        { "not a list of lengths", with("1234", entry("a", "[2.5]", "[0,4]")) },
        { "not a list of lengths", with("12", entry("a", "null", "[0,2]")) },
        { "not a start and an end", with("1234", entry("a", "[2]", "[4,0]")) },
        { "not a start and an end", with("1234", entry("a", "[2]", "[0,18446744073709551620]")) },
        { 'tensor "a": it has no dtype', with("", '"a":5') },
        { "its header: it is not JSON", raw('{"a":', "") },
        { "nested too deeply", raw('{"a":' .. ("["):rep(300000), "") },
        { "not one JSON object", raw("{}{}", "") },
        { "truncated within its header", helper.write(helper.read(with("1234", a)):sub(1, 30)) },
        { "the header's length is wrong", helper.write(string.pack("<i8", -1) .. "{" .. a .. "}1234") },
        { "longer than 16 MiB, which is the limit", huge },
        { "more than 300000 commas, which is the limit", raw('{"a":[' .. ("[],"):rep(300001) .. "1]}", "") },
      }) do
        fails("BAD_INPUT", case[1], m:load(case[2]))
      end
      assert.same(before, m:usage())
    end)

    it("is saved with its data aligned, and comes back the same in every type", function()
      local path = helper.path("x.safetensors")
      m:array({ 9, 1, -2 }, "bf16"):slice(2):save(path)
      local header = '{"array":{"dtype":"BF16","shape":[2],"data_offsets":[0,4]}}     '
      assert.equal(string.pack("<s8I2I2", header, 0x3f80, 0xc000), helper.read(path))
      for _, dtype in ipairs(compute.TYPES) do
        for _, shape in ipairs({ {}, { 3, 0 }, { 2, 3, 4 } }) do
          local a = assert(m:random(shape, dtype, 1))
          a:save(path)
          local loaded = assert(m:load(path))
          assert.same({ dtype, shape, a:bytes() }, { loaded.dtype, loaded.shape, loaded:bytes() })
        end
      end
    end)

    helper.needing("safetensors", python, it)("goes to the safetensors package and back", function()
      local folder = helper.folder()
      for _, dtype in ipairs(compute.TYPES) do
        local a = assert(m:random({ 5, 7 }, dtype, 2))
        a:save(("%s/%s.safetensors"):format(folder, dtype))
        helper.write_to(("%s/%s.bytes"):format(folder, dtype), a:bytes())
      end
      local child = helper.run({ python, "spec/core/formats/safetensors_peer.py", folder })
      assert.equal(0, child.status, child.stderr)
      local checked = 0
      for name in child.stdout:gmatch("%S+") do
        local ours, theirs = assert(m:load(folder .. "/all.safetensors", name)), m:load(folder .. "/" .. name .. ".npy")
        assert.same(theirs.shape, ours.shape)
        local values, expected = ours:reshape({ #ours }):table(), theirs:reshape({ #theirs }):table()
        for i, value in ipairs(expected) do
          assert.is_true(value == values[i] or (value ~= value and values[i] ~= values[i]), name)
        end
        checked = checked + 1
      end
      assert.is_true(checked >= 15, child.stdout)
    end)
  end)
end
