-- The status, with what the site's files say of its GPUs and leases. Where those are broken, it goes without.

local failure = require("cudev.util.failure")
local gpus = require("cudev.machine.gpus")
local ledger = require("cudev.lease.ledger")
local rules = require("cudev.pick.rules")
local status = require("cudev.lease.status")
local system = require("cudev.core").system
local tables = require("cudev.util.tables")

---Nobody watches the load of a lease that has no keeper, so that of this moment stands for the whole time.
---@param now cudev.Status
local function mark_idle(now)
  local wanted = tables.filter(now.leases, function(lease) return lease.wanted_since and not lease.state end)
  local site = wanted[1] and rules.read()
  for _, lease in ipairs(site and wanted or {}) do
    local limit, is_its = rules.max_idle(site, lease.user), tables.set(lease.gpus)
    local function is_in_use(gpu) return is_its[gpu.uuid] and not status.seems_idle(lease, gpu) end
    if limit and system.wall_clock() >= math.max(lease.since, lease.wanted_since) + limit then
      lease.over_max_idle = not tables.find(gpus.with_slices(now), is_in_use) or nil
    end
  end
end

---@param now cudev.Status
local function mark_excluded(now)
  local named = require("cudev.pick.config").site().exclude
  local set = named and require("cudev.pick.options").gpu_set(named)
  local function is_excluded(gpu) return require("cudev.pick.filters").is_listed(set, gpu) end
  now.excluded = require("cudev.machine.replay").recorded.excluded
  if set and not now.excluded then
    now.excluded = tables.pluck(tables.filter(gpus.with_slices(now), is_excluded), "uuid")
  end
end

---@param machine cudev.Snapshot It becomes the status.
---@param found cudev.Records?
---@return cudev.Status
return function(machine, found)
  local now = status.of(machine, found)
  for _, mark in ipairs({ mark_idle, mark_excluded }) do
    local _, problem = failure.catch(mark, now)
    if problem then
      ledger.warn(problem.message)
    end
  end
  return now
end
