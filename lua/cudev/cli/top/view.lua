-- The lines of `cudev top`: the GPUs, who uses them, who waits, and your jobs.

local Charts = require("cudev.cli.top.charts")
local console = require("cudev.cli.console")
local gpus = require("cudev.machine.gpus")
local health = require("cudev.machine.health")
local idle = require("cudev.machine.idle")
local job_table = require("cudev.cli.job_table")
local status = require("cudev.lease.status")
local tables = require("cudev.util.tables")
local text = require("cudev.util.text")
local units = require("cudev.util.units")
local wording = require("cudev.cli.wording")

local cell, paint = text.cell, console.paint

---@class cudev.Scene
---@field status cudev.Status
---@field charts cudev.Charts
---@field jobs table[] The first of this user's that have not ended.
---@field job_count integer
---@field alert string?
---@field hint string

---A table of which only the first rows may fit, so only those are drawn.
---@class cudev.Part
---@field count integer Of its rows.
---@field draw fun(most: integer): string[] Its heading, and so many rows.

---@generic T
---@param heading string
---@param items T[]
---@param line_of fun(item: T): string
---@return cudev.Part
local function part_of(heading, items, line_of)
  local function draw(most)
    return tables.joined({ paint("bold", heading) }, tables.map(tables.slice(items, 1, most), line_of))
  end
  return { count = #items, draw = draw }
end

---@param value any
---@param width integer
---@return string
local function right(value, width) return ("%" .. width .. "s"):format(text.clip(value, width)) end

---@param format string
---@param value number?
---@param width integer
---@return string
local function figure(format, value, width) return right(text.figure(format, value), width) end

---@param words string
---@param mark string?
---@param width integer
---@return string
local function marked(words, mark, width)
  if not mark then
    return text.clip(words, width)
  end
  mark = text.clip(mark, width)
  local room = width - text.width(mark) - 1
  if room < 2 then
    return paint("yellow", mark)
  end
  return paint("yellow", mark) .. " " .. text.clip(words, room)
end

---@param gpu cudev.Gpu
---@param charts cudev.Charts
---@param cells integer
---@return string
local function readings_of(gpu, charts, cells)
  local fullness, memory = wording.fullness(gpu), "-"
  if fullness then
    memory = text.clip(("%.1f/%.0fG"):format(gpus.memory_used(gpu) / 2 ^ 30, gpu.memory_total / 2 ^ 30), 10)
  end
  local load = paint(wording.colour_of((gpu.utilization or 0) / 100), charts:draw(gpu.uuid, "load", cells))
  local used = paint(wording.colour_of(fullness or 0), charts:draw(gpu.uuid, "memory", cells))
  local heat = figure("%.0fC", gpu.temperature, 4) .. figure("%.0fW", gpu.power, 6)
  if gpu.slice then
    heat = (" "):rep(10)
  end
  return ("%s%s  %s %10s %s"):format(load, figure("%.0f%%", gpu.utilization, 5), used, memory, heat)
end

---@param leases cudev.Holder[]
---@return string
local function users_of(leases) return table.concat(tables.keys(tables.set(tables.pluck(leases, "user"))), ",") end

---@param scene cudev.Scene
---@param width integer
---@return cudev.Part
local function gpu_part(scene, width)
  local parts, on_gpu = gpus.with_slices(scene.status), status.by_gpu(scene.status.leases)
  local spare = math.max(width - 80, 0)
  local name_width, cells = 14 + math.min(spare // 4, 12), math.min(11 + spare // 4, Charts.MOST_CELLS)
  local room = math.max(width - name_width - 2 * cells - 35, 1)
  local function line_of(gpu)
    local start = paint("bold", cell(gpus.label(gpu), 4))
      .. cell(wording.name(gpu):gsub("^GeForce ", ""), name_width)
      .. " "
    local problem = not gpu.slice and health.problems(gpu)[1]
    if gpu.error then
      return start .. paint("red", text.clip(gpu.error, width - name_width - 5))
    elseif problem then
      return start .. readings_of(gpu, scene.charts, cells) .. " " .. paint("red", text.clip("unhealthy", room))
    end
    return start .. readings_of(gpu, scene.charts, cells) .. " " .. text.clip(users_of(on_gpu[gpu.uuid] or {}), room)
  end
  local span = units.format_duration(cells * scene.charts.seconds)
  local heading = ("%s %s  %s TEMP POWER %s"):format(
    cell("GPU", 4 + name_width),
    cell("LOAD, last " .. span, cells + 5),
    cell("MEMORY", cells + 11),
    "LEASED TO"
  )
  return part_of(text.clip(heading, width), parts, line_of)
end

---@class cudev.Use
---@field gpu cudev.Gpu
---@field process cudev.Process?
---@field lease cudev.Holder?
---@field mark string?
---@field words string

---@param gpu cudev.Gpu
---@param leases cudev.Holder[]
---@param uses cudev.Use[] Gets its jobs, leases and troubles.
---@param minor cudev.Use[] Gets the processes that are no jobs.
local function add_uses(gpu, leases, uses, minor)
  local shown = {}
  for _, problem in ipairs(health.problems(gpu)) do
    if not gpu.slice and not gpu.error then
      table.insert(uses, { gpu = gpu, mark = problem, words = "" })
    end
  end
  if gpu.mig then
    return
  end
  for _, process in ipairs(gpu.processes or {}) do
    local lease = tables.find(leases, function(each) return each.id == process.lease end)
    local use = { gpu = gpu, process = process, lease = lease, words = process.name or "" }
    if lease and not shown[lease] then
      use.mark, use.words, shown[lease] = wording.marks(lease, gpu), lease.note or lease.command or use.words, true
    elseif status.is_unleased(process, leases) then
      use.mark = "no lease"
    end
    if lease or idle.is_job(process) then
      table.insert(uses, use)
    else
      table.insert(minor, use)
    end
  end
  for _, lease in ipairs(tables.filter(leases, function(each) return not shown[each] end)) do
    table.insert(
      uses,
      { gpu = gpu, lease = lease, mark = wording.marks(lease, gpu), words = lease.note or lease.command or "" }
    )
  end
  if idle.hidden_job(gpu) then
    table.insert(uses, { gpu = gpu, process = { memory = idle.hidden_job(gpu) }, words = "hidden processes" })
  end
end

local USE_ROW, USE_WIDTH = "%s%s %7s%10s %4s  %s %s", 59

---@param use cudev.Use
---@param width integer
---@return string
local function use_line(use, width)
  local label, process, lease = cell(gpus.label(use.gpu), 4), use.process or {}, use.lease
  if not use.process and not lease then
    return label .. paint("red", text.clip(use.mark, width - 4))
  end
  local terms, memory = "-", "-"
  if lease then
    terms = (wording.share(lease) or "whole"):gsub(" GiB", "G") .. ", " .. wording.time(lease)
  end
  if process.memory then
    memory = units.format_size(process.memory)
  end
  local user, pid = process.user or (lease or {}).user or "-", process.pid or (lease or {}).pid or "-"
  local load, words =
    figure("%.0f%%", process.utilization, 4), marked(use.words, use.mark, math.max(width - USE_WIDTH, 2))
  return USE_ROW:format(label, cell(user, 8), right(pid, 7), right(memory, 10), load, cell(terms, 21), words)
end

---@param scene cudev.Scene
---@param width integer
---@return cudev.Part
local function use_part(scene, width)
  local uses, minor, on_gpu = {}, {}, status.by_gpu(scene.status.leases)
  for _, gpu in ipairs(gpus.with_slices(scene.status)) do
    for _, closure in ipairs(status.closures(scene.status, gpu)) do
      table.insert(uses, { gpu = gpu, mark = closure, words = "" })
    end
    add_uses(gpu, on_gpu[gpu.uuid] or {}, uses, minor)
  end
  local heading = USE_ROW:format("GPU ", "USER    ", "PID", "MEMORY", "LOAD", cell("LEASE", 21), "COMMAND")
  return part_of(heading, tables.joined(uses, minor), function(use) return use_line(use, width) end)
end

---@param scene cudev.Scene
---@param width integer
---@return cudev.Part
local function queue_part(scene, width)
  local waiters, reason_width = scene.status.waiters, 34 + math.max(width - 80, 0) // 2
  local function row(user, wants, waited, reason, words)
    local start = ("%s %s%s  %s "):format(cell(user, 8), cell(wants, 13), right(waited, 5), cell(reason, reason_width))
    return start .. text.clip(words, math.max(width - reason_width - 30, 2))
  end
  local function line_of(waiter)
    local wants = text.count(waiter.count or 1, "GPU")
    if waiter.share then
      wants = ("%d x %s"):format(waiter.count or 1, units.format_size(waiter.share))
    end
    local words, waited = waiter.note or waiter.command or "", wording.time(waiter):gsub("^for ", "")
    if (waiter.requests or 1) > 1 then
      words = ("%d jobs: %s"):format(waiter.requests, words)
    end
    return row(waiter.user, wants, waited, wording.prospects(waiter) or "", words)
  end
  return part_of(row("WAITING", "WANTS", "FOR", "WHY", "COMMAND"), waiters, line_of)
end

---@param scene cudev.Scene
---@param width integer
---@return cudev.Part
local function job_part(scene, width)
  local function draw(most) return job_table.lines(tables.slice(scene.jobs, 1, most), width, true) end
  return { count = scene.job_count, draw = draw }
end

---The GPUs come first. The other parts then get a row each in turn, until the screen is full.
---@param parts cudev.Part[]
---@param room number Lines.
---@return integer[] rows For each part.
local function share_out(parts, room)
  local rows, is_growing = { math.floor(math.min(parts[1].count, math.max(room - 1, 0))), 0, 0, 0 }, true
  room = room - rows[1] - 1
  while is_growing do
    is_growing = false
    for position = 2, #parts do
      local cost = 1
      if rows[position] == 0 then
        cost = 2 -- its heading
      end
      if rows[position] < parts[position].count and cost <= room then
        rows[position], room, is_growing = rows[position] + 1, room - cost, true
      end
    end
  end
  return rows
end

---@param scene cudev.Scene
---@param width integer
---@param height number
---@return string[] lines
return function(scene, width, height)
  local parts = { gpu_part(scene, width), use_part(scene, width), queue_part(scene, width), job_part(scene, width) }
  local lines =
    { paint("bold", cell(wording.title(scene.status), math.max(width - #scene.hint, 1))) .. paint("faint", scene.hint) }
  if scene.alert then
    table.insert(lines, paint("red", text.clip(scene.alert, width)))
  end
  local rows, spare = share_out(parts, height - #lines), height - #lines
  for position in ipairs(parts) do
    spare = spare - rows[position] - math.min(rows[position], 1)
  end
  for position, part in ipairs(parts) do
    if rows[position] > 0 then
      local own = part.draw(rows[position])
      local drawn = #own - 1
      if drawn < part.count and drawn > 1 then
        own[#own] = paint("faint", ("... and %d more"):format(part.count - drawn + 1))
      elseif drawn < part.count then -- the heading makes way
        own = { own[2], paint("faint", ("... and %d more"):format(part.count - 1)) }
      end
      if position > 1 and spare > 0 then
        table.insert(lines, "")
        spare = spare - 1
      end
      table.move(own, 1, #own, #lines + 1, lines)
    end
  end
  return lines
end
