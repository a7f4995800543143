local parts = require("cudev.machine.bundled.parts")
local tables = require("cudev.util.tables")

-- Linux keeps fifteen characters of nvidia-cuda-mps-server.
local server = { pid = 3310, type = "compute", name = "nvidia-cuda-mps", user = "u1", memory = 30 * parts.MiB }

return parts.machine({
  number = 7,
  host = "mps-a100",
  hardware = "two A100 80GB in exclusive-process mode under an MPS server",
  sockets = { { cpus = "0-31", cores = 32 }, { cpus = "32-63", cores = 32 } },
  gpus = parts.alike(tables.merge(parts.A100, { compute_mode = "exclusive_process" }), { 0x17, 0x65 }, {
    [0] = { utilization = 62, server, parts.job(4410, "u1", 9100), parts.job(4411, "u1", 9100) },
    [1] = { server },
  }),
  link = function() return "SYS" end,
})
