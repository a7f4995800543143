-- cudev: what GPUs are there, which one a job should get, and memory and reductions on it.
-- This file is the public face; docs/api.md describes it. Choosing is loaded on first use.

local core = require("cudev.core")
local devices = require("cudev.compute.devices")
local failure = require("cudev.util.failure")
local managers = require("cudev.compute.managers")
local replay = require("cudev.machine.replay")
local units = require("cudev.util.units")

local public = failure.public

---@class cudev
local cudev = {
  version = core.version,
  backend = core.backend,
  runtime_version = core.runtime_version,
  replay = public(replay.use),
  now = core.system.steady_clock,

  device = core.device,
  device_count = devices.count,
  devices = public(devices.list),
  properties = devices.properties,
  max_multiprocessor_device = core.max_multiprocessor_device,
  arch_traits = public(devices.arch_traits),
  interface = core.interface,
  has = core.has,
  pci = { parse = core.parse_pci },

  manager = managers.manager,
  collect = managers.collect,
  shutdown = managers.shutdown,

  where = core.where,
  minimum = core.minimum,
  maximum = core.maximum,
}

---@return integer version 0 where there is no driver.
function cudev.driver_version()
  if replay.machine then
    return replay.machine.cuda_driver_version or 0
  end
  return core.driver_version()
end

---@return string[]
function cudev.machines() return { table.unpack(require("cudev.machine").BUNDLED) } end

---@return string[]
function cudev.policies() return { table.unpack(require("cudev.pick.policy").BUILT_IN) } end

---@type fun(options: { timeout: number|string? }?): cudev.Snapshot?, string?, string?
cudev.snapshot = public(function(options)
  local timeout = require("cudev.util.options").read(options, { timeout = units.duration }).timeout
  return (require("cudev.machine.snapshot").take(nil, timeout))
end)

---@type fun(options: { timeout: number|string? }?): cudev.Status?, string?, string?
cudev.status = public(function(options)
  local timeout = require("cudev.util.options").read(options, { timeout = units.duration }).timeout
  local machine = require("cudev.machine.snapshot").take(nil, timeout)
  return require("cudev.pick.site_status")(machine, require("cudev.lease.ledger").read()) -- no warning could be given
end)

---@type fun(options: cudev.Options?): cudev.Choice?, string?, string?
cudev.pick = public(
  function(options)
    return require("cudev.pick").obtain("pick", require("cudev.pick.request").make("pick", options)).choice
  end
)

---@type fun(options: cudev.Options?): cudev.Lease?, string?, string?
cudev.acquire = public(function(options)
  local request = require("cudev.pick.request").make("acquire", options)
  return require("cudev.lease").of(require("cudev.pick").obtain("acquire", request))
end)

---@type fun(options: cudev.SubmitOptions): integer?, string?, string?
cudev.submit = public(function(options) return require("cudev.jobs").submit(options) end)

---@type fun(options: { since: number|string? }?): cudev.Job[]?, string?, string?
cudev.jobs = public(function(options) return require("cudev.jobs").list(options) end)

---@type fun(list: cudev.Stats[]): cudev.Stats
cudev.merge_stats = public(function(list) return require("cudev.compute.stats.merge").concatenated(list) end)

core.use_size_parser(units.size)
core.use_loader(public(function(...) return require("cudev.compute.tensors").load(...) end))
if not replay.settled and replay.from_environment() then
  local ok, message = cudev.replay(replay.from_environment())
  assert(ok, "CUDEV_MACHINE: " .. tostring(message))
end

return cudev
