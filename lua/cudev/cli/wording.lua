-- How `list` and `top` both word what a status says.

local gpus = require("cudev.machine.gpus")
local system = require("cudev.core").system
local units = require("cudev.util.units")

local wording = {}

---@param machine cudev.Snapshot
---@return string
function wording.title(machine)
  local parts, cuda = { machine.host or "unknown host" }, machine.cuda_driver_version
  if machine.driver_version then
    table.insert(parts, "driver " .. machine.driver_version)
  end
  if cuda then
    table.insert(parts, ("CUDA %d.%d"):format(cuda // 1000, cuda % 1000 // 10))
  end
  return table.concat(parts, "  ")
end

---@param gpu cudev.Gpu
---@return string
function wording.name(gpu)
  if gpu.slice then
    return "MIG " .. gpu.name:gsub("^MIG ", "")
  end
  return (gpu.name:gsub("^NVIDIA ", ""))
end

---@param share number Of the whole.
---@return "red"|"yellow"|"green"
function wording.colour_of(share)
  if share > 0.8 then
    return "red"
  elseif share > 0.4 then
    return "yellow"
  end
  return "green"
end

---@param gpu cudev.Gpu
---@return number? share How much of its memory is in use.
function wording.fullness(gpu)
  local used = gpus.memory_used(gpu)
  if used and (gpu.memory_total or 0) > 0 then
    return math.min(math.max(used / gpu.memory_total, 0), 1)
  end
end

---@param holder cudev.Holder
---@return string? share
function wording.share(holder)
  if holder.cap then
    return "cap " .. units.format_size(holder.share or 0)
  end
  return holder.share and "share " .. units.format_size(holder.share)
end

---@param holder cudev.Holder
---@return string
function wording.time(holder)
  local ending, now = holder["until"] or holder.deadline, system.wall_clock()
  if ending and ending > now then
    return units.format_duration(math.ceil(ending - now)) .. " left"
  end
  return "for " .. units.format_duration((now - holder.since) // 1)
end

---@param time number Seconds since 1970.
---@return string
function wording.start(time)
  local minute, format = math.ceil(time / 60) * 60, "%Y-%m-%d %H:%M"
  if minute - system.wall_clock() < 20 * 3600 then
    format = "%H:%M"
  end
  return "starts by " .. os.date(format, minute)
end

---@param waiter cudev.Holder
---@return string? prospects When it should start, and why it waits.
function wording.prospects(waiter)
  if waiter.starts_by and waiter.reason then
    return ("%s; %s"):format(wording.start(waiter.starts_by), waiter.reason)
  end
  return waiter.reason
end

---@param lease cudev.Holder
---@param gpu cudev.Gpu One of its GPUs.
---@return string? marks What an admin would want to see of it.
function wording.marks(lease, gpu)
  local status = require("cudev.lease.status")
  local marks = {} -- the gravest first, since a narrow terminal cuts the rest
  if status.is_paused(lease) or lease.state == "pausing" or lease.state == "resuming" then
    return lease.state
  elseif lease.pause_failed then
    table.insert(marks, "could not be paused")
  end
  if lease.borrowing then
    table.insert(marks, "borrowing")
  end
  if lease.state == "ending" or lease.state == "killing" then
    table.insert(marks, "being ended")
  elseif status.is_overdue(lease) then
    table.insert(marks, "overdue")
  end
  if status.is_over_share(lease) then
    table.insert(marks, "over its share")
  end
  if lease.over_max_idle then
    table.insert(marks, "over max_idle")
  end
  if lease.idle_since then
    table.insert(marks, "idle " .. units.format_duration((system.wall_clock() - lease.idle_since) // 1))
  end
  if status.has_no_process(lease, gpu) then
    table.insert(marks, "no process")
  end
  if marks[1] then
    return table.concat(marks, ", ")
  end
end

return wording
