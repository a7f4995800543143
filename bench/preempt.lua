-- How soon an urgent job starts, through the queue, when a job that can be paused has its GPU.

local files = require("cudev.util.files")
local measure = require("bench.measure")
local processes = require("bench.processes")
local system = require("cudev.core").system

local GIB, ROUNDS = 20, 5

---@param path string
---@param lines integer
local function await_lines(path, lines)
  local deadline = measure.now() + 60
  while select(2, (files.read(path) or ""):gsub("\n", "")) < lines do
    assert(measure.now() < deadline, "nothing more was written to " .. path)
    system.sleep(0.002)
  end
end

---@param build string
---@param gpu cudev.Gpu
return function(build, gpu)
  if not files.exists(build .. "/bench/pause") then
    return
  end
  processes.new_ledger()
  processes.new_store()
  local submit, checks, starts =
    "cudev submit --gpus " .. gpu.uuid, processes.write("checks", ""), processes.write("starts", "")
  local holder = ("while echo; do sleep 0.1; done | %s/bench/pause hold %d >>%s"):format(build, GIB, checks)
  processes.run(submit .. " --preempt pause -- sh " .. processes.write("holder", holder))
  local urgent, times = submit .. " --priority 1 -- sh " .. processes.write("urgent", "echo >>" .. starts), {}
  for round = 1, ROUNDS do
    await_lines(checks, select(2, assert(files.read(checks)):gsub("\n", "")) + 20)
    system.sleep(1)
    local start = measure.now()
    processes.run(urgent)
    await_lines(starts, round)
    times[round] = measure.now() - start
  end
  processes.run("cudev cancel --all")
  local median = measure.median(times)
  measure.table(("Preempting a job that holds %d GiB"):format(GIB), "", "median, s", "slowest, s", "target")
  local slowest = ("%.2f"):format(math.max(table.unpack(times)))
  measure.row("from `submit` to the start", measure.judge(median < 2, "%.2f", median), slowest, "2")
end
