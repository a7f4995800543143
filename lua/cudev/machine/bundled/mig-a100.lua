local parts = require("cudev.machine.bundled.parts")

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
for position, profile in ipairs({
  { name = "3g.40gb", instance = 2, multiprocessors = 42, mebibytes = 40448 },
  { name = "2g.20gb", instance = 3, multiprocessors = 28, mebibytes = 19968, load = split.processes },
  { name = "1g.10gb", instance = 9, multiprocessors = 14, mebibytes = 9728 },
  { name = "1g.10gb", instance = 10, multiprocessors = 14, mebibytes = 9728 },
}) do
  local slice = {
    uuid = parts.uuid("MIG", 5, 16 + position),
    name = profile.name,
    gpu_instance = profile.instance,
    compute_instance = 0,
    multiprocessors = profile.multiprocessors,
    memory_total = profile.mebibytes * parts.MiB,
  }
  split.mig[position] = parts.loaded(slice, profile.load, 38 * parts.MiB)
end
split.utilization = nil -- the driver has none with MIG on

return machine
