local compute = require("spec.support.compute")
local cudev = require("cudev")
local formulas = require("spec.support.formulas")
local helper = require("spec.support.helper")
local oracle = require("spec.support.oracle")

local TYPES, raises, INF = compute.TYPES, compute.raises, math.huge

-- A GPU compiles each case, so it gets fewer. EXPRESSION_SEEDS="1000 2000" runs those instead.
local function seeds(backend)
  local first, last = (os.getenv("EXPRESSION_SEEDS") or ""):match("(%d+) (%d+)")
  return tonumber(first) or 1, tonumber(last) or backend.name == "cuda" and 20 or 120
end

local REDUCTIONS = require("cudev.util.tables").keys(oracle.CALLS)

---Compares the answers of a reduction, which on a GPU may have been added up in different orders.
local function check_reduction(name, expression, array, axis, where)
  local call, options = oracle.CALLS[name], { axis = axis }
  local expected, actual, scales = call(array, options), call(expression, options), array:norm(1, options)
  if axis then
    assert.equal(expected.dtype, actual.dtype)
    expected, actual, scales = expected:table(), actual:table(), scales:table()
  else
    expected, actual, scales = { expected }, { actual }, { scales }
  end
  assert.equal(#expected, #actual)
  for i = 1, #expected do
    local scale = (name == "sum" or name == "mean") and scales[i] or nil
    -- Near overflow, the order decides between an infinity and NaN.
    if scales[i] < 1e150 or oracle.tolerance(name, array.dtype) == 0 then
      oracle.check(name, array.dtype, expected[i], actual[i], scale, ("%s of %s"):format(where, expression))
    end
  end
end

for _, backend in ipairs(helper.backends) do
  describe("expressions on the " .. backend.name .. " backend", function()
    local it = helper.needing("gpu", backend.available)
    local m
    setup(function() m = backend.available and backend.open() end)
    teardown(compute.finish)

    local function array(values, dtype) return assert(m:array(values, dtype)) end
    local function values(expression) return assert(m:array(expression)):table() end

    it("read as the manual shows", function()
      local a, b, valid = array({ 4, 6, 9 }, "f32"), array({ 1, 2, 9 }, "f32"), array({ 1, 0, 7 }, "u8")
      assert.equal(5, (a - b):norm())
      assert.equal(2, ((a - 5):abs():gt(0.5) & valid):count_nonzero())
      assert.equal(13, (a * valid:ne(0)):sum())
      assert.same({ 3, 5, 13.5 }, b:copy(a * 0.5 + b):table())
      local clean = array(cudev.where(((a - 4) / (a - 4)):isnan(), 0, a), "f16")
      assert.same({ "f16", { 0, 6, 9 } }, { clean.dtype, clean:table() })
      assert.equal(m, a.manager)
    end)

    for _, dtype in ipairs({ "f32", "f64", "i32", "i64", "u8" }) do
      it("compute every exact operation on every pair of awkward " .. dtype, function()
        local awkward, left, right = formulas.awkward(dtype), {}, {}
        for i = 0, #awkward * #awkward - 1 do
          left[i + 1], right[i + 1] = awkward[i // #awkward + 1], awkward[i % #awkward + 1]
        end
        local a, b = formulas.array(m, dtype, left), formulas.array(m, dtype, right)
        for _, name in ipairs(formulas.NAMES) do
          local operation = formulas.OPERATIONS[name]
          local inputs = ({ { a }, { a, b }, { formulas.apply("lt", b, a), a, b } })[operation.inputs]
          if operation.rule ~= "logic" or dtype == "u8" then
            local term = formulas.apply(name, table.unpack(inputs))
            formulas.check(term, array(term.actual), name)
          end
        end
      end)
    end

    it("convert awkward values from each type to each other", function()
      for _, from in ipairs(TYPES) do
        local a = formulas.array(m, from, formulas.awkward(from))
        for _, to in ipairs(TYPES) do
          formulas.check(formulas.astype(a, to), array(a.actual, to), from .. " to " .. to)
        end
      end
    end)

    it("agree with plain Lua when they are random, and reduce as the array made from them", function()
      local first, last = seeds(backend)
      for seed = first, last do
        local random, where = helper.random(seed), "seed " .. seed
        local rows, cols = table.unpack(({ { 3, 701 }, { 67, 33 }, { 300, 4 }, { 2, 2 } })[random(4)])
        local term = formulas.random(m, random, rows, cols, random(12))
        local made = array(term.actual)
        assert.same({ term.dtype, { rows, cols }, rows * cols }, { term.actual.dtype, term.actual.shape, #term.actual })
        formulas.check(term, made, where)
        local target = formulas.array(m, term.dtype, term.values, random(15)).actual:fill(1)
        formulas.check(term, target:copy(term.actual), where .. ", copied")
        check_reduction(REDUCTIONS[random(#REDUCTIONS)], term.actual, made, ({ 1, 2 })[random(4)], where)
      end
    end)

    it("have every reduction, with the bits of the array made from them", function()
      local a, b = assert(m:random({ 300, 1000 }, "f32", 1)), assert(m:random(1000, "f32", 2))
      local expression = a * 3 - b
      local made = array(expression)
      for name, call in pairs(oracle.CALLS) do
        assert.equal(call(made), call(expression), name)
        for axis = 1, 2 do
          assert.is_true(call(made, { axis = axis }):bytes() == call(expression, { axis = axis }):bytes(), name)
        end
      end
      assert.same(made:stats(), expression:stats())
      assert.equal(made:var({ ddof = 1 }), expression:var({ ddof = 1 }))
      assert.same(
        { made:dot(a), a:dot(made), made:dot(made) },
        { expression:dot(a), a:dot(expression), expression:dot(expression) }
      )
    end)

    it("take views of any alignment, and write nothing beside their target", function()
      local n = 5000
      local x, narrow = array(assert(m:random(n + 16, "u8", 1)), "f32"), assert(m:random(n + 16, "u8", 2))
      local xs, narrows = x:table(), narrow:table()
      for _, firsts in ipairs({ { 1, 1, 1 }, { 2, 2, 2 }, { 4, 8, 4 }, { 2, 3, 2 }, { 1, 1, 4 } }) do
        for _, length in ipairs({ 1, 3, 7, n }) do
          local i, j, k = table.unpack(firsts)
          local expression, expected, total = x:slice(i, i + length - 1) - narrow:slice(j, j + length - 1), {}, 0
          for at = 1, n + 8 do
            expected[at] = at >= k and at < k + length and xs[i + at - k] - narrows[j + at - k] or 0
            total = total + expected[at] ^ 2
          end
          local room = assert(m:zeros(n + 8, "f32"))
          local target = room:slice(k, k + length - 1):copy(expression)
          assert.same(expected, room:table())
          assert.same({ total, total }, { (expression ^ 2):sum(), expression:dot(target) })
        end
      end
    end)

    it("have functions within 4 ulps of the exact value", function()
      local function tanh(x)
        if math.abs(x) > 0.5 then
          return 1 - 2 / (math.exp(2 * x) + 1)
        end
        local fraction = 21 -- Lambert's continued fraction
        for odd = 19, 1, -2 do
          fraction = odd + x * x / fraction
        end
        return x / fraction
      end
      local FUNCTIONS = { exp = math.exp, log = math.log, sin = math.sin, cos = math.cos, tanh = tanh }
      for dtype, digits in pairs({ f32 = 24, f64 = 53 }) do
        local x = array(assert(m:random(2000, dtype, 3)) ^ 2 * 80 + 1e-3)
        local results = { power = values(x ^ (x / 16 - 2)) }
        for name in pairs(FUNCTIONS) do
          results[name] = values(x[name](x))
        end
        local exponents = values(x / 16 - 2)
        for i, value in pairs(x) do
          for name, result in pairs(results) do
            local exact = name == "power" and value ^ exponents[i] or FUNCTIONS[name](value)
            local ulp = 2.0 ^ (math.floor(math.log(math.abs(exact), 2)) + 1 - digits)
            assert(math.abs(result[i] - exact) <= 4 * ulp, ("%s of %s %q"):format(name, dtype, value))
          end
        end
      end
      assert.same(
        { -INF, 0, 0.5 },
        { values(array({ 0 }, "u8"):log())[1], values(array({ -INF }):exp())[1], values(2 ^ array({ -1 }, "i32"))[1] }
      )
    end)

    it("fuse no multiplication with an addition", function()
      for dtype, step in pairs({ f32 = 2 ^ -13, f64 = 2 ^ -27 }) do
        local a, c = array({ 1 + step }, dtype), array({ 1 + 2 * step }, dtype)
        assert.same({ 0, 0 }, { (a * a - c):sum(), (a ^ 2 - c):max() })
      end
    end)

    it("divide as NumPy does", function()
      local a = array({ 7, -7, 7, -1 << 31, 5 }, "i32")
      local b = array({ 2, 2, -2, -1, 0 }, "i32")
      assert.same({ { 3, -4, -4, -1 << 31, 0 }, { 1, 1, -1, 0, 0 } }, { values(a // b), values(a % b) })
      assert.same({ { 9 }, { 0.09999999999999995 } }, { values(array({ 1 }) // 0.1), values(array({ 1 }) % 0.1) })
    end)

    it("give a number the other side's type", function()
      local h, i, u = array({ 1 }, "f16"), array({ 1 }, "i32"), array({ 200 }, "u8")
      local expected = {
        [h * 0.1] = "f32",
        [h:astype("bf16")] = "bf16",
        [i + 1] = "i32",
        [i + 1.0] = "f64",
        [i / i] = "f64",
        [u / 256] = "f64",
        [i:floor()] = "i32",
        [i:gt(0) + 1] = "i32",
        [i:gt(0) * h] = "f32",
        [cudev.where(u, 1, 0)] = "i64",
        [cudev.where(u, 1, 0.5)] = "f64",
      }
      for expression, dtype in pairs(expected) do
        assert.equal(dtype, expression.dtype, tostring(expression))
      end
      assert.same({ { 44 }, { 1 } }, { values(u + 100), values(h:lt(1e300)) })
    end)

    it("add, subtract, multiply and negate masks in i32", function()
      local x = array({ 1, -2, 3 }, "f32")
      local up, down = x:gt(0), x:lt(0)
      for _, signs in ipairs({
        2 * up - 1,
        up - down,
        -down + up,
        2 * ~down - 1,
        1 - 2 * (down & down),
        2 * cudev.maximum(up, x:gt(2)) - 1,
        2 * cudev.where(up, up, 0):abs() - 1,
      }) do
        assert.same({ "i32", { 1, -1, 1 } }, { signs.dtype, values(signs) }, tostring(signs))
      end
      assert.same({ { -1, 0, -1 }, { 300, 0, 300 } }, { values(-up), values(up * 300) })
      assert.same({ "i32", "i32" }, { (up * up).dtype, (up + up).dtype })
    end)

    it("leave a mask beside another type that type, and make a plain u8 array of one", function()
      local x = array({ 1, -2, 3 }, "f32")
      local up = x:gt(0)
      local stored = array(up)
      for expression, dtype in pairs({
        [up * x] = "f32",
        [up * 0.5] = "f64",
        [up + array({ 1, 2, 3 }, "i64")] = "i64",
        [up + stored] = "u8",
        [up:astype("u8") - 1] = "u8",
        [cudev.maximum(up, 200) + 100] = "u8",
      }) do
        assert.equal(dtype, expression.dtype, tostring(expression))
      end
      assert.same({ "u8", { 1, 255, 1 } }, { stored.dtype, values(2 * stored - 1) })
    end)

    it("keep their arrays until they are used", function()
      local expression = (array({ 1, 2 }) + array({ 10, 20 })) * 2
      collectgarbage()
      assert(m:zeros(2))
      assert.equal(66, expression:sum())
    end)

    it("stretch a row or a column, even one that was stretched itself", function()
      local matrix, column = array({ { 1, 2, 3 }, { 4, 5, 6 } }), array({ { 10 }, { 20 } })
      assert.same({ { 111, 112, 113 }, { 124, 125, 126 } }, values(column + array({ 100 }) + matrix))
      assert.same({ { -1.5, -1.5, -1.5 }, { 1.5, 1.5, 1.5 } }, values(matrix - matrix:mean({ axis = 1 })))
      assert.same({ 2, 1, 3 }, array(matrix:reshape({ 2, 1, 3 }) + 1).shape)
    end)

    it("stretch a row of two dimensions, and a single element", function()
      local matrix, row = array({ { 1, 2, 3 }, { 4, 5, 6 } }), array({ { 10, 20, 30 } })
      local expected = { { 11, 22, 33 }, { 14, 25, 36 } }
      assert.same({ expected, expected }, { values(matrix + row), values(row + matrix) })
      assert.same({ 66, 75 }, (matrix + row):sum({ axis = 2 }):table())
      assert.same({ { 11, 21, 31 }, { 12, 22, 32 } }, values(row + (0 * matrix + array({ { 1 }, { 2 } }))))
      assert.same({ { 0, 1, 2 }, { 3, 4, 5 } }, values(-array({ { 1 } }) + matrix))
      assert.same({ { 10, 20, 3 }, { 4, 20, 6 } }, values(cudev.where(matrix:eq(1) | row:eq(20), row, matrix)))
      assert.same({ 0, 3 }, (row + assert(m:zeros({ 0, 3 }))).shape)
      raises("the shapes {2, 3} and {1, 2} do not fit", function() return matrix + array({ { 1, 2 } }) end)
    end)

    it("give their elements as a table or as bytes, and keep no memory for that", function()
      local a, none = array({ { 1, 2 }, { 3, 4 } }, "i32"), assert(m:zeros(0))
      collectgarbage()
      local before = m:usage().live
      assert.same({ { { 2, 4 }, { 6, 8 } }, "\0\0\1\1", {} }, { (a * 2):table(), a:gt(2):bytes(), (-none):table() })
      local stale = a * 2
      a[1] = 0
      raises("the expression is stale", stale.table, stale)
      assert.equal(before, m:usage().live)
    end)

    it("may be empty", function()
      local none = assert(m:zeros({ 0, 3 })) + array({ 1, 2, 3 })
      assert.same({ 0, { 0, 0, 0 }, { 0, 3 } }, { none:sum(), none:sum({ axis = 1 }):table(), array(none).shape })
      raises("an empty array has no minimum", none.min, none)
    end)

    it("may have 300 parts, where one that is used twice counts once", function()
      local x = array({ 1, 2, 3, 4, 5 }, "f32")
      local long, doubled = x, x
      for _ = 1, 149 do
        long = long + 1
      end
      assert.equal(15 + 5 * 149, long:abs():sum())
      assert.equal(-(150 ^ 2 + 151 ^ 2 + 152 ^ 2 + 153 ^ 2 + 154 ^ 2), long:dot(-long))
      raises("an expression may have 300 operations, arrays and numbers", function() return long + 1 end)
      for _ = 1, 100 do
        doubled = doubled + doubled
      end
      assert.equal(2 ^ 100, doubled:min())
      assert.matches("^Expression f32%[5%]: %(%(%(.*%.%.%.$", tostring(doubled))
    end)

    it("show as they were written", function()
      local a, b = assert(m:zeros({ 2, 3 }, "f32")), assert(m:zeros(3, "u8"))
      assert.equal("Expression f32[2x3]: (a - b) ^ 2", tostring((a - b) ^ 2))
      local choice = cudev.where(~b, -a * -0.5, a:abs():astype("f16"))
      a:close()
      assert.equal("Expression f32[2x3]: where(~a, (-b) * (-0.5), f16(abs(b)))", tostring(choice))
    end)

    it("are rounded to a target of reals, of any shape of that length", function()
      local x = array({ { 1 + 2 ^ -11 + 2 ^ -40, 1e6 } })
      assert.same({ 1 + 2 ^ -10, INF }, assert(m:zeros(2, "f16")):copy(x * 1):table())
      assert.equal(3, assert(m:return_buffer("i32")):copy(array({ 3.9 }):astype("i32"))[1])
    end)

    it("raise for bad input, with file and line, and change nothing", function()
      local names = { cudev = cudev, m = m, x = array({ 1, 2, 3, 4 }, "f32"), u = array({ 1, 2, 3, 4 }, "u8") }
      local closed = array({ 1, 2, 3, 4 }, "f32")
      names.square, names.closed = names.x:reshape({ 2, 2 }), closed
      names.stale, names.staler = names.x + closed, closed + names.x
      names.narrow = assert(m:wrap(names.x:pointer(), 4, "u8"))
      closed:close()
      for code, cause in pairs({
        ["x + x:slice(2)"] = "the shapes {4} and {3} do not fit",
        ["square + x"] = "the shapes {2, 2} and {4} do not fit",
        ["x:reshape({ 4, 1 }) * x"] = "the shapes {4, 1} and {4} do not fit",
        ["x:dot(x:slice(2) * 2)"] = "the lengths differ: 4 and 3",
        ["x:dot(u * 2)"] = "the types differ: f32 and u8",
        ["x:copy(x:slice(2) * 2)"] = "the lengths differ: 4 and 3",
        ["x:copy(u + 1)"] = "the types differ: f32 and u8; convert with astype",
        ["u:copy(x + 1)"] = "the types differ: u8 and f32; convert with astype",
        ["x:slice(2):copy(x:slice(1, 3) * 2)"] = "the target partly overlaps",
        ["square:copy(square - x:slice(1, 2))"] = "the target partly overlaps",
        ["x:copy(narrow * x)"] = "the target partly overlaps",
        ["x + closed"] = "the array is closed",
        ["stale:sum()"] = "the array is closed",
        ["staler + 1"] = "the array is closed",
        ["x:copy(stale)"] = "the array is closed",
        ["m:array(stale)"] = "the array is closed",
        ["u + 256"] = "256 does not fit u8",
        ["u:gt(-1)"] = "-1 does not fit u8",
        ["cudev.where(x == 0, 1, x)"] = "write x:eq(0)",
        ["x * (x ~= 0)"] = "write x:eq(0)",
        ["x < 0"] = "write x:lt(y)",
        ["x & u"] = "a mask was expected, such as x:gt(0) or a u8 array, got f32",
        ["u | 1"] = "a mask was expected",
        ["cudev.where(x, 1, 0)"] = "a mask was expected",
        ["cudev.minimum(1, 2)"] = "an operand must be an array or an expression",
        ["cudev.maximum(x)"] = "got nil",
        ["cudev.minimum(x, x, x)"] = "too many arguments",
        ["x:log(2)"] = "too many arguments",
        ["x + '1'"] = "got string",
        ["x + { 1, 2, 3, 4 }"] = "got table",
        ["x:astype('f33')"] = 'unknown type "f33"',
        ["x:astype()"] = "string expected",
        ["(x + 1)[1]"] = "until it is made an array",
        ["x[x:gt(0)]"] = "cudev.where chooses by a mask",
        ["(x + 1):sum({ axis = 1 })"] = "axis needs an array of 2 dimensions",
        ["x:axpy(1, x + 1)"] = "cudev.Array expected, got cudev.Expression",
      }) do
        local ok, message = pcall(assert(load("\nlocal _ = " .. code, "@mine.lua", "t", names)))
        assert.is_false(ok, code)
        assert.matches("^mine%.lua:2: ", message)
        assert.matches(cause, message, 1, true)
      end
      assert.same({ { 1, 2, 3, 4 }, { 1, 2, 3, 4 } }, { names.x:table(), names.u:table() })
    end)

    it("leave y:copy able to take a table or bytes", function()
      local y = assert(m:zeros({ 2, 2 }, "i32"))
      assert.same({ { 1, 2 }, { 3, 4 } }, y:copy({ 1, 2, 3, 4 }):table())
      assert.same({ { 5, 6 }, { 7, 8 } }, y:copy({ { 5, 6 }, { 7, 8 } }):table())
      assert.same({ { 4, 3 }, { 2, 1 } }, y:copy(("i4"):rep(4):pack(4, 3, 2, 1)):table())
      raises("the lengths differ: 4 and 3", y.copy, y, { 1, 2, 3 })
      raises("4 i32 take 16 bytes, not 3", y.copy, y, "abc")
      raises("element 4: 0.5 does not fit i32", y.copy, y, { 0, 0, 0, 0.5 })
      assert.same({ { 4, 3 }, { 2, 1 } }, y:table())
    end)
  end)
end

describe("expressions of two managers", function()
  teardown(compute.finish)

  it("raise, and name both GPUs", function()
    local m = helper.backends.replay.open()
    local far = assert(cudev.manager(5))
    local a, b = assert(m:zeros(3)), assert(far:zeros(3))
    raises("GPU 2 and GPU 5", function() return a + b end)
    raises("GPU 2 and GPU 5", function() return cudev.where(a:gt(0), 1, b * 2) end)
    raises("GPU 2 and GPU 5", a.dot, a, b * 2)
    raises("GPU 2 and GPU 5", a.copy, a, b * 2)
    raises("GPU 2 and GPU 5", m.array, m, b * 2)
    raises("GPU 2 and GPU 5", a.matmul, a, b:reshape({ 3, 1 }))
    assert.equal(0, a:sum())
    local expression = b * 2
    far:close()
    raises("the array's manager is closed", expression.sum, expression)
  end)
end)
