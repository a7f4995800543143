local compute = require("spec.support.compute")
local cudev = require("cudev")
local helper = require("spec.support.helper")

local parse = cudev.pci.parse

local function fields(location)
  return { location.domain or false, location.bus, location.device, location.func or false }
end

describe("a PCI location", function()
  local cases = helper.shared("pci_cases.tsv")
  local it_with_cases = helper.needing("public-data", cases, it)

  it_with_cases("is read as every row of pci_cases.tsv says", function()
    local escapes, rows = { s = " ", t = "\t", n = "\n", r = "\r", ["0"] = "\0", e = "" }, helper.tsv(cases)
    assert.is_true(#rows > 80)
    for _, row in ipairs(rows) do
      local location, _, code = parse((row.input:gsub("\\(.)", escapes)))
      assert.equal(row.result == "error" and "BAD_INPUT" or nil, code, row.input)
      if location then
        local expected =
          { tonumber(row.domain) or false, tonumber(row.bus), tonumber(row.device), tonumber(row["function"]) or false }
        assert.same(expected, fields(location), row.input)
        assert.equal(row.canonical, tostring(location))
      end
    end
  end)

  it("is read in each tool's spelling", function()
    for _, text in ipairs({
      "0000:3b:02.1",
      "00000000:3B:02.1",
      " pci@0000:3b:02.1\r\n",
      "0000::3b::02.1",
      "pci_0000_3b_02_1",
      "/sys/bus/pci/devices/0000:3b:02.1",
      "PCI:59@0:2:1",
    }) do
      assert.same({ 0, 59, 2, 1 }, fields(parse(text)), text)
    end
    assert.equal(1, parse("3b:02.1")["function"])
    assert.same({ false, 59, 2, false }, fields(parse("3b:02")))
  end)

  it("names the field at fault", function()
    for text, cause in pairs({
      ["100000000:3b:00.0"] = "the domain is above 0xffffffff",
      ["0000:100:00.0"] = "the bus is above 0xff",
      ["0000:3b:20.0"] = "the device is above 0x1f",
      ["0000:3b:00."] = "the function is empty",
      ["PCI:3b:0:0"] = "the bus is not a decimal number",
      ["3b"] = "expected [domain:]bus:device[.function]",
    }) do
      compute.fails("BAD_INPUT", cause, parse(text))
    end
    compute.raises("string expected", parse, 59)
  end)

  it("survives a round trip through its text", function()
    local random = helper.random(1)
    for _ = 1, 500 do
      local domain, func = random(2) == 1 and random(0, 0xffffffff) >> random(0, 31), random(2) == 1 and random(0, 7)
      local bus, device = random(0, 255), random(0, 31)
      local text = (domain and ("%X:"):format(domain) or "")
        .. ("%x:%X"):format(bus, device)
        .. (func and "." .. func or "")
      assert.same({ domain, bus, device, func }, fields(parse(text)), text)
      assert.is_true(parse(tostring(parse(text))) == parse(text), text)
    end
  end)

  it("is ordered by its fields, with an absent one first", function()
    local ordered =
      { "ff:00.0", "0000:01:00", "0000:01:00.0", "0000:01:00.1", "0000:01:01.0", "0000:0a:00.0", "10000:00:00.0" }
    for i, a in ipairs(ordered) do
      for j, b in ipairs(ordered) do
        assert.same({ i < j, i <= j, i == j }, { parse(a) < parse(b), parse(a) <= parse(b), parse(a) == parse(b) })
      end
    end
    assert.is_false(parse("3b:00") == io.stdout)
  end)

  it("matches another wherever a field is absent", function()
    local full = parse("0001:3b:00.1")
    assert.is_true(full:matches(parse("3b:00")) and parse("3b:00.1"):matches(full) and full:matches("0001:3b:00"))
    assert.is_false(full:matches("0000:3b:00.1") or full:matches("3b:00.0") or full:matches("3c:00"))
    compute.raises("expected", full.matches, full, "3b")
  end)
end)
