-- Gets GPUs for a request: decide, publish, read the ledger again, and on a conflict withdraw and decide anew.
-- Two rivals both publish before they read, so at least one of them sees the other.

local Holdings = require("cudev.lease.holdings")
local core = require("cudev.core")
local decide = require("cudev.pick.decide")
local failure = require("cudev.util.failure")
local ledger = require("cudev.lease.ledger")
local managers = require("cudev.compute.managers")
local shares = require("cudev.pick.shares")
local snapshot = require("cudev.machine.snapshot")
local tables = require("cudev.util.tables")
local units = require("cudev.util.units")
local verdicts = require("cudev.pick.verdicts")

local system = core.system
local pick = {}

local CLAIM_SECONDS, CLAIM_TRIES, SURVEY_SECONDS = 60, 16, 0.5

---@class cudev.Grant
---@field choice cudev.Choice
---@field decision cudev.Decision
---@field record cudev.Record? What was published, if anything.
---@field entry cudev.Entry?

---One request on its way.
---@class cudev.Errand
---@field request cudev.Request
---@field memory cudev.Memory
---@field since integer Its place in the queue.

---@param errand cudev.Errand
---@param except string? A record to leave out.
---@return cudev.Holdings
local function read_holdings(errand, except)
  local records = (errand.request.kind == "lease" and ledger.read or ledger.read_if_possible)(errand.since)
  return Holdings.new(tables.filter(records, function(record) return record.id ~= except end), errand.since)
end

---@param request cudev.Request
---@param decision cudev.Decision
---@param holdings cudev.Holdings
---@return cudev.Record? record
---@return cudev.Entry? entry
local function publish(request, decision, holdings)
  local record =
    ledger.new_record(request.claim and "claim" or request.lasts and "reservation" or "lease", request, holdings)
  record.gpus, record.share = tables.pluck(decision.chosen, "uuid"), decision.share
  if request.claim or request.lasts then
    record["until"], record.pid = record.since + math.floor((request.lasts or CLAIM_SECONDS) * 1e6), nil
  end
  if request.kind == "lease" then
    return record, failure.check(ledger.publish(record))
  end
  local entry = ledger.publish(record) -- a pick goes on without its claim
  return entry and record, entry
end

---@param request cudev.Request
---@param decision cudev.Decision
---@param before cudev.Holdings
---@param now cudev.Holdings
---@param tries integer
---@return boolean
local function conflicts(request, decision, before, now, tries)
  for _, gpu in ipairs(decision.chosen) do
    local again = now:annotate(tables.merge(gpu))
    local has_choice = request.claim and tries < CLAIM_TRIES and #decision.candidates > #decision.chosen
    local needed = math.max(decision.share or 0, request.min_free or 0)
    if shares.conflict(again, request) or needed > 0 and shares.room(again) < needed and again.leases[1] then
      return true
    elseif has_choice and again.claims > gpu.claims then
      return true
    end
  end
  return now:scope_id() ~= before:scope_id() or now:over_limit(decision.chosen, request) ~= nil
end

---@param errand cudev.Errand
---@param decision cudev.Decision
---@return boolean all_passed
local function verify(errand, decision)
  local all_passed = true
  failure.check(core.start_devices(errand.request.timeout or snapshot.TIMEOUT))
  for _, gpu in ipairs(decision.chosen) do
    local _ <close> = managers.visit({})
    local problem = require("cudev.compute.self_tests").verify(gpu)
    errand.memory.failed[gpu.uuid] = problem and "failed verification: " .. problem
    decision.reasons[gpu] = decision.reasons[gpu] .. "; verified"
    all_passed = all_passed and not problem
  end
  return all_passed
end

---@param request cudev.Request
---@param holdings cudev.Holdings
---@return cudev.Survey
local function survey_for(request, holdings)
  -- What a promise's holder has taken shows in the processes.
  return snapshot.survey(
    request.needs and tables.merge(request.needs, { processes = holdings.has_shares or nil }),
    request.timeout
  )
end

---@param errand cudev.Errand
---@return cudev.Decision decision
---@return cudev.Grant? grant
---@return cudev.Holdings holdings
local function attempt(errand)
  local request, survey = errand.request, nil
  for tries = 1, math.maxinteger do
    local holdings = read_holdings(errand)
    survey = survey and system.steady_clock() - survey.taken < SURVEY_SECONDS and survey
      or survey_for(request, holdings)
    local decision = decide(request, survey, holdings, errand.memory)
    if not decision.chosen then
      return decision, nil, holdings
    end
    local record, entry
    if request.kind == "lease" or request.claim then
      record, entry = publish(request, decision, holdings)
    end
    local draft <close> = ledger.draft(entry)
    if record and conflicts(request, decision, holdings, read_holdings(errand, record.id), tries) then
      draft:withdraw()
      system.sleep(ledger.random() * 0.001 * 2 ^ math.min(tries, 8))
    elseif not request.verify or verify(errand, decision) then
      return decision,
        { choice = verdicts.choice(decision), decision = decision, record = record, entry = draft:keep() },
        holdings
    end
  end
  error("unreachable")
end

---@param request cudev.Request
---@return cudev.Grant
function pick.obtain(request)
  local started, wait = system.steady_clock(), request.wait or 0
  ---@type cudev.Errand
  local errand = { request = request, memory = { failed = {}, idle_since = {}, leased_at = {} }, since = ledger.now() }
  local decision, grant, holdings = attempt(errand)
  local watching = request.idle_for and decision.ripening > 0
  if not grant and not decision.hopeless and (wait > 0 or watching) then
    -- A GPU can be seen idle for that long only by watching it for that long.
    local deadline = math.max(started + wait, watching and decision.survey.taken + request.idle_for or 0)
    local waiter <close> = require("cudev.pick.waiter").new(errand)
    repeat
      local in_time = waiter:wait(decision, holdings, deadline)
      decision, grant, holdings = attempt(errand)
    until grant or decision.hopeless or not in_time or wait == 0 and decision.ripening == 0
  end
  if not grant then
    local timed_out = wait > 0 and not decision.hopeless
    local preface = timed_out and ("after waiting %s, "):format(units.format_duration(wait))
      or wait > 0 and "waiting would not help: "
    failure.throw({
      code = timed_out and "TIMEOUT" or "NO_MATCH",
      message = (preface or "") .. decision.shortfall,
      details = tables.map(verdicts.of(decision), tostring),
    })
  end
  return grant --[[@as cudev.Grant]]
end

return pick
