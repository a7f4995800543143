-- The plan: who starts now and where, and why the rest wait. It reads no clock, file or driver, and changes nothing, so
-- every process that sees the same world makes the same plan. lua/meta/schedule.lua has the types.
--
-- Needs take their turns in order. One that has room starts. One that has not keeps every GPU that it could use and
-- that nobody keeps yet, and later needs may use those only for as long as that does not delay it. Or leases yield to
-- it, and then it keeps just theirs.

local Draft = require("cudev.schedule.draft")
local drains = require("cudev.schedule.drains")
local order = require("cudev.schedule.order")
local tables = require("cudev.util.tables")
local waits = require("cudev.schedule.waits")
local yields = require("cudev.schedule.yields")

local schedule = {}

local NONE = {}
---So many jobs with no GPU run at once for each user, and beside them any that a holder waits for.
schedule.MOST_STEPS = 4

---@param draft cudev.Draft
---@param need cudev.Need
---@return boolean
local function may_borrow(draft, need)
  return need.preempt == "requeue" or (need.preempt == "pause" and (need.resumes ~= nil or draft.pause_room > 0))
end

---@param draft cudev.Draft
---@param need cudev.Need
---@param slot cudev.Slot
---@return "own"|"meanwhile"|"borrowed"? access How it may have that GPU, if there is room.
local function access_to(draft, need, slot)
  local waiter = slot.kept_for
  if slot.promised_to and slot.promised_to ~= need then
    return nil
  elseif slot:is_lent_to(need) then
    return may_borrow(draft, need) and not (waiter and waiter.reason.kind == "yielding") and "borrowed" or nil
  elseif not waiter then
    return "own"
  elseif waiter.reason.kind == "yielding" then
    return nil
  elseif order.may_pass(waiter, need["for"], draft.now) then
    return "meanwhile"
  end
  return may_borrow(draft, need) and "borrowed" or nil
end

---@param draft cudev.Draft
---@param need cudev.Need
---@param uuids string[]
---@return string[] allowed Any of these together keep its user within its max_held.
local function within_limit(draft, need, uuids)
  if not need.max_held then
    return uuids
  end
  local holds, left = draft.holds[need.user] or {}, need.max_held - (draft.held[need.user] or 0)
  if left < 0 then
    return {}
  elseif left >= need.count and not need.takes_all then
    return uuids
  end
  return tables.filter(uuids, function(uuid)
    if not holds[uuid] then
      left = left - 1
    end
    return holds[uuid] or left >= 0
  end)
end

