-- A need that cannot start: why, which GPUs it keeps, and by when it will have them.

local tables = require("cudev.util.tables")
local yields = require("cudev.schedule.yields")

local waits = {}

local KEEPS_NO_PLACE = tables.set({ "unfit", "reserved", "drained", "steps" })

---@param draft cudev.Draft
---@param need cudev.Need
---@param stays fun(lease: cudev.Tenure): any
---@return string[] uuids Where it would have room if only those leases were left.
local function usable_beside(draft, need, stays)
  return tables.filter(draft:gpus_of(need), function(uuid) return draft.slots[uuid]:has_room_beside(need, stays) end)
end

---@param draft cudev.Draft
---@param need cudev.Need
---@return string[] uuids Those of its GPUs that no reservation keeps from it for as long as it waits.
local function worth_waiting_for(draft, need)
  if not (need.wait and draft.has_reservations) then
    return draft:gpus_of(need)
  end
  return usable_beside(
    draft,
    need,
    function(lease) return lease.is_reservation and lease.ends > need.asked + need.wait end
  )
end

---@param draft cudev.Draft
---@param need cudev.Need
---@return boolean is_stuck Whether it cannot start until a holder that is waiting has let go.
function waits.is_for_waiters(draft, need)
  local function is_awaiting(lease) return draft.awaiting[lease.id] end
  if need.max_held then
    local function is_own(lease) return lease.user == need.user and is_awaiting(lease) end
    local stays = tables.filter(
      tables.keys(draft.slots),
      function(uuid) return tables.find(draft.slots[uuid].leases, is_own) end
    )
    if #stays + need.count > need.max_held then
      return true
    end
  end
  return #usable_beside(draft, need, is_awaiting) < need.count
end

---@param draft cudev.Draft
---@param wait cudev.Wait
---@param uuids string[] Enough for it.
local function keep(draft, wait, uuids)
  local need, room_at = wait.need, {}
  local slots = tables.map(uuids, function(uuid) return draft.slots[uuid] end)
  for _, slot in ipairs(slots) do
    room_at[slot] = slot:room_at(need, draft.now, yields.has_borrowed_from)
  end
  table.sort(slots, function(a, b)
    if room_at[a] ~= room_at[b] then
      return room_at[a] < room_at[b]
    end
    return a.uuid < b.uuid
  end)
  wait.starts_by = room_at[slots[need.count]]
  for position, slot in ipairs(slots) do
    if not slot.kept_for then
      slot.kept_for, slot.free_at, draft.taken[slot.uuid] = wait, wait.starts_by, draft.taken[slot.uuid] or need
      if position <= need.count then
        slot.free_at = wait.starts_by + (need["for"] or math.huge)
      end
    end
  end
end

---@param draft cudev.Draft
---@param need cudev.Need
---@param free integer
---@return cudev.Reason
---@return string[]? uuids Those that it keeps, if nobody does yet.
local function obstacle_to(draft, need, free)
  if #need.gpus < need.count or need.why then
    return { kind = "unfit" }
  elseif need.count == 0 then
    return { kind = "steps" }
  elseif #draft:gpus_of(need) < need.count then
    return { kind = "drained" }
  end
  local uuids = worth_waiting_for(draft, need)
  if #uuids < need.count then
    return { kind = "reserved" }
  elseif (draft.held[need.user] or 0) + need.count > (need.max_held or math.maxinteger) then
    return { kind = "max_held" }
  end
  local earlier = draft:needs_the_allowance(need)
  if earlier then
    return { kind = "allowance", ahead = earlier }
  end
  local reason, has_unkept = { kind = "held", free = free }, false
  if free >= need.count then
    reason.kind = "kept"
  end
  for _, uuid in ipairs(uuids) do
    local kept_for = draft.slots[uuid].kept_for
    if kept_for then
      reason.ahead = reason.ahead or kept_for.need
    else
      has_unkept = true
    end
  end
  if has_unkept then
    return reason, uuids
  end
  return reason
end

---@param draft cudev.Draft
---@param need cudev.Need
---@param free integer
function waits.add(draft, need, free)
  local reason, uuids = obstacle_to(draft, need, free)
  local own = { need = need, reason = reason, starts_by = math.huge }
  draft.waits[need.id], draft.done[need] = own, true
  if KEEPS_NO_PLACE[reason.kind] then
    return
  elseif uuids then
    keep(draft, own, uuids)
  end
  if need.queue then
    draft.waiting_queues[need.queue] = true
  end
  if need.max_held then
    local limited = tables.group(draft.limited, need.user)
    if need.count > (limited[need.max_held] or { count = 0 }).count then
      limited[need.max_held] = need
    end
  end
  if reason.kind ~= "max_held" and reason.kind ~= "allowance" then
    draft.firsts[need.user] = draft.firsts[need.user] or need
  end
end

return waits
