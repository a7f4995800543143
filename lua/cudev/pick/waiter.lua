-- Waiting between two attempts.
--
-- A waiter keeps a record in the queue, and sleeps until a record that is in its way has gone. Then it reads the
-- ledger, and asks for another attempt only if that leaves it enough GPUs.
--
-- Waiters of one user that ask for the same form a line. None of them can start before the first, so the rest only
-- watch those ahead of them go. A sweep of a thousand runs thus wakes one process for each release.

local Queue = require("cudev.lease.queue")
local core = require("cudev.core")
local failure = require("cudev.util.failure")
local holders = require("cudev.lease.holders")
local ledger = require("cudev.lease.ledger")
local records = require("cudev.lease.records")
local shares = require("cudev.pick.shares")
local tables = require("cudev.util.tables")
local text = require("cudev.util.text")

local system = core.system

---Seconds between two looks at the records in its way; between two readings of the ledger when none of those goes;
---and between two signs of life. The first two are multiplied by its distance from its user's front.
local POLL, RECHECK, HEARTBEAT = 0.015, 0.25, 1
---A submitted job may wait for days, so after a second it looks as rarely as a waiter that is this far back.
local UNATTENDED_DISTANCE = 6

---@class cudev.Waiter
---@field pending cudev.Pending
---@field record cudev.Record? What it has published; a pick publishes nothing.
---@field entry cudev.Entry?
---@field later_grants table<string, true> The leases that it has seen go to others.
---@field changed_at number When something in its way last went.
---@field touched_at number
local Waiter = {}
Waiter.__index = Waiter

---@param pending cudev.Pending
---@return cudev.Waiter
function Waiter.new(pending)
  return setmetatable({ pending = pending, later_grants = {}, changed_at = -math.huge, touched_at = 0 }, Waiter)
end

function Waiter:__close()
  if self.entry then
    self.entry:withdraw()
  end
end

---@param request cudev.Request
---@param decision cudev.Decision
---@param holdings cudev.Holdings
---@return string? line nil also for a process that has a lease, which may pass a waiter that others cannot.
local function line_of(request, decision, holdings)
  local likeness = require("cudev.pick.likeness")(request)
  if not likeness or holdings:is_holder() then
    return nil
  end
  local uuids = table.concat(tables.pluck(decision.eligible, "uuid"))
  return text.digest(("%d %s %s %s"):format(system.uid(), holdings:scope_id(), uuids, likeness))
end

---@param decision cudev.Decision
---@param holdings cudev.Holdings
---@return cudev.Gpu[] wanted Those that are worth keeping from others: none, if they would not be enough.
function Waiter:worth_keeping(decision, holdings)
  local request = self.pending.request
  local gives_up = (system.wall_clock() + self.pending.deadline - system.steady_clock()) * 1e6
  local wanted = tables.filter(decision.awaited, function(gpu)
    local outlasting = tables.filter(
      holdings.leases[gpu.uuid] or {},
      function(lease) return lease["until"] and lease["until"] > gives_up end
    )
    return not outlasting[1]
      or not shares.conflict(tables.merge(gpu, { leases = tables.map(outlasting, holders.of) }), request)
  end)
  if #wanted < request.least then
    return {}
  end
  return wanted
end

---A user's first waiter becomes urgent once it has seen twice as many later grants as the machine has GPUs.
---@param decision cudev.Decision
---@param holdings cudev.Holdings
function Waiter:count_grants(decision, holdings)
  local place = self.pending.place
  local first = holdings.queue and holdings.queue:first_of(system.uid())
  if place.is_urgent or (first and first.since < place.since) then
    return
  end
  for _, gpu in ipairs(decision.eligible) do
    for _, lease in ipairs(holdings.leases[gpu.uuid] or {}) do
      if lease.since > place.since then
        self.later_grants[lease.id] = true
      end
    end
  end
  place.is_urgent = tables.count_keys(self.later_grants) >= 2 * #decision.survey.snapshot.gpus
end

---A record never changes, so any news takes a new one, with the old place in the queue.
---@param decision cudev.Decision
---@param holdings cudev.Holdings
function Waiter:enrol(decision, holdings)
  local request, place, old = self.pending.request, self.pending.place, self.record
  self:count_grants(decision, holdings)
  local wanted = self:worth_keeping(decision, holdings)
  local uuids = tables.pluck(wanted, "uuid")
  if old and table.concat(old.gpus) == table.concat(uuids) and (old.urgent or not place.is_urgent) then
    return
  end
  local record = records.new("waiter", request, holdings.scope)
  record.since, record.line = place.since, line_of(request, decision, holdings)
  record.gpus, record.count, record.max_held = uuids, request.least, holdings:limit(request)
  if place.is_urgent then
    record.urgent = 1
  end
  if request.share and wanted[1] then
    record.share = shares.promise(shares.emptied(wanted[1], {}), request.share)
  end
  local entry = failure.check(ledger.publish(record))
  self:__close()
  self.record, self.entry = record, entry
