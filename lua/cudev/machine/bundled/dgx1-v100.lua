local parts = require("cudev.machine.bundled.parts")

local V100 = {
  name = "Tesla V100-SXM2-32GB",
  compute_capability = "7.0",
  multiprocessors = 80,
  memory_total = 32768 * parts.MiB,
  reserved = 268 * parts.MiB,
  watts = 300,
  ecc_errors = 0,
  attrs = { l2_cache_size = 6 * parts.MiB, memory_clock_rate = 877000, global_memory_bus_width = 4096 },
}

-- The hybrid cube mesh: the NVLinks from each GPU to each other.
local MESH = { "01122000", "10210200", "12020010", "21200001", "20000112", "02001021", "00101202", "00012120" }

return parts.machine({
  number = 2,
  host = "dgx1-v100",
  hardware = "eight V100 32GB in a hybrid cube mesh",
  sockets = { { cpus = "0-19,40-59", cores = 20 }, { cpus = "20-39,60-79", cores = 20 } },
  gpus = parts.alike(V100, { 0x06, 0x07, 0x0a, 0x0b, 0x85, 0x86, 0x89, 0x8a }, {
    [1] = { utilization = 91, parts.job(30412, "u1", 27800) },
    [2] = { utilization = 12, parts.job(30977, "u2", 4300) },
  }),
  link = function(a, b)
    local lanes = MESH[a + 1]:sub(b + 1, b + 1)
    if lanes == "0" then
      return "SYS"
    end
    return "NV" .. lanes
  end,
})
