-- The status of a busy server with made-up users, as `cudev list --json` would print it.

local GiB = 1 << 30

return function(host, now)
  local gpus, leases = {}, {}
  for index = 0, 7 do
    gpus[index + 1] = {
      uuid = ("GPU-%s-%d"):format(host, index),
      name = "NVIDIA H100 80GB HBM3",
      memory_total = 80 * GiB,
      memory_free = 80 * GiB,
      memory_used = 0,
      utilization = 0,
      temperature = 31 + index % 3,
      power = 68 + index,
      ecc_errors = 0,
      processes = {},
    }
  end
  local function process(index, user, gib, load, lease)
    local gpu, pid = gpus[index + 1], 41200 + 37 * index + load
    local fields = { pid = pid, user = user, name = "python", memory = gib * GiB, utilization = load, lease = lease }
    table.insert(gpu.processes, fields)
    gpu.memory_used, gpu.memory_free = gpu.memory_used + gib * GiB, gpu.memory_free - gib * GiB
    gpu.utilization, gpu.temperature, gpu.power =
      gpu.utilization + load, gpu.temperature + load // 3, gpu.power + 6 * load
    return pid
  end
  local function lease(indexes, user, gib, load, fields)
    fields.id, fields.user, fields.gpus = ("%012x"):format(0x3f2a9c81d004 * (#leases + 1) % (1 << 48)), user, {}
    for _, index in ipairs(indexes) do
      table.insert(fields.gpus, gpus[index + 1].uuid)
      fields.pid = process(index, user, gib, load, fields.id)
    end
    fields.memory = gib * GiB
    table.insert(leases, fields)
  end
  lease({ 0, 1, 2, 3 }, "u1", 71, 97, { since = now - 30000, command = "torchrun pretrain.py", deadline = now + 50000 })
  lease({ 4 }, "u2", 22, 41, { since = now - 900, command = "python sweep.py 7", share = 26 * GiB, cap = true })
  lease({ 4 }, "u3", 31, 18, { since = now - 400, command = "python eval.py", share = 20 * GiB })
  lease({ 5 }, "u3", 12, 0, { since = now - 20000, note = "notebook", idle_since = now - 11000, lent = 5400 })
  process(6, "u4", 38, 64)
  local reason = "1 free, and the rest held by u1"
  local waiter = { id = "0000000000aa", user = "u2", since = now - 8000, gpus = {}, count = 4, reason = reason }
  waiter.command = "python finetune.py"
  local machine = { format = 1, host = host, driver_version = "580.65.06", cuda_driver_version = 13000 }
  machine.gpus, machine.leases, machine.waiters = gpus, leases, { waiter }
  return machine
end
