-- What a GPU's readings say of its health. An unknown reading is not a failure.

local health = {}

local RECOVERIES = {
  reset = "its driver asks for a reset",
  reboot = "its driver asks for a reboot",
  drain = "its driver asks for a drain",
  drain_and_reset = "its driver asks for a drain and a reset",
}

local FLAGS = {
  { "remap_pending", "a memory remap is pending, and needs a reset" },
  { "remap_failed", "a memory remap has failed" },
  { "hardware_slowdown", "hardware slowdown (heat or power)" },
  { "fabric_unhealthy", "its NVLink fabric is unhealthy" },
}

---@param gpu cudev.Gpu
---@return string? reason Why it must not be used at all.
function health.out_of_service(gpu) return gpu.error or RECOVERIES[gpu.recovery_action] end

---@param gpu cudev.Gpu
---@return string[] problems Empty for a healthy one.
function health.problems(gpu)
  local problems = { health.out_of_service(gpu) }
  if gpu.recovery_action == "other" then
    table.insert(problems, "its driver asks for a recovery action; see nvidia-smi -q")
  end
  if (gpu.ecc_errors or 0) > 0 then
    table.insert(problems, gpu.ecc_errors .. " uncorrected ECC errors")
  end
  for _, flag in ipairs(FLAGS) do
    if gpu[flag[1]] then
      table.insert(problems, flag[2])
    end
  end
  return problems
end

return health
