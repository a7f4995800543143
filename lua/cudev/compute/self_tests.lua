-- Short runs on a GPU that show whether it works, and how fast.

local core = require("cudev.core")
local failure = require("cudev.util.failure")
local managers = require("cudev.compute.managers")

local self_tests = {}

local TIMED_BYTES = 1 << 30

---How many of the driver's timeouts a whole test may take. The first may have to compile the kernels.
local TIMEOUTS_FOR_A_TEST = 3

---CUDA's errors for kernels that this driver cannot load: no code for the chip, PTX that is too new, no compiler.
local MISMATCHES = { ["209"] = true, ["221"] = true, ["222"] = true, ["223"] = true }

---@class cudev.TestOutcome
---@field is_right boolean? Whether it gave the known answers.
---@field bandwidth number? Bytes a second, as is the next.
---@field peak number?
---@field problem string? Why it was not right, or not timed.
---@field code string?
---@field is_mismatch boolean? Whether CUDA shows it, but this build's kernels do not fit the driver or chip.
---@field is_unseen boolean? Whether CUDA does not show it.

---@param manager cudev.Manager
---@return string? wrong
local function known_answers(manager)
  -- 1 to PERIOD over and over, in an unaligned view long enough for many blocks.
  local PERIOD, REPEATS = 251, 1045
  local cycle = {}
  for i = 1, PERIOD do
    cycle[i] = string.pack("f", i)
  end
  local whole <close> = failure.check(manager:array(table.concat(cycle):rep(REPEATS), "f32"))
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
  if failure.is(result) then
    return nil, result.message, result.code
  end
  return nil, tostring(result):gsub("^%S+:%d+: ", ""), tostring(result):match("%(([%u_]+)%)$")
end

---@param gpu cudev.Gpu
---@return string? problem nil if every answer was right.
---@return string? code nil for a wrong answer.
function self_tests.verify(gpu)
  local wrong, obstacle, code = attempt(gpu, known_answers)
  return wrong or obstacle, code
end

---Times sums of so many bytes, or of a quarter of what is free. A replayed machine has no speed.
---@param gpu cudev.Gpu
---@param most_bytes integer
---@return number? bytes_per_second
---@return string? obstacle
---@return string? code
function self_tests.bandwidth(gpu, most_bytes)
  if core.backend() == "replay" then
    return nil, "a replayed machine has no speed"
  end
  return attempt(gpu, function(manager)
    local bytes = math.min(most_bytes, (manager.device:memory() or most_bytes) // 4)
    local data <close> = failure.check(manager:random(bytes // 4, "f32"))
    local best = math.huge
    for _ = 1, 8 do
      local start = core.system.steady_clock()
      data:sum()
      best = math.min(best, core.system.steady_clock() - start)
    end
    return bytes / best
  end)
end

---Memory moves data on both edges of its clock. An integrated GPU states its clock another way, and shares the bus.
---@param device cudev.Device
---@return number? bytes_per_second
function self_tests.peak_bandwidth(device)
  local kilohertz, bits = device:attr("memory_clock_rate") or 0, device:attr("global_memory_bus_width") or 0
  if kilohertz * bits > 0 and not device:attr("integrated") then
    return 2 * kilohertz * 1e3 * bits / 8
  end
end

---@param problem string
---@param code string?
---@return cudev.TestOutcome
local function failed(problem, code)
  local number = problem:match("%(error (%d+) from ")
  return { problem = problem, code = code, is_mismatch = MISMATCHES[number] or (code == "UNSUPPORTED" and not number) }
end

---@param uuid string
---@param timeout number
---@return cudev.TestOutcome
function self_tests.run(uuid, timeout)
  local device
  local count, problem, code = core.start_devices(timeout)
  if count then
    device, problem, code = core.device(uuid)
  end
  if not device then
    return { problem = problem, code = code, is_unseen = code == "NO_DEVICE" }
  end
  ---@type any
  local gpu = { uuid = uuid }
  problem, code = self_tests.verify(gpu)
  if problem then
    return failed(problem, code)
  end
  local outcome = { is_right = true }
  outcome.bandwidth, outcome.problem, outcome.code = self_tests.bandwidth(gpu, TIMED_BYTES)
  if outcome.bandwidth and not uuid:find("^MIG") then
    outcome.peak = self_tests.peak_bandwidth(device)
  end
  return outcome
end

---@param child cudev.Child
---@param deadline number
---@param seconds number
---@return cudev.TestOutcome
local function outcome_of(child, deadline, seconds)
  if not child:wait(deadline) then
    return { problem = ("its test did not end within %g s"):format(seconds) }
  end
  local output = child:output()
  local outcome = require("dkjson").decode(output:match("\n({[^\n]*})$") or "")
  if outcome then
    return outcome
  elseif (child.status or 0) < 0 then
    return { problem = ("its test was killed by signal %d"):format(-child.status) }
  end
  return { problem = "its test gave no result: " .. (output:match("[^\n]+") or "it wrote nothing") }
end

---Tests the GPUs at once, each in a process that is shown no other. A fault lasts as long as its process, and a hang
---may never end; and CUDA shows one process only some of a machine's MIG slices.
---@param list cudev.Gpu[]
---@param timeout number How long the driver may take to answer.
---@param variables table<string, string> Their processes'.
---@return cudev.TestOutcome[]
function self_tests.run_apart(list, timeout, variables)
  local outcomes, children = {}, {}
  if core.backend() == "replay" then
    for position, gpu in ipairs(list) do
      local _ <close> = managers.visit({})
      outcomes[position] = self_tests.run(gpu.uuid, timeout)
    end
    return outcomes
  end
  local seconds = TIMEOUTS_FOR_A_TEST * timeout
  local Child, interpreter = require("cudev.util.child"), require("cudev.util.interpreter")
  local _ <close> = setmetatable({}, {
    __close = function()
      for _, child in ipairs(children) do
        child:close()
      end
    end,
  })
  for position, gpu in ipairs(list) do
    variables.CUDA_VISIBLE_DEVICES = gpu.uuid
    children[position] =
      Child.start(interpreter.program("cudev-check", variables, "cudev.compute.tester", gpu.uuid, timeout))
  end
  local deadline = core.system.steady_clock() + seconds
  for position, child in ipairs(children) do
    outcomes[position] = outcome_of(child, deadline, seconds)
  end
  return outcomes
end

return self_tests
