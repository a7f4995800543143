-- What every keeper does while its job runs: it puts back the record that a logout deletes, samples the job's use,
-- and ends the job at its limits. run_keeper.lua and job_keeper.lua are the programs around it.

local Backoff = require("cudev.machine.backoff")
local Members = require("cudev.jobs.members")
local Usage = require("cudev.jobs.usage")
local ledger = require("cudev.lease.ledger")
local processes = require("cudev.util.processes")
local records = require("cudev.lease.records")
local system = require("cudev.core").system
local tables = require("cudev.util.tables")
local units = require("cudev.util.units")

local SIGNALS = processes.SIGNALS

---Seconds between two rounds; and the same while the job is being ended.
local TICK, QUICK_TICK = 0.5, 0.05
---A load costs several times as much to read as the rest of a sample.
local SAMPLES_FOR_A_LOAD = 3
local DRIVER_TIMEOUT = 5
local OVER_CAP, OVER_CAP_SECONDS = 1.05, 10
local MOST_SECONDS_UNSAVED = 30

---@class cudev.Keeper
---@field brief cudev.Brief
---@field record cudev.Record
---@field members cudev.Members
---@field usage cudev.Usage
---@field driver cudev.Backoff
---@field errors integer|file* The job's standard error.
---@field signals integer
---@field save (fun())? Writes the use so far.
---@field reap (fun())? Collects its own children that have ended.
---@field account cudev.CapAccount?
---@field copy cudev.LedgerFile? Of the record, if that has been put back.
---@field idle_note { since: number, file: cudev.LedgerFile }?
---@field samples integer
---@field samples_at number By the steady clock, as are the next three.
---@field saves_at number
---@field over_cap_since number?
---@field kills_at number?
---@field reason string? Why it has ended the job.
---@field is_cancelled boolean?
local Keeper = {}
Keeper.__index = Keeper

---@param brief cudev.Brief
---@param errors integer|file*
---@return cudev.Keeper
function Keeper.new(brief, errors)
  local now = system.steady_clock()
  ledger.use(brief.folders)
  local self = setmetatable({ brief = brief, record = brief.record, errors = errors, samples = 0 }, Keeper)
  self.members, self.usage, self.driver = Members.of(brief.record), Usage.new(brief), Backoff.new()
  self.samples_at, self.saves_at = now + TICK, now + TICK
  self.signals = assert(system.catch_signals(SIGNALS.USR1, SIGNALS.CHLD))
  if brief.account then
    self.account = require("cudev.lease.cap").open(brief.account)
  end
  return self
end

---@param reason string
function Keeper:end_job(reason)
  if not self.reason then
    self.reason, self.kills_at = reason, system.steady_clock() + Members.GRACE
    system.write_if_ready(self.errors, ("cudev: ending this job: %s\n"):format(reason))
    self.members:terminate()
  end
end

---@return boolean is_held Whether some process has one of the lease's first descriptors.
function Keeper:look_after_record()
  local name, durable = self.record.file, self.brief.folders[2]
  local record, original = ledger.find(name), durable and ledger.find(name, durable)
  if original and not record then
    if self.copy then
      self.copy:leave()
    end
    self.copy = ledger.restore(original)
  end
  if self.copy then
    return original ~= nil
  end
  return (record or original) ~= nil
end

---Everyone can read the ledger, so that is where a lease is shown to be idle.
function Keeper:publish_idleness()
  local since, note = self.usage.idle_since, self.idle_note
  if note and note.since == since and note.file:touch() then
    return
  elseif note then
    note.file:withdraw()
  end
  self.idle_note = nil
  if since then
    local record = tables.merge(records.new("claim", {}), { idle = self.record.id, since = math.floor(since * 1e6) })
    local entry = ledger.publish(record)
    self.idle_note = entry and { since = since, file = entry.files[1] }
  end
end

---@param samples cudev.Sample[]
function Keeper:mind_cap(samples)
  local most, now = 0, system.steady_clock()
  for _, sample in ipairs(samples) do
    most = math.max(most, Usage.of_processes(sample.gpu, sample.own, "memory") or 0)
  end
  if most <= OVER_CAP * self.record.share then
    self.over_cap_since = nil
  elseif not self.over_cap_since then
    self.over_cap_since = now
  elseif now - self.over_cap_since >= OVER_CAP_SECONDS then
    local held, cap = units.format_size(most), units.format_size(self.record.share)
    self:end_job(("it has escaped its cap of %s, and holds %s"):format(cap, held))
  end
