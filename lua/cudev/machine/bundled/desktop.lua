local parts = require("cudev.machine.bundled.parts")

local MiB = parts.MiB

local RTX_4070 = {
  name = "NVIDIA GeForce RTX 4070",
  compute_capability = "8.9",
  multiprocessors = 46,
  memory_total = 12282 * MiB,
  reserved = 390 * MiB,
  watts = 200,
  display = true,
}

local session = {
  utilization = 9,
  unlisted = 60 * MiB,
  { pid = 1650, type = "graphics", name = "Xorg", user = "root", memory = 520 * MiB },
  { pid = 2105, type = "graphics", name = "gnome-shell", user = "u1", memory = 310 * MiB },
  { pid = 2398, type = "compute", graphics = true, name = "gnome-remote-de", user = "u1", memory = 160 * MiB },
  { pid = 5521, type = "compute", graphics = true, name = "chromium", user = "u1", memory = 190 * MiB },
}

return parts.machine({
  number = 6,
  host = "desktop",
  hardware = "one GPU that draws a desktop, with a browser open",
  sockets = { { cpus = "0-15", cores = 8 } },
  gpus = { { model = RTX_4070, bus = 0x01, socket = 1, load = session } },
  link = function() return "X" end,
})
