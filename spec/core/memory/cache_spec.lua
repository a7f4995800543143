local compute = require("spec.support.compute")
local helper = require("spec.support.helper")

local address = compute.address
local UNIT, MiB = 256, 1 << 20

for _, backend in ipairs(helper.backends) do
  describe("the block cache on the " .. backend.name .. " backend", function()
    local it = helper.needing("gpu", backend.available)
    teardown(compute.finish)

    it("serves the smallest block that fits, and of equals the last one closed", function()
      local m, random = backend.open(), helper.random(1)
      local live, free = {}, {}
      for i = 1, 300 do
        live[i] = assert(m:scratch(UNIT * random(20), "u8"))
      end
      -- Each request is for the size of a free block or one byte less, so no block is ever cut.
      local served = 0
      for _ = 1, 3000 do
        if #free == 0 or (#live > 0 and random(2) == 1) then
          local closing = table.remove(live, random(#live))
          table.insert(free, { at = address(closing), bytes = (#closing + 1) // UNIT * UNIT })
          closing:close()
        else
          local bytes, newest = free[random(#free)].bytes, #free
          while free[newest].bytes ~= bytes do
            newest = newest - 1
          end
          local taken = assert(m:scratch(bytes - random(0, 1), "u8"))
          assert.equal(table.remove(free, newest).at, address(taken))
          table.insert(live, taken)
          served = served + 1
        end
      end
      assert.is_true(served > 1000)
    end)

    it("keeps lasting arrays out of the holes of a large segment", function()
      local m, kept = backend.open(), {}
      local small = assert(m:zeros(8 * UNIT, "u8"))
      local small_at = address(small)
      m:scratch(4 * MiB, "u8"):close()
      for i = 1, 200 do
        kept[i] = assert(m:scratch(2 * UNIT, "u8"))
      end
      for i = 1, #kept, 2 do
        kept[i]:close()
      end
      small:close()
      local lasting <close> = assert(m:zeros(UNIT, "u8"))
      assert.equal(small_at, address(lasting))
      assert.equal(0, m:collect())
    end)
  end)
end
