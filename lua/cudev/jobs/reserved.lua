-- Keeps this user's reservations in their history. One stands even where that cannot be written.

local failure = require("cudev.util.failure")
local history = require("cudev.store.reservations")
local ledger = require("cudev.lease.ledger")

local reserved = {}

local PATIENCE = 2

---@param record cudev.Record
---@param write function Is given the store.
local function note(record, write)
  if require("cudev.machine.replay").machine or record.within[1] then -- it is no real use, or is counted already
    return
  end
  local store <close>, problem = failure.catch(require("cudev.jobs.open").store, nil, PATIENCE)
  if store then
    problem = select(2, failure.catch(write, store))
  end
  if problem then
    ledger.warn(problem.message .. "; a report will not have this reservation right")
  end
end

---@param grant cudev.Grant
function reserved.note_start(grant)
  local record = assert(grant.record)
  local weight = #record.gpus * require("cudev.jobs.launch").fraction_of(grant)
  note(record, function(store) history.add(store, record, weight, grant.asked) end)
end

---@param record cudev.Record
---@param ends number Seconds since 1970.
function reserved.note_end(record, ends)
  if record.uid == require("cudev.core").system.uid() then
    note(record, function(store) history.move_end(store, record.id, ends) end)
  elseif not require("cudev.machine.replay").machine then
    require("cudev.lease.releases").note(record)
  end
end

return reserved
