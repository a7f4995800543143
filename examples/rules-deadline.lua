-- Rules for /etc/cudev/rules.lua: a request whose --note says "deadline" goes before all others, and its user may hold
-- more GPUs. In return it must end within a day. Everyone sees the note in `cudev list`.

---@param request table
---@return boolean
local function is_for_deadline(request) return (request.note or ""):find("deadline", 1, true) ~= nil end

return {
  priority = function(request) return is_for_deadline(request) and 1 or 0 end,
  max_held = function(_, request) return is_for_deadline(request) and 8 or 4 end,
  admit = function(request)
    return not is_for_deadline(request) or (request["for"] or math.huge) <= 86400, "a deadline needs --for 24h or less"
  end,
}
