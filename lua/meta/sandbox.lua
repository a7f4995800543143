---@meta _
-- The part of cudev.core that runs `where` expressions.

---@class cudev.Core
local core = {}

---Calls a function with a copy of some plain data, in a Lua state of its own.
---@param code string From string.dump.
---@param data table
---@param bytes integer How much it may allocate in all.
---@param seconds number How much processor time it may take.
---@return "done"|"error"|"time"|"memory" outcome
---@return any, any results Its first two, unless they are tables; or the error.
function core.run_sandboxed(code, data, bytes, seconds) end
