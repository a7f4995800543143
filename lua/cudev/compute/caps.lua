-- The caps of this program's own leases, which limit its managers.

local core = require("cudev.core")

local caps = {}

---@type table<cudev.Lease, true>
local leases = setmetatable({}, { __mode = "k" })

---The limit that each manager had before it was capped; false for none.
---@type table<cudev.Manager, integer|false>
local own_limits = setmetatable({}, { __mode = "k" })

---@param uuid string
---@return integer? bytes Of all the caps on that GPU together.
local function cap_on(uuid)
  local bytes
  for lease in pairs(leases) do
    for _, gpu in ipairs(lease.gpus) do
      if gpu.uuid == uuid then
        bytes = (bytes or 0) + lease.share
      end
    end
  end
  return bytes
end

---@param manager cudev.Manager
local function update(manager)
  local bytes = cap_on(manager.device:uuid())
  if bytes then
    if own_limits[manager] == nil then
      own_limits[manager] = manager:usage().limit or false
    end
    manager:set_limit(math.min(bytes, own_limits[manager] or bytes))
  elseif own_limits[manager] ~= nil then
    manager:set_limit(own_limits[manager] or nil)
    own_limits[manager] = nil
  end
end

---@param manager cudev.Manager One that has just been opened, or asked for again.
function caps.apply(manager)
  if next(leases) and own_limits[manager] == nil then
    update(manager)
  end
end

---@param lease cudev.Lease
---@param is_held true?
function caps.set(lease, is_held)
  if leases[lease] ~= is_held then
    leases[lease] = is_held
    for _, manager in ipairs(core.open_managers()) do
      update(manager)
    end
  end
end

return caps
