-- Inside cudev a failure is raised as a table. The public functions and the command line catch it at their edge.

local core = require("cudev.core")

local failure = {}

---@class cudev.Failure
---@field code string One of the public codes, or USAGE for a caller's mistake.
---@field message string One line.
---@field details string[]? More lines, such as each GPU's verdict.
---@field unanswered boolean? A TIMEOUT that is the driver's, not a wait's.
---@field is_of_settings boolean? A file of configuration or rules is at fault, and so every request fails alike.
---@field is_for_want_of_room boolean? The disk is full.
local Failure = {}

---@return string
function Failure:__tostring() return table.concat({ self.message, table.unpack(self.details or {}) }, "\n  ") end

---@param fields cudev.Failure
function failure.throw(fields) error(setmetatable(fields, Failure)) end

---@param code string
---@param format string
---@param ... any
function failure.raise(code, format, ...) failure.throw({ code = code, message = format:format(...) }) end

---@param value any
---@param code string? Given, only a failure with that code counts.
---@return boolean
function failure.is(value, code) return getmetatable(value) == Failure and (not code or value.code == code) end

---Ctrl-C reaches Lua code as an error, which must not be taken for that code's own.
---@param value any
---@return boolean
function failure.is_interrupt(value) return type(value) == "string" and value:find("interrupted!$") ~= nil end

---Raises again an error that was caught but is not the called code's own: Ctrl-C, or Lua running out of memory.
---@param value any
function failure.pass_on_fatal(value)
  if failure.is_interrupt(value) or value == "not enough memory" then
    error(value, 0)
  end
end

---Like assert, for the `nil, message, CODE` of a function written in C.
---@generic T
---@param value T?
---@param message string?
---@param code string|integer? An errno, as from io.open, is IO.
---@return T
function failure.check(value, message, code)
  if value == nil then
    if type(code) ~= "string" then
      code = "IO"
    end
    failure.throw({ code = code, message = message or "", unanswered = code == "TIMEOUT" })
  end
  return value
end

---Like pcall, for failures alone. Any other error goes on.
---@generic T
---@param work fun(...): T
---@param ... any
---@return T? result
---@return cudev.Failure? problem
function failure.catch(work, ...)
  local ok, result = pcall(work, ...)
  if ok then
    return result
  elseif not failure.is(result) then
    error(result, 0)
  end
  return nil, result --[[@as any]]
end

---Runs a user's code, and turns an error in it into BAD_INPUT.
---@param what string
---@param code function
---@param ... any
---@return any, any
function failure.blame(what, code, ...)
  local ok, result, second = pcall(code, ...)
  if ok then
    return result, second
  end
  failure.pass_on_fatal(result)
  failure.raise("BAD_INPUT", "%s failed: %s", what, tostring(result))
end

---@param body function
---@param ... any
---@return boolean ok
---@return any result
local function pcall_as_guest(body, ...)
  local _ <close> = core.enter_as_guest()
  return pcall(body, ...)
end

---Gives a function the public convention: a caller's mistake raises, and other failures are returned.
---@generic F: function
---@param body F
---@return F
function failure.public(body)
  return function(...)
    local ok, result = pcall_as_guest(body, ...)
    if ok then
      return result
    elseif not failure.is(result) then
      error(result, 0)
    elseif result.code == "USAGE" then
      error(result.message, 2)
    end
    return nil, tostring(result), result.code
  end
end

return failure
