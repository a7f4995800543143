-- The tables of `cudev list`. Every line fits 80 columns.

local Holdings = require("cudev.lease.holdings")
local console = require("cudev.cli.console")
local gpus = require("cudev.machine.gpus")
local health = require("cudev.machine.health")
local holders = require("cudev.lease.holders")
local idle = require("cudev.machine.idle")
local system = require("cudev.core").system
local tables = require("cudev.util.tables")
local text = require("cudev.util.text")
local units = require("cudev.util.units")

local listing = {}

local WIDTH, BAR, INDENT = 80, 12, "      "
local paint = console.paint

---@param value any
---@param width integer
---@return string
local function cell(value, width)
  local clipped = text.clip(value, width)
  return clipped .. (" "):rep(width - text.width(clipped))
end

---@param format string
---@param value number?
---@return string
local function reading(format, value)
  if not value then
    return "     -"
  end
  return ("%6s"):format(text.clip(format:format(value), 6))
end

---@param share number
---@return "red"|"yellow"|"green"
local function colour_of(share)
  if share > 0.8 then
    return "red"
  elseif share > 0.4 then
    return "yellow"
  end
  return "green"
end

---@param gpu cudev.Gpu
---@return string
local function memory_bar(gpu)
  local used, total = gpus.memory_used(gpu), gpu.memory_total
  if not (used and total and total > 0) then
    return cell("memory unknown", BAR + 18)
  end
  local share = math.min(math.max(used / total, 0), 1)
  local filled = math.floor(share * BAR + 0.5)
  if share > 0.01 then
    filled = math.max(filled, 1)
  end
  local bar = paint(colour_of(share), ("#"):rep(filled)) .. paint("faint", ("."):rep(BAR - filled))
  return ("[%s]%16s"):format(bar, text.clip(("%.1f/%.1f GiB"):format(used / 2 ^ 30, total / 2 ^ 30), 16))
end

---@param gpu cudev.Gpu
---@return string
local function gpu_line(gpu)
  local name = gpu.name:gsub("^NVIDIA ", "")
  if gpu.slice then
    name = "MIG " .. gpu.name:gsub("^MIG ", "")
  end
  local start = paint("bold", cell(gpus.label(gpu), 5)) .. " " .. cell(name, 25) .. " "
  if gpu.error then
    return start .. paint("red", text.clip(gpu.error, WIDTH - 32))
  elseif gpu.slice then
    return start .. memory_bar(gpu)
  end
  return start
    .. memory_bar(gpu)
    .. reading("%.0f%%", gpu.utilization)
    .. reading("%.0fC", gpu.temperature)
    .. reading("%.0fW", gpu.power)
end

