---@meta _
-- The part of cudev.core that runs `where` expressions.

---@class cudev.Core
local core = {}

---As pcall, where the function may allocate so many bytes in all.
---@param bytes integer
---@param body function
---@param ... any
---@return boolean ok
---@return any ...
function core.pcall_within(bytes, body, ...) end
