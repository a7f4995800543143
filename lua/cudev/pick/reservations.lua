-- Finding a reservation that this user may change, and giving it a new end.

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
    failure.raise("BAD_INPUT", "%s is a %s, not a reservation", id, record.kind)
  end
  return record
end

---@param id string
---@param verb string What this user wants to do with it.
---@return cudev.Record
function reservations.own(id, verb)
  local record = reservations.find(id)
  if record.uid ~= system.uid() then
    failure.raise("BAD_INPUT", "only its owner, %s, can %s %s", holders.of(record).user, verb, id)
  end
  return record
end

---Its file is replaced in one step, so that nobody sees the GPUs free.
---@param id string
---@param seconds number From now.
---@return cudev.Record
function reservations.extend(id, seconds)
  local record = reservations.own(id, "extend")
  local old_end, new_end = record["until"], records.now() + math.floor(seconds * 1e6)
  if new_end > old_end then
    local seconds_in_all, changes = math.ceil((new_end - record.since) / 1e6), require("cudev.pick.changes")
    changes.check_rules(
      record,
      { count = #record.gpus, share = record.share, ["for"] = seconds_in_all, note = record.note }
    )
    changes.check_end(record, new_end / 1e6)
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
