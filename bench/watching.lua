-- What `top`, `metrics` and a keeper cost while they run.

local cudev = require("cudev")
local measure = require("bench.measure")
local native = require("support.native")
local processes = require("bench.processes")
local system = require("cudev.core").system

local watching = {}

---@param round fun(number: integer)
---@return number bytes How much more Lua holds after 10,000 rounds than after the first thousand.
local function growth(round)
  local sizes = {}
  for number = 1, 10000 do
    round(number)
    if number % 1000 == 0 then
      collectgarbage()
      table.insert(sizes, collectgarbage("count") * 1024)
    end
  end
  return sizes[#sizes] - sizes[1]
end

function watching.on_replay()
  processes.new_ledger()
  assert(cudev.replay(require("spec.watch.busy")("node1", os.time())))
  local watcher, view = require("cudev.cli.top.watcher").new(1, 1), require("cudev.cli.top.view")
  measure.table("Watching a replayed machine", "work", "result", "target")
  for _, case in ipairs({
    { "`top`", function(second) view(watcher:look(second), 80, 24) end },
    { "`metrics`", function() require("cudev.lease.metrics")(assert(cudev.status()), true) end },
  }) do
    local start, bytes = measure.now(), growth(case[2])
    local figures =
      measure.judge(bytes < 16384, "%+.0f KiB; %.2f ms a round", bytes / 1024, (measure.now() - start) / 10)
    measure.row(case[1] .. ", growth over 10,000 rounds", figures, "none")
  end
end

local SECONDS = 6
local WORK =
  [[local m = assert(require("cudev").manager(0)) local a = m:random(1 << 26, "f32") while true do a:sum() end]]

---With a job at work under a cap, and another queued behind it.
---@param gpu_count integer
function watching.on_a_gpu(gpu_count)
  processes.new_ledger()
  processes.new_store()
  processes.run("cudev submit --cap 4G -- lua5.4 " .. processes.write("work.lua", WORK))
  processes.run("cudev submit -n all --after 1 true")
  local in_a_terminal = { "sh", "-c", 'sleep 60 | script -qec "TERM=xterm exec lua5.4 scripts/cudev top" /dev/null' }
  local terminal = native.spawn(in_a_terminal, nil, "/dev/null", "/dev/null", "/dev/null")
  system.sleep(3)
  measure.table("While a job runs on a GPU", "process", "result", "target")
  for _, row in ipairs(processes.costs_of_servers(SECONDS, gpu_count)) do
    measure.row(row[1], row[2], "under 30 and 1")
  end
  native.kill(-terminal, "KILL")
  native.wait(terminal, true)
  processes.run("cudev cancel --all")
end

return watching
