-- The driver fails the calls that a cap makes for its own ends. The cap is 1024 MiB.

local capped = require("spec.cap.capped")
local helper = require("spec.support.helper")
local tables = require("cudev.util.tables")

local SCRIPTS = {
  contexts = "init, size 0, retain 1, device 0, create v2, take plain 700, take plain 700, destroy, retain 0, "
    .. "take plain 700, release v2, retain 0, used, take plain 700",
  ["green contexts"] = "init, create green, take async 700, take async 700, total",
  ["plain memory"] = "retain 0, total, take plain 300, take managed 300, take pitched 300, take mapping 100, "
    .. "take handle 100, used",
  limits = "retain 0, limit stack 8, limit stack 5, limit heap 800, used",
  arrays = "retain 0, take array 512, take array_3d 512, used",
  pools = "retain 0, keep, take async 512, take async 512, give, take pool 640, take pool 640, used, give, "
    .. "take plain 700, take plain 700",
  ["small requests"] = "retain 0, take plain 736, take async 30, take async 30, take async 30, used",
  graphs = "retain 0, take graph 800, take graph 512, used, take graph_uploaded 800, take plain 700, take graph 512",
  ["a capture"] = "retain 0, take async 256, capture begin 0, used, take handle 600, capture end, total",
}

-- Only the driver knows when a small request makes a pool grow by this.
local POOL_STEP = 32

local function run(script, env)
  return capped.run(capped.account(1024), script .. ", capture mode 0, peak", { env = env })
end

for name, script in pairs(SCRIPTS) do
  describe("a cap on " .. name, function()
    local expected, own_calls

    setup(function()
      local list = helper.write("")
      expected, own_calls = run(script, { FAKE_OWN_CALLS = list }), {}
      for line in io.lines(list) do
        table.insert(own_calls, line)
      end
      assert.is_true(#own_calls > 10)
    end)

    it("gives the same answers, whichever one of its own calls fails", function()
      for place, call in ipairs(own_calls) do
        assert.same(expected, (run(script, { FAKE_FAIL_AT = tostring(place) })), ("%s, call %d"):format(call, place))
      end
    end)

    it("holds, and never shows the GPU's size or spoils a capture, where one of them always fails", function()
      for call in pairs(tables.set(own_calls)) do
        local answers, said = run(script, { FAKE_FAIL = call })
        local peak, mode = table.remove(answers), table.remove(answers)
        assert.is_true(peak <= math.max(1024, expected[#expected]) + POOL_STEP, call)
        assert.equal(0, mode, call)
        assert.is_nil(tables.find(answers, function(answer) return answer > 1024 or answer == 901 end), call)
        if tables.find(answers, function(answer) return answer == 999 or answer == 801 or answer == -1 end) then
          assert.matches(" is refused: the cap cannot count it", said, 1, true, call)
        end
      end
    end)
  end)
end
