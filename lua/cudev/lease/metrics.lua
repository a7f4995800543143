-- A status in Prometheus's text format.

local gpus = require("cudev.machine.gpus")
local health = require("cudev.machine.health")
local idle = require("cudev.machine.idle")
local status = require("cudev.lease.status")
local system = require("cudev.core").system
local tables = require("cudev.util.tables")
local text = require("cudev.util.text")

-- A name after "cudev_", and its help. One that ends in _total is a counter; the rest are gauges.
local OF_A_GPU = {
  { "gpu_info", "Always 1; its labels name the GPU." },
  { "gpu_memory_total_bytes", "The GPU's memory." },
  { "gpu_memory_used_bytes", "Memory in use." },
  { "gpu_memory_free_bytes", "Memory that is free." },
  { "gpu_utilization_ratio", "The part of the last sample in which a kernel ran." },
  { "gpu_temperature_celsius", "The chip's temperature." },
  { "gpu_power_watts", "The power that the board draws." },
  { "gpu_healthy", "1 if the GPU passes the readings of cudev check." },
  { "gpu_out_of_service", "1 if the GPU is lost, or its driver asks for a reset, reboot or drain." },
  { "gpu_uncorrected_ecc_errors_total", "Uncorrected ECC errors since the driver was loaded." },
}
local OF_ITS_LEASES = {
  { "gpu_leases", "Leases and reservations on the GPU or its MIG slices." },
  { "gpu_drained", "1 if the GPU is drained now, or excluded by the site's configuration." },
  { "gpu_unleased_memory_bytes", "Memory that jobs with no lease use, hidden ones included." },
}
local OF_A_USER = {
  { "user_leased_gpus", "GPUs and MIG slices on which the user has a lease or a reservation." },
  { "user_idle_gpus", "Those of them on which all the user's leases are idle." },
  { "user_memory_used_bytes", "Memory that the user's processes hold, on all GPUs." },
  { "user_memory_promised_bytes", "The user's shares, and all the memory of the GPUs that the user has alone." },
  { "user_leases_over_share", "Leases that hold more than their share." },
  { "user_unleased_gpus", "GPUs on which the user has a job with no lease." },
  { "user_unleased_memory_bytes", "Memory that the user's jobs with no lease hold." },
  { "user_paused_jobs", "Jobs that are paused, and have left their GPU to others." },
  { "user_lent_gpus", "GPUs that the user's sleeping jobs have left to others." },
  { "user_lent_gpu_seconds", "For how long the user's present jobs have done so, in all." },
  { "user_waiters", "Requests in the queue." },
  { "user_longest_wait_seconds", "How long the oldest of them has waited." },
}

local HEALTH_READINGS =
  { "error", "ecc_errors", "remap_pending", "remap_failed", "hardware_slowdown", "recovery_action", "fabric_unhealthy" }
local ESCAPES = { ["\\"] = "\\\\", ['"'] = '\\"', ["\n"] = "\\n" }

---@param name string
---@param value any
---@return string
local function label(name, value)
  local escaped = tostring(value):gsub("[^\n]+", text.printable):gsub('[\\"\n]', ESCAPES)
  return ('%s="%s"'):format(name, escaped)
end

---A sum is unknown, which is false here, as soon as one of its terms is.
---@param row table<string, any>
---@param name string
---@param amount number?
local function add(row, name, amount)
  if not amount or row[name] == false then
    row[name] = false
  else
    row[name] = (row[name] or 0) + amount
  end
end

---@param gpu cudev.Gpu
---@return table<string, any> row
local function readings_of(gpu)
  local row = {
    labels = label("gpu", gpu.index) .. "," .. label("uuid", gpu.uuid),
    more_labels = "," .. label("name", gpu.name),
    gpu_info = 1,
    gpu_memory_total_bytes = gpu.memory_total,
    gpu_memory_used_bytes = gpus.memory_used(gpu),
    gpu_memory_free_bytes = gpu.memory_free,
    gpu_utilization_ratio = gpu.utilization and gpu.utilization / 100,
    gpu_temperature_celsius = gpu.temperature,
    gpu_power_watts = gpu.power,
    gpu_uncorrected_ecc_errors_total = gpu.ecc_errors,
    gpu_leases = 0,
  }
  if tables.find(HEALTH_READINGS, function(reading) return gpu[reading] ~= nil end) then
    row.gpu_healthy, row.gpu_out_of_service = 1, 0
    if health.problems(gpu)[1] then
      row.gpu_healthy = 0
    end
    if health.out_of_service(gpu) then
      row.gpu_out_of_service = 1
    end
  end
  return row
end

---@param users table<string, table>
---@param name string
---@return table<string, any> row
local function row_of(users, name)
  local labels = label("user", name)
  if not users[labels] then
    users[labels] = { labels = labels }
    for _, metric in ipairs(OF_A_USER) do
      users[labels][metric[1]] = 0
    end
  end
  return users[labels]
end

