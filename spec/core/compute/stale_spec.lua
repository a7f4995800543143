-- What a write to an array does to the Expressions that read it.

local compute = require("spec.support.compute")
local helper = require("spec.support.helper")

local raises = compute.raises

local function is_stale(expression)
  local ok, message = pcall(expression.sum, expression)
  assert(ok or message:find("the expression is stale"), message)
  return not ok
end

for _, backend in ipairs(helper.backends) do
  describe("an expression on the " .. backend.name .. " backend", function()
    local it = helper.needing("gpu", backend.available)
    local m
    setup(function() m = backend.available and backend.open() end)
    teardown(compute.finish)

    local function array(values, dtype) return assert(m:array(values, dtype)) end

    it("raises once its array has been written, and names both cures", function()
      local x, new = array({ 1, 2 }), array({ 4, 6 })
      local step = new - x
      local taken, live = array(step), step:live()
      assert.same({ 5, 5 }, { step:norm(), live:norm() })
      x:copy(new)
      raises("m:array(e)", step.norm, step)
      raises("e:live()", step.norm, step)
      assert.same({ 5, 0, 0 }, { taken:norm(), live:norm(), step:live():norm() })
    end)

    it("is stale for every use, which then writes nothing", function()
      local x, p, y = array({ { 1, 2 } }), array({ { 1, 1 } }), array({ 7, 7 })
      local sum = x + 2 * p
      p:fill(3)
      for _, use in ipairs({
        function() return sum:max({ axis = 1 }) end,
        function() return sum:sum({ async = true }) end,
        function() return sum:stats() end,
        function() return x:dot(sum) end,
        function() return (sum + p):sum() end,
        function() return (p + sum:astype("f32")):sum() end,
        function() return (sum:live() + sum):sum() end,
        function() return m:array(sum) end,
        function() return y:copy(sum) end,
      }) do
        raises("the expression is stale", use)
      end
      assert.same({ { 7, 7 }, "Expression f64[1x2]: a + (2 * b)" }, { y:table(), tostring(sum) })
    end)

    it("is made stale by every way of writing", function()
      local other = array({ 3, 4 })
      local A <close> = assert(m:csr({ rows = 2, cols = 2, offsets = { 0, 1, 1 }, columns = { 0 }, values = { 1 } }))
      local Z <close> = assert(m:csr({ rows = 2, cols = 2, offsets = { 0, 0, 0 }, columns = {}, values = {} }))
      for _, code in ipairs({
        "x[2] = 0",
        "x:fill(0)",
        "x:copy(other)",
        "x:copy({ 0, 0 })",
        "x:copy(other:bytes())",
        "x:copy(x + 1)",
        "x:scale(2)",
        "x:axpy(1, other)",
        "x:mul(other)",
        "A:spmv(other, x)",
        "Z:spmv(other, x)",
        "x:slice(2):fill(0)",
        "x:reshape({ 2, 1 }):fill(0)",
        "m:wrap(x:pointer(), 1):fill(0)",
        "m:from_dlpack(x:to_dlpack()):fill(0):close()",
      }) do
        local x = array({ 1, 2 })
        local reader, bystander = x + 1, other + 1
        assert(load(code, code, "t", { m = m, x = x, other = other, A = A, Z = Z }))()
        assert.same({ true, false, false }, { is_stale(reader), is_stale(bystander), is_stale(x + 1) }, code)
      end
    end)

    it("stays fresh through reads, refused writes, and the reuse of other memory", function()
      local x = array({ { 1, 2 }, { 3, 4 } })
      local double = 2 * x
      assert.same({ 7, 4, 1 }, { x:matmul(x)[1], x:sum({ axis = 1 })[1], x:to(m)[1] })
      raises("the lengths differ", x.copy, x, { 1 })
      raises("the target partly overlaps", x.copy, x, x - x:slice(1, 2))
      x:slice(2, 1):fill(0)
      for _ = 1, 3 do
        local room <close> = assert(m:scratch(4))
        assert.equal(20, room:copy(double):sum())
      end
    end)

    it("may be copied into the array that it reads, once", function()
      local x = array({ 1, 2 })
      local next = x + 1
      assert.same({ 3, 4 }, x:copy(next):copy(x + 1):table())
      raises("the expression is stale", x.copy, x, next)
      local live = next:live()
      assert.same({ 5, 6 }, x:copy(live):copy(live):table())
    end)

    it("is live in the part that was made so, which keeps its type and its arrays", function()
      local x, y = array({ 1, -2 }), array({ 10, 20 })
      local sum, mask, itself = (x * array({ 2, 2 })):live() + y, x:gt(0):live(), x:live()
      collectgarbage()
      x:fill(-1)
      assert.same({ 26, -2, -2 }, { sum:sum(), (2 * mask - 1):sum(), itself:sum() })
      assert.same({ -1, -1 }, y:copy(itself):table())
      assert.is_true(is_stale(sum))
      x:close()
      raises("the array is closed", itself.sum, itself)
    end)

    it("is checked in proportion to its parts, however often each is used", function()
      local x = array({ 1 })
      local doubled = x
      for _ = 1, 100 do
        doubled = doubled + doubled
      end
      array({ 0 })
      assert.equal(2 ^ 100, doubled:sum())
      x[1] = 2
      assert.is_true(is_stale(doubled))
    end)

    it("is stale exactly when an element that it reads was written, over random slices", function()
      local random, n = helper.random(1), 60
      local x, readers, counts = assert(m:zeros(n, "u8")), {}, { [true] = 0, [false] = 0 }
      for _ = 1, 2000 do
        local first = random(n)
        local last = math.min(n, first + ({ 0, 0, 0, 1, 5, random(n) })[random(6)])
        if random(3) == 1 then
          readers[random(8)] = { first = first, last = last, expression = x:slice(first, last) + 1, is_stale = false }
        else
          x:slice(first, last):fill(0)
          for _, reader in pairs(readers) do
            reader.is_stale = reader.is_stale or (first <= reader.last and reader.first <= last)
          end
        end
        for _, reader in pairs(readers) do
          assert.equal(reader.is_stale, is_stale(reader.expression))
          counts[reader.is_stale] = counts[reader.is_stale] + 1
        end
      end
      assert.is_true(counts[true] > 1000 and counts[false] > 1000)
    end)

    it("is made stale by the one element that is set, and not by its neighbours", function()
      local x = array({ 1, 2, 3 })
      local middle = x:slice(2, 2) * 2
      x[1], x[3] = 0, 0
      assert.equal(4, middle:sum())
      x[2] = 0
      assert.is_true(is_stale(middle))
    end)
  end)
end
