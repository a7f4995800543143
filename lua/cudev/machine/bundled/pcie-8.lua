local parts = require("cudev.machine.bundled.parts")

local L40S = {
  name = "NVIDIA L40S",
  compute_capability = "8.9",
  multiprocessors = 142,
  memory_total = 46068 * parts.MiB,
  reserved = 600 * parts.MiB,
  watts = 350,
  ecc_errors = 0,
  attrs = { l2_cache_size = 96 * parts.MiB, memory_clock_rate = 9001000, global_memory_bus_width = 384 },
}

return parts.machine({
  number = 3,
  host = "pcie-8",
  hardware = "eight L40S, in pairs under PCIe switches, on two sockets",
  sockets = { { cpus = "0-31,64-95", cores = 32 }, { cpus = "32-63,96-127", cores = 32 } },
  gpus = parts.alike(L40S, { 0x1a, 0x1b, 0x3d, 0x3e, 0x88, 0x89, 0xb1, 0xb2 }, {
    [0] = { utilization = 76, parts.job(20150, "u1", 30100) },
    [5] = { utilization = 44, parts.job(20890, "u2", 9800), parts.job(20891, "u2", 9800) },
  }),
  link = function(a, b)
    if a // 2 == b // 2 then
      return "PIX"
    elseif a // 4 == b // 4 then
      return "NODE"
    end
    return "SYS"
  end,
})
