-- Busted's output: what failed or was skipped, then one plain line of totals.
-- Where EXPECTED_SKIPS is set, a spec that is skipped for a need that it does not list has failed.

local tables = require("cudev.util.tables")
local totals = require("spec.support.totals")

local function is_expected(need)
  local expected = os.getenv("EXPECTED_SKIPS")
  return not expected or (" " .. expected .. " "):find(" " .. need .. " ", 1, true) ~= nil
end

---Returns how many were not expected.
local function count_skips(skipped)
  local by_need, unexpected = {}, 0
  for _, spec in ipairs(skipped) do
    local need = tostring(spec.message):match("needs (%S+)$") or spec.name:match(" needs (%S+)$") or "something-unnamed"
    table.insert(tables.group(by_need, need), spec.name)
  end
  for _, need in ipairs(tables.keys(by_need)) do
    if is_expected(need) then
      totals.add_skips(need, #by_need[need])
    else
      unexpected = unexpected + #by_need[need]
      print("\nFAILED by an unexpected skip:\n  " .. table.concat(by_need[need], "\n  "))
    end
  end
  return unexpected
end

return function()
  local busted = require("busted")
  local handler = require("busted.outputHandlers.base")()
  local clock = require("cudev.core").system.steady_clock
  local started

  busted.subscribe({ "file", "start" }, function()
    started = clock()
    return nil, true
  end)

  local shown = {}
  local function show_failures()
    for _, spec in ipairs(tables.joined(handler.failures, handler.errors)) do
      if not shown[spec] then
        print(("\nFAILED %s\n%s"):format(spec.name, tostring(spec.message)))
      end
      shown[spec] = true
    end
  end

  busted.subscribe({ "file", "end" }, function(file)
    show_failures()
    print(("%-48s %5.1f s"):format(file.name, clock() - started))
    io.stdout:flush()
    return nil, true
  end)

  busted.subscribe({ "suite", "end" }, function()
    local unexpected = count_skips(handler.pendings)
    show_failures()
    local failed = handler.failuresCount + handler.errorsCount + unexpected
    totals.add(handler.successesCount, failed, handler.pendingsCount - unexpected)
    totals.show()
    return nil, true
  end)

  return handler
end
