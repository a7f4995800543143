-- What a lease that is held already must pass, to be changed: the site's rules, the waiters that it passed, and drains.

local Holdings = require("cudev.lease.holdings")
local failure = require("cudev.util.failure")
local holders = require("cudev.lease.holders")
local ledger = require("cudev.lease.ledger")
local tables = require("cudev.util.tables")

local changes = {}

---Refuses if the site would have refused such a request.
---@param record cudev.Record
---@param request cudev.Request
---@param command string[]? A job's.
function changes.check_rules(record, request, command)
  local rules, kind = require("cudev.pick.rules"), record.kind == "reservation" and "reserve" or "run"
  local others = Holdings.new(tables.filter(ledger.read(), function(other) return other.id ~= record.id end), true)
  local asker = require("cudev.pick.terms").asker(kind, request, command, others:count_held(record.uid))
  local ruling = rules.judge(rules.read(), request, asker)
  local held = tables.count_keys(tables.merge(others.held[record.uid] or {}, tables.set(record.gpus)))
  if ruling.problem then
    error(ruling.problem, 0)
  elseif record.gpus[1] and not record.within[1] and held > (ruling.max_held or held) then
    local message = "refused by the site's rules: you hold %d GPUs, and their max_held for such a request is %d"
    failure.raise("NO_MATCH", message, held, ruling.max_held)
  end
end

---One that was let in ahead of a waiter must still end in time for it.
---@param record cudev.Record
---@param world cudev.World
---@param ends number
local function check_waiters(record, world, ends)
  local plan = require("cudev.schedule").plan(world)
  for _, uuid in ipairs(record.gpus) do
    local wait = plan.taken[uuid] and plan.waits[plan.taken[uuid].id]
    local latest = wait and wait.starts_by
    if latest == math.huge then
      latest = record.since / 1e6 + require("cudev.schedule.order").SHORT
    end
    if latest and ends > latest then
      local message = "%s was let in ahead of %s, who waits for its GPU; it must end by %s"
      local user = holders.user_name(wait.need.user --[[@as integer]])
      failure.raise("NO_MATCH", message, record.id, user, os.date("%Y-%m-%d %H:%M:%S", math.floor(latest)))
    end
  end
end

---@param record cudev.Record
---@param ends number Later than it would have, in seconds since 1970.
function changes.check_end(record, ends)
  local found = ledger.read()
  local world = require("cudev.lease.worlds").of(found, Holdings.new(found, record.within[#record.within] or true), {})
  for _, uuid in ipairs(record.preempt ~= "requeue" and record.gpus or {}) do
    local drain = require("cudev.schedule.drains").within(world.drains, uuid, world.now, ends)
    if drain then
      local about = require("cudev.lease.drains").describe(drain)
      failure.raise("NO_MATCH", "%s cannot last so long, since its GPU is %s", record.id, about)
    end
  end
  if record.backfill and not record.borrowed_at then
    check_waiters(record, world, ends)
  end
end

return changes
