-- Rules for /etc/cudev/rules.lua: who has used the least in the last week goes first. Users within the same 50
-- GPU-hours are equal, so among them the usual order holds.

local STEP = 50

return {
  priority = function(_, _, usage) return -(usage.gpu_hours // STEP) end,
}
