-- When root has released a user's reservation. Root writes nothing to that user's history, so a record says it instead.

local ledger = require("cudev.lease.ledger")
local records = require("cudev.lease.records")

local releases = {}

local YEAR = 366 * 86400 * 1000000

---@param reservation cudev.Record
function releases.note(reservation)
  local record = records.new("release", { note = reservation.id })
  record["until"], record.file = reservation["until"] + YEAR, records.name_of(record)
  ledger.replace(record)
end

---@return table<string, number> times By the id of each such reservation.
function releases.read()
  local times = {}
  for _, record in ipairs(ledger.read_if_possible()) do
    if record.kind == "release" and record.uid == 0 and record.note then
      times[record.note] = record.since / 1e6
    end
  end
  return times
end

return releases
