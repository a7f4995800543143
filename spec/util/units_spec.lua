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
    for spelt, seconds in pairs({
      ["1h30m"] = 5400,
      ["1d 2H 3s"] = 93603,
      ["48:00:00"] = 172800,
      ["2-00:30:00"] = 174600,
    }) do
      assert.equal(seconds, units.duration(spelt))
    end
    for _, bad in ipairs({ "soon", "", "1h30", "30m1h", "1h1h", "48:00", "1:60:00", "2-", "1h30x", {} }) do
      assert.matches("is not a duration", select(2, units.duration(bad)))
    end
    local spellings = { ["8.6"] = 86, [8.6] = 86, sm_86 = 86, [8] = 80, ["12.0"] = 120, sm_120a = 120, [86] = 86 }
    for spelt, sm in pairs(spellings) do
      assert.equal(sm, units.capability(spelt))
    end
    assert.is_nil((units.capability("ampere")))
  end)

  it("reads local times, and refuses those that do not exist", function()
    local times, now = require("cudev.util.times"), os.time()
    local evening = os.time({ year = 2027, month = 1, day = 9, hour = 18 })
    for _, spelt in ipairs({ "2027-01-09 18:00", " 2027-01-09T18:00:00 " }) do
      assert.equal(evening, times.coming(spelt))
    end
    local earlier = os.date("%H:%M", now - 3600)
    assert.near(now + 23 * 3600, times.coming(earlier), 3700)
    assert.near(now - 3600, times.past(earlier), 3700)
    assert.near(now - 5400, times.past("1h30m"), 5)
    for _, bad in ipairs({ "2027-02-30 18:00", "24:00", "18:60", "18", "2027-01-0918:00", "9/1/2027", "" }) do
      assert.is_nil((times.coming(bad)), bad)
    end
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
