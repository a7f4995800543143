-- The tables of `cudev list`. Every line fits 80 columns.

local console = require("cudev.cli.console")
local gpus = require("cudev.machine.gpus")
local health = require("cudev.machine.health")
local idle = require("cudev.machine.idle")
local status = require("cudev.lease.status")
local tables = require("cudev.util.tables")
local text = require("cudev.util.text")
local units = require("cudev.util.units")
local wording = require("cudev.cli.wording")

local listing = {}

local WIDTH, BAR, INDENT = 80, 12, "      "
local cell, paint = text.cell, console.paint

---@param format string
---@param value number?
---@return string
local function reading(format, value) return ("%6s"):format(text.clip(text.figure(format, value), 6)) end

---@param gpu cudev.Gpu
---@return string
local function memory_bar(gpu)
  local share = wording.fullness(gpu)
  if not share then
    return cell("memory unknown", BAR + 18)
  end
  local used, total = gpus.memory_used(gpu), gpu.memory_total
  local filled = math.floor(share * BAR + 0.5)
  if share > 0.01 then
    filled = math.max(filled, 1)
  end
  local bar = paint(wording.colour_of(share), ("#"):rep(filled)) .. paint("faint", ("."):rep(BAR - filled))
  return ("[%s]%16s"):format(bar, text.clip(("%.1f/%.1f GiB"):format(used / 2 ^ 30, total / 2 ^ 30), 16))
end

---@param gpu cudev.Gpu
---@return string
local function gpu_line(gpu)
  local start = paint("bold", cell(gpus.label(gpu), 5)) .. " " .. cell(wording.name(gpu), 25) .. " "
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

---@param holder cudev.Holder
---@return string
local function about(holder)
  local parts = { holder.user }
  if holder.pid then
    parts[1] = holder.user .. " pid " .. holder.pid
  end
  parts[#parts + 1] = wording.share(holder)
  parts[#parts + 1] = holder.priority and "priority " .. holder.priority
  parts[#parts + 1] = wording.time(holder)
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

---@param gpu cudev.Gpu
---@param leases cudev.Holder[] Those on this GPU.
---@param lines string[]
local function add_users(gpu, leases, lines)
  for _, process in ipairs(gpu.processes or {}) do
    if status.is_unleased(process, leases) then
      table.insert(lines, detail(about_process(process), "no lease"))
    else
      table.insert(lines, detail(about_process(process)))
    end
  end
  local hidden = idle.hidden_job(gpu)
  if hidden and not tables.find(gpu.processes or {}, function(process) return not process.memory end) then
    table.insert(lines, detail("hidden processes, " .. units.format_size(hidden)))
  end
  for _, lease in ipairs(leases) do
    local kind = "lease"
    if lease["until"] then
      kind = "reservation"
    end
    table.insert(lines, detail(("%s %s: %s"):format(lease.id, kind, about(lease)), wording.marks(lease, gpu)))
  end
end

---@param now cudev.Status
---@return string[] lines
function listing.gpus(now)
  local lines, on_gpu = { paint("bold", text.clip(wording.title(now), WIDTH)) }, status.by_gpu(now.leases)
  for _, gpu in ipairs(gpus.with_slices(now)) do
    lines[#lines + 1] = gpu_line(gpu)
    add_condition(gpu, lines)
    for _, closure in ipairs(status.closures(now, gpu)) do
      lines[#lines + 1] = paint("yellow", detail(closure))
    end
    if not gpu.mig then
      add_users(gpu, on_gpu[gpu.uuid] or {}, lines)
    end
  end
  for position, lease in ipairs(tables.filter(now.leases, function(each) return not each.gpus[1] end)) do
    lines[#lines + 1] = position == 1 and paint("bold", "with no GPU") or nil
    lines[#lines + 1] = detail(("%s lease: %s"):format(lease.id, about(lease)))
  end
  if now.waiters[1] then
    lines[#lines + 1] = paint("bold", "waiting")
  end
  for position, waiter in ipairs(now.waiters) do
    local wants, prospects = text.count(waiter.count or 1, "GPU"), wording.prospects(waiter)
    if (waiter.requests or 1) > 1 then
      wants = ("%d jobs of %s"):format(waiter.requests, wants)
    end
    lines[#lines + 1] = detail(wants .. ": " .. about(waiter))
    if prospects and prospects ~= wording.prospects(now.waiters[position + 1] or {}) then -- once for a run of them
      lines[#lines + 1] = paint("faint", detail("  " .. prospects))
    end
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
