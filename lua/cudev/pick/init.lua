-- Gets GPUs for a request of this process's own: looks, plans and attempts, and waits for the next look while the
-- request allows. The dispatcher does the same for a whole queue, with the same steps.

local Holdings = require("cudev.lease.holdings")
local assess = require("cudev.pick.assess")
local attempt = require("cudev.pick.attempt")
local core = require("cudev.core")
local failure = require("cudev.util.failure")
local ledger = require("cudev.lease.ledger")
local managers = require("cudev.compute.managers")
local snapshot = require("cudev.machine.snapshot")
local tables = require("cudev.util.tables")
local terms = require("cudev.pick.terms")
local units = require("cudev.util.units")
local verdicts = require("cudev.pick.verdicts")

local system = core.system
local pick = {}

local SURVEY_SECONDS = 0.5
---For how long a request waits for the lease of a command that has ended, once its keeper has seen that; and at most.
local ENDING_SECONDS, MOST_ENDING_SECONDS = 1, 5
---After so many conflicts a pick no longer minds others' claims; after so many more, the look has failed.
local CLAIM_TRIES, MOST_TRIES = 16, 48

---What the caller adds to a Request.
---@class cudev.Manner
---@field command string[]? The job that it will start.
---@field claims boolean? Whether a pick leaves a claim.
---@field reads_all boolean? Takes every reading of the GPUs.
---@field on_wait (fun(obstacles: string))? Is called when it begins to wait.

---A request on its way, and what it found at its last look.
---@class cudev.Pending: cudev.Manner
---@field kind cudev.Kind
---@field request cudev.Request
---@field policy cudev.LoadedPolicy
---@field asked number
---@field deadline number By the steady clock.
---@field seen cudev.Seen
---@field is_urgent boolean?
---@field awaited_by string[]?
---@field found cudev.Records
---@field holdings cudev.Holdings
---@field terms cudev.Terms
---@field assessment cudev.Assessment
---@field turn cudev.Turn? A pick has none.
---@field shortfall string?
local Pending = {}
Pending.__index = Pending

---Reads the ledger and the site's files. It raises if those refuse the request.
function Pending:read()
  if self.kind == "pick" then
    self.found = ledger.read_if_possible()
  else
    self.found = ledger.read()
  end
  self.holdings = Holdings.new(self.found)
  local asker = terms.asker(self.kind, self.request, self.command, self.holdings:count_held(system.uid()))
  self.terms = terms.bind(self.request, asker, terms.read_site(self.kind), self.policy)
end

---@param needs table<string, true>?
---@param timeout number?
---@param holdings cudev.Holdings
---@return cudev.Survey
function pick.survey(needs, timeout, holdings)
  if needs and holdings.has_shares then
    needs = tables.merge(needs, { processes = true }) -- they show what a promise's holder has taken
  end
  return snapshot.survey(needs, timeout)
end

---Not math.random, whose sequence is the host's and is the same in forked children.
---@param tries integer
local function pause_at_random(tries) system.sleep(core.new_token() / (1 << 48) * 0.001 * 2 ^ math.min(tries, 8)) end

---@param survey cudev.Survey
---@param tries integer
---@return cudev.Grant? grant
---@return string? obstacle
function Pending:try(survey, tries)
  local _ <close> = managers.visit(self.holdings.leases)
  local assessment, start = assess(self.terms, survey, self.holdings, self.seen), nil
  self.assessment = assessment
  if self.kind ~= "pick" then
    self.turn = require("cudev.pick.turn")(self, require("cudev.pick.needs").of(self.terms, assessment, self.holdings))
    verdicts.add_plan(assessment, self.terms, self.holdings, self.turn.plan, self.turn.need)
    start = self.turn.start
  end
  if assessment.hopeless or #assessment.candidates < self.terms.least or (self.turn and not start) then
    -- A waiter must not keep GPUs for a set that it can never have.
    local has_news = (self.terms.wait or 0) > 0
      and snapshot.read_health(survey, assessment.candidates, self.terms.timeout)
    return nil, has_news and "news" or nil
  end
  local claim
  if self.claims then
    claim = tries < CLAIM_TRIES and "mind" or "ignore"
  end
  return attempt({
    terms = self.terms,
    assessment = assessment,
    holdings = self.holdings,
    seen = self.seen,
    start = start,
    about = { note = self.request.note, command = self.command },
    claim = claim,
  })
end

