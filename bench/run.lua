-- Runs the benchmarks, and prints their tables as Markdown. With no GPU, those that need none.
--   usage: lua5.4 bench/run.lua BUILD [commands] [host] [queue] [cap] [pause] [preempt] [lend]
--          [files] [shapes] [sums] [gpu]

package.path = "./?.lua;" .. package.path
local cudev = require("cudev")
local measure = require("bench.measure")
local processes = require("bench.processes")

local build, wanted = arg[1], require("cudev.util.tables").set({ table.unpack(arg, 2) })
local machine = cudev.snapshot()
local gpu = machine and machine.gpus[1]

---@param part string
---@return boolean
local function is_wanted(part) return not next(wanted) or wanted[part] end

print(
  gpu and ("%s, driver %s, CUDA %d"):format(gpu.name, machine and machine.driver_version, cudev.runtime_version())
    or "No GPU: only the host's part runs."
)

-- First, while this process is small and has no context.
if gpu and is_wanted("commands") then
  require("bench.commands")()
end
if is_wanted("host") or is_wanted("queue") then
  require("bench.queue")()
  require("bench.jobs")()
  require("bench.traces")()
end
if is_wanted("host") then
  require("bench.sharing")()
  require("bench.watching").on_replay()
  require("bench.scaling")()
end
if is_wanted("cap") then
  require("bench.cap")(build, gpu)
end
if gpu and is_wanted("pause") then
  require("bench.pause")(build, gpu)
end
if gpu and is_wanted("preempt") then
  require("bench.preempt")(build, gpu)
end
if gpu and is_wanted("lend") then
  require("bench.lend")(build, gpu)
end
if gpu and cudev.runtime_version() > 0 and is_wanted("files") then
  require("bench.files")()
end
if gpu and cudev.runtime_version() > 0 and is_wanted("shapes") then
  assert(cudev.replay(nil))
  local m = assert(cudev.manager(0))
  require("bench.shapes")(m, assert(require("cudev.compute.self_tests").peak_bandwidth(m.device)))
  m:close()
end
if gpu and cudev.runtime_version() > 0 and (is_wanted("sums") or is_wanted("gpu")) then
  assert(cudev.replay(nil))
  local m = assert(cudev.manager(0))
  local peak = assert(require("cudev.compute.self_tests").peak_bandwidth(m.device))
  require("bench.sums")(m, peak)
  if is_wanted("gpu") then
    for _, part in ipairs({ "reductions", "arrays", "expressions", "scratch", "solver" }) do
      m:collect()
      require("bench." .. part)(m, peak)
    end
    local chart <close> = assert(io.open(build .. "/bench/sizes.svg", "w"))
    chart:write(require("bench.chart").draw(m.device:name()))
  end
end
processes.clean_up()
print(("\n%d figures missed their targets"):format(measure.missed))
