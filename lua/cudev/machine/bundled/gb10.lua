local parts = require("cudev.machine.bundled.parts")

local GB10 = {
  name = "NVIDIA GB10",
  compute_capability = "12.1",
  multiprocessors = 48,
  memory_kind = "host",
  memory_total = 122500 * parts.MiB,
  reserved = 0,
  watts = 100,
  attrs = { integrated = true },
}

return parts.machine({
  number = 8,
  host = "gb10",
  hardware = "a GB10, whose memory is the host's",
  sockets = { { cpus = "0-19", cores = 20 } },
  gpus = { { model = GB10, bus = 0x01, socket = 1, load = { unlisted = 9400 * parts.MiB } } },
  link = function() return "X" end,
})
