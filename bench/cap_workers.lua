-- Programs that do the same work under the cap's library and without it.

local measure = require("bench.measure")
local processes = require("bench.processes")
local system = require("cudev.core").system
local tables = require("cudev.util.tables")
local text = require("cudev.util.text")

local workers = {}

---@param variables table<string, string>
---@return string[]
function workers.assignments(variables)
  return tables.map(tables.keys(variables), function(name) return name .. "=" .. variables[name] end)
end

---A program that answers each line with the seconds that some work took. All run on one core, since cores differ.
---A later one inherits the pipes of an earlier one, and so must be closed first.
---@param command string
---@param variables table<string, string>
---@param is_unpinned boolean? Lets it use every core.
function workers.start(command, variables, is_unpinned)
  local pipe, cpus = processes.folder .. "/requests", assert(system.allowed_cpus())
  local words = table.concat(tables.map(workers.assignments(variables), text.shell_word), " ")
  assert(os.execute("mkfifo " .. pipe))
  local pinning = is_unpinned and "" or "taskset -c " .. cpus[#cpus]
  local answers = assert(io.popen(("env %s %s %s <%s"):format(words, pinning, command, pipe)))
  local requests = assert(io.open(pipe, "w"))
  os.remove(pipe)
  local self = {}
  function self.timing(request)
    return function()
      assert(requests:write(request, "\n"):flush())
      return assert(answers:read("n"), command .. " failed")
    end
  end
  local function close()
    requests:close()
    answers:close()
  end
  return setmetatable(self, { __close = close })
end

---@param work string
---@param percent number The target.
---@param plain number
---@param capped number
function workers.relative_row(work, percent, plain, capped)
  local more = (capped / plain - 1) * 100
  local figures = { ("%.2f"):format(plain * 1e6), ("%.2f"):format(capped * 1e6) }
  measure.row(work, figures[1], figures[2], measure.judge(more <= percent, "%+.1f%%", more), percent .. "%")
end

---Adds the row of a training step, where PyTorch is installed.
---@param outside table<string, string>
---@param inside table<string, string>
function workers.training(outside, inside)
  if os.execute("python3 -c \"import importlib.util as u; assert u.find_spec('torch')\" 2>/dev/null") then
    local plain <close> = workers.start("python3 bench/cap.py", outside)
    local capped <close> = workers.start("python3 bench/cap.py", inside)
    workers.relative_row("a training step in PyTorch", 1, measure.race(50, plain.timing(""), capped.timing("")))
  end
end

return workers