---@param words string
---@param mark string?
---@return string
local function detail(words, mark)
  local tail = ""
  if mark then
    tail = " (" .. mark .. ")"
  end
  return INDENT .. text.clip(words, WIDTH - #INDENT - #tail) .. paint("yellow", tail)
end

---@param record cudev.Record
---@return string
local function about(record)
  local holder, parts = holders.of(record), {}
  if holder.pid then
    table.insert(parts, holder.user .. " pid " .. holder.pid)
  else
    table.insert(parts, holder.user .. " " .. holder.id)
  end
  if holder.share then
    table.insert(parts, "share " .. units.format_size(holder.share))
  end
  if holder["until"] then
    table.insert(parts, units.format_duration(holder["until"] - system.wall_clock()) .. " left")
  else
    table.insert(parts, "for " .. units.format_duration(system.wall_clock() - holder.since))
  end
  return table.concat({ table.concat(parts, ", "), holder.note or holder.command }, ": ")
end

local MEMORY_KINDS = {
  host = "its memory is the host's",
  numa = "its memory is a NUMA node, where Linux keeps pages that no job uses",
  windows = "the memory in use includes Windows's own",
}

---@param gpu cudev.Gpu
---@param lines string[]
local function add_condition(gpu, lines)
  if gpu.pool then
    table.insert(lines, detail(("its memory is that of GPU instance %d, which others share"):format(gpu.gpu_instance)))
  end
  if gpu.slice or gpu.error then
    return
  end
  local mark = "chosen last"
  if health.out_of_service(gpu) then
    mark = "never chosen"
  end
  for _, problem in ipairs(health.problems(gpu)) do
    table.insert(lines, detail(problem, mark))
  end
  if gpu.memory_kind then
    table.insert(lines, detail(MEMORY_KINDS[gpu.memory_kind]))
  end
end

---@param process cudev.Process
---@return string
local function about_process(process)
  local parts = { process.name or "process", "pid " .. (process.pid or "unknown"), process.user }
  if process.memory then
    table.insert(parts, units.format_size(process.memory))
  end
  if process.type == "graphics" then
    table.insert(parts, "graphics")
  elseif process.graphics then
    table.insert(parts, "compute and graphics")
  elseif gpus.is_mps_server(process) then
    table.insert(parts, "MPS server")
  end
  return table.concat(parts, ", ")
end

---Whether a process runs under a lease. Where its ancestry cannot be told, it gets the benefit of the doubt.
---@param holdings cudev.Holdings
---@param lease cudev.Record
---@param process cudev.Process
---@return boolean
local function covers(holdings, lease, process)
  if process.type ~= "compute" or gpus.is_mps_server(process) then
    return false
  elseif not process.user then
    return not process.graphics or idle.is_job(process)
  elseif not lease.pid then
    return holdings:owns(lease, process) or (idle.is_job(process) and process.user == holders.of(lease).user)
  end
  return lease.pid_namespace ~= system.pid_namespace() or holdings:owns(lease, process)
end

---@param gpu cudev.Gpu
---@param leases cudev.Record[] Those on this GPU.
---@param holdings cudev.Holdings
---@param lines string[]
local function add_users(gpu, leases, holdings, lines)
  local used, hidden = {}, idle.hidden_job(gpu)
  for _, process in ipairs(gpu.processes or {}) do
    local covering = tables.filter(leases, function(lease) return covers(holdings, lease, process) end)
    used = tables.merge(used, tables.set(covering))
    if idle.is_job(process) and not covering[1] then
      table.insert(lines, detail(about_process(process), "no lease"))
    else
      table.insert(lines, detail(about_process(process)))
    end
  end
  local are_all_measured = not tables.find(gpu.processes or {}, function(process) return not process.memory end)
  if hidden and are_all_measured then
    table.insert(lines, detail("hidden processes, " .. units.format_size(hidden)))
  end
  for _, lease in ipairs(leases) do
    if gpu.processes and not used[lease] and not hidden then
      table.insert(lines, detail(lease.kind .. ": " .. about(lease), "no process"))
    else
      table.insert(lines, detail(lease.kind .. ": " .. about(lease)))
    end
  end
end

---@param machine cudev.Snapshot
---@return string
local function title_of(machine)
  local parts, cuda = { machine.host or "unknown host" }, machine.cuda_driver_version
  if machine.driver_version then
    table.insert(parts, "driver " .. machine.driver_version)
  end
  if cuda then
    table.insert(parts, ("CUDA %d.%d"):format(cuda // 1000, cuda % 1000 // 10))
  end
  return paint("bold", text.clip(table.concat(parts, "  "), WIDTH))
end

---@param machine cudev.Snapshot
---@param leases cudev.Record[]
---@param waiters cudev.Record[]
---@return string[] lines
function listing.gpus(machine, leases, waiters)
  local lines, holdings, on_gpu = { title_of(machine) }, Holdings.new(leases, nil, true), {}
  for _, lease in ipairs(leases) do
    for _, uuid in ipairs(lease.gpus) do
      table.insert(tables.group(on_gpu, uuid), lease)
    end
  end
  for _, gpu in ipairs(gpus.with_slices(machine)) do
    lines[#lines + 1] = gpu_line(gpu)
    add_condition(gpu, lines)
    if not gpu.mig then
      add_users(gpu, on_gpu[gpu.uuid] or {}, holdings, lines)
    end
  end
  if waiters[1] then
    lines[#lines + 1] = paint("bold", "waiting")
  end
  for _, waiter in ipairs(waiters) do
    lines[#lines + 1] = detail(text.count(waiter.count or 1, "GPU") .. ": " .. about(waiter))
  end
  return lines
end

---@param machine cudev.Snapshot
---@return string[] lines In blocks of twelve columns.
local function matrix_of(machine)
  local COLUMNS, lines = 12, {}
  if not machine.links then
    return { "\nThe links are unknown." }
  end
  for first = 1, #machine.gpus, COLUMNS do
    local function row(label, words)
      local cells = tables.map(tables.slice(words, first, first + COLUMNS - 1), function(word) return cell(word, 6) end)
      return ((cell(label, 6) .. table.concat(cells)):gsub(" +$", ""))
    end
    lines[#lines + 1] = "\n" .. paint("bold", row("links", tables.pluck(machine.gpus, "index")))
    for position, gpu in ipairs(machine.gpus) do
      lines[#lines + 1] = row(gpu.index, machine.links[position])
    end
  end
  return lines
end

---@param machine cudev.Snapshot
---@return string[] lines The links, then the CPUs near each GPU.
function listing.links(machine)
  local lines = matrix_of(machine)
  local near = tables.filter(machine.gpus, function(gpu) return gpu.cpus or gpu.numa_node end)
  if near[1] then
    lines[#lines + 1] = "\n" .. paint("bold", "near  NUMA  CPUs")
  end
  for _, gpu in ipairs(near) do
    lines[#lines + 1] = cell(gpu.index, 6) .. cell(gpu.numa_node or "-", 6) .. text.clip(gpu.cpus or "-", WIDTH - 12)
  end
  return lines
end

return listing
