-- How soon a job that has lent its GPU answers its next call, and what it costs while it sleeps.

local files = require("cudev.util.files")
local measure = require("bench.measure")
local proc = require("cudev.util.processes")
local processes = require("bench.processes")
local system = require("cudev.core").system
local tables = require("cudev.util.tables")
local workers = require("bench.cap_workers")

local ROUNDS, SECONDS = 3, 5

---@param states string Those of the leases, oldest first.
local function await_states(states)
  local deadline = measure.now() + 60
  while table.concat(tables.pluck(assert(require("cudev").status()).leases, "state"), " ") ~= states do
    assert(measure.now() < deadline, "the leases never came to: " .. states)
    system.sleep(0.05)
  end
end

---@param name string
---@param target number
---@param fall_asleep fun()
---@param call fun()
local function waking_row(name, target, fall_asleep, call)
  local times = {}
  for round = 1, ROUNDS do
    fall_asleep()
    times[round] = measure.timed(call)()
  end
  local median, slowest = measure.median(times), math.max(table.unpack(times))
  measure.row(name, measure.judge(median < target, "%.2f s; at worst %.2f", median, slowest), target .. " s")
end

---@param name string
---@return integer[] pids Those that use the present job store.
local function named(name)
  return tables.filter(proc.ids(), function(each)
    local is_own = proc.variable(each, "CUDEV_STATE_DIR") == os.getenv("CUDEV_STATE_DIR")
    return is_own and proc.name_of(each) == name
  end)
end

---@param pid integer The job's.
local function sleeping_rows(pid)
  local job, dispatcher = tables.joined({ pid }, named("cudev-keeper")), named("cudev-dispatcher")
  local before = { processes.processor_time(job), processes.processor_time(dispatcher) }
  system.sleep(SECONDS)
  local percent = (processes.processor_time(job) - before[1]) / SECONDS * 100
  measure.row("asleep: the job and its keeper", measure.judge(percent < 1, "%.2f%% of a core", percent), "1%")
  percent = (processes.processor_time(dispatcher) - before[2]) / SECONDS * 100
  measure.row("asleep: its user's dispatcher", ("%.2f%% of a core"):format(percent), "")
end

---@param build string
---@param gpu cudev.Gpu
local function lend(build, gpu)
  local hold, submit = build .. "/bench/pause hold ", ("cudev submit --gpus %s --preempt "):format(gpu.uuid)
  local run = ("lua5.4 scripts/cudev run --gpus %s --lend-after 1s -- "):format(gpu.uuid)
  local lender <close> = workers.start(run .. hold .. "4 2>/dev/null", {}, true)
  local call, checks = lender.timing(""), processes.write("borrowed", "")
  local pid = call()
  local function lend_briefly()
    processes.run(submit .. "requeue -- true")
    processes.run("cudev jobs --wait")
    await_states("asleep")
  end
  local function lend_to_a_holder()
    await_states("asleep running")
    local before = #files.read(checks)
    while #files.read(checks) < before + 30 do
      await_states("asleep running")
    end
  end
  measure.table("A job with 4 GiB that has lent its GPU", "", "measured", "target")
  waking_row("its next call, with the GPU free", 0.5, lend_briefly, call)
  lend_briefly()
  system.sleep(1)
  sleeping_rows(pid)
  local holder = ("while echo; do sleep 0.1; done | %s20 >>%s"):format(hold, checks)
  processes.run(submit .. "pause -- sh " .. processes.write("borrower", holder))
  waking_row("its next call, past a borrower with 20 GiB", 3, lend_to_a_holder, call)
  processes.run("cudev cancel --all")
end

---@param build string
---@param gpu cudev.Gpu
return function(build, gpu)
  if files.exists(build .. "/bench/pause") then
    processes.new_ledger()
    processes.new_store()
    lend(build, gpu)
    while named("cudev-shim")[1] do -- the store is about to be deleted
      system.sleep(0.05)
    end
  end
end