end

function Keeper:sample()
  local has_loads, is_leased = self.samples % SAMPLES_FOR_A_LOAD == 0, tables.set(self.record.gpus)
  local needs = { processes = true, power = true }
  if self.record.share then
    needs.loads = has_loads
  else
    needs.utilization = has_loads
  end
  local function read()
    local parts = {}
    for _, index in ipairs(self.brief.indexes) do
      parts = tables.joined(parts, require("cudev.machine.snapshot").take_one(index, needs, DRIVER_TIMEOUT))
    end
    return tables.filter(parts, function(gpu) return is_leased[gpu.uuid] end)
  end
  local parts, counted = nil, {}
  if self.account then
    parts, counted = self.account:correct(read), self.account:counted()
  end
  local samples = tables.map(parts or read(), function(gpu)
    local own = tables.filter(gpu.processes or {}, function(process) return self.members:has(process) end)
    return { gpu = gpu, own = own, counted = counted[gpu.uuid] }
  end)
  self.samples = self.samples + 1
  self.usage:add(samples, has_loads, system.wall_clock())
  if self.account then
    self:mind_cap(samples)
  end
end

---@return number seconds Until the job's time limit.
function Keeper:time_left() return (self.record.deadline or math.huge) / 1e6 - system.wall_clock() end

---Nothing that fails here may stop the keeper, since that would free a lease or lift a limit.
function Keeper:tick()
  local now = system.steady_clock()
  pcall(self.look_after_record, self)
  if self:time_left() <= 0 then
    local limit = units.format_exact_duration((self.record.deadline - self.record.since) / 1e6)
    self:end_job(("it has reached its time limit of %s"):format(limit))
  end
  if self.kills_at and now >= self.kills_at then
    self.members:kill()
  end
  if now >= self.samples_at then
    self.samples_at = now + math.max(#self.brief.indexes / 2, 1) - TICK / 10
    self.members:track()
    if self.brief.indexes[1] then
      pcall(self.driver.ask, self.driver, self.sample, self)
      if self.driver.problem then
        self.usage.idle_since, self.over_cap_since = nil, nil
      end
      pcall(self.publish_idleness, self)
    end
  end
  if self.save and now >= self.saves_at then
    self.saves_at = now + math.min(system.wall_clock() - self.record.since / 1e6, MOST_SECONDS_UNSAVED)
    pcall(self.save)
  end
end

---Does one round of its work, or less if a child of its own ends or that descriptor becomes readable.
---@param seconds number?
---@param descriptor integer?
---@return boolean is_readable
function Keeper:wait(seconds, descriptor)
  seconds = math.min(seconds or TICK, math.max(self:time_left(), QUICK_TICK))
  if self.kills_at then
    seconds = math.min(seconds, QUICK_TICK)
  end
  local is_readable, has_signals = system.await_readable(seconds, descriptor or -1, self.signals)
  if has_signals and processes.take_signals(self.signals)[SIGNALS.USR1] then
    self.is_cancelled = true
    self:end_job("it was cancelled")
  end
  if self.reap then
    self.reap()
  end
  if not is_readable then
    self:tick()
  end
  return is_readable
end

---After the job's first process has ended. Its others may hold the lease for longer.
---@param let_go fun() Closes this process's descriptors of the lease.
function Keeper:await_end_of_lease(let_go)
  while self.reason and self.members:are_any_left() do
    self:wait()
  end
  let_go()
  local pause = QUICK_TICK / 8
  while self:look_after_record() or (self.reason and self.members:are_any_left()) do -- reading removes a dead record
    self:wait(pause)
    pause = math.min(2 * pause, TICK)
  end
  for _, file in pairs({ self.copy, self.idle_note and self.idle_note.file }) do
    file:withdraw()
  end
  self.save, self.brief.indexes, self.usage.ended = nil, {}, system.wall_clock()
end

---A process that has closed the lease's descriptors outlasts the lease, but not its limits.
function Keeper:outlast_limits()
  while (self.record.deadline or self.account) and self.members:are_any_left() do
    self:wait()
  end
  if self.account then
    os.remove(self.brief.account)
  end
end

return Keeper
