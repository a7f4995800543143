-- What two requests have in common when one could start wherever the other could.

local tables = require("cudev.util.tables")

---The fields that have no bearing on which GPUs will do. A policy is known by its name.
local IGNORED = tables.set({ "note", "command", "timeout", "for", "is_reservation", "needs", "policy" })

---@param value any
---@return string
local function spell(value)
  if type(value) ~= "table" then
    return ("%q"):format(value)
  end
  local parts = {}
  for key, item in pairs(value) do
    if not IGNORED[key] and type(item) ~= "function" then
      parts[#parts + 1] = key .. "=" .. spell(item)
    end
  end
  table.sort(parts)
  return "{" .. table.concat(parts, ",") .. "}"
end

---@param request cudev.Request
---@return string? likeness nil where it is like no other: it has code of its caller's, or must watch the GPUs itself.
return function(request)
  local has_function = request.where and request.where.is_function
  if has_function or request.policy_name == "the policy" or request.idle_for then
    return nil
  end
  return spell(request)
end
