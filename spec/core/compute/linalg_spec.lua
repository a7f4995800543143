local compute = require("spec.support.compute")
local helper = require("spec.support.helper")
local merge = require("cudev.util.tables").merge

local fails, raises = compute.fails, compute.raises
local solve = dofile("examples/cg.lua")
local expected_file = helper.shared("matrices/expected.tsv")

local function market(kind, body) return "%%MatrixMarket matrix coordinate " .. kind .. "\n" .. body end

-- Tridiagonal and positive definite, with a diagonal that varies.
local function chain(n)
  local lines = { ("%d %d %d"):format(n, n, 2 * n - 1) }
  for i = 1, n do
    lines[#lines + 1] = ("%d %d %d"):format(i, i, 2 + i % 5)
    if i < n then
      table.insert(lines, ("%d %d -1"):format(i + 1, i))
    end
  end
  return helper.write(market("integer symmetric", table.concat(lines, "\n")), "chain.mtx")
end

for _, backend in ipairs(helper.backends) do
  describe("linear algebra on the " .. backend.name .. " backend", function()
    local it = helper.needing("gpu", backend.available)
    local it_with_matrices = helper.needing("public-data", expected_file, it)
    local m
    setup(function() m = backend.available and backend.open() end)
    teardown(compute.finish)

    local function times(A, x) return A:spmv(m:array(x, A.dtype), m:scratch(A.rows, A.dtype):fill(0 / 0)):table() end
    local function times_ones(A) return A:spmv(m:scratch(A.cols, A.dtype):fill(1), m:zeros(A.rows, A.dtype)) end
    local function load(text, dtype) return m:load_matrix(helper.write(text, "a.mtx"), dtype) end

    local function dense(A)
      local rows = m:zeros({ A.rows, A.cols }):table()
      for column = 1, A.cols do
        local unit = m:zeros(A.cols):table()
        unit[column] = 1
        for row, value in ipairs(times(A, unit)) do
          rows[row][column] = value
        end
      end
      return rows
    end

    local SMALL = { rows = 3, cols = 4, offsets = { 0, 2, 2, 4 }, columns = { 0, 3, 1, 2 }, values = { 1, 2, 3, 4 } }

    for _, dtype in ipairs({ "f32", "f64" }) do
      it("copies, scales, adds and multiplies " .. dtype .. ", within the view", function()
        for _, n in ipairs({ 0, 1, 257, 1001 }) do
          local x, expected = {}, { 7 }
          for i = 1, n do
            x[i], expected[i + 1] = i - 100, (0.5 * (i - 100) + 3 * (i - 100)) * (i - 100)
          end
          expected[n + 2], x = 7, m:array(x, dtype)
          local whole = m:scratch(n + 2, dtype):fill(7)
          local y = whole:slice(2, n + 1)
          assert.equal(y, y:copy(x):scale(0.5):axpy(3, x):mul(x))
          assert.same(expected, whole:table())
        end
      end)

      it("takes a vector of " .. dtype .. " as its own operand", function()
        local y = m:array({ 1, 2, 3 }, dtype)
        assert.same({ 3, 12, 27 }, y:copy(y):mul(y):axpy(2, y):table())
      end)

      it("multiplies by a CSR matrix of " .. dtype, function()
        local A <close> = assert(m:csr(merge(SMALL, { dtype = dtype })))
        assert.same({ 3, 4, 4, dtype }, { A.rows, A.cols, A.nonzeros, A.dtype })
        assert.same({ 2001, 0, 430 }, times(A, { 1, 10, 100, 1000 }))
        assert.same({ 3, 0, 7 }, times(A, { 1, 1, 1, 1 }))
        assert.same({ 1, 0, 4 }, A:diagonal():table())
        assert.equal(("Matrix %s[3x4] on GPU %d: 4 nonzeros"):format(dtype, m.device.ordinal), tostring(A))
      end)
    end

    it("copies any type, but computes only in f32 and f64", function()
      for _, dtype in ipairs({ "f16", "bf16", "i32", "i64", "u8" }) do
        local y = m:zeros(2, dtype)
        assert.same({ 1, 2 }, y:copy(m:array({ 1, 2 }, dtype)):table())
        raises("needs f32 or f64, not " .. dtype, y.scale, y, 2)
        raises("(UNSUPPORTED)", y.mul, y, y)
      end
    end)

    it("refuses operands that differ or overlap, naming both", function()
      local y, A = m:zeros(4), assert(m:csr(SMALL))
      local front = y:slice(1, 3)
      raises("the lengths differ: 4 and 3", y.copy, y, front)
      raises("the types differ: f64 and f32", y.axpy, y, 1, m:zeros(4, "f32"))
      raises("overlap", front.mul, front, y:slice(2, 4))
      raises("does not suit x: the lengths differ: 4 and 3", A.spmv, A, front, m:zeros(3))
      raises("does not suit y: the types differ", A.spmv, A, y, m:zeros(3, "f32"))
      raises("x and y overlap", A.spmv, A, y, front)
      A:close()
      A:close()
      raises("closed", A.spmv, A, y, m:zeros(3))
    end)

    it("agrees with a plain loop on a random matrix with rows of any length", function()
      local random, x, expected = helper.random(1), {}, {}
      local csr = { rows = 300, cols = 700, offsets = { 0 }, columns = {}, values = {} }
      for column = 1, csr.cols do
        x[column] = random(-9, 9)
      end
      for row = 1, csr.rows do
        local density = random() ^ 8
        expected[row] = 0
        for column = 1, csr.cols do
          if random() < density then
            local value = random(-9, 9)
            csr.columns[#csr.columns + 1], csr.values[#csr.values + 1] = column - 1, value
            expected[row] = expected[row] + value * x[column]
          end
        end
        csr.offsets[row + 1] = #csr.values
      end
      assert.same(expected, times(assert(m:csr(csr)), x))
    end)

    it("makes a matrix from arrays, or with no entries", function()
      local arrays = {
        offsets = m:array(SMALL.offsets, "i64"),
        columns = m:array(SMALL.columns, "i32"),
        values = m:array(SMALL.values, "f32"),
      }
      local A = assert(m:csr(merge(SMALL, arrays)))
      assert.same({ "f32", { 3, 0, 7 } }, { A.dtype, times_ones(A):table() })
      local zero = assert(m:csr({ rows = 2, cols = 1, offsets = { 0, 0, 0 }, columns = {}, values = {} }))
      assert.same({ { 0, 0 }, { 0 } }, { times(zero, { 5 }), zero:diagonal():table() })
    end)

    it("refuses CSR parts that do not fit together", function()
      for cause, changes in pairs({
        ["offsets[1] is 1, not 0"] = { offsets = { 1, 3, 3, 5 } },
        ["offsets[3] is 1, less than"] = { offsets = { 0, 2, 1, 4 } },
        ["the offsets end at 5"] = { offsets = { 0, 2, 2, 5 } },
        ["3 rows need 4 offsets, not 3"] = { offsets = { 0, 2, 4 } },
        ["columns[2] is 4, outside 0 to 3"] = { columns = { 0, 4, 1, 2 } },
        ["columns[1] is -1"] = { columns = { -1, 3, 1, 2 } },
        ["4 columns for 3 values"] = { values = { 1, 2, 3 } },
        ["does not fit f32"] = { values = { 1, 2, 3, 1e300 }, dtype = "f32" },
      }) do
        fails("BAD_INPUT", cause, m:csr(merge(SMALL, changes)))
      end
      raises("rows must be a whole number", m.csr, m, merge(SMALL, { rows = -1 }))
      raises("values must be a list", m.csr, m, merge(SMALL, { values = 1 }))
      raises('did you mean "columns"', m.csr, m, merge(SMALL, { colums = {} }))
      raises("f32 or f64, not i32", m.csr, m, merge(SMALL, { dtype = "i32" }))
    end)

    it("reads each field and symmetry of Matrix Market", function()
      assert.same(
        { { 0, 1.5, 0 }, { -2, 0, 3 } },
        dense(load(market("real general", "2 3 3\n2 3 3\n1 2 1.5\n2 1 -2\n")))
      )
      assert.same({ { 4, 7 }, { 7, 0 } }, dense(load(market("integer symmetric", "2 2 2\n1 1 4\n2 1 7\n"))))
      assert.same({ { 0, -7 }, { 7, 0 } }, dense(load(market("real skew-symmetric", "2 2 1\n2 1 7\n"))))
      assert.same({ { 0, 1 }, { 1, 1 } }, dense(load(market("pattern symmetric", "2 2 2\n1 2\n2 2\n"))))
      assert.same({ { 0 } }, dense(load(market("real general", "1 1 0\n"))))
      assert.equal("f32", load(market("real general", "1 1 1\n1 1 1\n"), "f32").dtype)
    end)

    it("reads Matrix Market as people and Fortran write it, and sums duplicates", function()
      local A = assert(load(table.concat({
        "\xef\xbb\xbf%%matrixmarket MATRIX Coordinate Real GENERAL",
        "% a comment",
        "",
        "  2\t3   6  ",
        "2 3 1.5D+02",
        "   % another",
        "1 1 2.5d-1 % and one more",
        "\t+1 02 1.0+100",
        "2 1 -.5E1",
        "",
        "2 3 1.",
        "1 3 4.0-001",
      }, "\r\n")))
      assert.equal(5, A.nonzeros)
      assert.same({ { 0.25, 1e100, 0.4 }, { -5, 0, 151 } }, dense(A))
    end)

    it("refuses a bad Matrix Market file with its line", function()
      local function real(body) return market("real general", body) end
      for cause, text in pairs({
        ["a.mtx: it is empty"] = "",
        ["line 1: a Matrix Market file starts with"] = "2 2 1\n1 1 1\n",
        ['line 1: the format is "array"'] = "%%MatrixMarket matrix array real general\n1 1\n1\n",
        ['line 1: the values are "complex"'] = market("complex general", "1 1 1\n1 1 1 0\n"),
        ['line 1: the symmetry is "lower"'] = market("real lower", "1 1 0\n"),
        ["line 1: it is longer than"] = ("x"):rep(70000),
        ["UTF-16"] = "\xff\xfe" .. real("1 1 0\n"):gsub(".", "%0\0"),
        ["line 1: it ends with CR alone"] = real("1 1 1\n1 1 1\n"):gsub("\n", "\r"),
        ["line 2: the file ends before"] = real("% only this\n"),
        ["line 2: the number of entries is missing"] = real("2 2\n"),
        ["line 2: the number of rows 99999999999999999999 is out of range"] = real("99999999999999999999 1 0\n"),
        ["line 2: a symmetric matrix must be square"] = market("real symmetric", "2 3 0\n"),
        ["line 2: more than 16777216 rows would be empty"] = real("2000000000 1 1\n1 1 1\n"),
        ["line 3: the file is truncated: it ends after 1 of 2000000000"] = real("2 2 2000000000\n1 1 1\n"),
        ["line 4: there are more entries"] = real("2 2 1\n1 1 1\n2 2 1\n"),
        ["line 3: the row 0 is out of range (1 to 2)"] = real("2 2 1\n0 1 1\n"),
        ["line 5: the column 3 is out of range (1 to 2)"] = real("2 2 2\n1 1 1\n\n1 3 1\n"),
        ['line 3: the row "1.5" is not a whole number'] = real("2 2 1\n1.5 1 1\n"),
        ["line 3: the value is missing"] = real("2 2 1\n1 1"),
        ['line 3: the value "1,5" is not a finite number'] = real("2 2 1\n1 1 1,5\n"),
        ['line 3: the value "1e999" is not a finite number'] = real("2 2 1\n1 1 1e999\n"),
        ['line 3: unexpected "0"'] = real("2 2 1\n1 1 1 0\n"),
        ["line 3: a skew-symmetric matrix has zeros"] = market("real skew-symmetric", "2 2 1\n1 1 1\n"),
        ["line 4: it mirrors line 3"] = market("real symmetric", "2 2 2\n2 1 1\n1 2 1\n"),
      }) do
        fails("BAD_INPUT", cause, load(text))
      end
      fails("IO", "missing.mtx: No such file", m:load_matrix(helper.path("missing.mtx")))
      fails("IO", "Is a directory", m:load_matrix(helper.folder()))
    end)

    for _, dtype in ipairs({ "f32", "f64" }) do
      it("multiplies dense matrices and vectors of " .. dtype, function()
        local function array(values) return assert(m:array(values, dtype)) end
        local a, b = array({ { 1, 2, 3 }, { 4, 5, 6 } }), array({ { 1, 0, 2, 1 }, { 0, 1, 3, 1 }, { 1, 1, 4, -1 } })
        assert.same({ { 4, 5, 20, 0 }, { 10, 11, 47, 3 } }, a:matmul(b):table())
        assert.same({ { 321, 654 }, dtype }, { a:matmul(array({ 1, 10, 100 })):table(), a:matmul(b).dtype })
        assert.same({ 41, 52, 63 }, array({ 1, 10 }):matmul(a):table())
        assert.same({ { 11 } }, a:slice(2, 3):reshape({ 1, 2 }):matmul(array({ { 1 }, { 3 } })):table())
        assert.same({ { 0 }, { 0 } }, m:zeros({ 2, 0 }, dtype):matmul(m:zeros({ 0, 1 }, dtype)):table())
        assert.same({ 0, 4 }, m:zeros({ 0, 3 }, dtype):matmul(b).shape)
      end)
    end

    it("raises for factors that cannot be multiplied", function()
      local a, v, whole = assert(m:zeros({ 2, 3 })), assert(m:zeros(3)), assert(m:zeros({ 2, 2 }, "i32"))
      raises("cannot multiply {2, 3} by {2, 3}: the inner lengths differ", a.matmul, a, a)
      raises("two matrices, or a matrix and a vector", v.matmul, v, v)
      raises("two matrices, or a matrix and a vector", a.matmul, a, m:zeros({ 3, 1, 1 }))
      raises("the types differ: f64 and f32", a.matmul, a, m:zeros(3, "f32"))
      raises("matmul needs f32 or f64, not i32 (UNSUPPORTED)", whole.matmul, whole, whole)
    end)

    it("solves a system by conjugate gradients, with the same bits each time", function()
      local A = assert(m:load_matrix(chain(500)))
      local b = times_ones(A)
      local x, iterations, residual = solve(m, A, b)
      assert.is_true(iterations > 5 and iterations < 60 and residual <= 1e-10 * b:norm())
      assert.near(1, x:min(), 1e-8)
      assert.near(1, x:max(), 1e-8)
      assert.equal(x:bytes(), solve(m, A, b):bytes())
      assert.equal(3, select(2, solve(m, A, b, { max_iterations = 3 })))
      assert.equal(0, select(2, solve(m, A, m:zeros(500))))
    end)

    it("allocates nothing in a loop of axpy, scale, mul and dot", function()
      local x, y = assert(m:array({ 1, 2, 3 })), assert(m:array({ 1, 1, 1 }))
      local function lua_bytes(iterations)
        collectgarbage("stop")
        local before = collectgarbage("count")
        for _ = 1, iterations do
          x:axpy(1 / x:dot(y), y)
          x:scale(0.5)
          x:mul(y)
        end
        local grown = collectgarbage("count") - before
        collectgarbage("restart")
        return grown
      end
      lua_bytes(1)
      assert.equal(lua_bytes(1), lua_bytes(20))
    end)

    it_with_matrices("loads the public matrices, and solves them in the iterations of expected.tsv", function()
      local solved = 0
      for _, row in ipairs(helper.tsv(expected_file)) do
        local A <close> = assert(m:load_matrix(helper.shared("matrices/" .. row.file)))
        local b, norm, expected = times_ones(A), tonumber(row.norm2_a_ones), tonumber(row.pcg_iterations)
        assert.same(
          { tonumber(row.rows), tonumber(row.cols), tonumber(row.expanded_nonzeros) },
          { A.rows, A.cols, A.nonzeros }
        )
        assert.near(norm, b:norm(), 1e-10 * norm, row.file)
        assert.near(tonumber(row.sum_a_ones), b:sum(), 1e-10 * b:norm(1), row.file)
        if expected then
          assert.near(expected, select(2, solve(m, A, b)), math.max(3, 0.03 * expected), row.file)
          solved = solved + 1
        end
      end
      assert.equal(6, solved)
    end)
  end)

  describe("examples/cg.lua on the " .. backend.name .. " backend", function()
    local it = helper.needing("gpu", backend.available)
    teardown(compute.finish)

    local function run(path) return compute.run_example(backend, "examples/cg.lua", path) end

    it("prints its iterations and residual", function()
      local child = run(chain(100))
      assert.equal(0, child.status, child.stderr)
      assert.matches("\n%d+ iterations, residual %d%.%d+e%-%d+\n$", child.stdout)
    end)

    it("says why it cannot solve a matrix", function()
      local child = run(helper.write(market("real general", "2 2 1\n1 1 1\n")))
      assert.same(
        { 1, "cg.lua: the matrix is not positive definite: row 2 has 0 on the diagonal\n" },
        { child.status, child.stderr }
      )
      for _, value in ipairs({ "nan", "inf" }) do
        child = run(helper.write(market("real general", "1 1 1\n1 1 " .. value)))
        assert.equal(1, child.status)
        assert.matches("b has a NaN or an infinity", child.stderr)
      end
    end)
  end)
end
