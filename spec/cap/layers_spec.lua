local helper = require("spec.support.helper")

local function symbols(flags, path) return helper.sorted_words(helper.run({ "nm", "-j", flags, path }).stdout) end

describe("the files of cap.so", function()
  it("call one another in no circle", function()
    local sources, homes, lines = helper.run({ "find", "src/cap", "-name", "*.c" }).stdout, {}, {}
    local function object(unit) return ("%s/cap-objects/%s.o"):format(helper.build, unit) end
    for unit in sources:gmatch("src/cap/(%S+)%.c") do
      for _, symbol in ipairs(symbols({ "--defined-only", "--extern-only" }, object(unit))) do
        homes[symbol] = unit
      end
    end
    for unit in sources:gmatch("src/cap/(%S+)%.c") do
      for _, symbol in ipairs(symbols("--undefined-only", object(unit))) do
        table.insert(lines, ("%s %s\n"):format(unit, homes[symbol] or unit))
      end
    end
    local sorted = helper.run({ "tsort" }, { stdin = table.concat(lines) })
    assert.matches("cuda/pools\n.*account/budget\n", sorted.stdout)
    assert.equal(0, sorted.status, sorted.stderr)
  end)
end)
