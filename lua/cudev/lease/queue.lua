-- Whose turn it is. Waiters are served by the fewest GPUs that their user holds, then by arrival.

local ledger = require("cudev.lease.ledger")
local system = require("cudev.core").system
local tables = require("cudev.util.tables")

local queue = {}

local SILENT_SECONDS = 5

---@class cudev.Turns
---@field kept_for table<string, cudev.Record> The waiter ahead of this request that each GPU is kept for.
---@field yields_to cudev.Record? An earlier waiter of this user's, whose max_held one more GPU would use up.

---@param holdings cudev.Holdings
---@return cudev.Record[] waiters In the order in which they are served.
local function read(holdings)
  local now, counts = system.wall_clock(), {}
  local waiters = tables.filter(
    holdings.since and ledger.read_if_possible() or {},
    function(record)
      return record.kind == "waiter" and now - record.touched < SILENT_SECONDS and holdings:is_in_scope(record)
    end
  )
  for _, waiter in ipairs(waiters) do
    counts[waiter.uid] = counts[waiter.uid] or holdings:count_held(waiter.uid)
  end
  table.sort(waiters, function(a, b)
    if counts[a.uid] ~= counts[b.uid] then
      return counts[a.uid] < counts[b.uid]
    end
    return a.since < b.since or a.since == b.since and a.id < b.id
  end)
  return waiters
end

---Plays the queue forward, up to this request. A waiter that could start takes as many GPUs as it needs; one that
---could not keeps every GPU that it could use, so that it gets them as they come free.
---@param holdings cudev.Holdings
---@return cudev.Turns
function queue.play(holdings)
  local kept_for, yields_to, own = {}, nil, holdings:count_held(system.uid())
  for _, waiter in ipairs(read(holdings)) do
    local theirs, count = holdings:count_held(waiter.uid), waiter.count or 1
    if theirs > own or theirs == own and waiter.since >= holdings.since then
      break
    elseif waiter.uid == system.uid() and waiter.gpus[1] and own + count >= (waiter.max_held or math.huge) then
      yields_to = yields_to or waiter
    end
    local free = tables.filter(waiter.gpus, function(uuid) return not holdings.leases[uuid] and not kept_for[uuid] end)
    local kept = #free >= count and tables.slice(free, 1, count) or waiter.gpus
    for _, uuid in ipairs(theirs + count <= (waiter.max_held or math.huge) and kept or {}) do
      kept_for[uuid] = kept_for[uuid] or waiter
    end
  end
  return { kept_for = kept_for, yields_to = yields_to }
end

return queue
