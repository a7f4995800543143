-- The dispatcher of a user's jobs that may have to yield, runs among them. It publishes their ranks, and the needs of
-- those that are paused; it reads the plan, and tells their keepers. It is there only while such a job is.

local Holdings = require("cudev.lease.holdings")
local Urgency = require("cudev.schedule.urgency")
local dispatch = require("cudev.jobs.dispatch")
local failure = require("cudev.util.failure")
local ledger = require("cudev.lease.ledger")
local processes = require("cudev.util.processes")
local records = require("cudev.lease.records")
local rules = require("cudev.pick.rules")
local schedule = require("cudev.schedule")
local system = require("cudev.core").system
local tables = require("cudev.util.tables")
local worlds = require("cudev.lease.worlds")

---Seconds between two glances at the ledger, and between two rounds when it shows no change.
local POLL, ROUND = 0.05, 1
local MOST_STAYING = require("cudev.schedule.shares").MOST_STAYING

---The site's rank can change while a job runs. A refusal cannot keep one that has started from its GPU.
---@param record cudev.Record
---@param site_rules cudev.Rules?
---@param asker cudev.Asker
---@return cudev.Need entry
local function entry_of(record, site_rules, asker)
  local request = { count = #record.gpus, share = record.share, preempt = record.preempt }
  request.priority, request.cap = math.tointeger(tonumber(record.priority or "")) or 0, record.cap and record.share
  request["for"] = record.deadline and (record.deadline - record.since) // 1000000 or nil
  local own = { note = record.note, command = function() return { record.command } end }
  local only_priority = site_rules and { path = site_rules.path, priority = site_rules.priority }
  local entry = require("cudev.pick.needs").blocked(request)
  entry.rank = rules.judge(only_priority, request, tables.merge(asker, own)).rank
  entry.id, entry.lease, entry.key = record.id, record.id, records.key_of(record.uid, record.id)
  entry.position = (record.asked or record.since) / 1e6
  entry.since, entry.asked = entry.position, entry.position
  if
    record.out
    and not record.by_hand
    and (record.state == "paused" or (record.state == "asleep" and record.wakes))
  then
    entry.resumes, entry.gpus, entry.share = record.id, record.gpus, record.share and { bytes = record.share }
    -- One whose remains make its GPU busy goes first too: a request for all of that GPU could only wait for it.
    local is_held = record.lends or (record.staying or 0) > MOST_STAYING
    entry.is_waking, entry.max_held = (record.wakes or is_held) and true or nil, not is_held and record.max_held or nil
    entry["for"], entry.note = record.time_left and record.time_left / 1e6, record.note
    entry.program = records.program_of({ (record.command or "?"):match("%S*") })
    entry.preempt = not entry.is_waking and record.preempt or nil
  end
  return entry
end

---@class cudev.Yielder
---@field server string
---@field notice cudev.Notice
---@field urgency cudev.Urgency
---@field urgent string? The lease that is.
local Yielder = {}
Yielder.__index = Yielder

---What paused leases have left on a GPU is in the way of no resumption, or they would wait for each other.
---@param found cudev.Records
---@return cudev.Holdings
local function holdings_in(found)
  local function without_remains(record) return record.out and tables.merge(record, { staying = 0 }) or record end
  return Holdings.new(tables.map(found, without_remains), true)
end

---@param record cudev.Record
---@param world cudev.World
---@param plan cudev.Plan
---@param found cudev.Records
---@return string? order
local function order_for(record, world, plan, found)
  local start = tables.find(plan.starts, function(each) return each.need.resumes == record.id end)
  local tenure = tables.find(world.leases, function(each) return each.id == record.id end)
  local function is_owed_it(need)
    local has_borrowed = require("cudev.schedule.yields").has_borrowed_from(need, tenure --[[@as cudev.Tenure]])
    return has_borrowed and tables.find(record.gpus, function(uuid) return tables.set(need.gpus)[uuid] end)
  end
  local function is_lent(other) return other.out and other.lends and tables.set(record.gpus)[other.gpus[1]] end
  if start then
    return start.borrows and "borrow" or "resume"
  elseif plan.yields[record.id] and not record.yields_to then
    return "yield " .. plan.yields[record.id].key
  elseif tenure and tenure.preempt and tenure.borrowed_at then
    return not (tables.find(world.waiting, is_owed_it) or tables.find(found, is_lent)) and "own" or nil
  end
end

---@return cudev.Records? found nil once it has no lease to look after.
function Yielder:round()
  local found = ledger.read()
  local own = tables.filter(
    found,
    function(record) return record.server == self.server and record.uid == system.uid() end
  )
  if not own[1] then
    return nil
  end
  local holdings, site_rules = holdings_in(found), failure.catch(rules.read)
  local asker = require("cudev.pick.terms").asker("run", {}, nil, holdings:count_held(system.uid()))
  local entries = tables.map(own, function(record) return entry_of(record, site_rules, asker) end)
  local world = worlds.of(found, holdings, {}, function(name) return not self.notice.names[name] end)
  for position, record in ipairs(own) do
    entries[position].is_urgent = record.id == self.urgent and record.out and true or nil
    for _, uuid in ipairs(record.gpus) do
      world.gpus[uuid] = world.gpus[uuid] or record.capacity or 0
    end
  end
  worlds.add_entries(world, holdings, entries)
  local plan = schedule.plan(world)
  for _, record in ipairs(own) do
    local order = order_for(record, world, plan, found)
    if order then
      ledger.ring(record.file, order)
    end
  end
  local first = plan.firsts[system.uid()]
  local waiting = first and first.id == first.resumes and first.id or nil
  self.urgent = self.urgency:look(waiting, first, world) and waiting or nil
  self.notice:publish(entries, world.gpus)
  return found
end

---@param folder string
---@param server string
local function serve(folder, server)
  local signals = assert(system.catch_signals(processes.SIGNALS.TERM, processes.SIGNALS.INT))
  local notice <close> = require("cudev.lease.waiters").notice(system.wall_clock(), {})
  local self = setmetatable({ server = server, notice = notice, urgency = Urgency.new() }, Yielder)
  local path = dispatch.bell_path(folder, server)
  local bell <close> = failure.check(system.open_fifo(path))
  local _ <close> = setmetatable({}, { __close = function() os.remove(path) end })
  for found in function() return self:round() end do
    local wakes = system.steady_clock() + ROUND
    notice:touch()
    repeat
      local is_rung, is_told_to_end = system.await_readable(POLL, bell, signals)
      if is_told_to_end then
        return
      end
    until (is_rung and system.read_once(bell)) or ledger.has_changed(found) or system.steady_clock() >= wakes
  end
end

---@param folder string The store's.
---@param server string
---@param ... string The ledger's folders.
return function(folder, server, ...)
  system.set_name("cudev-dispatcher")
  ledger.use({ ... })
  local ok, problem = xpcall(serve, debug.traceback, folder, server)
  if not ok then
    require("cudev.jobs.troubles").note(folder, "a dispatcher", problem)
  end
  system.exit(ok and 0 or 1)
end
