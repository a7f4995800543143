-- Choosing by links, on replayed machines.

local cudev = require("cudev")
local measure = require("bench.measure")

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
  local small, large = slowest_topology(16, 1), slowest_topology(64, 6)
  measure.table("Choosing, on replayed machines", "work", "result", "target")
  measure.row("`topology`, 16 GPUs, the slowest case", measure.judge(small < 0.05, "%.1f ms", small * 1e3), "under 50")
  measure.row("`topology`, 64 GPUs, the slowest case", measure.judge(large < 0.5, "%.0f ms", large * 1e3), "under 500")
end
