-- Runs a workload again and again, failing a later call each time, and prints what came of each.
--   usage: CUDEV_LOCK_DIR=FOLDER lua5.4 spec/faults/sweep.lua WORKLOAD backend|host|lua once|lasting [MOST_POINTS]
-- It needs the build of the module that faults.mk makes, and raises at the first fault that is mishandled.

local cudev = require("cudev")
local faults = assert(package.loadlib(package.searchpath("cudev.core", package.cpath), "luaopen_cudev_faults"))()

local workload, source, lasting = require("spec.faults.workloads")[arg[1]], arg[2], arg[3] == "lasting"
local most_points, folder = tonumber(arg[4]) or math.maxinteger, os.getenv("CUDEV_LOCK_DIR")

local CAUSES = {
  backend = { "injected failure" },
  host = { "out of host memory", "Cannot allocate memory" },
  lua = { "not enough memory" },
}

local function gpu(uuid, gibibytes)
  local bytes = gibibytes << 30
  return {
    uuid = uuid,
    name = "Card",
    compute_capability = "8.0",
    memory_total = bytes,
    memory_free = bytes,
    processes = {},
  }
end

---A finaliser's own garbage goes in the second collection.
local function collect()
  collectgarbage()
  collectgarbage()
end

local function held_after_shutdown()
  cudev.shutdown()
  collect()
  local held = faults.held()
  held.descriptors = faults.count_files("/proc/self/fd")
  held.files = faults.count_files(folder)
  held.device_bytes = -cudev.device(0):memory() - cudev.device(1):memory()
  return held
end

local function check_error(call, message)
  local has_cause = false
  for _, cause in ipairs(CAUSES[source]) do
    has_cause = has_cause or message:find(cause, 1, true)
  end
  assert(has_cause, "the error does not give its cause: " .. message)
  local code = "DEVICE_FAULT"
  if source == "host" or call == "alloc" then
    code = "OUT_OF_MEMORY"
  end
  local is_verdict = message:find("failed verification")
  assert(source == "lua" or is_verdict or message:find("%(" .. code .. "%)$"), "the code is wrong: " .. message)
end

local function check_aftermath(baseline)
  -- Clearing up takes memory too, so without Lua's a record waits for the collector.
  if source == "lua" then
    collect()
  end
  assert(faults.count_files(folder .. "/replay") == 0, "a record is left in the ledger")
  collect()
  for _, manager in ipairs(require("cudev.core").open_managers()) do
    assert(workload.keeps_manager, "a manager is left open")
    assert(manager:usage().live == 0, "an array is left")
  end
  assert(workload.run() == workload.answer, "the next run gives a wrong answer")
  local held = held_after_shutdown()
  -- LuaSQL opens a database or a statement before it makes the userdata, and so can lose one descriptor.
  if workload.uses_store and held.descriptors == baseline.descriptors + 1 then
    baseline.descriptors = held.descriptors
    print("lost descriptor")
  end
  for what, count in pairs(held) do
    assert(count == baseline[what], ("%d %s leaked"):format(count - baseline[what], what))
  end
end

---@return string outcome "reported" or "absorbed", and the call. "missed" if this run made fewer calls.
local function try(n, baseline)
  local call, _, ok, result = faults.run(source, n, lasting, workload.run)
  if ok then
    assert(result == workload.answer, "the answer is wrong: " .. result)
  else
    check_error(assert(call, result), tostring(result))
  end
  check_aftermath(baseline)
  if not call then
    return "missed"
  elseif ok then
    return "absorbed " .. call
  end
  return "reported " .. call
end

assert(cudev.replay({ format = 1, gpus = { gpu("GPU-a", 16), gpu("GPU-b", 8) } }))
assert(cudev.acquire()):release()
if os.getenv("FAKE_DRIVER") then
  assert(cudev.replay(nil))
end
assert(workload.run() == workload.answer, "the answer is wrong with no fault")

-- With the collector stopped, the nth call is the same one in every run.
collectgarbage("stop")
local baseline = held_after_shutdown()
local _, calls = faults.run(source, math.maxinteger, false, workload.run)
check_aftermath(baseline)

for n = 1, calls, 1 + (calls - 1) // most_points do
  local ok, outcome = pcall(try, n, baseline)
  assert(ok, ("call %d of %d: %s"):format(n, calls, outcome))
  print(outcome)
end
