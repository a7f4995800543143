-- The counts of the closing line, over all the processes of one run.

local totals = { passed = 0, failed = 0, skipped = 0 }

function totals.add(passed, failed, skipped)
  totals.passed, totals.failed, totals.skipped =
    totals.passed + passed, totals.failed + failed, totals.skipped + skipped
end

function totals.line()
  local format = "%d passed, %d failed, %d skipped"
  return format:format(totals.passed, totals.failed, totals.skipped)
end

---Shows the output of some specs, and counts its closing line. To end with none is a failure.
local function follow(command, pipe)
  local output <close> = pipe
  local has_closed = false
  for line in output:lines() do
    local passed, failed, skipped = line:match("^(%d+) passed, (%d+) failed, (%d+) skipped$")
    if passed then
      totals.add(tonumber(passed), tonumber(failed), tonumber(skipped))
      has_closed = true
    else
      print(line)
    end
  end
  if not has_closed then
    print("FAILED " .. command)
    totals.add(0, 1, 0)
  end
end

---Runs more specs, by shell commands that all start at once.
function totals.run(commands)
  local pipes = require("cudev.util.tables").map(commands, function(command) return assert(io.popen(command)) end)
  for position, command in ipairs(commands) do
    follow(command, pipes[position])
  end
end

return totals
