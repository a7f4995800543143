-- Whole commands on a real GPU, against nvidia-smi.

local measure = require("bench.measure")
local processes = require("bench.processes")
local system = require("cudev.core").system

local PICK = "lua5.4 scripts/pick_gpu.lua"
local millis, timed = processes.millis, processes.timed

return function()
  system.set_variable("LOCAL_RANK", "0")
  local query, pick, run, bind, plain, list, metrics = measure.race(
    30,
    timed("nvidia-smi --query-gpu=uuid,memory.free,utilization.gpu --format=csv,noheader"),
    timed(PICK),
    timed("cudev run true"),
    timed("cudev bind true"),
    timed("nvidia-smi"),
    timed("cudev list"),
    timed("cudev metrics")
  )
  local peak = select(2, processes.run(PICK)) / 2 ^ 20
  local check = processes.run("cudev check") / #require("cudev").snapshot().gpus
  measure.table("Whole processes", "command", "ms", "result", "target")
  measure.row("`nvidia-smi --query-gpu`", millis(query), "", "")
  measure.row(
    "`lua5.4 scripts/pick_gpu.lua`",
    millis(pick),
    measure.judge(pick <= 1.2 * query, "%.2f times as long", pick / query),
    "at most 1.2"
  )
  measure.row("its peak memory", "", measure.judge(peak < 40, "%.1f MiB", peak), "under 40")
  measure.row(
    "`cudev run true`",
    millis(run),
    measure.judge(run - pick < 0.005, "%+.1f ms on a pick", (run - pick) * 1e3),
    "under 5"
  )
  measure.row(
    "`cudev bind true`",
    millis(bind),
    measure.judge(bind - pick < 0.005, "%+.1f ms on a pick", (bind - pick) * 1e3),
    "under 5"
  )
  measure.row(
    "`cudev metrics`",
    millis(metrics),
    measure.judge(metrics <= 1.5 * query, "%.2f times the query", metrics / query),
    "at most 1.5"
  )
  measure.row("`nvidia-smi`", millis(plain), "", "")
  measure.row(
    "`cudev list`",
    millis(list),
    measure.judge(plain >= 2 * list, "%.1f times as fast", plain / list),
    "at least 2"
  )
  measure.row("`cudev check`, a GPU", millis(check), measure.judge(check < 2, "%.2f s", check), "under 2")
  local handover = require("bench.handover")("")
  measure.row(
    "from a release to the next waiter's job",
    millis(handover),
    measure.judge(handover < 0.05, "median"),
    "under 50"
  )
  if require("cudev").runtime_version() > 0 then
    require("bench.watching").on_a_gpu(#require("cudev").snapshot().gpus)
  end
end
