-- The status: a snapshot, with who holds what and who waits. `list`, `top` and `metrics` only present it.

local Holdings = require("cudev.lease.holdings")
local gpus = require("cudev.machine.gpus")
local holders = require("cudev.lease.holders")
local idle = require("cudev.machine.idle")
local ledger = require("cudev.lease.ledger")
local processes = require("cudev.util.processes")
local records = require("cudev.lease.records")
local replay = require("cudev.machine.replay")
local system = require("cudev.core").system
local tables = require("cudev.util.tables")
local text = require("cudev.util.text")

local status = {}

---@class cudev.Status: cudev.Snapshot
---@field leases cudev.Holder[] And reservations. The oldest is first.
---@field waiters cudev.Holder[] In their turns.
---@field drains cudev.ShownDrain[]
---@field excluded string[]? The UUIDs that the site's `exclude` names.

---@class cudev.ShownDrain
---@field gpus string[]
---@field from integer
---@field until integer?
---@field note string?

---@param drain cudev.Drain
---@return cudev.ShownDrain
local function shown_drain(drain)
  local shown = { gpus = drain.gpus, from = math.floor(drain.from), note = drain.note and text.printable(drain.note) }
  shown["until"] = drain.ends < math.huge and math.floor(drain.ends) or nil
  return shown
end

---@param list cudev.Record[] Is sorted.
---@return cudev.Record[]
local function oldest_first(list)
  table.sort(list, function(a, b) return a.since < b.since end)
  return list
end

---@generic T: { gpus: string[] }
---@param leases T[]
---@return table<string, T[]> by_uuid
function status.by_gpu(leases)
  local on_gpu = {}
  for _, lease in ipairs(leases) do
    for _, uuid in ipairs(lease.gpus) do
      table.insert(tables.group(on_gpu, uuid), lease)
    end
  end
  return on_gpu
end

---Where a process's ancestry cannot be told, it gets the benefit of the doubt.
---@param lease cudev.Record
---@param process cudev.Process
---@return boolean
local function may_cover(lease, process)
  local pid = records.local_pid(lease)
  if not process.user or (lease.pid and not pid) or (lease.command or ""):find("{docker-gpus}", 1, true) then
    return true
  end
  -- A reservation has no first process, and a job's may have ended.
  return process.user == system.user_name(lease.uid) and not (pid and processes.find(pid))
end

