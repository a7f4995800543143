-- A shell may outlive its lease, and keep the variables that confined it. CUDEV_BEFORE says what those replaced:
--   the inode of the ledger's folder; the GPUs that were given; and the earlier CUDEV_LEASE, CUDA_VISIBLE_DEVICES,
--   CUDA_DEVICE_ORDER and CUDEV_BEFORE, each after "=" if it was set. Semicolons are between them.

local ledger = require("cudev.lease.ledger")
local system = require("cudev.core").system
local tables = require("cudev.util.tables")

local outlived = {}

local REPLACED = { "CUDEV_LEASE", "CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "CUDEV_BEFORE" }

---@return string? inode It tells this ledger from one that merely has its path, as in a container.
local function ledger_inode()
  local main, durable = ledger.folders()
  local inode = main and (durable and system.inode_of(durable) or system.inode_of(main))
  return inode and tostring(inode)
end

---@param given string The new CUDA_VISIBLE_DEVICES.
---@return string value For CUDEV_BEFORE.
function outlived.before(given)
  local earlier = tables.map(REPLACED, function(name)
    local value = os.getenv(name)
    if value and name ~= "CUDEV_BEFORE" then
      value = value:gsub(";", "?")
    end
    return value and "=" .. value or ""
  end)
  return ("%s;%s;%s"):format(ledger_inode(), given, table.concat(earlier, ";"))
end

---@param variables table<string, string> Is changed.
---@param live table<string, true>
---@return boolean had_ended
local function leave_one(variables, live)
  local inode, given, rest = (variables.CUDEV_BEFORE or ""):match("^([^;]*);([^;]*);(.*)$")
  if (variables.CUDEV_LEASE or "") == "" or live[variables.CUDEV_LEASE] then
    return false
  elseif not ledger_inode() or (inode or ledger_inode()) ~= ledger_inode() then
    return false -- it may be alive where this process cannot see it
  end
  local earlier = { (rest or ";;;"):match("^([^;]*);([^;]*);([^;]*);(.*)$") }
  local is_set_by_hand = given and given ~= variables.CUDA_VISIBLE_DEVICES
  for position, name in ipairs(REPLACED) do
    if not (is_set_by_hand and name:find("^CUDA")) then
      variables[name] = (earlier[position] or ""):match("^=(.*)")
    end
  end
  return true
end

---@param variables table<string, string>
---@return table<string, string> clean As they would be with no trace of the leases that have ended.
function outlived.without(variables)
  local found, was_read = ledger.read_if_possible()
  local clean, live, had_ended = tables.merge(variables), tables.set(tables.pluck(found, "id")), false
  while was_read and leave_one(clean, live) do
    had_ended = true
  end
  if had_ended and not clean.CUDEV_LEASE then
    clean.CUDEV_JOB = nil
  end
  if had_ended and clean.CUDEV_CAP then
    return require("cudev.lease.cap").without_ended(clean)
  end
  return clean
end

return outlived
