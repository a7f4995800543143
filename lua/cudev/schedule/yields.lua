-- Which leases must yield to a need that has no room. docs/order.md gives the rules.

local order = require("cudev.schedule.order")
local shares = require("cudev.schedule.shares")
local tables = require("cudev.util.tables")

local yields = {}

---A job has run for so long before it yields to another user, unless it has borrowed.
yields.GRACE = 600

---@param need cudev.Need
---@param lease cudev.Tenure
---@return boolean goes_first Whether that lease's job would, among the needs of their one user.
local function is_own_earlier(need, lease)
  if need.user ~= lease.user then
    return false
  elseif need.rank ~= lease.rank or need.priority ~= lease.priority then
    return lease.rank > need.rank or (lease.rank == need.rank and lease.priority > need.priority)
  end
  return lease.position <= (need.queue and need.position or need.asked)
end

---@param need cudev.Need
---@param lease cudev.Tenure
---@return boolean has Whether it was let in while that need waited ahead of it.
function yields.has_borrowed_from(need, lease)
  if not (lease.preempt and lease.borrowed_at) then
    return false
  elseif need.is_waking then
    return true
  end
  return need.asked <= lease.borrowed_at and need.rank >= lease.rank and not is_own_earlier(need, lease)
end

---A borrower is there because the GPU would stand idle, and it would not if a job could pass by its limit.
---@param draft cudev.Draft
---@param need cudev.Need
---@param lease cudev.Tenure A borrower's.
---@param keeper cudev.Wait
---@return boolean
local function would_backfill(draft, need, lease, keeper)
  local function passes(seconds) return order.may_pass(keeper, seconds, draft.now) end
  return not need.resumes and passes(need["for"]) and not passes(lease.ends - draft.now)
end

---@param draft cudev.Draft
---@param need cudev.Need
---@param lease cudev.Tenure
---@param keeper cudev.Wait? The earlier need that keeps that GPU.
---@param given_up integer How many GPUs its user gives up already.
---@return boolean
local function must_yield(draft, need, lease, keeper, given_up)
  if lease.is_lending then
    return need.preempt ~= nil
  elseif not lease.preempt or ((lease.staying or 0) > shares.MOST_STAYING and not need.share) then
    return false
  elseif (not keeper or need.is_waking) and yields.has_borrowed_from(need, lease) then
    return true
  elseif need.rank < lease.rank then
    return false
  elseif lease.borrowed_at and lease.preempt == "pause" and keeper and would_backfill(draft, need, lease, keeper) then
    return true
  elseif need.user == lease.user then
    return need.priority > lease.priority
  elseif draft.now < lease.ran_since + yields.GRACE then
    return false
  elseif need.rank > lease.rank then
    return true
  end
  return lease.preempt == "pause" and (draft.held[need.user] or 0) + need.count <= draft.held[lease.user] - given_up - 1
end

---Lower is sooner asked: one that is leaving anyway, an idle one, a borrower; one that loses no work; the least urgent.
---@param lease cudev.Tenure
---@return number
local function cost_of(lease)
  if lease.is_leaving then
    return 0
  elseif lease.is_lending then
    return 1
  end
  return (lease.borrowed_at and 2 or 4) + (lease.preempt == "requeue" and 1 or 0)
end

---@param a cudev.Tenure
---@param b cudev.Tenure
---@return boolean
local function is_cheaper(a, b)
  if cost_of(a) ~= cost_of(b) then
    return cost_of(a) < cost_of(b)
  elseif a.rank ~= b.rank or a.priority ~= b.priority then
    return (a.rank or 0) < (b.rank or 0) or (a.rank == b.rank and (a.priority or 0) < (b.priority or 0))
  elseif a.ran_since ~= b.ran_since then
    return (a.ran_since or 0) > (b.ran_since or 0)
  end
  return a.id < b.id
end

