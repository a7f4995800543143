-- Waiting between two attempts. A waiter keeps a record in the queue, and glances at the ledger often; it reads the
-- other waiters and asks the driver only when that could let it start.

local Holdings = require("cudev.lease.holdings")
local core = require("cudev.core")
local failure = require("cudev.util.failure")
local holders = require("cudev.lease.holders")
local ledger = require("cudev.lease.ledger")
local shares = require("cudev.pick.shares")
local tables = require("cudev.util.tables")

local system = core.system

---@class cudev.Waiter
---@field errand cudev.Errand
---@field draft cudev.Draft
---@field published string? The GPUs that its record names.
---@field touched number
---@field signature string? Of the last glance.
---@field stamp integer? The folder's, then.
---@field glanced_at number
---@field open integer How many GPUs leases left to it then.
---@field changed_at number When that last changed.
---@field looked_at number When it last read the whole ledger.
---@field ahead integer How many of this user's waiters came earlier. Users take turns, so that is its distance.
local Waiter = {}
Waiter.__index = Waiter

local FRONT, QUICK_POLL, SLOW_POLL, HEARTBEAT = 8, 0.025, 0.25, 1
---For so long after a change, the front looks on every poll: the driver learns late that a job has gone.
local EAGER = 1
---How often a waiter that cannot start renews the list of GPUs that it keeps others from.
local RENEWAL = 2

---@param errand cudev.Errand
---@return cudev.Waiter
function Waiter.new(errand)
  return setmetatable({
    errand = errand,
    draft = ledger.draft(),
    touched = 0,
    changed_at = 0,
    looked_at = 0,
    ahead = 0,
    open = 0,
    glanced_at = 0,
  }, Waiter)
end

function Waiter:__close() self.draft:withdraw() end

---A record never changes, so a new list of GPUs takes a new one, with the old place in the queue.
---@param decision cudev.Decision
---@param holdings cudev.Holdings
function Waiter:enrol(decision, holdings)
  local request = self.errand.request
  local uuids = #decision.awaited >= request.least and tables.pluck(decision.awaited, "uuid") or {}
  if request.kind ~= "lease" or table.concat(uuids, ",") == self.published then
    return
  end
  local record = ledger.new_record("waiter", request, holdings)
  record.gpus, record.since, record.count, record.max_held =
    uuids, self.errand.since, request.least, holdings:limit(request)
  record.share = request.share and uuids[1] and shares.promise(shares.emptied(decision.awaited[1], {}), request.share)
  local entry = failure.check(ledger.publish(record))
  self.draft:withdraw()
  self.draft.entry, self.published = entry, table.concat(uuids, ",")
end

---@param decision cudev.Decision
---@param holdings cudev.Holdings
---@return integer open How many of the GPUs that it could ever use the ledger leaves to it.
function Waiter:count_open(decision, holdings)
  local request = self.errand.request
  return #tables.filter(decision.eligible, function(gpu)
    gpu.leases = tables.map(holdings.leases[gpu.uuid] or {}, holders.of)
    if gpu.leases[1] then
      self.errand.memory.leased_at[gpu.uuid], self.errand.memory.idle_since[gpu.uuid] = system.steady_clock(), nil
    end
    return not shares.conflict(gpu, request) and not holdings:out_of_turn(gpu, request)
  end)
end

---Far back, a folder that has not changed is seldom read: those in front will see a holder die.
---@param decision cudev.Decision
---@param now number
---@return boolean may_start
---@return boolean is_any_open
function Waiter:glance(decision, now)
  local folder = ledger.folder()
  local stamp = folder and core.ledger_stamp(folder)
  if self.ahead < FRONT or stamp ~= self.stamp or now - self.glanced_at >= RENEWAL * (1 + self.ahead / 64) then
    self.stamp, self.glanced_at = stamp, now
    self:read_holders(decision, now)
  end
  return self.open >= self.errand.request.least, self.open > 0
end

---@param decision cudev.Decision
---@param now number
function Waiter:read_holders(decision, now)
  local records = ledger.read_if_possible(self.errand.since)
  local leases = tables.filter(records, Holdings.holds)
  local signature = table.concat(tables.pluck(leases, "id")) .. records.waiters
  self.ahead = records.ahead or 0
  if signature ~= self.signature then
    self.signature, self.changed_at = signature, now
    self.open = self:count_open(decision, Holdings.new(leases))
    self:report(decision)
  end
end

---@param decision cudev.Decision
function Waiter:report(decision)
  if self.errand.request.on_wait then
    self.errand.request.on_wait(decision)
  end
end

---@param now number
---@return boolean
function Waiter:is_due(now)
  local idle, unseen = now - self.looked_at, self.changed_at > self.looked_at
  if self.ahead < FRONT then
    return unseen or idle >= SLOW_POLL or now - self.changed_at < EAGER
  end
  -- Reading the whole queue costs in proportion to its length, so those far back do it seldom.
  return idle >= self.ahead * QUICK_POLL * (unseen and 1 or 4)
end

---Where a GPU with no lease was unfit, only the driver can tell more. Otherwise the queue may settle it.
---@param decision cudev.Decision
---@return boolean
function Waiter:is_its_turn(decision)
  local awaited = tables.set(decision.awaited)
  for _, gpu in ipairs(decision.eligible) do
    if not awaited[gpu] and not gpu.leases[1] then
      return true
    end
  end
  local holdings = Holdings.new(ledger.read_if_possible(self.errand.since), self.errand.since)
  return self:count_open(decision, holdings) >= self.errand.request.least
end

---Returns when another attempt is worth making.
---@param decision cudev.Decision The last one.
---@param holdings cudev.Holdings What it was made from.
---@param deadline number
---@return boolean in_time False once the deadline has passed.
function Waiter:wait(decision, holdings, deadline)
  self:enrol(decision, holdings)
  self:report(decision)
  self.looked_at = system.steady_clock()
  while true do
    local interval = (self.ahead < FRONT and QUICK_POLL or SLOW_POLL) * (0.5 + ledger.random())
    system.sleep(math.min(interval, deadline - system.steady_clock()))
    local now = system.steady_clock()
    if now >= deadline then
      return false
    elseif self.draft.entry and now - self.touched >= HEARTBEAT then
      self.touched = now
      self.draft.entry:touch()
    end
    local may_start, is_any_open = self:glance(decision, now)
    if is_any_open and self:is_due(now) then
      self.looked_at = now
      if self.ahead < FRONT and now - decision.survey.taken >= RENEWAL then
        return true
      elseif may_start and self:is_its_turn(decision) then
        return true
      end
    end
  end
end

return Waiter