---@param process cudev.Process
---@param leases cudev.Record[] Those on its GPU, oldest first.
---@param holdings cudev.Holdings
---@return cudev.Record[] candidates One, if it is sure which lease it runs under.
local function leases_of(process, leases, holdings)
  if #leases == 0 or process.type ~= "compute" or gpus.is_mps_server(process) then
    return {}
  end
  local named = process.name and process.pid and processes.variable(process.pid, "CUDEV_LEASE")
  local sure = tables.filter(leases, function(lease) return lease.id == named or holdings:owns(lease, process) end)
  if sure[1] then
    return { sure[#sure] } -- the innermost
  elseif not idle.is_job(process) then
    return {}
  end
  return tables.filter(leases, function(lease) return may_cover(lease, process) end)
end

---@param gpu cudev.Gpu
---@return boolean is_unknown Whether its processes are unlisted or hidden, so that no lease's use can be told.
function status.is_use_unknown(gpu) return not gpu.processes or idle.hidden_job(gpu) ~= nil end

---Gives each process its `lease`.
---@param gpu cudev.Gpu
---@param leases cudev.Record[]
---@param holdings cudev.Holdings
---@return table<string, integer|false> memory What each of those leases holds there; false where it cannot be told.
local function attribute(gpu, leases, holdings)
  local memory = {}
  for _, lease in ipairs(leases) do
    memory[lease.id] = 0
    if status.is_use_unknown(gpu) then
      memory[lease.id] = false
    end
  end
  for _, process in ipairs(gpu.processes or {}) do
    local candidates = leases_of(process, leases, holdings)
    if #candidates == 1 then
      process.lease = text.printable(candidates[1].id)
    end
    for _, lease in ipairs(candidates) do
      for _, id in ipairs(tables.joined(lease.within, { lease.id })) do
        if memory[id] and #candidates == 1 and process.memory then
          memory[id] = memory[id] + process.memory
        elseif memory[id] then
          memory[id] = false
        end
      end
    end
  end
  return memory
end

---@param machine cudev.Snapshot
---@param found cudev.Records
---@param holdings cudev.Holdings
---@return cudev.Holder[]
local function leases_in(machine, found, holdings)
  local held, memory = oldest_first(tables.filter(found, records.holds)), {}
  local on_gpu = status.by_gpu(held)
  for _, gpu in ipairs(gpus.with_slices(machine)) do
    for id, bytes in pairs(attribute(gpu, on_gpu[gpu.uuid] or {}, holdings)) do
      if not bytes or memory[id] == false then
        memory[id] = false
      else
        memory[id] = math.max(memory[id] or 0, bytes)
      end
    end
  end
  return tables.map(
    held,
    function(lease) return tables.merge(holders.of(lease), { memory = memory[lease.id] or nil }) end
  )
end

---@param need cudev.Need
---@return cudev.Holder
local function waiter_of(need)
  local waiter = holders.of(need.record)
  waiter.gpus, waiter.count, waiter.requests, waiter.since = need.gpus, need.count, need.copies, math.floor(need.asked)
  waiter.preempt, waiter.resumes =
    need.preempt and text.printable(need.preempt), need.resumes and text.printable(need.resumes)
  waiter.priority = need.priority ~= 0 and need.priority or nil
  if need.queue or need.resumes then
    waiter.pid, waiter.job = nil, need.job
    waiter.command, waiter.note = need.program and text.printable(need.program), need.note and text.printable(need.note)
  end
  return waiter
end

---@param machine cudev.Status Its leases get `wanted_since`.
---@param found cudev.Records
---@param holdings cudev.Holdings
---@return cudev.Holder[] waiters In their turns.
local function waiters_in(machine, found, holdings)
  local world = require("cudev.lease.worlds").of(found, holdings, gpus.with_slices(machine), nil, true)
  local plan, times = require("cudev.schedule.forecast")(world)
  local by_id, shown = {}, {}
  for _, lease in ipairs(machine.leases) do
    for _, need in ipairs(require("cudev.schedule.wanted")(world, plan, lease.id)) do
      lease.wanted_since = math.min(lease.wanted_since or math.maxinteger, math.floor(need.asked))
    end
  end
  for _, need in ipairs(world.waiting) do
    local waiter, wait = waiter_of(need), plan.waits[need.id]
    waiter.reason = text.printable(require("cudev.schedule.reasons").sentence(wait, world, holders.user_name))
    waiter.starts_by = times[need.id] and math.floor(times[need.id][1])
    waiter.share = need.share and require("cudev.schedule.shares").bytes(need.share, world.gpus[need.gpus[1]] or 0)
    by_id[need.id], shown[need.file] = waiter, true
  end
  local waiters = tables.map(plan.order, function(need) return by_id[need.id] end)
  for _, uid in ipairs(tables.keys(found.waiters)) do
    for _, name in ipairs(found.waiters[uid]) do
      local record = not shown[name] and ledger.find(name)
      local outer = record and holdings.live[record.within[#record.within]]
      if record and (outer or not require("cudev.lease.waiters").find(name)) then
        local reason = outer and "it waits inside the lease " .. text.printable(outer.id) or "stopped, and passed over"
        table.insert(waiters, tables.merge(holders.of(record), { requests = 1, reason = reason }))
      end
    end
  end
  return waiters
end

---@param machine cudev.Snapshot It becomes the status.
---@param found cudev.Records?
---@return cudev.Status
function status.of(machine, found)
  found = found or ledger.read_if_possible()
  local recorded = replay.recorded
  local holdings = Holdings.new(found, true)
  if recorded.flaw then
    ledger.warn(recorded.flaw .. "; its leases and waiters are not shown")
  end
  ---@cast machine cudev.Status
  machine.drains = tables.joined(tables.deep_copy(recorded.drains or {}), tables.map(holdings.drains, shown_drain))
  machine.leases = tables.joined(tables.deep_copy(recorded.leases or {}), leases_in(machine, found, holdings))
  machine.waiters = tables.deep_copy(recorded.waiters or {})
  if next(found.waiters) then
    machine.waiters = tables.joined(machine.waiters, waiters_in(machine, found, holdings))
  end
  return machine
end

---@param now cudev.Status
---@param gpu cudev.Gpu
---@return string[] closures Why jobs are kept from it, now or later: its drains, and the site's `exclude`.
function status.closures(now, gpu)
  local lines = tables.map(
    status.by_gpu(now.drains)[gpu.uuid] or {},
    function(drain)
      return require("cudev.lease.drains").describe(tables.merge(drain, { ends = drain["until"] or math.huge }))
    end
  )
  lines[#lines + 1] = tables.set(now.excluded or {})[gpu.uuid] and "excluded by the site's configuration" or nil
  return lines
end

---@param process cudev.Process
---@param leases cudev.Holder[] Those on its GPU.
---@return boolean is_unleased Whether it is a job that no lease could be for.
function status.is_unleased(process, leases)
  local function may_be_its(lease) return not process.user or (not lease.pid and lease.user == process.user) end
  return idle.is_job(process) and not process.lease and not tables.find(leases, may_be_its)
end

---@param lease cudev.Holder
---@param gpu cudev.Gpu One of its GPUs.
---@return boolean
function status.has_no_process(lease, gpu)
  local function is_its(process) return process.lease == lease.id end
  return lease.memory == 0 and gpu.processes ~= nil and not tables.find(gpu.processes, is_its)
end

---@param lease cudev.Holder
---@param gpu cudev.Gpu One of its GPUs.
---@return boolean
function status.seems_idle(lease, gpu)
  return lease.idle_since ~= nil or status.has_no_process(lease, gpu) or (not lease.state and gpu.utilization == 0)
end

---@param lease cudev.Holder
---@return boolean
function status.is_over_share(lease) return lease.share ~= nil and (lease.memory or 0) > 1.02 * lease.share end

---@param lease cudev.Holder
---@return boolean
function status.is_paused(lease) return lease.state == "paused" or lease.state == "asleep" end

---@param lease cudev.Holder
---@return boolean
function status.is_overdue(lease) return lease.deadline ~= nil and system.wall_clock() > lease.deadline + 1 end

return status
