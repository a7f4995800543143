-- Who goes first. docs/order.md gives the rules.

local tables = require("cudev.util.tables")

local order = {}

---The longest job that may pass a waiter whose start is unknown.
order.SHORT = 3600

---A waiter's start is unknown only while a job with no limit is in its way. A short job that passes it then has a
---limit, so once the others have gone its start is known, and at most that far off.
---@param waiter cudev.Wait
---@param seconds number? A later need's time limit.
---@param now number
---@return boolean
function order.may_pass(waiter, seconds, now)
  if not seconds then
    return false
  elseif waiter.starts_by == math.huge then
    return seconds <= order.SHORT
  end
  return now + seconds <= waiter.starts_by
end

---Among the needs of one user.
---@param a cudev.Need
---@param b cudev.Need
---@return boolean
function order.own(a, b)
  if a.is_waking ~= b.is_waking then
    return a.is_waking == true
  elseif a.rank ~= b.rank then
    return a.rank > b.rank
  elseif a.priority ~= b.priority then
    return a.priority > b.priority
  elseif a.since ~= b.since then
    return a.since < b.since
  elseif a.position ~= b.position then
    return a.position < b.position
  end
  return a.id < b.id
end

---Between the next needs of two users.
---@param a cudev.Need
---@param b cudev.Need
---@param held table<any, integer>
---@param started table<cudev.Need, integer>
---@return boolean
function order.between(a, b, held, started)
  if a.is_waking ~= b.is_waking then
    return a.is_waking == true
  elseif a.rank ~= b.rank then
    return a.rank > b.rank
  end
  local is_urgent, other_is_urgent = a.is_urgent and not started[a], b.is_urgent and not started[b]
  local holds, other_holds = held[a.user] or 0, held[b.user] or 0
  if (is_urgent or false) ~= (other_is_urgent or false) then
    return is_urgent == true
  elseif not is_urgent and holds ~= other_holds then
    return holds < other_holds
  elseif a.since ~= b.since then
    return a.since < b.since
  end
  return a.id < b.id
end

---Gives the need whose turn it is, again and again until it is among `done`. The caller keeps the three tables current.
---@param waiting cudev.Need[]
---@param held table<any, integer> How many GPUs each user holds.
---@param started table<cudev.Need, integer> How many copies of each have started.
---@param done table<cudev.Need, true>
---@return fun(): cudev.Need?
function order.turns(waiting, held, started, done)
  local by_user, lines = {}, {}
  for _, need in ipairs(waiting) do
    table.insert(tables.group(by_user, need.user), need)
  end
  for _, needs in pairs(by_user) do
    table.sort(needs, order.own)
    table.insert(lines, { needs = needs, at = 1 })
  end
  return function()
    local first
    for _, line in ipairs(lines) do
      while done[line.needs[line.at]] do
        line.at = line.at + 1
      end
      local need = line.needs[line.at]
      if need and (not first or order.between(need, first, held, started)) then
        first = need
      end
    end
    return first
  end
end

return order
