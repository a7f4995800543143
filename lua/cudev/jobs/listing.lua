-- The jobs of a store as their owner is shown them. Why each waits, and by when it should start, come from the plan.

local Holdings = require("cudev.lease.holdings")
local dispatch = require("cudev.jobs.dispatch")
local ledger = require("cudev.lease.ledger")
local system = require("cudev.core").system
local tables = require("cudev.util.tables")
local waiting = require("cudev.store.waiting")

---Times are in seconds since 1970. What is unknown is nil.
---@class cudev.Job
---@field id integer
---@field state "queued"|"held"|"running"|"paused"|"asleep"|"done"|"failed"|"cancelled"|"lost"|"ended"
---@field command string[]
---@field note string?
---@field cwd string?
---@field request table? Its options.
---@field gpus string[]? UUIDs.
---@field pid integer? Its command's, while it runs.
---@field submitted integer
---@field starts_by integer?
---@field started integer?
---@field ended integer?
---@field exit integer?
---@field signal integer?
---@field tries integer
---@field preemptions integer? How often it was paused, or ended to be queued again.
---@field log string?
---@field reason string? Why it waits, or what ended it.
---@field peak_memory integer? Bytes, on its fullest GPU.
---@field mean_utilization number? Percent.
---@field energy number? Joules.

---What one ledger's plan says of this store's jobs.
---@class cudev.Outlook
---@field world cudev.World
---@field plan cudev.Plan
---@field times table<string, number[]>
---@field needs table<string, cudev.Need[]> By line, in order.

---@class cudev.Listing
---@field store cudev.Store
---@field outlooks table<string, cudev.Outlook|string> By context; text where there is only one reason for all.
---@field unmet table<integer, table> By submission.
---@field times table<cudev.Need, table<integer, number>> By job.
local Listing = {}
Listing.__index = Listing

Listing.FIELDS = tables.split(
  "id,state,command,note,cwd,request,gpus,pid,submitted,starts_by,started,ended,exit,signal,tries,"
    .. "preemptions,log,reason,peak_memory,mean_utilization,energy"
)

local UNSEEN = "it has just been queued"

---@param store cudev.Store
---@return cudev.Listing
function Listing.new(store) return setmetatable({ store = store, outlooks = {}, unmet = {}, times = {} }, Listing) end

---@param row table
---@return cudev.Outlook|string
function Listing:outlook_for(row)
  local store = self.store
  if not store:is_locked(dispatch.lock_of(row.context)) then
    local submitted = waiting.submission(store, row.submission)
    local obstacle = submitted and require("cudev.jobs.context").obstacle(submitted.context)
    return obstacle or "it has no dispatcher; cudev jobs starts one"
  end
  local notes = dispatch.notes(store, row.context)
  if not notes or notes.trouble then
    return notes and notes.trouble or UNSEEN
  end
  local _ <close> = ledger.use(notes.folders)
  local found, own = ledger.read_if_possible(), ("%d %d"):format(system.uid(), store.inode)
  local holdings = Holdings.new(found, store:decode(row.request).within or true)
  local outlook = { world = require("cudev.lease.worlds").of(found, holdings, {}), needs = {} }
  outlook.plan, outlook.times = require("cudev.schedule.forecast")(outlook.world, true)
  for _, need in ipairs(outlook.world.waiting) do
    if need.queue == own and need.line then
      table.insert(tables.group(outlook.needs, need.line), need)
    end
  end
  return outlook
end

---@param need cudev.Need
---@param row table One of its jobs.
---@param times number[]
---@return number?
function Listing:time_of(need, row, times)
  if not self.times[need] then
    local first = { line = need.line, awaited_by = row.awaited_by, count = #times }
    first.position, self.times[need] = math.floor(need.position * 1e6 + 0.5), {}
    for position, each in ipairs(waiting.each_of(self.store, row.context, first)) do
      self.times[need][each.id] = times[position]
    end
  end
  return self.times[need][row.id]
end

---@param row table A queued job's.
---@return string reason
---@return number? starts_by
function Listing:prospects_of(row)
  if row.is_blocked == 1 then
    local unmet = self.unmet[row.submission] or require("cudev.store.queue").unmet_need(self.store, row.submission)
    self.unmet[row.submission] = unmet
    return "after job " .. (unmet and unmet.id or "?")
  end
  self.outlooks[row.context] = self.outlooks[row.context] or self:outlook_for(row)
  local outlook, need = self.outlooks[row.context], nil
  if type(outlook) == "string" then
    return outlook
  end
  local of_its_shape = outlook.needs[waiting.shape_of(row.line)] or {}
  for _, each in ipairs(tables.joined(outlook.needs[row.line] or {}, of_its_shape)) do
    if each.position * 1e6 < row.position + 0.5 and (not need or each.position > need.position) then
      need = each
    end
  end
  if not need then
    return UNSEEN
  end
  local wait, starts_by = outlook.plan.waits[need.id], self:time_of(need, row, outlook.times[need.id] or {})
  local ahead = wait and wait.reason.ahead
  if ahead and ahead.queue == need.queue then
    return "behind job " .. ahead.job, starts_by
  elseif need.job ~= row.id and not need.why then
    return "behind job " .. need.job, starts_by
  end
  local name_of = require("cudev.lease.holders").user_name
  return require("cudev.schedule.reasons").sentence(wait, outlook.world, name_of), starts_by
end

---@param value number?
---@return number?
local function to_tenths(value) return value and math.floor(value * 10 + 0.5) / 10 end

---@param row table A running job's. It is changed.
local function add_lease(row)
  local record = require("cudev.jobs.settle").record_of(row) or {}
  row.pid = record.pid
  if record.state == "asleep" then
    row.state, row.reason = "asleep", "it has lent its GPU"
  elseif record.state == "paused" then
    row.state, row.reason =
      "paused", record.by_hand and "until cudev resume" or "it has yielded its GPU, and waits for it"
  elseif record.pause_failed then
    row.reason = "it could not be paused; its log says why"
  end
end

---@param rows table[] They are changed.
---@return table[] rows Each is now a Job, with more fields.
function Listing:complete(rows)
  local store = self.store
  for _, row in ipairs(rows) do
    row.command, row.gpus = store:decode(row.command), row.gpus and tables.split(row.gpus --[[@as string]])
    row.mean_utilization, row.energy = to_tenths(row.mean_utilization), to_tenths(row.energy)
    if row.has_log == 1 then
      row.log = store:log_of(row.id)
    end
    row.preemptions = row.preemptions and math.tointeger(row.preemptions)
    if row.state == "queued" and row.is_held == 1 then
      row.state, row.reason = "held", "until cudev resume"
    elseif row.state == "queued" then
      row.reason, row.starts_by = self:prospects_of(row)
    elseif row.state == "running" then
      add_lease(row)
    end
  end
  return rows
end

---@param row table A complete one.
---@return cudev.Job
function Listing.job_of(row)
  local job = {}
  for _, field in ipairs(Listing.FIELDS) do
    job[field] = row[field]
  end
  for _, field in ipairs({ "submitted", "starts_by", "started", "ended" }) do
    job[field] = job[field] and math.floor(job[field])
  end
  job.request = row.request and require("dkjson").decode(row.request)
  return job
end

return Listing
