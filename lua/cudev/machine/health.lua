-- Whether a GPU is healthy. An unknown reading, or a test that could not be run, is not a failure.

local core = require("cudev.core")
local failure = require("cudev.util.failure")
local gpus = require("cudev.machine.gpus")
local holders = require("cudev.lease.holders")
local managers = require("cudev.compute.managers")
local self_tests = require("cudev.compute.self_tests")

local health = {}

---Healthy GPUs read over 80% of their peak; a throttled or degraded one falls far below.
local LEAST_SHARE, TRIAL_BYTES = 0.5, 1 << 30

---@class cudev.Health
---@field index integer
---@field slice integer?
---@field uuid string?
---@field name string
---@field ok boolean
---@field problems string[]
---@field notes string[]
---@field bandwidth number? Bytes a second, as is the next.
---@field peak_bandwidth number?

---@param gpu cudev.Gpu
---@return string[] problems
local function from_readings(gpu)
  local problems = { gpu.error }
  problems[#problems + 1] = (gpu.ecc_errors or 0) > 0 and gpu.ecc_errors .. " uncorrected ECC errors" or nil
  problems[#problems + 1] = gpu.remap_pending and "a memory remap is pending, and needs a reset" or nil
  problems[#problems + 1] = gpu.remap_failed and "a memory remap has failed" or nil
  problems[#problems + 1] = gpu.hardware_slowdown and "hardware slowdown (heat or power)" or nil
  return problems
end

---@param report cudev.Health Gets the verdict.
---@param measured number
---@param peak number?
---@param is_shared boolean If so, the figure says nothing of the GPU.
function health.judge_bandwidth(report, measured, peak, is_shared)
  local figure = ("%.0f GB/s"):format(measured / 1e9)
    .. (peak and (", %.0f%% of its peak"):format(100 * measured / peak) or "")
  local is_low = peak and not is_shared and measured < LEAST_SHARE * peak
  table.insert(is_low and report.problems or report.notes, is_low and "low bandwidth: " .. figure or figure)
  report.bandwidth, report.peak_bandwidth = math.floor(measured), peak and math.floor(peak)
end

---@param gpu cudev.Gpu
---@param report cudev.Health
---@param is_shared boolean
local function exercise(gpu, report, is_shared)
  local _ <close> = managers.visit({})
  local problem, code = self_tests.verify(gpu)
  if problem then
    local is_obstacle = code == "UNSUPPORTED" or code == "NO_DEVICE" and gpu.slice or is_shared and code
    table.insert(is_obstacle and report.notes or report.problems, (is_obstacle and "not tested: " or "") .. problem)
    return
  end
  table.insert(report.notes, "right answers")
  local measured, obstacle = self_tests.bandwidth(gpu, TRIAL_BYTES)
  if measured then
    health.judge_bandwidth(
      report,
      measured,
      not gpu.slice and self_tests.peak_bandwidth(assert(core.device(gpu))) or nil,
      is_shared
    )
  else
    table.insert(
      obstacle and obstacle:find("DEVICE_FAULT") and report.problems or report.notes,
      "not timed: " .. obstacle
    )
  end
end

---@param gpu cudev.Gpu With its leases.
---@param is_inside boolean Whether the visible set allows it.
---@param force boolean
---@param timeout number
---@return cudev.Health
function health.examine(gpu, is_inside, force, timeout)
  local problems = gpu.slice and {} or from_readings(gpu)
  local report =
    { index = gpu.index, slice = gpu.slice, uuid = gpu.uuid, name = gpu.name, problems = problems, notes = {} }
  local busy = gpu.leases[1] and "leased to " .. holders.describe(gpu.leases[1]) or gpus.occupant(gpu)
  local obstacle = not is_inside and "outside CUDA_VISIBLE_DEVICES"
    or gpu.compute_mode == "prohibited" and "its compute mode is prohibited"
    or not force and busy
  if gpus.is_device(gpu) and obstacle then
    report.notes[1] = "not tested: " .. obstacle
  elseif gpus.is_device(gpu) then
    local started, message, code = core.start_devices(timeout)
    failure.check(started or code ~= "TIMEOUT" or nil, message, code)
    exercise(gpu, report, busy ~= nil)
  end
  report.ok = #report.problems == 0
  return report
end

return health
