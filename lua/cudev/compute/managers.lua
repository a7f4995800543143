-- This Lua state's managers, and keeping those that a pick opens from getting in anyone's way.

local core = require("cudev.core")
local tables = require("cudev.util.tables")

local managers = {}

---While a policy runs: the UUIDs of the GPUs that are leased to others.
---@type table<string, any>?
local off_limits

---@param which any Anything that cudev.device takes, or nil.
---@return cudev.Manager? manager
---@return string? message
---@return string? code
function managers.manager(which)
  if off_limits then
    local device, message, code = (which == nil and core.max_multiprocessor_device or core.device)(which)
    if not device then
      return nil, message, code
    elseif off_limits[device:uuid()] then
      return nil, tostring(device) .. " is leased to another job", "NO_DEVICE"
    end
  end
  return core.manager(which)
end

---@return integer bytes
function managers.collect()
  local bytes = 0
  for _, manager in ipairs(core.open_managers()) do
    bytes = bytes + manager:collect()
  end
  return bytes
end

function managers.shutdown()
  for _, manager in ipairs(core.open_managers()) do
    manager:close()
  end
end

---Until the result is closed, no manager opens on those GPUs; then the managers opened meanwhile are closed.
---@param leased table<string, any>
---@return table guard
function managers.visit(leased)
  local kept, outer = tables.set(core.open_managers()), off_limits
  local guard = setmetatable({}, {
    __close = function()
      off_limits = outer
      core.close_managers(kept)
    end,
  })
  off_limits = leased
  return guard
end

return managers
