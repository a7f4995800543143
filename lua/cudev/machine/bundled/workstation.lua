local parts = require("cudev.machine.bundled.parts")

local MiB = parts.MiB

---@param name string
---@param capability string
---@param multiprocessors integer
---@param mebibytes integer
---@param watts integer
---@return table
local function model(name, capability, multiprocessors, mebibytes, watts)
  return {
    name = name,
    compute_capability = capability,
    multiprocessors = multiprocessors,
    memory_total = mebibytes * MiB,
    reserved = 340 * MiB,
    watts = watts,
    display = false,
  }
end

local on_display = model("NVIDIA GeForce RTX 3060", "8.6", 28, 12288, 170)
on_display.display = true
local desktop = {
  utilization = 7,
  { pid = 1820, type = "graphics", name = "Xorg", user = "root", memory = 410 * MiB },
  { pid = 2264, type = "graphics", name = "gnome-shell", user = "u1", memory = 150 * MiB },
}

return parts.machine({
  number = 4,
  host = "workstation",
  hardware = "three different GPUs, of which the first drives a display",
  sockets = { { cpus = "0-47", cores = 24 } },
  gpus = {
    { model = on_display, bus = 0x01, socket = 1, load = desktop },
    { model = model("NVIDIA GeForce RTX 4090", "8.9", 128, 24564, 450), bus = 0x21, socket = 1 },
    {
      model = model("NVIDIA RTX A6000", "8.6", 84, 49140, 300),
      bus = 0x41,
      socket = 1,
      load = { utilization = 64, parts.job(7731, "u1", 30500) },
    },
  },
  link = function() return "PHB" end,
})
