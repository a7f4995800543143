-- The site's max_idle, for one job: for how long it has been idle while somebody waited for its GPU, and what follows.

local ledger = require("cudev.lease.ledger")
local system = require("cudev.core").system
local units = require("cudev.util.units")

---The ledger is read so many times within max_idle, but not more rarely than every so many seconds.
local LOOKS, LONGEST_REST = 20, 30

---@class cudev.IdlenessNotes
---@field since number? By the steady clock.
---@field is_warned boolean?

---@class cudev.Idleness
---@field keeper cudev.Keeper
---@field looks_at number
local Idleness = {}
Idleness.__index = Idleness

---@param keeper cudev.Keeper
---@return cudev.Idleness
function Idleness.new(keeper) return setmetatable({ keeper = keeper, looks_at = 0 }, Idleness) end

---@return cudev.Need? need The first that waits for its GPU.
function Idleness:first_waiter()
  local found = ledger.read()
  if not next(found.waiters) then
    return nil
  end
  local world = require("cudev.lease.worlds").of(found, require("cudev.lease.holdings").new(found, true), {})
  return require("cudev.schedule.wanted")(world, require("cudev.schedule").plan(world), self.keeper.brief.record.id)[1]
end

---@param notes cudev.IdlenessNotes
---@param limit number
---@param waiter cudev.Need
function Idleness:enforce(notes, limit, waiter)
  local keeper, seconds = self.keeper, system.steady_clock() - notes.since
  local placement, spelt = keeper.placement, units.format_exact_duration(limit)
  if placement and placement:is_movable() then
    if seconds >= limit then
      placement:give_up(tostring(waiter.key))
    end
  elseif seconds >= limit and notes.is_warned then
    keeper:happen("stopped", ("it has been idle while others waited, for the site's max_idle of %s"):format(spelt))
  elseif seconds >= limit / 2 and not notes.is_warned then
    local warning = "this job is idle while others wait for its GPU; unless it uses that, it is ended in %s (max_idle)"
    keeper:say(warning:format(units.format_duration(limit / 2)))
    notes.is_warned, notes.since = true, system.steady_clock() - limit / 2 -- a late warning leaves it no less time
  end
end

function Idleness:look()
  local keeper, now = self.keeper, system.steady_clock()
  local is_idle = keeper.notes.usage.idle_since or (keeper.placement and keeper.placement:is_at_rest())
  local notes = keeper.notes.idleness
  if not is_idle or (notes and keeper.placement and keeper.placement:has_worked_since(notes.since)) then
    keeper.notes.idleness = nil
  end
  if not is_idle or now < self.looks_at then
    return
  end
  self.looks_at = now + LONGEST_REST
  notes, keeper.notes.idleness = keeper.notes.idleness, nil -- rules that cannot be read end no job
  local rules = require("cudev.pick.rules")
  local limit = rules.max_idle(rules.read(), system.user_name(system.uid()))
  local waiter = limit and self:first_waiter()
  self.looks_at = now + math.min((limit or math.huge) / LOOKS, LONGEST_REST)
  if limit and waiter then
    keeper.notes.idleness = notes or { since = now }
    self:enforce(keeper.notes.idleness, limit, waiter)
  end
end

return Idleness
