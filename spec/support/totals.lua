-- The closing lines, with the counts over all the processes of one run.

local tables = require("cudev.util.tables")

local totals = { passed = 0, failed = 0, skipped = 0 }
local skips = {}

function totals.add(passed, failed, skipped)
  totals.passed, totals.failed, totals.skipped =
    totals.passed + passed, totals.failed + failed, totals.skipped + skipped
end

function totals.add_skips(need, count) skips[need] = (skips[need] or 0) + count end

function totals.show()
  for _, need in ipairs(tables.keys(skips)) do
    print(("skipped %d for want of %s"):format(skips[need], need))
  end
  print(("\n%d passed, %d failed, %d skipped"):format(totals.passed, totals.failed, totals.skipped))
end

---Runs a shell command that makes so many runs of specs, and counts them. One with no closing line has failed.
function totals.run(command, runs)
  local output <close> = assert(io.popen(command))
  for line in output:lines() do
    local passed, failed, skipped = line:match("^(%d+) passed, (%d+) failed, (%d+) skipped$")
    local count, need = line:match("^skipped (%d+) for want of (%S+)$")
    if passed then
      totals.add(tonumber(passed), tonumber(failed), tonumber(skipped))
      runs = runs - 1
    elseif count then
      totals.add_skips(need, tonumber(count))
    elseif line ~= "" then
      print(line)
      io.stdout:flush()
    end
  end
  if runs ~= 0 then
    print(("FAILED: %d of these did not finish: %s"):format(runs, command))
    totals.add(0, 1, 0)
  end
end

return totals
