-- Finding a reservation that this user may change, and giving it a new end.

local Holdings = require("cudev.lease.holdings")
local failure = require("cudev.util.failure")
local holders = require("cudev.lease.holders")
local ledger = require("cudev.lease.ledger")
local records = require("cudev.lease.records")
local system = require("cudev.core").system
local tables = require("cudev.util.tables")

local reservations = {}

---@param id string
---@return cudev.Record
function reservations.find(id)
  local found = ledger.read()
  local record = tables.find(found, function(each) return each.id == id end)
  if not record then
    failure.raise("BAD_INPUT", "there is no reservation %s", id)
  end
  ---@cast record -nil
  if record.kind ~= "reservation" then
    failure.raise("BAD_INPUT", "%s is a %s, not a reservation; it ends by itself", id, record.kind)
  end
  return record
end

---Refuses a reservation's new length, if the site would have refused a request for so long.
---@param record cudev.Record
---@param seconds number From its start.
local function check_rules(record, seconds)
  local rules = require("cudev.pick.rules")
  local request = { count = #record.gpus, share = record.share, ["for"] = seconds, note = record.note }
  local others = Holdings.new(tables.filter(ledger.read(), function(other) return other.id ~= record.id end))
  local asker = require("cudev.pick.terms").asker("reserve", request, nil, others:count_held(record.uid))
  local problem = rules.judge(rules.read(), request, asker).problem
  if problem then
    error(problem, 0)
  end
end

---One that was let in ahead of a waiter must still end in time for it.
---@param record cudev.Record
---@param ends number Seconds since 1970.
local function check_waiters(record, ends)
  if not record.backfill then
    return
  end
  local found = ledger.read()
  local world = require("cudev.lease.worlds").of(found, Holdings.new(found), {})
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

---Its file is replaced in one step, so that nobody sees the GPUs free.
---@param id string
---@param seconds number From now.
---@return cudev.Record
function reservations.extend(id, seconds)
  local record = reservations.find(id)
  if record.uid ~= system.uid() then
    failure.raise("BAD_INPUT", "only its owner, %s, can extend %s", holders.of(record).user, id)
  end
  local old_end, new_end = record["until"], records.now() + math.floor(seconds * 1e6)
  if new_end > old_end then
    check_rules(record, math.ceil((new_end - record.since) / 1e6))
    check_waiters(record, new_end / 1e6)
  end
  record["until"] = new_end
  failure.check(ledger.replace(record))
  if records.now() >= old_end then -- its GPUs may have been granted in between
    ledger.remove(record)
    failure.raise("NO_MATCH", "the reservation %s ended before it could be extended", id)
  end
  return record
end

return reservations
