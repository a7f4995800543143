-- Why a request waits, as a sentence.

local tables = require("cudev.util.tables")

local reasons = {}

---@param need cudev.Need
---@param world cudev.World
---@param name_of fun(user: any): string
---@return string? users Those who hold its GPUs.
local function holders_of(need, world, name_of)
  local usable, names = tables.set(need.gpus), {}
  for _, lease in ipairs(world.leases) do
    if tables.find(lease.gpus, function(uuid) return usable[uuid] end) then
      names[name_of(lease.user)] = true
    end
  end
  return next(names) and table.concat(tables.keys(names), ", ")
end

---@param wait cudev.Wait? nil for one that the plan starts.
---@param world cudev.World
---@param name_of fun(user: any): string
---@return string
function reasons.sentence(wait, world, name_of)
  if not wait then
    return "next to start"
  end
  local need, reason = wait.need, wait.reason
  if reason.kind == "unfit" then
    return need.why or "the GPUs that fit are busy with no lease"
  elseif reason.kind == "yielding" then
    return "a job in its way is yielding"
  elseif reason.kind == "drained" then
    return "the GPUs that fit are drained, or will be before it would end"
  elseif reason.kind == "steps" then
    return ("jobs with no GPU run %d at a time"):format(require("cudev.schedule").MOST_STEPS)
  elseif reason.kind == "reserved" then
    return "the GPUs that fit are reserved for longer than it waits"
  elseif reason.kind == "max_held" then
    return ("at its max_held of %d"):format(need.max_held)
  elseif reason.kind == "allowance" then
    return ("an earlier request goes first, under its max_held of %d"):format(need.max_held)
  elseif reason.kind == "kept" and not reason.ahead then
    return "the free ones are promised to another, or only lent"
  elseif reason.kind == "kept" then
    return ("kept for %s, who is ahead"):format(name_of(reason.ahead.user))
  end
  local users = holders_of(need, world, name_of)
  if not users then
    return "others are ahead of it"
  elseif reason.free > 0 then
    return ("%d free, and the rest held by %s"):format(reason.free, users)
  end
  return "all that fit are held by " .. users
end

return reasons
