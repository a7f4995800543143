local helper = require("spec.support.helper")
local ranges = require("cudev.util.ranges")
local text = require("cudev.util.text")
local units = require("cudev.util.units")

describe("units", function()
  it("reads sizes in powers of 1024, however they are spelt", function()
    for _, spelt in ipairs({ "20GiB", "20G", "20 gb", " 20480M ", 20 << 30, tostring(20 << 30) }) do
      assert.equal(20 << 30, units.size(spelt))
    end
    assert.equal(3 << 29, units.size("1.5G"))
    for _, bad in ipairs({ "", "G", "-1G", "20X", "1,5G", "99999999P", -1, 0 / 0, math.huge, true }) do
      assert.is_nil((units.size(bad)))
    end
    assert.matches("needs a unit", select(2, units.size("20", true)))
  end)

  it("reads durations and compute capabilities", function()
    assert.same({ 90, 90, 600, 14400, math.huge }, {
      units.duration(90),
      units.duration("90s"),
      units.duration("10m"),
      units.duration("4h"),
      (units.duration("forever")),
    })
    assert.is_nil((units.duration("soon")))
    local spellings = { ["8.6"] = 86, [8.6] = 86, sm_86 = 86, [8] = 80, ["12.0"] = 120, sm_120a = 120, [86] = 86 }
    for spelt, sm in pairs(spellings) do
      assert.equal(sm, units.capability(spelt))
    end
    assert.is_nil((units.capability("ampere")))
  end)

  it(
    "never rounds a size up to what was asked for",
    function() assert.equal("19.9 GiB", units.format_size((20 << 30) - 1)) end
  )

  it("writes lists of numbers that read back", function()
    local random = helper.random(1)
    for _ = 1, 200 do
      local numbers = { random(0, 3) }
      for i = 2, random(20) do
        numbers[i] = numbers[i - 1] + random(3)
      end
      assert.same(numbers, ranges.parse(ranges.format(numbers)))
    end
    assert.same({}, { ranges.parse("3-1"), ranges.parse("0-99999999999"), ranges.parse("1,,2") })
  end)

  it("keeps any bytes as text for a terminal and for a shell", function()
    local random = helper.random(2)
    for _ = 1, 30 do
      local bytes = ("x"):rep(30):gsub(".", function() return string.char(random(255)) end)
      local printable = text.printable(bytes)
      assert.is_truthy(
        utf8.len(printable) and not printable:find("[\1-\31\127]") and not printable:find("\194[\128-\159]")
      )
      assert.is_true(text.width(text.clip(bytes, 10)) <= 10)
      assert.equal(bytes, helper.run({ "sh", "-c", "printf %s " .. text.shell_word(bytes) }).stdout)
    end
  end)
end)
