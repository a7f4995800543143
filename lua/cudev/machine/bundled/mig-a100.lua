local parts = require("cudev.machine.bundled.parts")

local PROFILES = { ["3g.40gb"] = { 42, 40448 }, ["2g.20gb"] = { 28, 19968 }, ["1g.10gb"] = { 14, 9728 } }

local machine = parts.machine({
  number = 5,
  host = "mig-a100",
  hardware = "two A100 80GB, one split into MIG slices and one whole",
  sockets = { { cpus = "0-31", cores = 32 }, { cpus = "32-63", cores = 32 } },
  gpus = parts.alike(parts.A100, { 0x17, 0x65 }, {
    [0] = { parts.job(8801, "u1", 12600) },
    [1] = { utilization = 88, parts.job(9120, "u2", 61000) },
  }),
  link = function() return "SYS" end,
})

local split = machine.gpus[1]
split.mig = {}
for position, name in ipairs({ "3g.40gb", "2g.20gb", "1g.10gb", "1g.10gb" }) do
  local slice = { uuid = parts.uuid("MIG", 5, 16 + position), name = name, multiprocessors = PROFILES[name][1] }
  slice.memory_total = PROFILES[name][2] * parts.MiB
  split.mig[position] = parts.loaded(slice, position == 2 and split.processes or nil, 38 * parts.MiB)
end
split.utilization = nil -- the driver has none with MIG on

return machine
