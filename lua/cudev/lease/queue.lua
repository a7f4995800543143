-- Whose turn it is, as one request sees it.
--
-- Urgent waiters are served first, by arrival. The others follow by the fewest GPUs that their user holds, then by
-- arrival. The queue is played forward from the front: a waiter that could start takes as many GPUs as it needs, and
-- one that could not keeps every GPU that it could use, so that it gets them as they come free.
--
-- The names of the waiters' files give their order, so only as many are opened as it takes to answer. Waiters of one
-- user that ask for the same form a line, and once one of a line keeps nothing more, neither will the rest.

local ledger = require("cudev.lease.ledger")
local records = require("cudev.lease.records")
local system = require("cudev.core").system
local tables = require("cudev.util.tables")

local SILENT_SECONDS = 5

---A request's own place in the queue.
---@class cudev.Place
---@field since integer
---@field is_urgent boolean?

---One user's waiters, and how far they have been played.
---@class cudev.Cursor
---@field names string[]
---@field at integer
---@field held integer

---@class cudev.Queue
---@field holdings cudev.Holdings
---@field names table<integer, string[]>
---@field place cudev.Place
---@field played cudev.Record[] The waiters ahead of this request that have been looked at.
---@field kept_for table<string, cudev.Record> By UUID.
---@field lines table<string, cudev.Record|false> The first waiter of each line; false once the rest can be skipped.
---@field ahead (fun(): cudev.Record?)?
local Queue = {}
Queue.__index = Queue

---@param holdings cudev.Holdings
---@param names table<integer, string[]>
---@param place cudev.Place
---@return cudev.Queue
function Queue.new(holdings, names, place)
  return setmetatable(
    { holdings = holdings, names = names, place = place, played = {}, kept_for = {}, lines = {} },
    Queue
  )
end

---@param name string
---@return cudev.Record? waiter nil if it has gone, or has fallen silent as a stopped process does.
function Queue.find(name)
  local waiter = ledger.find(name)
  if waiter and system.wall_clock() - waiter.touched < SILENT_SECONDS then
    return waiter
  end
end

---@param name string
---@return cudev.Record? waiter nil also if it waits inside another lease, or its line is being skipped.
function Queue:open(name)
  local _, line = records.parse_name(name)
  local waiter = self.lines[line] ~= false and Queue.find(name)
  if not waiter then
    return nil
  elseif self.holdings:is_in_scope(waiter) then
    waiter.line = line
    return waiter
  elseif line then
    self.lines[line] = false
  end
end

---@param uid integer
---@return cudev.Record? first
function Queue:first_of(uid)
  for _, name in ipairs(self.names[uid] or {}) do
    local waiter = self:open(name)
    if waiter then
      return waiter
    end
  end
end

---@return cudev.Record[] urgent Those that are ahead of this request, by arrival. Only a user's first can be urgent.
function Queue:urgent_ahead()
  local urgent = tables.filter(
    tables.map(tables.keys(self.names), function(uid) return self:first_of(uid) end),
    function(waiter) return waiter.urgent and (waiter.since < self.place.since or not self.place.is_urgent) end
  )
  table.sort(urgent, function(a, b) return a.since < b.since end)
  return urgent
end

---@param cursors cudev.Cursor[]
---@param held integer
---@param since integer
---@return cudev.Cursor? earliest The one whose next waiter is served first, if before one of `held` and `since`.
local function earliest_of(cursors, held, since)
  local earliest
  for _, cursor in ipairs(cursors) do
    if cursor.names[cursor.at] and cursor.held <= held then
      local arrival = records.parse_name(cursor.names[cursor.at])
      if cursor.held < held or arrival < since then
        earliest, held, since = cursor, cursor.held, arrival
      end
    end
  end
  return earliest
end

