-- The work of `cudev check`: each GPU's readings, then its self-tests. A Slurm node is drained or resumed on the
-- result, so a failure that may be momentary, or the doing of a job, is looked at again before it counts.

local Holdings = require("cudev.lease.holdings")
local core = require("cudev.core")
local failure = require("cudev.util.failure")
local gpus = require("cudev.machine.gpus")
local health = require("cudev.machine.health")
local holders = require("cudev.lease.holders")
local idle = require("cudev.machine.idle")
local ledger = require("cudev.lease.ledger")
local self_tests = require("cudev.compute.self_tests")
local snapshot = require("cudev.machine.snapshot")
local tables = require("cudev.util.tables")

local check = {}

---Healthy GPUs read over 80% of their peak; a throttled or degraded one falls far below.
local LEAST_SHARE = 0.5
local SLOWDOWN_SAMPLES, SAMPLE_SECONDS = 4, 0.2
local AT_ONCE = 8
local ROOM_FOR_A_CONTEXT = 1 << 30
local LOAD = { processes = true, utilization = true }

---A shell may still have the cap of a job that has ended, which would give the tests no memory.
---@param list cudev.Gpu[]
---@param timeout number
---@return cudev.TestOutcome[]
local function run_apart(list, timeout)
  local variables = require("cudev.util.environment").variables()
  if variables.CUDEV_CAP then
    variables = require("cudev.lease.cap").without_ended(variables)
  end
  return self_tests.run_apart(list, timeout, variables)
end

---@class cudev.Health
---@field index integer
---@field slice integer?
---@field uuid string?
---@field name string
---@field ok boolean
---@field unfit true? This build's kernels cannot run on it, so only its readings were checked.
---@field problems string[]
---@field notes string[]
---@field bandwidth number? Bytes a second, as is the next.
---@field peak_bandwidth number?

---@class cudev.CheckOptions
---@field force boolean?
---@field timeout number
---@field idle_rules cudev.IdleRules? Those by which a lease would be granted.

---The driver also reports a hardware slowdown while it changes clocks.
---@param gpu cudev.Gpu
---@param timeout number
local function confirm_slowdown(gpu, timeout)
  for _ = 1, SLOWDOWN_SAMPLES do
    if gpu.hardware_slowdown and core.backend() == "cuda" then
      core.system.sleep(SAMPLE_SECONDS)
      gpu.hardware_slowdown = failure.check(core.probe_health(gpu.index, timeout)).hardware_slowdown
    end
  end
end

---@param gpu cudev.Gpu
---@param timeout number
---@return cudev.Health
local function from_readings(gpu, timeout)
  local report = { index = gpu.index, slice = gpu.slice, uuid = gpu.uuid, name = gpu.name, notes = {}, ok = true }
  if gpu.slice then
    report.problems = { health.out_of_service(gpu) }
  else
    confirm_slowdown(gpu, timeout)
    report.problems = health.problems(gpu)
  end
  return report
end

---@param list cudev.Gpu[]
---@param timeout number
---@return cudev.Gpu[] now The same ones, with their present processes and leases.
local function look_again(list, timeout)
  local by_uuid, holdings = {}, Holdings.new((ledger.read_if_possible()))
  for _, gpu in ipairs(gpus.with_slices((snapshot.take(LOAD, timeout)))) do
    if gpu.uuid then
      by_uuid[gpu.uuid] = gpu
    end
  end
  return tables.map(list, function(gpu) return holdings:annotate(by_uuid[gpu.uuid] or gpu) end)
end

---@param gpu cudev.Gpu With its leases.
---@param rules cudev.IdleRules?
---@return string? reason
local function busy(gpu, rules)
  if gpu.leases[1] then
    return "leased to " .. holders.describe(gpu.leases[1])
  end
  return idle.occupant(gpu, rules) or idle.locked_out(gpu, rules)
end

---@param outcome cudev.TestOutcome
---@return boolean
local function is_slow(outcome) return outcome.peak ~= nil and outcome.bandwidth < LEAST_SHARE * outcome.peak end

---@param outcome cudev.TestOutcome
---@return boolean may Whether another user of the GPU could have caused it.
local function may_be_contention(outcome)
  if outcome.is_right then
    return is_slow(outcome)
  end
  return outcome.code == "OUT_OF_MEMORY" or outcome.code == "NO_DEVICE"
end

---@param outcome cudev.TestOutcome One that may be contention.
---@param before cudev.Gpu
---@param after cudev.Gpu
---@return boolean is Whether the GPU had such a user, at either end of the test.
function check.is_contention(outcome, before, after)
  if busy(before) or busy(after) then
    return true
  elseif outcome.is_right then
    -- The load afterwards includes the test's own; and MPS may give a client only a part of the chip.
    return (before.utilization or 0) >= idle.BUSY_LOAD or gpus.has_mps_server(after)
  elseif outcome.code == "OUT_OF_MEMORY" then
    return (after.memory_free or math.huge) < ROOM_FOR_A_CONTEXT
  end
  return after.compute_mode == "exclusive_process" and gpus.has_mps_server(after)