---@param draft cudev.Draft
---@param need cudev.Need
---@return string[] open Where it may start now, if they are enough.
---@return integer free How many have room for it, kept or not.
local function open_to(draft, need)
  local unkept, all, free = {}, {}, 0
  for _, uuid in ipairs(draft:gpus_of(need)) do
    local slot = draft.slots[uuid]
    if slot:has_room(need) and not (need.busy and need.busy[uuid]) then
      local access = access_to(draft, need, slot)
      free, all[#all + 1] = free + 1, access and uuid
      if access == "own" then
        unkept[#unkept + 1] = uuid
      end
    end
  end
  unkept = within_limit(draft, need, unkept)
  if #unkept >= need.count and not need.takes_all then
    return unkept, free
  end
  return within_limit(draft, need, all), free
end

---A share is expected to join others, as it does with no policy.
---@param draft cudev.Draft
---@param need cudev.Need
---@param open string[]
---@return string[]
local function expected_among(draft, need, open)
  if need.takes_all then
    return open
  elseif need.share then
    local function is_shared(uuid) return draft.slots[uuid].leases[1] end
    open = tables.joined(tables.filter(open, is_shared), tables.filter(open, function(id) return not is_shared(id) end))
  end
  return tables.slice(open, 1, need.count)
end

---@param draft cudev.Draft
---@param need cudev.Need
---@param open string[]
local function start(draft, need, open)
  local gpus, passes, share = expected_among(draft, need, open), {}, nil
  for _, uuid in ipairs(open) do
    local access = access_to(draft, need, draft.slots[uuid])
    passes[uuid] = access ~= "own" and access or nil
  end
  local borrows = tables.find(gpus, function(uuid) return passes[uuid] == "borrowed" end) and true
  if borrows and need.preempt == "pause" and not need.resumes then
    draft.pause_room = draft.pause_room - 1
  end
  for _, uuid in ipairs(gpus) do
    draft.taken[uuid] = draft.taken[uuid] or need
    if need.share then
      share = math.min(share or math.maxinteger, draft.slots[uuid]:promise(need))
    end
  end
  local is_in_turn = need.count > 0 and not draft.waiting_queues[need.queue]
  table.insert(draft.starts, {
    need = need,
    gpus = gpus,
    share = share,
    open = open,
    passes = passes,
    borrows = borrows,
    is_in_turn = is_in_turn,
  })
  local ends = draft.now + (need["for"] or math.huge)
  draft:add_lease({ id = need.id, user = need.user, gpus = gpus, share = share, ends = ends } --[[@as any]])
  draft.started[need] = (draft.started[need] or 0) + 1
  draft.done[need] = draft.started[need] == need.copies or nil
end

---@param draft cudev.Draft
---@param need cudev.Need
---@param is_promised boolean?
---@return boolean is_cleared Whether leases yield to it.
local function clear_for(draft, need, is_promised)
  -- A wide need may count on free GPUs too, which another would take: so nobody else is cleared for meanwhile.
  if draft.widest_cleared > 0 and math.max(draft.widest_cleared, need.count) > 1 and not is_promised then
    return false
  end
  local slots = {}
  for _, uuid in ipairs(draft:gpus_of(need)) do
    local slot = draft.slots[uuid]
    local may_change = not (need.busy and need.busy[uuid] and not slot.leases[1])
    local access = may_change and access_to(draft, need, slot)
    local is_lending = tables.find(slot.leases, function(lease) return lease.is_lending end)
    slots[#slots + 1] = access and (access ~= "borrowed" or is_lending) and slot or nil
  end
  local cleared, victims = nil, NONE
  if #slots >= need.count then
    cleared, victims = yields.find(draft, need, slots)
  end
  if not cleared then
    return false
  end
  local own = { need = need, reason = { kind = "yielding" }, starts_by = draft.now }
  draft.waits[need.id], draft.done[need] = own, true
  draft.widest_cleared = math.max(draft.widest_cleared, need.count)
  for _, lease in ipairs(victims) do
    draft.yields[lease.id] = need
  end
  for _, slot in ipairs(cleared) do
    slot.kept_for, slot.free_at = own, draft.now + (need["for"] or math.huge)
    draft.taken[slot.uuid] = draft.taken[slot.uuid] or need
  end
  return true
end

---Starts one copy of it, or has leases yield to it, or lets all that are left wait.
---@param draft cudev.Draft
---@param need cudev.Need
---@param is_early boolean? If so, it does not wait, but has its turn again.
local function serve(draft, need, is_early)
  local is_new, is_allowed, open, free =
    not draft.started[need], not draft:needs_the_allowance(need), open_to(draft, need)
  if need.count == 0 then
    is_allowed = not need.why
      and ((draft.steps[need.user] or 0) < schedule.MOST_STEPS or draft.is_awaited[need] == true)
  end
  if is_allowed and #open >= need.count then
    start(draft, need, open)
  elseif not (is_allowed and draft.has_yielders and clear_for(draft, need, is_early)) then
    if is_early then
      return
    end
    waits.add(draft, need, free)
  end
  if is_new then
    draft.order[#draft.order + 1] = need
  end
end

---The need that a lease yields to gets that GPU, even if the yielding has changed the order.
---@param draft cudev.Draft
---@param world cudev.World
local function keep_promises(draft, world)
  local owed = {}
  for _, lease in ipairs(world.leases) do
    local function is_its(need) return (need.key or need.id) == lease.yields_to end
    local need = lease.yields_to and tables.find(world.waiting, is_its)
    for _, uuid in ipairs(need and lease.gpus or NONE) do
      local slot = draft.slots[uuid]
      if need and slot and (lease.is_leaving or slot:has_room(need)) then
        slot.promised_to, owed[#owed + 1] = need, need
      end
    end
  end
  for _, need in ipairs(owed) do
    if not (draft.done[need] or draft.started[need]) then
      serve(draft, need, true)
    end
  end
  for _, slot in pairs(owed[1] and draft.slots or NONE) do
    slot.promised_to = nil
  end
end

---@param world cudev.World
---@return cudev.Plan
function schedule.plan(world)
  local draft = Draft.new(world)
  drains.clear(world, draft.yields)
  keep_promises(draft, world)
  local awaited = tables.filter(world.waiting, function(need) return draft.is_awaited[need] end)
  for need in order.turns(world.waiting, draft.held, draft.started, draft.done) do
    -- Behind a need that waits for their holders, those that the holders wait for would never start.
    if awaited[1] and #need.gpus >= need.count and waits.is_for_waiters(draft, need) then
      local passing = tables.filter(awaited, function(other) return not waits.is_for_waiters(draft, other) end)
      for other in order.turns(passing, draft.held, draft.started, draft.done) do
        serve(draft, other)
      end
      awaited = {} -- the rest wait for those holders too
    end
    serve(draft, need)
  end
  return {
    order = draft.order,
    starts = draft.starts,
    waits = draft.waits,
    taken = draft.taken,
    firsts = draft.firsts,
    yields = draft.yields,
  }
end

return schedule
