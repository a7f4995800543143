-- What a cap costs: the same work with it and without, in turns.

local cap = require("cudev.lease.cap")
local measure = require("bench.measure")
local native = require("support.native")
local processes = require("bench.processes")
local system = require("cudev.core").system
local tables = require("cudev.util.tables")
local text = require("cudev.util.text")

---@param variables table<string, string>
---@return string[]
local function assignments(variables)
  return tables.map(tables.keys(variables), function(name) return name .. "=" .. variables[name] end)
end

---@param variables table<string, string>
---@return fun(): number
local function starting(variables)
  local environment = assignments(variables)
  return measure.timed(
    function() native.wait(native.spawn({ "true" }, environment, "/dev/null", "/dev/null", "/dev/null"), true) end
  )
end

---A program that answers each line with the seconds that some work took. All run on one core, since cores differ.
---A later one inherits the pipes of an earlier one, and so must be closed first.
---@param command string
---@param variables table<string, string>
local function worker(command, variables)
  local pipe, cpus = processes.folder .. "/requests", assert(system.allowed_cpus())
  local words = table.concat(tables.map(assignments(variables), text.shell_word), " ")
  assert(os.execute("mkfifo " .. pipe))
  local answers = assert(io.popen(("env %s taskset -c %d %s <%s"):format(words, cpus[#cpus], command, pipe)))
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
local function relative_row(work, percent, plain, capped)
  local more = (capped / plain - 1) * 100
  local figures = { ("%.2f"):format(plain * 1e6), ("%.2f"):format(capped * 1e6) }
  measure.row(work, figures[1], figures[2], measure.judge(more <= percent, "%+.1f%%", more), percent .. "%")
end

---@param work string
---@param micros number The target.
---@param plain number
---@param capped number
local function absolute_row(work, micros, plain, capped)
  local more = (capped - plain) * 1e6
  local figures = { ("%.2f"):format(plain * 1e6), ("%.2f"):format(capped * 1e6) }
  measure.row(work, figures[1], figures[2], measure.judge(more <= micros, "%+.2f µs", more), micros .. " µs")
end

---@param program string
---@param outside table<string, string>
---@param inside table<string, string>
local function calls(program, outside, inside)
  local plain <close> = worker(program, outside)
  local capped <close> = worker(program, inside)
  relative_row("a kernel launch", 1, measure.race(300, plain.timing(0), capped.timing(0)))
  for _, mib in ipairs({ 1, 256 }) do
    local work = ("`cudaMallocAsync` and its free, %d MiB"):format(mib)
    absolute_row(work, 0.3, measure.race(300, plain.timing(mib << 20), capped.timing(mib << 20)))
  end
end

---@param outside table<string, string>
---@param inside table<string, string>
local function training(outside, inside)
  local plain <close> = worker("python3 bench/cap.py", outside)
  local capped <close> = worker("python3 bench/cap.py", inside)
  relative_row("a training step in PyTorch", 1, measure.race(50, plain.timing(""), capped.timing("")))
end

---@param build string
---@param gpu cudev.Gpu? Without one, only starting a process is timed.
return function(build, gpu)
  local account, outside = processes.folder .. "/account", { CUDA_VISIBLE_DEVICES = gpu and gpu.uuid }
  cap.create(account, { outside.CUDA_VISIBLE_DEVICES }, 8 << 30)
  local inside = tables.merge(outside, cap.variables(account))
  measure.table("A cap", "work", "without, µs", "with, µs", "difference", "target")
  absolute_row("starting a process", 1000, measure.race(300, starting(outside), starting(inside)))
  if not gpu then
    return
  end
  if require("cudev.util.files").exists(build .. "/bench/cap") then
    calls(build .. "/bench/cap", outside, inside)
  end
  if os.execute("python3 -c \"import importlib.util as u; assert u.find_spec('torch')\" 2>/dev/null") then
    training(outside, inside)
  end
end