end

---@param seconds number
---@return boolean goes_on False once the deadline has passed, or its record has gone, as at a logout.
function Waiter:sleep(seconds)
  local deadline = self.pending.deadline
  local wakes = math.min(system.steady_clock() + seconds, deadline)
  repeat
    system.sleep(math.min(wakes - system.steady_clock(), HEARTBEAT))
    local now = system.steady_clock()
    if self.record and now - self.touched_at >= HEARTBEAT then
      self.touched_at = now
      if not self.entry:touch() then
        self.record = nil
        return false
      end
    end
  until now >= wakes
  return wakes < deadline
end

---Sleeps until all of them have gone.
---@param ahead string[] The waiters before it in its line.
---@return boolean has_slept
function Waiter:follow(ahead)
  local has_slept = false
  for position, name in ipairs(ahead) do
    while Queue.find(name) do
      has_slept = true
      -- Each of those in between takes about two polls to start.
      if not self:sleep(math.min((1 + 2 * (#ahead - position)) * POLL, HEARTBEAT)) then
        return true
      end
    end
  end
  return has_slept
end

---Sleeps until a lease or a waiter that is in its way has gone, or for so long.
---@param holdings cudev.Holdings
---@param distance integer
---@param seconds number
function Waiter:watch(holdings, distance, seconds)
  local in_its_way = tables.merge((holdings.queue or {}).played or {})
  for _, lease in pairs(holdings.live) do
    in_its_way[#in_its_way + 1] = lease
  end
  local ends = system.steady_clock() + distance * seconds
  while self:sleep(distance * POLL) and system.steady_clock() < ends do
    if tables.find(in_its_way, function(record) return not ledger.is_alive(record) end) then
      self.changed_at = system.steady_clock()
      return
    end
  end
end

---@param holdings cudev.Holdings
---@param seconds number
function Waiter:pause(holdings, seconds)
  local ahead, other_lines = {}, 0
  if holdings.queue then
    ahead, other_lines = holdings.queue:own_earlier(self.record and self.record.line)
  end
  local distance = 1 + other_lines
  if self.pending.request.is_unattended and records.now() - self.pending.place.since > 1e6 then
    distance = math.max(distance, UNATTENDED_DISTANCE)
  end
  if not self:follow(ahead) then
    self:watch(holdings, distance, seconds)
  end
end

---@param decision cudev.Decision
---@param holdings cudev.Holdings
---@return boolean
function Waiter:is_worth_an_attempt(decision, holdings)
  local request, now = self.pending.request, system.steady_clock()
  local unleased = tables.filter(decision.eligible, function(gpu)
    gpu.leases = tables.map(holdings.leases[gpu.uuid] or {}, holders.of)
    if gpu.leases[1] then
      self.pending.seen.leased_at[gpu.uuid], self.pending.seen.idle_since[gpu.uuid] = now, nil
    end
    return not shares.conflict(gpu, request)
  end)
  local open = tables.filter(unleased, function(gpu) return not holdings:out_of_turn(gpu, request) end)
  -- Even where it cannot start, the driver may have news of the GPUs that it keeps from others.
  return #open >= request.least or (#unleased > 0 and now - decision.survey.taken >= HEARTBEAT)
end

---Returns when another attempt is worth making, or the deadline has passed.
---@param decision cudev.Decision The last one.
---@param holdings cudev.Holdings What it was made from.
---@param read fun(): cudev.Holdings
function Waiter:wait(decision, holdings, read)
  -- The driver learns late that a job has gone, so an attempt that failed just after a change is soon repeated.
  local seconds = math.min(system.steady_clock() - self.changed_at, RECHECK)
  repeat
    if self.pending.request.kind == "lease" then
      self:enrol(decision, holdings)
    end
    local request = self.pending.request
    if request.on_wait then
      local function is_within_limit(gpu) return not holdings:over_limit({ gpu }, request) end
      request.on_wait(decision, tables.filter(self:worth_keeping(decision, holdings), is_within_limit))
    end
    self:pause(holdings, seconds)
    holdings, seconds = read(), RECHECK
  until system.steady_clock() >= self.pending.deadline or self:is_worth_an_attempt(decision, holdings)
end

return Waiter
