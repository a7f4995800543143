-- The queue, on a replayed machine of 8 GPUs, with jobs that end at once.

local cudev = require("cudev")
local ledger = require("cudev.lease.ledger")
local measure = require("bench.measure")
local native = require("support.native")
local processes = require("bench.processes")
local system = require("cudev.core").system

local COUNTS = { 1, 1, 1, 1, 2, 2, 4, 8 }

---Only root can be three users, and they need a copy of cudev that they can read.
---@return string[] commands One for each user.
local function commands()
  if system.uid() ~= 0 then
    return { "cudev" }
  end
  local build = assert(package.searchpath("cudev.core", package.cpath)):gsub("/cudev/core%.so$", "")
  local copy =
    "mkdir -p %s/build && cp -r lua scripts %s && cp -r '%s'/cudev '%s'/relaunch.so %s/build && chmod -R a+rX %s"
  local folder = processes.folder
  assert(os.execute(copy:format(folder, folder, build, build, folder, folder)))
  local as_user = "setpriv --reuid %d --regid 60000 --clear-groups env -u CUDEV_BUILD CUDEV_STATE_DIR=%s/%d lua5.4 %s"
  return require("cudev.util.tables").map(
    { 60001, 60002, 60003 },
    function(uid) return as_user:format(uid, processes.stores, uid, folder .. "/scripts/cudev") end
  )
end

---@return integer
local function count_waiters()
  local count = 0
  for _, names in pairs(ledger.read().waiters) do
    count = count + #names
  end
  return count
end

---@param count integer
---@param users string[]
---@param flags fun(i: integer): string
---@return integer[] pids Once they all wait.
local function start_waiters(count, users, flags)
  local pids = {}
  math.randomseed(count)
  for i = 1, count do
    local line = "%s run --wait 600 %s --machine %s/idle.json true"
    pids[i] = processes.start(line:format(users[i % #users + 1], flags(i), processes.folder))
    while count_waiters() < i - 16 do
      system.sleep(0.02)
    end
  end
  while count_waiters() < count do
    system.sleep(0.1)
  end
  system.sleep(1)
  return pids
end

---@param pids integer[]
---@return number cores
local function cost_of_waiting(pids)
  local SECONDS = 4
  local before = processes.processor_time(pids)
  system.sleep(SECONDS)
  return (processes.processor_time(pids) - before) / SECONDS
end

---@param count integer
---@param users string[]
---@param flags fun(i: integer): string
---@return number rate Starts a second.
---@return number gap The longest between two starts.
---@return number cores While nothing was free.
local function drain(count, users, flags)
  processes.new_ledger()
  local lease = assert(cudev.acquire({ count = "all" }))
  local cores = cost_of_waiting(start_waiters(count, users, flags))
  local start = measure.now()
  local last, gap = start, 0
  lease:release()
  for _ = 1, count do
    assert(native.wait(-1, true) == 0)
    gap, last = math.max(gap, measure.now() - last), measure.now()
  end
  return count / (last - start), gap, cores
end

---@return string
local function mixed_counts() return "-n " .. COUNTS[math.random(#COUNTS)] end

---@param i integer
---@return string
local function all_different(i) return ("%s --min-free %dM"):format(mixed_counts(), i) end

return function()
  local machine, users = processes.idle_machine(), commands()
  assert(cudev.replay(machine))
  measure.table(("The queue, with waiters of %d users"):format(#users), "work", "result", "target")
  local handover = require("bench.handover")("--machine " .. machine)
  measure.row("from a release to the next job", measure.judge(handover < 0.025, "%.1f ms", handover * 1e3), "under 25")
  local rate = drain(300, users, mixed_counts)
  measure.row("300 waiters with mixed `-n`", measure.judge(rate >= 30, "%.0f starts a second", rate), "30")
  local long_rate, gap, cores = drain(1000, users, mixed_counts)
  measure.row("1,000 such waiters", measure.judge(long_rate >= 20, "%.0f starts a second", long_rate), "20")
  measure.row("the longest gap between their starts", measure.judge(gap < 1, "%.2f s", gap), "under 1")
  measure.row("1,000 waiters while nothing is free", measure.judge(cores < 0.5, "%.2f cores", cores), "under 0.5")
  measure.row(
    "300 waiters, no two of which ask for the same",
    ("%.0f starts a second"):format((drain(300, users, all_different))),
    ""
  )
end
