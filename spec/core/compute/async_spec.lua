local compute = require("spec.support.compute")
local cudev = require("cudev")
local helper = require("spec.support.helper")
local oracle = require("spec.support.oracle")

local raises, ASYNC = compute.raises, { async = true }

for _, backend in ipairs(helper.backends) do
  describe("on the " .. backend.name .. " backend", function()
    local it = helper.needing("gpu", backend.available)
    local m
    before_each(function() m = backend.available and backend.open() end)
    teardown(compute.finish)

    it("every whole reduction can be async, and is of the input as it was", function()
      for _, dtype in ipairs({ "f32", "i64" }) do
        local a = assert(m:random(100000, dtype, 1))
        local calls = { stats = a.stats, dot = function(x, options) return x:dot(a, options) end }
        local expected, pending = {}, {}
        for name, call in pairs(require("cudev.util.tables").merge(calls, oracle.CALLS)) do
          expected[name], pending[name] = call(a), call(a, ASYNC)
        end
        expected.expression, pending.expression = (-a):max(), (-a):max(ASYNC)
        a:fill(0):close()
        for name, answer in pairs(pending) do
          assert.same(expected[name], answer:wait(), name)
          assert.is_true(answer:ready())
          assert.same(expected[name], answer:wait(), name)
        end
      end
    end)

    it("thousands may be in flight, and be waited for in any order or never", function()
      local ones, random, pending = assert(m:scratch(5000, "i32")):fill(1), helper.random(1), {}
      for length = 1, 5000 do
        table.insert(pending, random(#pending + 1), { length, ones:slice(1, length):sum(ASYNC) })
        ones:stats(ASYNC)
        if length % 1000 == 0 then
          collectgarbage()
          assert.equal(5000, ones:sum())
        end
      end
      for _, entry in ipairs(pending) do
        assert.equal(entry[1], entry[2]:wait())
      end
    end)

    it("an answer becomes ready without being waited for", function()
      local pending = assert(m:scratch(1 << 20, "u8")):fill(2):sum(ASYNC)
      helper.await(function() return pending:ready() end)
      assert.same({ 2 << 20, "Pending sum" }, { pending:wait(), tostring(pending) })
    end)

    it("closing the manager loses only the answers that were not fetched", function()
      local a = assert(m:array({ 1, 2 }))
      local fetched, lost = a:sum(ASYNC), a:sum(ASYNC)
      fetched:wait()
      m:close()
      assert.equal(3, fetched:wait())
      raises("the manager is closed", lost.wait, lost)
      raises("the manager is closed", lost.ready, lost)
    end)

    it("async raises where it would be ignored", function()
      local a, none = assert(m:zeros({ 2, 2 })), assert(m:zeros(0))
      raises("async is for whole reductions", a.sum, a, { async = true, axis = 1 })
      raises("async must be true or false", a.sum, a, { async = 1 })
      raises("an empty array has no minimum", none.min, none, ASYNC)
      assert.equal(0, a:sum({ async = false }))
    end)

    it("m:time covers the work that its function queues, and may be nested, yield or fail", function()
      local a, inner = assert(m:zeros(1 << 20)), nil
      local start = cudev.now()
      local timed = coroutine.wrap(function()
        return m:time(function()
          inner = m:time(function() a:fill(1) end)
          coroutine.yield()
        end)
      end)
      timed()
      helper.sleep(0.02)
      local outer = timed()
      assert.is_true(inner > 0 and outer > inner + 0.019 and outer <= 1.01 * (cudev.now() - start))
      raises("mine", m.time, m, function() error("mine") end)
      raises("function expected", m.time, m, 1)
      raises("the manager is closed", m.time, m, function() m:close() end)
    end)

    it("examples/split_sum.lua sums an array over all of the GPUs", function()
      local child = compute.run_example(backend, "examples/split_sum.lua", "100003")
      assert.equal(0, child.status, child.stderr)
      local gpus = backend.name == "replay" and 4 or 1 -- the others of dgx-a100 are busy
      assert.matches(("^the sum of 1 to 100003 is 5000350006, on %d GPU"):format(gpus), child.stdout)
    end)
  end)
end
