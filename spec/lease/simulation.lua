-- Runs many made-up requests through the real waiter and queue, each as a coroutine with a process id and a user of its
-- own, on a clock that is simulated. Prints a line for each breach of the rules, then a summary.
--   usage: simulation.lua SEED

package.path = "./?.lua;" .. package.path
local cudev = require("cudev")
local ledger = require("cudev.lease.ledger")
local system = require("cudev.core").system
local tables = require("cudev.util.tables")

local GPUS, USERS, REQUESTS, GiB, LONGEST = 4, 4, 60, 1 << 30, 600
math.randomseed(math.tointeger(arg[1]))
local random = math.random

local now, running = 0, { uid = 0, pid = 0 }
function system.steady_clock() return now end
function system.wall_clock() return 1.7e9 + now end
function system.uid() return running.uid end
function system.pid() return running.pid end
function system.sleep(seconds) coroutine.yield(math.max(seconds, 0) + 1e-5) end

local machine = { format = 1, gpus = {} }
for index = 1, GPUS do
  machine.gpus[index] = { uuid = "GPU-" .. index, name = "a", memory_free = 80 * GiB, memory_used = 0, processes = {} }
end
assert(cudev.replay(machine))

local promised, held, served, urgent_seen = {}, {}, 0, {}

local function breach(format, ...) print(("at %.3f s, process %d: " .. format):format(now, running.pid, ...)) end

local function count_held(uid)
  return #tables.filter(tables.keys(held[uid]), function(uuid) return held[uid][uuid] > 0 end)
end

local function account(lease, sign)
  for _, gpu in ipairs(lease.gpus) do
    promised[gpu.uuid] = (promised[gpu.uuid] or 0) + sign * (lease.share or 80 * GiB)
    held[running.uid][gpu.uuid] = (held[running.uid][gpu.uuid] or 0) + sign
    if promised[gpu.uuid] > 80 * GiB then
      breach("%s is promised twice", gpu.uuid)
    end
  end
end

---A later request may only take what an urgent one is not kept from by max_held, and does not need.
local function check_urgent(lease, arrival)
  local taken = tables.set(tables.pluck(lease.gpus, "uuid"))
  for _, waiter in ipairs(ledger.waiters(ledger.read())) do
    if
      waiter.urgent
      and waiter.since < arrival
      and count_held(waiter.uid) + waiter.count <= (waiter.max_held or GPUS * 2)
    then
      local free = tables.filter(waiter.gpus, function(uuid) return (promised[uuid] or 0) == 0 and not taken[uuid] end)
      if #free < waiter.count and tables.find(waiter.gpus, function(uuid) return taken[uuid] end) then
        breach("it passed the urgent waiter of process %d", waiter.pid)
      end
    end
  end
end

local function acquire(options, holds_another)
  local arrival = math.floor(system.wall_clock() * 1e6)
  local lease = assert(cudev.acquire(tables.merge(options, { wait = "forever" })))
  if not holds_another then
    check_urgent(lease, arrival)
  end
  account(lease, 1)
  if count_held(running.uid) > (options.max_held or GPUS) then
    breach("its user is over max_held")
  end
  return lease
end

local function release(lease)
  account(lease, -1)
  lease:release()
end

local function job(options, seconds)
  return function()
    local lease = acquire(options)
    system.sleep(seconds)
    release(lease)
    served = served + 1
  end
end

---Waits for a second lease while it holds the first.
local function two_stage()
  local first = acquire({ gpus = 0 })
  system.sleep(0.2)
  local second = acquire({ exclude = 0 }, true)
  system.sleep(0.1)
  release(first)
  release(second)
  served = served + 1
end

local function random_job()
  local options = { count = ({ 1, 1, 1, 2, 3, GPUS })[random(6)] }
  if random(3) == 1 then
    options.share = 10 * random(5) * GiB
  end
  if random(3) == 1 then
    options.max_held = random(options.count, GPUS)
  end
  if options.count < 3 and random(5) == 1 then
    options.gpus = ({ "0,1", "2,3", "1,2" })[random(3)]
  end
  return job(options, 0.05 + random() * 0.3)
end

local processes, started = {}, 0

local function add(uid, at, body)
  started, held[uid] = started + 1, held[uid] or {}
  table.insert(processes, { uid = uid, pid = started, wakes = at, thread = coroutine.create(body) })
end

for _ = 1, REQUESTS do
  add(random(USERS), random() * 3, random(12) == 1 and two_stage or random_job())
end

-- Then a user who keeps a notebook's share asks for the other GPUs, while another's small jobs never let up.
local is_large_served = false
local function notebook()
  local share = acquire({ share = GiB, gpus = 0 })
  system.sleep(1)
  add(USERS + 1, now, function()
    job({ count = GPUS - 1 }, 0.1)()
    is_large_served = true
  end)
  while not is_large_served do
    add(USERS + 2, now, job({}, 0.3 + random() * 0.2))
    system.sleep(0.12)
  end
  release(share)
  served = served + 1
end

local function run_all()
  while processes[1] and now < LONGEST do
    local position = 1
    for other, process in ipairs(processes) do
      if process.wakes < processes[position].wakes then
        position = other
      end
    end
    running = processes[position]
    now = math.max(now, running.wakes)
    local _, seconds = assert(coroutine.resume(running.thread))
    running.wakes = now + (seconds or 0)
    if not seconds then
      table.remove(processes, position)
    end
  end
end

local publish = ledger.publish
function ledger.publish(record)
  urgent_seen[record.since] = record.urgent or urgent_seen[record.since]
  return publish(record)
end

run_all()
for _ = 1, 6 do
  add(USERS + 2, now + 0.1, job({}, 0.5 + random()))
end
add(USERS + 1, now, notebook)
LONGEST = now + 30
run_all()
print(("unserved %d, urgent %d"):format(started - served, tables.count_keys(urgent_seen)))
