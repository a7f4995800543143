-- What a cap costs: the same work with it and without, in turns.

local cap = require("cudev.lease.cap")
local measure = require("bench.measure")
local native = require("support.native")
local processes = require("bench.processes")
local tables = require("cudev.util.tables")
local workers = require("bench.cap_workers")

---@param variables table<string, string>
---@return fun(): number
local function starting(variables)
  local environment = workers.assignments(variables)
  return measure.timed(
    function() native.wait(native.spawn({ "true" }, environment, "/dev/null", "/dev/null", "/dev/null"), true) end
  )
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
  local plain <close> = workers.start(program, outside)
  local capped <close> = workers.start(program, inside)
  workers.relative_row("a kernel launch", 1, measure.race(300, plain.timing(0), capped.timing(0)))
  for _, mib in ipairs({ 1, 256 }) do
    local work = ("`cudaMallocAsync` and its free, %d MiB"):format(mib)
    absolute_row(work, 0.3, measure.race(300, plain.timing(mib << 20), capped.timing(mib << 20)))
  end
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
  workers.training(outside, inside)
end
