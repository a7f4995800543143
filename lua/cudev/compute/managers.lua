-- This Lua state's managers, and keeping those that a pick opens from getting in anyone's way.

local caps = require("cudev.compute.caps")
local core = require("cudev.core")
local failure = require("cudev.util.failure")

local managers = {}

---A pick's or a check's time with the GPUs. Its policy may yield, so several can be under way, with the program
---running in between.
---@class cudev.Visit
---@field thread thread
---@field number integer Higher for a later one.
---@field leased table<string, any> By UUID: the GPUs that are leased to others.
---@field borrowed table<cudev.Device, cudev.Manager|false> Those that the program has not asked for itself.
local Visit = {}

---@type table<cudev.Visit, true>
local visits = setmetatable({}, { __mode = "k" })
local visits_begun = 0

---@return cudev.Visit? innermost Of those that the running code is part of.
local function current_visit()
  local innermost
  for visit in pairs(visits) do
    local status = coroutine.status(visit.thread)
    if (status == "running" or status == "normal") and (not innermost or visit.number > innermost.number) then
      innermost = visit
    end
  end
  return innermost
end

---@param manager cudev.Manager
---@return boolean
local function is_borrowed(manager)
  for visit in pairs(visits) do
    if visit.borrowed[manager.device] == manager then
      return true
    end
  end
  return false
end

---This allocates nothing, so it can clear up after Lua has run out of memory.
function Visit:__close()
  visits[self] = nil
  for device, manager in pairs(self.borrowed) do
    self.borrowed[device] = nil
    if manager and not is_borrowed(manager) then
      manager:close()
    end
  end
end

-- For a coroutine that is never resumed.
Visit.__gc = Visit.__close

---@param visit cudev.Visit
---@param device cudev.Device
---@return cudev.Manager?, string?, string?
local function borrow(visit, device)
  if visit.leased[device:uuid()] then
    return nil, tostring(device) .. " is leased to another job", "NO_DEVICE"
  end
  for _, manager in ipairs(core.open_managers()) do
    if manager.device == device and not is_borrowed(manager) then
      return manager
    end
  end
  visit.borrowed[device] = false -- makes room, so that nothing can fail between opening it and noting it
  local manager, message, code = core.manager(device)
  if not manager then
    return nil, message, code
  end
  visit.borrowed[device] = manager
  return manager
end

---@param which any Anything that cudev.device takes; nil is the largest.
---@param ... any Refused, as by cudev.device.
---@return cudev.Manager? manager
---@return string? message
---@return string? code
function managers.manager(which, ...)
  local find = core.device
  if which == nil then
    find = core.max_multiprocessor_device
  end
  local ok, device, message, code = pcall(find, which, ...)
  if not ok then
    failure.pass_on_fatal(device)
    error((tostring(device):gsub(" to '.-'", " to 'manager'", 1)), 2)
  elseif not device then
    return nil, message, code
  end

  local current = current_visit()
  if current then
    return borrow(current, device)
  end
  for visit in pairs(visits) do
    visit.borrowed[device] = nil
  end
  local manager, problem, its_code = core.manager(device)
  if not manager then
    return nil, problem, its_code
  end
  caps.apply(manager)
  return manager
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

---Until the result is closed, the calling coroutine opens no manager on those GPUs. Then the managers that it opened
---are closed, unless the program has asked for them meanwhile or another visit still uses them.
---@param leased table<string, any>
---@return table guard
function managers.visit(leased)
  visits_begun = visits_begun + 1
  local visit = { thread = coroutine.running(), number = visits_begun, leased = leased, borrowed = {} }
  visits[setmetatable(visit, Visit)] = true
  return visit
end

return managers