---It keeps no GPU from others until its next look.
function Pending:give_way()
  self.assessment.usable = {}
  if self.turn then
    self.turn = require("cudev.pick.turn")(self, require("cudev.pick.needs").blocked(self.terms, self.shortfall))
  end
end

---Tries until there is a grant, or it is clear that there is none for now. `read` comes first.
---@return cudev.Grant?
function Pending:look()
  local survey, tries = nil, 1
  while true do
    if not survey or system.steady_clock() - survey.taken >= SURVEY_SECONDS then
      survey = pick.survey(not self.reads_all and self.terms.needs or nil, self.terms.timeout, self.holdings)
    end
    local grant, obstacle = self:try(survey, tries)
    if grant then
      grant.asked = self.asked
      return grant
    elseif obstacle == "selection" then
      self.shortfall = self.terms.policy_name .. " selected too few"
      self:give_way()
      return nil
    elseif not obstacle then
      self.shortfall = verdicts.shortfall(self.assessment, self.terms, self.holdings)
      return nil
    elseif obstacle == "conflict" and tries >= MOST_TRIES then
      self.shortfall = "other requests kept taking the same GPUs"
      return nil
    elseif obstacle == "conflict" then
      pause_at_random(tries)
      tries = tries + 1
    end
    self:read()
  end
end

---@return boolean
function Pending:may_wait()
  return not self.assessment.hopeless and ((self.request.wait or 0) > 0 or self.assessment.not_idle_long_enough > 0)
end

---A lease outlasts its command by the moment that its keeper needs to see that nothing is left. A request that follows
---that command in a script must not be refused for it.
---@return boolean has_ended Whether any lease has, since the last look.
function Pending:await_endings()
  local is_running, start = require("cudev.util.processes").is_running, system.steady_clock()
  local endings = tables.filter(self.holdings.present, function(lease)
    local pid = require("cudev.lease.records").local_pid(lease)
    return pid and lease.pid_start and not is_running({ pid = pid, started = lease.pid_start })
  end)
  local function is_keeper_behind(lease)
    local record = ledger.find(lease.file)
    return record and (record.state == nil or record.state == "running" or record.state == "over")
  end
  local deadline = start + ENDING_SECONDS
  while tables.find(endings, ledger.is_alive) and system.steady_clock() < deadline do
    if tables.find(endings, is_keeper_behind) then
      deadline = math.min(system.steady_clock() + ENDING_SECONDS, start + MOST_ENDING_SECONDS)
    end
    system.sleep(0.002)
  end
  return ledger.has_lost_a_lease(self.found)
end

function Pending:refuse()
  local code, preface, wait = "NO_MATCH", "", self.request.wait or 0
  if wait > 0 and self.assessment.hopeless then
    preface = "waiting would not help: "
  elseif wait > 0 then
    code, preface = "TIMEOUT", ("after waiting %s, "):format(units.format_duration(wait))
  end
  local details = verdicts.details(self.assessment, self.terms)
  failure.throw({ code = code, message = preface .. self.shortfall, details = details })
end

---@param kind cudev.Kind
---@param request cudev.Request
---@param manner cudev.Manner?
---@return cudev.Grant
function pick.obtain(kind, request, manner)
  local pending = setmetatable(tables.merge(manner or {}, { kind = kind, request = request }), Pending)
  pending.policy, pending.asked = require("cudev.pick.policy").load(request.policy), system.wall_clock()
  pending.deadline = system.steady_clock() + (request.wait or 0)
  pending.seen = { failed = {}, idle_since = {}, leased_at = {} }
  pending:read()
  local grant = pending:look()
  if not grant and pending:may_wait() then
    grant = require("cudev.pick.waiter")(pending)
  elseif not grant and pending:await_endings() then
    pending:read()
    grant = pending:look()
  end
  if not grant then
    pending:refuse()
  end
  return grant --[[@as cudev.Grant]]
end

---The variables that give a job its GPUs and its lease.
---@param grant cudev.Grant
---@return table<string, string>
function pick.variables(grant)
  local survey, by_uuid = grant.survey, grant.terms.format == "uuid"
  local variables =
    require("cudev.machine.visible").variables(grant.choice.gpus, survey.snapshot, by_uuid or survey.is_from_cuda)
  if grant.record and grant.record.kind ~= "claim" then
    variables.CUDEV_LEASE = grant.record.id
    variables.CUDEV_BEFORE = require("cudev.lease.outlived").before(variables.CUDA_VISIBLE_DEVICES)
  end
  return variables
end

return pick
