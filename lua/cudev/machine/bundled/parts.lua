-- What the bundled machines are built from. They are made up: the hardware follows public specifications, and the
-- identifiers and the load are invented.

local tables = require("cudev.util.tables")

local parts = { MiB = 1 << 20 }

---@param kind "GPU"|"MIG"
---@param machine integer
---@param position integer
---@return string uuid With a first group that differs from GPU to GPU, as a real one has.
function parts.uuid(kind, machine, position)
  return ("%s-%08x-0000-4000-8000-%04x%08x"):format(
    kind,
    (machine * 64 + position + 1) * 0x9e3779b1 & 0xffffffff,
    machine,
    position
  )
end

---@class cudev.MadeUpLoad
---@field utilization integer?
---@field unlisted integer? Bytes in use beyond those of its processes.
---@field [integer] cudev.Process

---Gives a GPU or slice with a `memory_total` its processes and the readings that follow from them.
---@param gpu table
---@param load cudev.MadeUpLoad?
---@param reserved integer The driver's part of the memory.
---@return table gpu
function parts.loaded(gpu, load, reserved)
  load = load or {}
  gpu.processes, gpu.memory_used = { table.unpack(load) }, load.unlisted or 0
  for _, process in ipairs(gpu.processes) do
    gpu.memory_used = gpu.memory_used + process.memory
  end
  gpu.memory_free = gpu.memory_total - reserved - gpu.memory_used
  return gpu
end

---@class cudev.MadeUpMachine
---@field number integer Keeps its UUIDs apart from the other machines'.
---@field host string
---@field hardware string
---@field sockets { cpus: string, cores: integer }[]
---@field gpus { model: table, bus: integer, socket: integer, load: cudev.MadeUpLoad? }[]
---@field link fun(a: integer, b: integer): string By index.

---@param plan cudev.MadeUpMachine
---@return table machine
function parts.machine(plan)
  local machine = {
    format = 1,
    description = "Made up: " .. plan.hardware .. ", with an invented load.",
    host = plan.host,
    driver_version = "580.65.06",
    cuda_driver_version = 13000,
    sockets = plan.sockets,
    gpus = {},
    links = {},
  }
  for position, slot in ipairs(plan.gpus) do
    local index, busy = position - 1, (slot.load or {}).utilization or 0
    local gpu = tables.merge(slot.model, {
      index = index,
      minor = index,
      uuid = parts.uuid("GPU", plan.number, index),
      pci = ("0000:%02x:00.0"):format(slot.bus),
      compute_mode = slot.model.compute_mode or "default",
      utilization = busy,
      temperature = 30 + index % 4 + busy * 2 // 5,
      power = slot.model.watts * (15 + busy * 4 // 5) // 100,
      numa_node = slot.socket - 1,
      cpus = plan.sockets[slot.socket].cpus,
    })
    machine.gpus[position], machine.links[position] = parts.loaded(gpu, slot.load, slot.model.reserved), {}
    for other = 0, #plan.gpus - 1 do
      machine.links[position][other + 1] = plan.link(index, other)
    end
    machine.links[position][position] = "X"
  end
  return machine
end

---@param model table
---@param buses integer[] Half on each of two sockets.
---@param loads table<integer, cudev.MadeUpLoad> By index.
---@return table[] slots
function parts.alike(model, buses, loads)
  local slots = {}
  for position, bus in ipairs(buses) do
    local socket = 1 + (position - 1) * 2 // #buses
    slots[position] = { model = model, bus = bus, socket = socket, load = loads[position - 1] }
  end
  return slots
end

---@param pid integer
---@param user string
---@param mebibytes integer
---@return cudev.Process
function parts.job(pid, user, mebibytes)
  return { pid = pid, type = "compute", name = "python", user = user, memory = mebibytes * parts.MiB }
end

parts.A100 = {
  name = "NVIDIA A100-SXM4-80GB",
  compute_capability = "8.0",
  multiprocessors = 108,
  memory_total = 81920 * parts.MiB,
  reserved = 868 * parts.MiB,
  watts = 400,
  ecc_errors = 0,
  attrs = { l2_cache_size = 40 * parts.MiB, memory_clock_rate = 1593000, global_memory_bus_width = 5120 },
}

return parts
