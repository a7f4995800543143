-- Short runs on a GPU that show whether it works, and how fast.

local core = require("cudev.core")
local failure = require("cudev.util.failure")
local managers = require("cudev.compute.managers")

local self_tests = {}

---@param manager cudev.Manager
---@return string? wrong
local function known_answers(manager)
  -- 1 to PERIOD over and over, in an unaligned view long enough for many blocks.
  local PERIOD, REPEATS = 251, 1045
  local cycle = {}
  for i = 1, PERIOD do
    cycle[i] = string.pack("f", i)
  end
  local whole <close> = assert(manager:array(table.concat(cycle):rep(REPEATS), "f32"))
  local ramp = whole:slice(2)
  for _, case in ipairs({
    { "sum", REPEATS * PERIOD * (PERIOD + 1) // 2 - 1 },
    { "max", PERIOD },
    { "argmin", PERIOD },
    { "count_nonzero", REPEATS * PERIOD - 1 },
  }) do
    local answer = ramp[case[1]](ramp)
    if answer ~= case[2] then
      return ("%s gave %s, not %s"):format(case[1], answer, case[2])
    end
  end
end

---@generic T
---@param gpu cudev.Gpu
---@param test fun(manager: cudev.Manager): T
---@return T? result
---@return string? obstacle
---@return string? code
local function attempt(gpu, test)
  local manager, message, code = managers.manager(gpu)
  if not manager then
    return nil, message, code
  end
  local ok, result = pcall(test, manager)
  if ok then
    return result
  end
  failure.pass_on_fatal(result)
  return nil, (tostring(result):gsub("^%S+:%d+: ", ""))
end

---@param gpu cudev.Gpu
---@return string? problem nil if every answer was right.
---@return string? code Why no manager could be opened, if so.
function self_tests.verify(gpu)
  local wrong, obstacle, code = attempt(gpu, known_answers)
  return wrong or obstacle, code
end

---Times sums of so many bytes, or of a quarter of what is free. A replayed machine has no speed.
---@param gpu cudev.Gpu
---@param most_bytes integer
---@return number? bytes_per_second
---@return string? obstacle
function self_tests.bandwidth(gpu, most_bytes)
  if core.backend() == "replay" then
    return nil, "a replayed machine has no speed"
  end
  return attempt(gpu, function(manager)
    local bytes = math.min(most_bytes, (manager.device:memory() or most_bytes) // 4)
    local data <close> = assert(manager:random(bytes // 4, "f32"))
    local best = math.huge
    for _ = 1, 8 do
      local start = core.system.steady_clock()
      data:sum()
      best = math.min(best, core.system.steady_clock() - start)
    end
    return bytes / best
  end)
end

---@param device cudev.Device
---@return number? bytes_per_second Memory moves data on both edges of its clock.
function self_tests.peak_bandwidth(device)
  local kilohertz, bits = device:attr("memory_clock_rate") or 0, device:attr("global_memory_bus_width") or 0
  return kilohertz * bits > 0 and 2 * kilohertz * 1e3 * bits / 8 or nil
end

return self_tests
