-- One attempt at a request: decide, publish, read the ledger again, and on a conflict withdraw and decide anew.
-- Two rivals both publish before they read, so at least one of them sees the other.

local Entry = require("cudev.lease.entry")
local Holdings = require("cudev.lease.holdings")
local core = require("cudev.core")
local decide = require("cudev.pick.decide")
local failure = require("cudev.util.failure")
local ledger = require("cudev.lease.ledger")
local managers = require("cudev.compute.managers")
local records = require("cudev.lease.records")
local shares = require("cudev.pick.shares")
local snapshot = require("cudev.machine.snapshot")
local tables = require("cudev.util.tables")
local verdicts = require("cudev.pick.verdicts")

local system = core.system
local attempt = {}

local CLAIM_SECONDS, SURVEY_SECONDS = 60, 0.5
---After so many conflicts a pick no longer minds others' claims; after so many more, the attempt has failed.
local CLAIM_TRIES, MOST_TRIES = 16, 48

---@class cudev.Grant
---@field choice cudev.Choice
---@field decision cudev.Decision
---@field record cudev.Record? What was published, if anything.
---@field entry cudev.Entry
---@field scope cudev.Record? The lease that it is inside.
---@field asked integer When, as a record has it.

---@param pending cudev.Pending
---@param except cudev.Record? One to leave out.
---@return cudev.Holdings
function attempt.read_holdings(pending, except)
  local found, place
  if pending.request.kind == "lease" then
    found, place = ledger.read(), pending.place
  else
    found = ledger.read_if_possible()
  end
  if except then
    return Holdings.new(tables.filter(found, function(record) return record.id ~= except.id end))
  end
  return Holdings.new(found, place)
end

---@param request cudev.Request
---@param decision cudev.Decision
---@param holdings cudev.Holdings
---@return cudev.Record
local function lease_record(request, decision, holdings)
  local kind, ending = "lease", "deadline"
  if request.is_reservation then
    kind, ending = "reservation", "until"
  end
  local record, visible = records.new(kind, request, holdings.scope), decision.survey.visible
  record.share = decision.share
  if request["for"] then
    record[ending] = record.since + math.floor(request["for"] * 1e6)
  end
  if request.cap then
    record.cap = 1
  end
  if holdings.scope then
    record.visible = holdings.scope.visible
  elseif visible then
    record.visible = table.concat(visible.uuids, ",")
  end
  return record
end

---@param request cudev.Request
---@param decision cudev.Decision
---@param holdings cudev.Holdings
---@return cudev.Entry entry
---@return cudev.Record? record
local function publish(request, decision, holdings)
  local record
  if request.kind == "lease" then
    record = lease_record(request, decision, holdings)
  elseif request.claim then
    record = records.new("claim", request, holdings.scope)
    record["until"] = record.since + CLAIM_SECONDS * 1000000
  else
    return Entry.new(), nil
  end
  record.gpus = tables.pluck(decision.chosen, "uuid")
  local entry, message, code = ledger.publish(record)
  if not entry and request.claim then
    return Entry.new(), nil -- a pick goes on without its claim
  end
  return failure.check(entry, message, code), record
end

---The tests are those by which the GPUs were chosen, so only a change in the ledger can fail them.
---@param request cudev.Request
---@param decision cudev.Decision
---@param before cudev.Holdings
---@param now cudev.Holdings
---@param tries integer
---@return boolean
local function conflicts(request, decision, before, now, tries)
  local minds_claims = request.claim and tries < CLAIM_TRIES and #decision.candidates > #decision.chosen
  for _, gpu in ipairs(decision.chosen) do
    local again = now:annotate(tables.merge(gpu))
    if shares.conflict(again, request) or shares.needed(again, request) > (again.memory_available or 0) then
      return true
    elseif decision.share and shares.room(again) < decision.share then
      return true
    elseif minds_claims and again.claims > gpu.claims then
      return true
    end
  end
  return now:scope_id() ~= before:scope_id() or now:over_limit(decision.chosen, request) ~= nil
end

---@param pending cudev.Pending
---@param decision cudev.Decision
---@return boolean all_passed
local function verify(pending, decision)
  local all_passed = true
  failure.check(core.start_devices(pending.request.timeout or snapshot.TIMEOUT))
  for _, gpu in ipairs(decision.chosen) do
    local _ <close> = managers.visit({})
    local problem = require("cudev.compute.self_tests").verify(gpu)
    if problem then
      pending.seen.failed[gpu.uuid], all_passed = "failed verification: " .. problem, false
    end
    decision.reasons[gpu] = decision.reasons[gpu] .. "; verified"
  end
  return all_passed
end

---@param request cudev.Request
---@param holdings cudev.Holdings
---@return cudev.Survey
local function survey_for(request, holdings)
  local needs = request.needs
  if needs and holdings.has_shares then
    needs = tables.merge(needs, { processes = true }) -- they show what a promise's holder has taken
  end
  return snapshot.survey(needs, request.timeout)
end

---Not math.random, whose sequence is the host's and is the same in forked children.
---@param tries integer
local function pause_at_random(tries) system.sleep(core.new_token() / (1 << 48) * 0.001 * 2 ^ math.min(tries, 8)) end

---@param pending cudev.Pending
---@return cudev.Decision decision
---@return cudev.Holdings holdings What it was made from.
---@return cudev.Grant? grant
function attempt.make(pending)
  local request, tries, survey = pending.request, 1, nil
  while true do
    local holdings = attempt.read_holdings(pending)
    if not survey or system.steady_clock() - survey.taken >= SURVEY_SECONDS then
      survey = survey_for(request, holdings)
    end
    local decision = decide(request, survey, holdings, pending.seen)
    if decision.chosen and tries > MOST_TRIES then
      decision.chosen, decision.shortfall = nil, "other requests kept taking the same GPUs"
    end
    if not decision.chosen then
      return decision, holdings
    end
    local entry <close>, record = publish(request, decision, holdings)
    if record and conflicts(request, decision, holdings, attempt.read_holdings(pending, record), tries) then
      entry:withdraw()
      pause_at_random(tries)
      tries = tries + 1
    elseif not request.verify or verify(pending, decision) then
      local grant = { choice = verdicts.choice(decision), decision = decision, record = record, scope = holdings.scope }
      grant.asked, grant.entry = pending.place.since, entry:keep()
      return decision, holdings, grant
    end
  end
end

return attempt
