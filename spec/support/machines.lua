-- Small machines for the specs.

local helper = require("spec.support.helper")
local tables = require("cudev.util.tables")

local GiB = 1 << 30
local machines = {}

function machines.uuid(index) return ("GPU-%04x44e7-0000-4000-8000-000000000000"):format(0xab00 + index) end

---So many idle 80 GiB GPUs. `changes` has fields by index; false removes one.
function machines.idle(count, changes)
  local gpus = {}
  for index = 0, count - 1 do
    local gpu = tables.merge({
      uuid = machines.uuid(index),
      name = "NVIDIA A100",
      pci = ("%04x:%02x:00.0"):format(index // 200, index % 200 + 1),
      minor = index,
      compute_capability = "8.0",
      memory_total = 80 * GiB,
      memory_free = 80 * GiB,
      utilization = 0,
      processes = {},
    }, changes and changes[index] or {})
    for key, value in pairs(gpu) do
      gpu[key] = value or nil
    end
    gpus[index + 1] = gpu
  end
  return { format = 1, host = "node", gpus = gpus }
end

function machines.file(machine) return helper.write(require("dkjson").encode(machine), "machine.json") end

---Gives the machine the links that `word(a, b)` names, by index with a < b.
function machines.linked(machine, word)
  machine.links = {}
  for a = 1, #machine.gpus do
    machine.links[a] = {}
    for b = 1, a do
      machine.links[a][b] = a == b and "X" or word(b - 1, a - 1)
      machine.links[b][a] = machine.links[a][b]
    end
  end
  return machine
end

function machines.indexes(choice, message)
  local indexes = tables.pluck(assert(choice, message).gpus, "index")
  return table.concat(indexes, ",")
end

return machines
