-- From GPUs that a request may have to a grant: the policy chooses, the record is published, the ledger is read again,
-- and on a conflict the record is withdrawn. Two rivals both publish before they read, so at least one sees the other.

local Entry = require("cudev.lease.entry")
local Holdings = require("cudev.lease.holdings")
local core = require("cudev.core")
local failure = require("cudev.util.failure")
local ledger = require("cudev.lease.ledger")
local managers = require("cudev.compute.managers")
local rank = require("cudev.pick.rank")
local records = require("cudev.lease.records")
local shares = require("cudev.pick.shares")
local snapshot = require("cudev.machine.snapshot")
local tables = require("cudev.util.tables")
local verdicts = require("cudev.pick.verdicts")

local CLAIM_SECONDS = 60

---@class cudev.Grant
---@field choice cudev.Choice
---@field survey cudev.Survey
---@field terms cudev.Terms
---@field record cudev.Record? What was published, if anything.
---@field entry cudev.Entry
---@field scope cudev.Record? The lease that it is inside.
---@field asked number? When, in seconds since 1970.

---@class cudev.Attempt
---@field terms cudev.Terms
---@field assessment cudev.Assessment Its candidates are those that it may have, and are enough.
---@field holdings cudev.Holdings
---@field seen cudev.Seen
---@field start cudev.Start? A pick has none.
---@field about { note: string?, command: string[]? }
---@field claim "mind"|"ignore"? Whether a pick leaves a claim, and what it does about others' new ones.

---@return string name The same for all of this user's leases that one dispatcher can look after.
local function server_name()
  local store, folders = require("cudev.store.folder")(), table.concat(ledger.absolute_folders(), " ")
  return require("cudev.util.text").digest(("%s %s %s"):format(store, os.getenv("CUDEV_SITE_CONFIG"), folders))
end

---@param attempt cudev.Attempt
---@param chosen cudev.Gpu[]
---@return cudev.Record
local function lease_record(attempt, chosen)
  local terms, scope, visible = attempt.terms, attempt.holdings.scope, attempt.assessment.survey.visible
  local kind, ending = "lease", "deadline"
  if terms.kind == "reserve" then
    kind, ending = "reservation", "until"
  end
  local record = records.new(kind, attempt.about, scope)
  if terms["for"] then
    record[ending] = record.since + math.floor(terms["for"] * 1e6)
    record.advisory = terms.kind == "acquire" and 1 or nil
  end
  record.cap, record.visible = terms.cap and 1, visible and table.concat(visible.uuids, ",")
  if scope then
    record.visible = scope.visible
  end
  if terms.kind == "submit" then -- its command has yet to start
    record.pid, record.pid_start = nil, nil
  end
  for _, gpu in ipairs(chosen) do
    record.backfill = record.backfill or (attempt.start.passes[gpu.uuid] and 1)
    record.share = terms.share and math.min(record.share or math.maxinteger, shares.promise(gpu, terms.share))
  end
  if terms.preempt or terms.is_movable then
    record.preempt, record.can_yield, record.ran_since = terms.preempt, 1, record.since
    record.priority, record.max_held = tostring(terms.priority or 0), terms.max_held
    record.asked =
      records.microseconds(attempt.start.need.queue and attempt.start.need.position or attempt.start.need.asked)
    local borrows = tables.find(chosen, function(gpu) return attempt.start.passes[gpu.uuid] == "borrowed" end)
    record.capacity, record.borrowed_at = require("cudev.machine.gpus").capacity(chosen[1]), borrows and record.since
    record.server = server_name()
  end
  return record
end

---@param attempt cudev.Attempt
---@param chosen cudev.Gpu[]
---@return cudev.Entry entry
---@return cudev.Record? record
local function publish(attempt, chosen)
  local record
  if attempt.start then
    record = lease_record(attempt, chosen)
  elseif attempt.claim then
    record = records.new("claim", {}, attempt.holdings.scope)
    record["until"] = record.since + CLAIM_SECONDS * 1000000
  else
    return Entry.new(), nil
  end
  record.gpus = tables.pluck(chosen, "uuid")
  local entry, message, code = ledger.publish(record)
  if not entry and attempt.claim then
    return Entry.new(), nil -- a pick goes on without its claim
  end
  return failure.check(entry, message, code), record
end

---The tests are those by which the GPUs were chosen, so only a change in the ledger can fail them.
---@param attempt cudev.Attempt
---@param chosen cudev.Gpu[]
---@param record cudev.Record
---@return boolean
local function conflicts(attempt, chosen, record)
  local terms, read = attempt.terms, ledger.read
  if attempt.claim then
    read = ledger.read_if_possible
  end
  local others, before = tables.filter(read(), function(other) return other.id ~= record.id end), attempt.holdings
  local now = Holdings.new(others, before:scope_id() or true)
  if
    #now.drains > #before.drains or (not chosen[1] and now:count_steps(record.uid) > before:count_steps(record.uid))
  then
    return true
  end
  local minds_claims = attempt.claim == "mind" and #attempt.assessment.candidates > #chosen
  for _, gpu in ipairs(chosen) do
    local again = now:annotate(tables.merge(gpu))
    if shares.conflict(again, terms) or shares.needed(again, terms) > (again.memory_available or 0) then
      return true
    elseif record.share and shares.room(again) < record.share then
      return true
    elseif minds_claims and again.claims > gpu.claims then
      return true
    end
  end
  return now:scope_id() ~= before:scope_id() or now:over_limit(chosen, terms) ~= nil
end

---@param attempt cudev.Attempt
---@param chosen cudev.Gpu[]
---@return boolean all_passed
local function verify(attempt, chosen)
  local all_passed = true
  failure.check(core.start_devices(attempt.terms.timeout or snapshot.TIMEOUT))
  for _, gpu in ipairs(chosen) do
    local _ <close> = managers.visit({})
    local problem = require("cudev.compute.self_tests").verify(gpu)
    if problem then
      attempt.seen.failed[gpu.uuid], all_passed = "failed verification: " .. problem, false
    end
  end
  return all_passed
end

---Health is slow to read, so a GPU counts as healthy until it is about to be chosen.
---@param attempt cudev.Attempt
---@return cudev.Grant? grant
---@return "conflict"|"news"|"selection"? obstacle News is of a GPU's health, and calls for a new assessment.
return function(attempt)
  local terms, assessment = attempt.terms, attempt.assessment
  local candidates, survey, count = assessment.candidates, assessment.survey, terms.least
  if terms.count == "all" then
    count = #candidates
  end
  local scores = rank.scores(candidates, terms)
  local chosen = terms.least == 0 and {} or rank.choose(candidates, scores, count, terms, survey.snapshot)
  if snapshot.read_health(survey, chosen, terms.timeout) then
    return nil, "news"
  elseif #chosen < terms.least then
    return nil, "selection"
  end
  local entry <close>, record = publish(attempt, chosen)
  if record and conflicts(attempt, chosen, record) then
    return nil, "conflict"
  elseif terms.verify and not verify(attempt, chosen) then
    return nil, "news"
  end
  local choice = { gpus = chosen, visible_devices = table.concat(tables.pluck(chosen, "uuid"), ",") }
  choice.verdicts = verdicts.of(assessment, terms, chosen, scores)
  local grant = { choice = choice, survey = survey, terms = terms, record = record, scope = attempt.holdings.scope }
  grant.entry = entry:keep()
  return grant
end