---@param gpu cudev.Gpu A device.
---@param leases cudev.Holder[] Those on it.
---@param users table<string, table>
local function add_leases(gpu, leases, users)
  local is_idle = {} -- by row
  for _, lease in ipairs(leases) do
    local row = row_of(users, lease.user)
    is_idle[row] = status.seems_idle(lease, gpu) and is_idle[row] ~= false
    if status.is_use_unknown(gpu) then
      add(row, "user_memory_used_bytes", nil)
    end
    if not tables.find(leases, function(outer) return outer.id == lease.within end) then
      add(row, "user_memory_promised_bytes", lease.share or gpu.memory_total)
    end
  end
  for row, is in pairs(is_idle) do
    add(row, "user_leased_gpus", 1)
    if is then
      add(row, "user_idle_gpus", 1)
    end
  end
end

---@param gpu cudev.Gpu A device.
---@param leases cudev.Holder[] Those on it.
---@param own table<string, any> The row of the GPU that it is, or is a slice of.
---@param users table<string, table>
local function add_processes(gpu, leases, own, users)
  local trespassers, hidden = {}, gpu.processes and 0
  if not leases[1] then
    hidden = idle.hidden_job(gpu) or hidden
  end
  add(own, "gpu_unleased_memory_bytes", hidden)
  for _, process in ipairs(gpu.processes or {}) do
    local holder = tables.find(leases, function(lease) return lease.id == process.lease end)
    local name, row = process.user or (holder or {}).user, {}
    if name then
      row = row_of(users, name)
    end
    add(row, "user_memory_used_bytes", process.memory)
    if status.is_unleased(process, leases) then
      add(own, "gpu_unleased_memory_bytes", process.memory)
      add(row, "user_unleased_memory_bytes", process.memory)
      trespassers[row] = true
    end
  end
  for row in pairs(trespassers) do
    add(row, "user_unleased_gpus", 1)
  end
end

---@param now cudev.Status
---@param gpu cudev.Gpu
---@return any
local function is_drained(now, gpu)
  local function has_begun(drain) return drain.from <= system.wall_clock() end
  return tables.set(now.excluded or {})[gpu.uuid] or tables.find(status.by_gpu(now.drains)[gpu.uuid] or {}, has_begun)
end

---@param now cudev.Status
---@return table[] gpus
---@return table[] users
local function rows_of(now)
  local rows, users, on_gpu = {}, {}, status.by_gpu(now.leases)
  for _, gpu in ipairs(gpus.with_slices(now)) do
    local leases = on_gpu[gpu.uuid] or {}
    local active = tables.filter(leases, function(lease) return not status.is_paused(lease) end)
    if not gpu.slice then
      table.insert(rows, tables.merge(readings_of(gpu), { gpu_drained = is_drained(now, gpu) and 1 or 0 }))
    end
    add(rows[#rows], "gpu_leases", #active)
    add_leases(gpu, active, users)
    if not gpu.mig then
      add_processes(gpu, leases, rows[#rows], users)
    end
  end
  for _, lease in ipairs(now.leases) do
    local row = row_of(users, lease.user)
    add(row, "user_leases_over_share", status.is_over_share(lease) and 1 or 0)
    add(row, "user_paused_jobs", status.is_paused(lease) and 1 or 0)
    add(row, "user_lent_gpus", lease.state == "asleep" and 1 or 0)
    add(row, "user_lent_gpu_seconds", lease.lent or 0)
  end
  for _, waiter in ipairs(now.waiters) do
    local row = row_of(users, waiter.user)
    add(row, "user_waiters", waiter.requests or 1)
    row.user_longest_wait_seconds = math.max(row.user_longest_wait_seconds, system.wall_clock() // 1 - waiter.since)
  end
  return rows, tables.map(tables.keys(users), function(key) return users[key] end)
end

---@param lines string[]
---@param metric string[]
---@param rows table[]
local function add_family(lines, metric, rows)
  local name, kind = "cudev_" .. metric[1], "gauge"
  local known = tables.filter(rows, function(row) return row[metric[1]] end)
  if name:find("_total$") then
    kind = "counter"
  end
  if known[1] then
    table.insert(lines, ("# HELP %s %s\n# TYPE %s %s"):format(name, metric[2], name, kind))
  end
  for _, row in ipairs(known) do
    local labels = row.labels
    if name:find("_info$") then
      labels = labels .. row.more_labels
    end
    table.insert(lines, ("%s{%s} %.15g"):format(name, labels, row[metric[1]]))
  end
end

---@param now cudev.Status? nil if the driver did not answer.
---@param are_leases_known boolean
---@return string[] lines
return function(now, are_leases_known)
  local lines = { "# HELP cudev_driver_up 1 if the NVIDIA driver answered.", "# TYPE cudev_driver_up gauge" }
  if not now then
    return tables.joined(lines, { "cudev_driver_up 0" })
  end
  table.insert(lines, "cudev_driver_up 1")
  local of_gpus, of_users = rows_of(now)
  for _, metric in ipairs(OF_A_GPU) do
    add_family(lines, metric, of_gpus)
  end
  if not are_leases_known then
    return lines
  end
  for _, metric in ipairs(OF_ITS_LEASES) do
    add_family(lines, metric, of_gpus)
  end
  for _, metric in ipairs(OF_A_USER) do
    add_family(lines, metric, of_users)
  end
  return lines
end