---@param some cudev.Tenure[] By cost, as are the others.
---@param others cudev.Tenure[]
---@return boolean
local function are_cheaper(some, others)
  if #some ~= #others then
    return #some < #others
  end
  return is_cheaper(some[#some], others[#others])
end

---A choice of leases, in the making.
---@class cudev.Clearing
---@field gone table<cudev.Tenure, true>
---@field given_up table<any, integer> By user.
---@field pauses integer

---@param draft cudev.Draft
---@param need cudev.Need
---@param slot cudev.Slot
---@param clearing cudev.Clearing
---@return cudev.Tenure[]? leases The fewest more that give it room there.
local function in_the_way(draft, need, slot, clearing)
  local leases, victims, gone = tables.merge(slot.leases), {}, tables.merge(clearing.gone)
  local function has_room()
    return slot:has_room_beside(need, function(lease) return not gone[lease] end)
  end
  table.sort(leases, is_cheaper)
  for _, lease in ipairs(leases) do
    local is_its = lease.is_leaving and lease.yields_to == (need.key or need.id)
    local may_go = not (lease.is_leaving or gone[lease] or draft.yields[lease.id])
    local given_up = clearing.given_up[lease.user] or 0
    if (is_its or (may_go and must_yield(draft, need, lease, slot.kept_for, given_up))) and not has_room() then
      victims[#victims + 1], gone[lease] = lease, true
    end
  end
  if (slot.leases[1] and not next(gone) and not need.share) or not has_room() then
    return nil
  end
  return tables.filter(victims, function(lease) -- a later, larger one may have made it needless
    gone[lease] = nil
    gone[lease] = not has_room() or nil
    return gone[lease]
  end)
end

---@param draft cudev.Draft
---@param need cudev.Need
---@param slots cudev.Slot[] Those that it may have, once they have room.
---@param clearing cudev.Clearing
---@return integer? position Of the one that costs least.
---@return cudev.Tenure[] victims
local function cheapest(draft, need, slots, clearing)
  local best, its_victims = nil, {}
  for position, slot in ipairs(slots) do
    local victims = in_the_way(draft, need, slot, clearing)
    if victims and not victims[1] then
      return position, victims
    elseif victims and (not best or are_cheaper(victims, its_victims)) then
      best, its_victims = position, victims
    end
  end
  return best, its_victims
end

---Most needs fail this quick test.
---@param draft cudev.Draft
---@param need cudev.Need
---@param slots cudev.Slot[]
---@return boolean
local function might_any_yield(draft, need, slots)
  for _, slot in ipairs(slots) do
    for _, lease in ipairs(slot.leases) do
      if lease.is_leaving or must_yield(draft, need, lease, slot.kept_for, 0) then
        return true
      end
    end
  end
  return false
end

---None yields unless that lets the need start.
---@param draft cudev.Draft
---@param need cudev.Need
---@param slots cudev.Slot[] Those that it may have, once they have room. It is changed.
---@return cudev.Slot[]? cleared Where it will start.
---@return cudev.Tenure[] victims
function yields.find(draft, need, slots)
  if not might_any_yield(draft, need, slots) then
    return nil, {}
  end
  local clearing, cleared, all = { gone = {}, given_up = {}, pauses = 0 }, {}, {}
  while #cleared < need.count do
    local position, victims = cheapest(draft, need, slots, clearing)
    if not position then
      return nil, {}
    end
    table.insert(cleared, table.remove(slots, position))
    for _, lease in ipairs(victims) do
      all[#all + 1], clearing.gone[lease] = lease, true
      clearing.given_up[lease.user] = (clearing.given_up[lease.user] or 0) + #lease.gpus
      if lease.preempt == "pause" and not (lease.is_leaving or lease.borrowed_at) then
        clearing.pauses = clearing.pauses + 1
      end
    end
  end
  local holds = tables.set(tables.pluck(cleared, "uuid"))
  for uuid, slot in pairs(draft.slots) do
    if tables.find(slot.leases, function(lease) return lease.user == need.user and not clearing.gone[lease] end) then
      holds[uuid] = true
    end
  end
  if not all[1] or clearing.pauses > draft.pause_room or tables.count_keys(holds) > (need.max_held or math.huge) then
    return nil, {}
  end
  draft.pause_room = draft.pause_room - clearing.pauses
  return cleared, all
end

return yields
