-- spec/core/compute/linalg_spec.lua has the rest of the coordinate format.

local compute = require("spec.support.compute")
local helper = require("spec.support.helper")

local fails = compute.fails

local function market(text) return helper.write("%%MatrixMarket matrix " .. text, "a.mtx") end

for _, backend in ipairs(helper.backends) do
  describe("a Matrix Market file on the " .. backend.name .. " backend", function()
    local it = helper.needing("gpu", backend.available)
    local m
    setup(function() m = backend.available and backend.open() end)
    teardown(compute.finish)

    it("in the array format is read by columns, with each field and symmetry", function()
      for text, expected in pairs({
        ["real general\n2 1\n4.5\n-1\n"] = { "f64", { { 4.5 }, { -1 } } },
        ["integer general\n2 3\n1\n2\n3\n4\n5\n-9007199254740993"] = { "i64", { { 1, 3, 5 }, { 2, 4, ~(1 << 53) } } },
        ["unsigned-integer symmetric\n2 2\n1\n2\n3\n"] = { "i64", { { 1, 2 }, { 2, 3 } } },
        ["real hermitian\n2 2\n1\n2\n3\n"] = { "f64", { { 1, 2 }, { 2, 3 } } },
        ["real skew-symmetric\n3 3\n1\n2\n3\n"] = { "f64", { { 0, -1, -2 }, { 1, 0, -3 }, { 2, 3, 0 } } },
        ["integer skew-symmetric\n2 2\n7\n"] = { "i64", { { 0, -7 }, { 7, 0 } } },
        ["real general\n0 2000000000\n"] = { "f64", {} },
      }) do
        local a = assert(m:load(market("array " .. text)))
        assert.same(expected, { a.dtype, a:table() })
      end
      local stats = m:load(market("array real general\n3 1\nnan\n-Infinity\n1\n")):stats()
      assert.same({ 1, 1, 2 }, { stats.nans, stats.infs, stats.argmin })
    end)

    it("in the array format is read as people and Fortran write it", function()
      local text = "\xef\xbb\xbf\r\n%%matrixmarket MATRIX Array Real General\r\n% b\r\n 1\t2\r\n\r\n1.5D+02 % c\r\n-.5"
      assert.same({ { 150, -0.5 } }, assert(m:load(helper.write(text, "b.txt"))):table())
    end)

    it("in the array format is refused with its line", function()
      for cause, text in pairs({
        ["it ends after 1 of 4000000000000000000"] = "real general\n2000000000 2000000000\n1",
        ["line 4: there are more entries"] = "real general\n1 1\n1\n2\n",
        ['line 3: unexpected "2"'] = "real general\n2 1\n1 2\n",
        ['line 3: the value "1e999" is not a finite number'] = "real general\n1 1\n1e999\n",
        ['line 3: the value "1.5" is not a whole number'] = "integer general\n1 1\n1.5\n",
        ["the value 9223372036854775808 is out of range"] = "unsigned-integer general\n1 1\n9223372036854775808",
        ["line 1: it has no-break spaces"] = "real\u{a0}general\n1\u{a0}1\n1\n",
        ['line 1: the values are "pattern"'] = "pattern general\n1 1\n",
        ["line 2: a symmetric matrix must be square"] = "real symmetric\n2 1\n",
      }) do
        fails("BAD_INPUT", cause, m:load(market("array " .. text)))
      end
      fails("BAD_INPUT", "m:load_matrix reads coordinate", m:load(market("coordinate real general\n1 1 0\n")))
      local text = helper.read(market("array real general\n1 1\n1\n"))
      fails("BAD_INPUT", "UTF-16", m:load(helper.write("\xff\xfe" .. text:gsub(".", "%0\0"))))
    end)

    it("in the coordinate format may be unsigned, hermitian, or a pattern with values", function()
      for text, product in pairs({
        ["unsigned-integer general\n2 2 1\n2 1 7\n"] = { 0, 7 },
        ["real hermitian\n2 2 2\n1 1 4\n2 1 7\n"] = { 74, 7 },
        ["pattern general\n2 2 2\n1 2 5\n2 1 0\n"] = { 10, 1 },
      }) do
        local A <close> = assert(m:load_matrix(market("coordinate " .. text)))
        assert.same(product, A:spmv(m:array({ 1, 10 }), m:zeros(2)):table())
      end
    end)

    it("in the coordinate format may spell out nan and inf, but not overflow into them", function()
      local path = market("coordinate real general\n4 4 6\n1 1 NaN\n2 2 -Infinity\n2 2 1\n3 3 inf\n3 3 -inf\n4 4 2\n")
      for _, dtype in ipairs({ "f32", "f64" }) do
        local A <close> = assert(m:load_matrix(path, dtype))
        local diagonal = A:diagonal()
        assert.same({ "\1\0\1\0", -math.huge, 2 }, { diagonal:isnan():bytes(), diagonal[2], diagonal[4] })
      end
      for cause, text in pairs({
        ["their sum is not a finite number"] = "real general\n1 1 2\n1 1 1e308\n1 1 1e308\n",
        ['the value "nan" is not a finite number'] = "integer general\n1 1 1\n1 1 nan\n",
        ['the value "none" is not a finite number'] = "real general\n1 1 1\n1 1 none\n",
        ["has zeros on its diagonal"] = "real skew-symmetric\n1 1 1\n1 1 nan\n",
      }) do
        fails("BAD_INPUT", cause, m:load_matrix(market("coordinate " .. text)))
      end
    end)

    it("or any other that is compressed or not yet downloaded is called that", function()
      local path = market("coordinate real general\n1 1 0\n")
      for cause, contents in pairs({
        ["it is compressed with gzip"] = helper.run({ "gzip", "-c", path }).stdout,
        ["gzip; unpack it"] = helper.run({ "gzip", "-nc", path }).stdout,
        ["bzip2"] = "BZh91AY&SY",
        ["xz"] = "\xfd7zXZ\0\0\4",
        ["Zstandard"] = "\x28\xb5\x2f\xfd\4",
        ["zip file"] = "PK\3\4\20\0",
        ["Git LFS"] = "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n",
      }) do
        fails("BAD_INPUT", cause, m:load_matrix(helper.write(contents)))
        fails("BAD_INPUT", cause, m:load(helper.write(contents)))
      end
    end)
  end)
end
