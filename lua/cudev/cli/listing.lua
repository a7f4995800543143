-- The tables of `cudev list`. Every line fits 80 columns.

local Holdings = require("cudev.lease.holdings")
local console = require("cudev.cli.console")
local gpus = require("cudev.machine.gpus")
local holders = require("cudev.lease.holders")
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
---@param width integer
---@return string
local function reading(format, value, width)
  return ("%" .. width .. "s"):format(text.clip(value and format:format(value) or "-", width))
end

---@param gpu cudev.Gpu
---@return string
local function memory_bar(gpu)
  local used, total = gpus.memory_used(gpu), gpu.memory_total
  if not (used and total and total > 0) then
    return cell("memory unknown", BAR + 18)
  end
  local share = math.min(math.max(used / total, 0), 1)
  local filled = math.max(math.floor(share * BAR + 0.5), share > 0.01 and 1 or 0)
  local bar = paint(share > 0.8 and "red" or share > 0.4 and "yellow" or "green", ("#"):rep(filled))
    .. paint("faint", ("."):rep(BAR - filled))
  return ("[%s]%s"):format(
    bar,
    reading("%s", ("%.1f/%.1f GiB"):format(used / 2 ^ 30, total / 2 ^ 30) --[[@as any]], 16)
  )
end

---@param gpu cudev.Gpu
---@return string
local function gpu_line(gpu)
  local name = gpu.slice and "MIG " .. gpu.name:gsub("^MIG ", "") or gpu.name:gsub("^NVIDIA ", "")
  local start = paint("bold", cell(gpus.label(gpu), 5)) .. " " .. cell(name, 25) .. " "
  if gpu.error then
    return start .. paint("red", text.clip(gpu.error, WIDTH - 32))
  elseif gpu.slice then
    return start .. memory_bar(gpu)
  end
  return start
    .. memory_bar(gpu)
    .. reading("%.0f%%", gpu.utilization, 6)
    .. reading("%.0fC", gpu.temperature, 6)
    .. reading("%.0fW", gpu.power, 6)
end

---@param words string
---@param mark string|false|nil
---@return string
local function detail(words, mark)
  local tail = mark and " (" .. mark .. ")" or ""
  return INDENT .. text.clip(words, WIDTH - #INDENT - #tail) .. paint("yellow", tail)
end

---@param record cudev.Record
---@return string
local function about(record)
  local holder = holders.of(record)
  local time = holder["until"] and units.format_duration(holder["until"] - system.wall_clock()) .. " left"
    or "for " .. units.format_duration(system.wall_clock() - holder.since)
  local parts = { holder.user .. (holder.pid and " pid " .. holder.pid or " " .. holder.id) }
  parts[#parts + 1] = holder.share and "share " .. units.format_size(holder.share)
  parts[#parts + 1] = time
  local remark = holder.note or holder.command
  return table.concat(parts, ", ") .. (remark and ": " .. remark or "")
end

---Whether a process runs under a lease. Where its ancestry cannot be told, it gets the benefit of the doubt.
---@param holdings cudev.Holdings
---@param lease cudev.Record
---@param process cudev.Process
---@return boolean
local function covers(holdings, lease, process)
  if not process.user or lease.pid and lease.pid_namespace ~= system.pid_namespace() then
    return true
  end
  return holdings:owns(lease, process) or not lease.pid and process.user == holders.of(lease).user
end

---@param gpu cudev.Gpu
---@param leases cudev.Record[] Those on this GPU.
---@param holdings cudev.Holdings
---@param lines string[]
local function add_details(gpu, leases, holdings, lines)
  local used = {}
  for _, process in ipairs(not gpu.mig and gpu.processes or {}) do
    local covering = tables.filter(
      leases,
      function(lease) return process.type == "compute" and covers(holdings, lease, process) end
    )
    used = tables.merge(used, tables.set(covering))
    local parts = { process.name or "process", "pid " .. (process.pid or "unknown") }
    parts[#parts + 1] = process.user
    parts[#parts + 1] = process.memory and units.format_size(process.memory)
    parts[#parts + 1] = process.type == "graphics" and "graphics" or nil
    lines[#lines + 1] = detail(table.concat(parts, ", "), process.type == "compute" and not covering[1] and "no lease")
  end
  for _, lease in ipairs(leases) do
    local is_unused = gpu.processes and not used[lease] and not (#gpu.processes == 0 and gpus.occupant(gpu))
    lines[#lines + 1] = detail(lease.kind .. ": " .. about(lease), is_unused and "no process")
  end
end

---@param machine cudev.Snapshot
---@param leases cudev.Record[]
---@param waiters cudev.Record[]
---@return string[] lines
function listing.gpus(machine, leases, waiters)
  local title, cuda = { machine.host or "unknown host" }, machine.cuda_driver_version
  title[#title + 1] = machine.driver_version and "driver " .. machine.driver_version
  title[#title + 1] = cuda and ("CUDA %d.%d"):format(cuda // 1000, cuda % 1000 // 10)
  local lines, holdings, on_gpu =
    { paint("bold", text.clip(table.concat(title, "  "), WIDTH)) }, Holdings.new(leases, nil, true), {}
  for _, lease in ipairs(leases) do
    for _, uuid in ipairs(lease.gpus) do
      table.insert(tables.group(on_gpu, uuid), lease)
    end
  end
  for _, gpu in ipairs(gpus.with_slices(machine)) do
    lines[#lines + 1] = gpu_line(gpu)
    add_details(gpu, on_gpu[gpu.uuid] or {}, holdings, lines)
  end
  lines[#lines + 1] = waiters[1] and paint("bold", "waiting")
  for _, waiter in ipairs(waiters) do
    lines[#lines + 1] = detail(text.count(waiter.count or 1, "GPU") .. ": " .. about(waiter))
  end
  return lines
end

---@param machine cudev.Snapshot
---@return string[] lines In blocks of twelve columns, then the CPUs near each GPU.
function listing.links(machine)
  local COLUMNS, lines = 12, { not machine.links and "\nThe links are unknown." or nil }
  for first = 1, machine.links and #machine.gpus or 0, COLUMNS do
    local function row(label, words)
      local cells = tables.map(tables.slice(words, first, first + COLUMNS - 1), function(word) return cell(word, 6) end)
      return ((cell(label, 6) .. table.concat(cells)):gsub(" +$", ""))
    end
    lines[#lines + 1] = "\n" .. paint("bold", row("links", tables.pluck(machine.gpus, "index")))
    for position, gpu in ipairs(machine.gpus) do
      lines[#lines + 1] = row(gpu.index, machine.links[position])
    end
  end
  local near = tables.filter(machine.gpus, function(gpu) return gpu.cpus or gpu.numa_node end)
  lines[#lines + 1] = near[1] and "\n" .. paint("bold", "near  NUMA  CPUs")
  for _, gpu in ipairs(near) do
    lines[#lines + 1] = cell(gpu.index, 6) .. cell(gpu.numa_node or "-", 6) .. text.clip(gpu.cpus or "-", WIDTH - 12)
  end
  return lines
end

return listing
