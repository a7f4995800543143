-- When to ask a driver that has failed again. A call that hangs keeps its thread for good, so those get ever rarer.

local failure = require("cudev.util.failure")
local system = require("cudev.core").system

local FIRST_PAUSE, LONGEST_PAUSE = 2, 300

---@class cudev.Backoff
---@field problem cudev.Failure? The last, unless the driver has answered since.
---@field pause number
---@field asks_at number
local Backoff = {}
Backoff.__index = Backoff

---@return cudev.Backoff
function Backoff.new() return setmetatable({ pause = FIRST_PAUSE, asks_at = 0 }, Backoff) end

---@param ask function
---@param ... any
---@return any answer nil if it failed, or it is too soon to ask.
function Backoff:ask(ask, ...)
  if system.steady_clock() < self.asks_at then
    return nil
  end
  local ok, result = pcall(ask, ...)
  if ok then
    self.problem, self.pause = nil, FIRST_PAUSE
    return result
  elseif not failure.is(result) then
    error(result, 0)
  end
  self.problem, self.asks_at = result, system.steady_clock() + self.pause
  if result.unanswered then
    self.pause = math.min(2 * self.pause, LONGEST_PAUSE)
  end
end

return Backoff