---@return fun(): cudev.Record? ahead Gives the waiters that are served before this request, in order.
function Queue:in_order()
  local urgent, own_held = self:urgent_ahead(), self.holdings:count_held(system.uid())
  local given = tables.set(tables.pluck(urgent, "file"))
  local cursors = tables.map(
    tables.keys(self.names),
    function(uid) return { names = self.names[uid], at = 1, held = self.holdings:count_held(uid) } end
  )
  return function()
    if urgent[1] or self.place.is_urgent then
      return table.remove(urgent, 1)
    end
    for cursor in function() return earliest_of(cursors, own_held, self.place.since) end do
      local name = cursor.names[cursor.at]
      cursor.at = cursor.at + 1
      local waiter = not given[name] and self:open(name)
      if waiter then
        return waiter
      end
    end
  end
end

---@param waiter cudev.Record
function Queue:play(waiter)
  -- Only the first of a line is awake, so its list of GPUs is the current one.
  local first = self.lines[waiter.line] or waiter
  waiter.gpus, waiter.count = first.gpus, waiter.count or 1
  table.insert(self.played, waiter)

  local kept = tables.filter(waiter.gpus, function(uuid) return not self.kept_for[uuid] end)
  local free = tables.filter(kept, function(uuid) return not self.holdings.leases[uuid] end)
  if self.holdings:count_held(waiter.uid) + waiter.count > (waiter.max_held or math.maxinteger) then
    kept = {}
  elseif #free >= waiter.count then
    kept = tables.slice(free, 1, waiter.count)
  end
  for _, uuid in ipairs(kept) do
    self.kept_for[uuid] = waiter
  end
  if waiter.line then
    self.lines[waiter.line] = #kept > 0 and first
  end
end

---A process that waits while it holds a lease will not let go before it is served.
---@param waiter cudev.Record
---@return boolean is_stuck Whether it cannot start until such processes have let go, this one among them.
function Queue:waits_for_waiters(waiter)
  local waiting = { [system.pid()] = true }
  for _, names in pairs(self.names) do
    for _, name in ipairs(names) do
      local other = not select(2, records.parse_name(name)) and Queue.find(name) -- a holder is in no line
      if other and records.local_pid(other) then
        waiting[other.pid] = true
      end
    end
  end
  local function is_held_up(lease) return waiting[records.local_pid(lease)] end
  local obtainable = tables.filter(
    waiter.gpus,
    function(uuid) return not tables.find(self.holdings.leases[uuid] or {}, is_held_up) end
  )
  return #obtainable < waiter.count
end

---Under one max_held a user's requests go in order, or small ones would use up a large one's allowance for ever.
---@param max_held integer This request's.
---@return cudev.Record? waiter An earlier one of this user's that one more GPU would keep waiting.
function Queue:needs_the_allowance(max_held)
  local held = self.holdings:count_held(system.uid())
  return tables.find(self.played, function(waiter)
    local limit = waiter.max_held or math.maxinteger
    return waiter.uid == system.uid() and waiter.gpus[1] and max_held <= limit and held + waiter.count >= limit
  end)
end

---@param uuid string
---@param max_held integer? This request's.
---@return cudev.Record? waiter One that this request must leave that GPU to.
function Queue:goes_first(uuid, max_held)
  self.ahead = self.ahead or self:in_order()
  while not self.kept_for[uuid] do
    local waiter = self.ahead()
    if not waiter then
      break
    end
    self:play(waiter)
  end
  local waiter = self.kept_for[uuid]
  if not self.holdings:is_holder() then
    return waiter or (max_held and self:needs_the_allowance(max_held))
  elseif waiter and not self:waits_for_waiters(waiter) then
    return waiter
  end
end

---@param line string?
---@return string[] names Of this user's earlier waiters in that line.
---@return integer lines How many other lines this user's earlier waiters form.
function Queue:own_earlier(line)
  local names, others = {}, {}
  for _, name in ipairs(self.names[system.uid()] or {}) do
    local since, its_line = records.parse_name(name)
    if since >= self.place.since then
      break
    elseif line and its_line == line then
      names[#names + 1] = name
    else
      others[its_line or name] = true
    end
  end
  return names, tables.count_keys(others)
end

return Queue
