local parts = require("cudev.machine.bundled.parts")

return parts.machine({
  number = 1,
  host = "dgx-a100",
  hardware = "eight A100 80GB joined by NVSwitches",
  sockets = { { cpus = "0-63,128-191", cores = 64 }, { cpus = "64-127,192-255", cores = 64 } },
  gpus = parts.alike(parts.A100, { 0x07, 0x0f, 0x47, 0x4e, 0x87, 0x90, 0xb7, 0xbd }, {
    [0] = { utilization = 98, parts.job(41001, "u1", 71200) },
    [1] = { utilization = 97, parts.job(41002, "u1", 71200) },
    [3] = { utilization = 35, parts.job(52310, "u2", 18400) },
    [6] = { parts.job(60777, "u3", 2100) },
  }),
  link = function() return "NV12" end,
})