end

---@param report cudev.Health Gets the verdict.
---@param outcome cudev.TestOutcome
---@param is_excused boolean Whether its failure, if any, says nothing of the GPU.
function check.judge(report, outcome, is_excused)
  if not outcome.is_right then
    if is_excused or outcome.is_mismatch then
      table.insert(report.notes, "not tested: " .. outcome.problem)
      report.unfit = outcome.is_mismatch or nil
    else
      table.insert(report.problems, outcome.problem)
    end
    return
  end
  table.insert(report.notes, "right answers")
  if not outcome.bandwidth then
    if outcome.code and outcome.code ~= "OUT_OF_MEMORY" then
      table.insert(report.problems, "not timed: " .. outcome.problem)
    else
      table.insert(report.notes, "not timed: " .. outcome.problem)
    end
    return
  end
  local figure = ("%.0f GB/s"):format(outcome.bandwidth / 1e9)
  report.bandwidth = math.floor(outcome.bandwidth)
  if outcome.peak then
    figure = ("%s, %.0f%% of its peak"):format(figure, 100 * outcome.bandwidth / outcome.peak)
    report.peak_bandwidth = math.floor(outcome.peak)
  end
  if is_slow(outcome) and not is_excused then
    table.insert(report.problems, "low bandwidth: " .. figure)
  else
    table.insert(report.notes, figure)
  end
end

---Before driver 570, CUDA may show no whole GPU on a machine that also has MIG slices.
---@param outcome cudev.TestOutcome
---@param gpu cudev.Gpu
---@param machine cudev.Snapshot
---@return boolean
local function is_hidden_by_mig(outcome, gpu, machine)
  local branch = tonumber((machine.driver_version or ""):match("^%d+")) or math.huge
  if not outcome.is_unseen or gpu.slice or branch >= 570 then
    return false
  end
  return tables.find(machine.gpus, function(other) return other.mig end) ~= nil
end

---@param gpu cudev.Gpu
---@param outcome cudev.TestOutcome
---@param options cudev.CheckOptions
---@return cudev.TestOutcome outcome Of a second test, where nothing explains the first.
---@return boolean is_excused
local function reconsider(gpu, outcome, options)
  local function is_explained() return check.is_contention(outcome, gpu, look_again({ gpu }, options.timeout)[1]) end
  if not may_be_contention(outcome) then
    return outcome, false
  elseif is_explained() then
    return outcome, true
  end
  outcome = run_apart({ gpu }, options.timeout)[1]
  return outcome, may_be_contention(outcome) and is_explained()
end

---@param batch cudev.Gpu[]
---@param reports table<string, cudev.Health> By UUID.
---@param machine cudev.Snapshot
---@param options cudev.CheckOptions
---@return integer unanswered On how many CUDA did not start in time.
local function test(batch, reports, machine, options)
  local free, unanswered = {}, 0
  for _, gpu in ipairs(look_again(batch, options.timeout)) do
    local reason = busy(gpu, options.idle_rules)
    if reason and not options.force then
      table.insert(reports[gpu.uuid].notes, "not tested: " .. reason)
    else
      table.insert(free, gpu)
    end
  end
  for position, outcome in ipairs(run_apart(free, options.timeout)) do
    local gpu = free[position]
    if is_hidden_by_mig(outcome, gpu, machine) then
      table.insert(reports[gpu.uuid].notes, "not tested: before driver 570, CUDA hides it beside MIG slices")
    else
      check.judge(reports[gpu.uuid], reconsider(gpu, outcome, options))
    end
    if outcome.code == "TIMEOUT" then
      unanswered = unanswered + 1
    end
  end
  return unanswered
end

---@param options cudev.CheckOptions
---@return cudev.Health[] reports One for every GPU and slice.
---@return boolean is_unanswered Whether CUDA did not start in time on any of those that could be tested.
function check.machine(options)
  local survey = snapshot.survey({ ecc_errors = true, driver_version = true }, options.timeout)
  local reports, by_uuid, testable = {}, {}, {}
  for position, gpu in ipairs(survey.parts) do
    local report = from_readings(gpu, options.timeout)
    reports[position] = report
    if gpus.is_device(gpu) and not health.out_of_service(gpu) then
      if not survey.inside[gpu] then
        table.insert(report.notes, "not tested: outside CUDA_VISIBLE_DEVICES")
      elseif gpu.compute_mode == "prohibited" then
        table.insert(report.notes, "not tested: its compute mode is prohibited")
      else
        by_uuid[gpu.uuid] = report
        table.insert(testable, gpu)
      end
    end
  end
  local unanswered = 0
  for first = 1, #testable, AT_ONCE do
    unanswered = unanswered
      + test(tables.slice(testable, first, first + AT_ONCE - 1), by_uuid, survey.snapshot, options)
  end
  for _, report in ipairs(reports) do
    report.ok = #report.problems == 0
  end
  return reports, unanswered > 0 and unanswered == #testable
end

return check
