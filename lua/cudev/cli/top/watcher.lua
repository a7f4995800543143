-- What `top` shows, read anew each round. While the driver does not answer, its last readings stand.

local Backoff = require("cudev.machine.backoff")
local Charts = require("cudev.cli.top.charts")
local failure = require("cudev.util.failure")
local replay = require("cudev.machine.replay")
local snapshot = require("cudev.machine.snapshot")
local status = require("cudev.pick.site_status")
local system = require("cudev.core").system
local tables = require("cudev.util.tables")

local NEEDS =
  { driver_version = true, utilization = true, temperature = true, power = true, processes = true, loads = true }
---Health is slow to read, and slow to change.
local HEALTH_SECONDS = 30
local MOST_JOBS = 100
---Keys wait while the job store is locked.
local STORE_SECONDS = 1

---@class cudev.Watcher
---@field driver cudev.Backoff
---@field charts cudev.Charts
---@field timeout number
---@field machine cudev.Snapshot
---@field health table<string, cudev.Gpu> By UUID: each GPU when its health was last read.
---@field health_at number
---@field store cudev.Store?
local Watcher = {}
Watcher.__index = Watcher

---@param every number
---@param timeout number
---@return cudev.Watcher
function Watcher.new(every, timeout)
  local self =
    { driver = Backoff.new(), charts = Charts.new(every), timeout = timeout, health = {}, health_at = -math.huge }
  self.machine = { format = 1, host = system.host_name(), gpus = {} }
  return setmetatable(self, Watcher)
end

---@param now number
function Watcher:read_machine(now)
  local has_health = now >= self.health_at + HEALTH_SECONDS
  local machine = self.driver:ask(snapshot.take, tables.merge(NEEDS, { ecc_errors = has_health }), self.timeout)
  if not machine then
    return
  elseif has_health then
    self.health_at = now
    snapshot.allow_reset(machine, self.timeout)
  end
  for _, gpu in ipairs(machine.gpus) do
    if has_health then
      self.health[gpu.uuid] = gpu
    end
    for field, group in pairs(snapshot.READINGS) do
      if group == "health" then
        gpu[field] = (self.health[gpu.uuid] or gpu)[field]
      end
    end
  end
  self.machine = machine
  self.charts:add(machine, now)
end

---@return table[] jobs The first of those that have not ended.
---@return integer count
function Watcher:read_jobs()
  if replay.recorded.leases and self.machine.host ~= system.host_name() then
    return {}, 0 -- it is another server's status
  end
  if self.store and not self.store:exists() then
    self.store:close()
    self.store = nil
  end
  self.store = self.store or require("cudev.jobs.open").existing(STORE_SECONDS)
  if not self.store then
    return {}, 0
  end
  require("cudev.jobs.settle").all(self.store)
  local rows, count = require("cudev.store.history").unfinished(self.store, MOST_JOBS)
  return require("cudev.jobs.listing").new(self.store):complete(rows), count
end

---@param now number By the steady clock.
---@return cudev.Scene
function Watcher:look(now)
  self:read_machine(now)
  local scene = { status = status(self.machine), charts = self.charts, jobs = {}, job_count = 0, hint = "" }
  local ok, jobs, count = pcall(self.read_jobs, self)
  if ok then
    scene.jobs, scene.job_count = jobs, count
  elseif not failure.is(jobs) then
    error(jobs, 0)
  else
    scene.alert = tostring(jobs)
  end
  if self.driver.problem then
    scene.alert = "these readings are old: " .. self.driver.problem.message
  end
  return scene
end

return Watcher
