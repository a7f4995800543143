local compute = require("spec.support.compute")
local helper = require("spec.support.helper")
local oracle = require("spec.support.oracle")

local fails, raises = compute.fails, compute.raises

local python = require("spec.support.tensor_files").python_with("numpy")

local function npy(header, data, version)
  return "\x93NUMPY"
    .. string.char(version or 1, 0)
    .. string.pack((version or 1) == 1 and "<s2" or "<s4", header .. "\n")
    .. data
end

local function header_of(descr, shape, fortran)
  return ("{'descr': %s, 'fortran_order': %s, 'shape': %s, }"):format(descr, fortran and "True" or "False", shape)
end

local function files_in(folder) return helper.run({ "ls", "-A", folder }).stdout end

for _, backend in ipairs(helper.backends) do
  describe("an .npy file on the " .. backend.name .. " backend", function()
    local it = helper.needing("gpu", backend.available)
    local it_with_numpy = helper.needing("numpy", python, it)
    local m
    setup(function() m = backend.available and backend.open() end)
    teardown(compute.finish)

    local function load(...) return m:load(helper.write(npy(...), "x.npy")) end

    it("is read in each type, byte order and header version", function()
      local formats = {
        f2 = { "f16", "I2", 0x3c00, 0x4000 },
        f4 = { "f32", "f" },
        f8 = { "f64", "d" },
        i4 = { "i32", "i4" },
        i8 = { "i64", "i8" },
        u1 = { "u8", "B" },
        i1 = { "i32", "b" },
        i2 = { "i32", "i2" },
        u2 = { "i32", "I2" },
        u4 = { "i64", "I4" },
        u8 = { "i64", "I8" },
      }
      for code, format in pairs(formats) do
        for version, order in ipairs({ "<", ">", "=" }) do
          local data = string.pack(order .. format[2]:rep(2), format[3] or 1, format[4] or 2)
          local a = assert(load(header_of("'" .. order .. code .. "'", "(2,)"), data, version))
          assert.same({ format[1], { 1, 2 } }, { a.dtype, a:table() })
        end
      end
    end)

    it("gives bool as u8", function()
      local a = assert(load(header_of("'|b1'", "(3,)"), "\0\1\255"))
      assert.same({ "u8", { 0, 1, 1 } }, { a.dtype, a:table() })
    end)

    it("is turned from Fortran order into rows", function()
      local a = assert(load(header_of("'|u1'", "(2, 3, 2)", true), "\1\2\3\4\5\6\7\8\9\10\11\12"))
      assert.same({ { { 1, 7 }, { 3, 9 }, { 5, 11 } }, { { 2, 8 }, { 4, 10 }, { 6, 12 } } }, a:table())
    end)

    it("may have no dimensions, no elements, or a header spelt another way", function()
      assert.same({}, load(header_of("'|u1'", "()"), "\7").shape)
      assert.same({ 3, 0 }, load(header_of("'<f8'", "(3, 0)", true), "").shape)
      assert.same({ { 5, 6 } }, load('{"shape":(1L,2L),"fortran_order":False,"descr":"u1"}', "\5\6"):table())
    end)

    it("is refused with its cause, before anything is allocated", function()
      local good = npy(header_of("'<f8'", "(2,)"), ("\0"):rep(16))
      local cases = {
        { "it is empty", "" },
        { "truncated within its header", good:sub(1, 30) },
        { "promises 16 bytes of data, and it holds 15", good:sub(1, -2) },
        { "promises 8796093022208 bytes", npy(header_of("'<f8'", "(1099511627776,)"), "") },
        { "more bytes than a file can hold", npy(header_of("'<f8'", "(4294967296, 4294967296)"), "") },
        { "pickled", "\x80\4\x95 and so on" },
        { "pickled", npy(header_of("'|O'", "(1,)"), "12345678") },
        { "complex", npy(header_of("'<c8'", "(1,)"), "12345678") },
        { "structured", npy(header_of("[('a', '<f8')]", "(1,)"), "12345678") },
        { "<U1 is none of", npy(header_of("'<U1'", "(1,)"), "1234") },
        { ".npz archive", "PK\3\4 and so on" },
        { "not an .npy file", "1,2,3\n4,5,6\n7,8,9\n" },
        { "version is 4", npy(header_of("'<f8'", "(0,)"), "", 4) },
        { "shape is damaged", npy(header_of("'<f8'", "(-1,)"), "") },
        { "more than 64 dimensions", npy(header_of("'|u1'", "(" .. ("1,"):rep(65) .. ")"), "1") },
        { "has no shape", npy("{'descr': '<f8', 'fortran_order': False}", "") },
      }
      m:collect()
      local before = m:usage()
      for _, case in ipairs(cases) do
        fails("BAD_INPUT", case[1], m:load(helper.write(case[2])))
      end
      assert.same(before, m:usage())
      fails("BAD_INPUT", "not a regular file", m:load(helper.folder()))
      fails("IO", "missing.npy: No such file", m:load(helper.path("missing.npy")))
    end)

    it("is saved as version 1, with its data aligned", function()
      local path, header = helper.path("x.npy"), header_of("'<i4'", "(2,)")
      assert.is_true(m:array({ 9, 1, -2 }, "i32"):slice(2):save(path))
      assert.equal(npy(header .. (" "):rep(117 - #header), string.pack("<i4i4", 1, -2)), helper.read(path))
    end)

    it("comes back the same, also when it is larger than a buffer", function()
      local path = helper.path("x.npy")
      for _, shape in ipairs({ {}, { 0 }, { 2, 3, 4 }, { 3, (3 << 19) + 1 } }) do
        local a <close> = assert(m:random(shape, "f32", 1))
        a:save(path)
        local loaded <close> = assert(m:load(path))
        assert.same(shape, loaded.shape)
        assert.is_true(a:bytes() == loaded:bytes())
      end
    end)

    it("is replaced whole, through a link and with its mode", function()
      local folder = helper.folder()
      local path = helper.write_to(folder .. "/x.npy", "old")
      assert(os.execute(("cd '%s' && chmod 600 x.npy && ln -s x.npy link"):format(folder)))
      local reader <close> = assert(io.open(path))
      m:array({ 4 }):save(folder .. "/link")
      assert.same({ "old", 4 }, { reader:read("a"), m:load(path)[1] })
      assert.equal("600\n", helper.run({ "stat", "-c", "%a", path }).stdout)
      assert.equal("link\nx.npy\n", files_in(folder))
    end)

    it("is not saved where it cannot be, and leaves nothing", function()
      local folder, a, half = helper.folder(), m:zeros(1), m:zeros(1, "bf16")
      raises("NumPy has no type for bf16 (UNSUPPORTED)", half.save, half, folder .. "/x.npy")
      raises("No such file or directory (IO)", a.save, a, folder .. "/missing/x.npy")
      raises("not a regular file (IO)", a.save, a, folder)
      assert.equal("", files_in(folder))
    end)

    it("is not saved under the name of another format, but under one that names none", function()
      local folder, a = helper.folder() .. "/in.csv", m:array({ 4 })
      helper.run({ "mkdir", folder })
      local old = helper.write_to(folder .. "/x.csv", "old")
      for _, name in ipairs({ "x.csv", "x.mtx", "x.TXT", "x.npz", "x.npy.gz", "x.pt", "x.h5" }) do
        raises("; name it .npy or .safetensors (UNSUPPORTED)", a.save, a, folder .. "/" .. name)
      end
      assert.same({ "old", "x.csv\n" }, { helper.read(old), files_in(folder) })
      for _, name in ipairs({ "x", "x.npy.tmp", "x.csv.npy", "step.100" }) do
        a:save(folder .. "/" .. name)
        assert.equal(4, m:load(folder .. "/" .. name)[1])
      end
    end)

    it("keeps its old contents when the disk fills during a save", function()
      local folder = helper.folder()
      local path = helper.write_to(folder .. "/x.npy", "old")
      local output = compute.in_child(
        backend,
        ([[
        local a = assert(m:zeros(1 << 20))
        require("support.native_limits").file_size(1 << 20)
        print(pcall(a.save, a, %q))
      ]]):format(path)
      )
      assert.matches("^false\tcannot save .*File too large %(IO%)\n$", output)
      assert.same({ "old", "x.npy\n" }, { helper.read(path), files_in(folder) })
    end)

    it_with_numpy("goes to NumPy and back, which agrees on its reductions", function()
      local folder, types, arrays = helper.folder(), { "f16", "f32", "f64", "i32", "i64", "u8" }, {}
      for _, dtype in ipairs(types) do
        arrays[dtype] = assert(m:random({ 7, 30, 41 }, dtype, 3))
        arrays[dtype]:save(("%s/%s.npy"):format(folder, dtype))
      end
      local program = [[
import sys, numpy as np
for name in sys.argv[2:]:
    stem = sys.argv[1] + "/" + name
    a = np.load(stem + ".npy")
    with open(stem + "-back.npy", "wb") as file:
        np.lib.format.write_array(file, np.asfortranarray(a.astype(a.dtype.newbyteorder(">"))), version=(3, 0))
    wide = a.astype("f8")
    total = wide.sum() if a.dtype.kind == "f" else a.sum(dtype="i8")
    print(total.item(), wide.var().item(), np.linalg.norm(wide.ravel()).item(), a.argmin() + 1, a.argmax() + 1)
]]
      local child = helper.run({ python, "-c", program, folder, types })
      assert.equal(0, child.status, child.stderr)
      local next_word = child.stdout:gmatch("%S+")
      for _, dtype in ipairs(types) do
        local back = assert(m:load(("%s/%s-back.npy"):format(folder, dtype)))
        assert.same({ dtype, { 7, 30, 41 } }, { back.dtype, back.shape })
        assert.is_true(back:bytes() == arrays[dtype]:bytes())
        for _, name in ipairs({ "sum", "var", "norm", "argmin", "argmax" }) do
          oracle.check(name, dtype, tonumber(next_word()), oracle.CALLS[name](back), nil, "against NumPy")
        end
      end
    end)
  end)
end
