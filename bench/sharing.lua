-- Waiting and choosing, on replayed machines.

local cudev = require("cudev")
local measure = require("bench.measure")
local native = require("support.native")
local processes = require("bench.processes")
local system = require("cudev.core").system

---@param pids integer[]
---@return number seconds
local function processor_time(pids)
  local total = 0
  for _, pid in ipairs(pids) do
    total = total + tonumber(require("cudev.util.files").first_line("/proc/" .. pid .. "/schedstat"):match("%d+")) / 1e9
  end
  return total
end

---@return number cores
local function idle_waiters()
  local WAITERS, SECONDS, pids = 256, 4, {}
  processes.new_ledger()
  local _ <close> = assert(cudev.acquire({ count = "all" }))
  for i = 1, WAITERS do
    pids[i] = processes.start("cudev run --wait 600 --machine dgx-a100 true")
  end
  while require("cudev.lease.ledger").read(1).waiters < WAITERS do
    system.sleep(0.2)
  end
  system.sleep(1)
  local before = processor_time(pids)
  system.sleep(SECONDS)
  local used = processor_time(pids) - before
  for _, pid in ipairs(pids) do
    native.kill(pid, "KILL")
    native.wait(pid, true)
  end
  return used / SECONDS
end

---Random links leave nothing interchangeable; few kinds, and regular meshes, leave many ties.
---@type (fun(a: integer, b: integer, count: integer): string)[]
local SHAPES = {
  function() return ({ "SYS", "NODE", "PHB", "PIX", "NV1", "NV2" })[math.random(6)] end,
  function() return math.random(8) == 1 and "NV1" or "NV2" end,
  function(a, b, count) return (b - a == 1 or b - a == count - 1) and "NV2" or "SYS" end,
  function(a, b) return (a ~ b) & (a ~ b) - 1 == 0 and "NV1" or "SYS" end,
  function() return "NV18" end,
}

---@param count integer
---@param step integer
---@return number seconds The slowest pick, over those shapes and every `step`th count.
local function slowest_topology(count, step)
  local slowest = 0
  math.randomseed(1)
  for _, shape in ipairs(SHAPES) do
    local machine = { format = 1, gpus = {}, links = {} }
    for b = 0, count - 1 do
      machine.gpus[b + 1], machine.links[b + 1] = { uuid = "GPU-" .. b, name = "a" }, { [b + 1] = "X" }
      for a = 0, b - 1 do
        machine.links[b + 1][a + 1] = shape(a, b, count)
        machine.links[a + 1][b + 1] = machine.links[b + 1][a + 1]
      end
    end
    assert(cudev.replay(machine))
    for size = 2, count, step do
      slowest =
        math.max(slowest, measure.timed(function() assert(cudev.pick({ policy = "topology", count = size })) end)())
    end
  end
  return slowest
end

return function()
  assert(cudev.replay("dgx-a100"))
  local handover, cores = require("bench.handover")("--machine dgx-a100"), idle_waiters()
  local small, large = slowest_topology(16, 1), slowest_topology(64, 6)
  measure.table("Sharing and choosing, on replayed machines", "work", "result", "target")
  measure.row(
    "from a release to the next waiter's job",
    measure.judge(handover < 0.05, "%.1f ms", handover * 1e3),
    "under 50"
  )
  measure.row("256 idle waiters", measure.judge(cores < 0.5, "%.2f cores", cores), "under 0.5")
  measure.row("`topology`, 16 GPUs, the slowest case", measure.judge(small < 0.05, "%.1f ms", small * 1e3), "under 50")
  measure.row("`topology`, 64 GPUs, the slowest case", measure.judge(large < 0.5, "%.0f ms", large * 1e3), "under 500")
end
