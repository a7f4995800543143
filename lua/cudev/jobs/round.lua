-- One round of a dispatcher: it plans with its queue among everyone's, and does its own part of that plan.

local Batch = require("cudev.jobs.start")
local Holdings = require("cudev.lease.holdings")
local assess = require("cudev.pick.assess")
local attempt = require("cudev.pick.attempt")
local environment = require("cudev.util.environment")
local failure = require("cudev.util.failure")
local ledger = require("cudev.lease.ledger")
local managers = require("cudev.compute.managers")
local pick = require("cudev.pick")
local queue = require("cudev.store.queue")
local schedule = require("cudev.schedule")
local system = require("cudev.core").system
local tables = require("cudev.util.tables")
local terms = require("cudev.pick.terms")
local verdicts = require("cudev.pick.verdicts")
local waiting = require("cudev.store.waiting")
local worlds = require("cudev.lease.worlds")

local MOST_STARTS = 16
local OWN_FAULTS = tables.set({ "BAD_INPUT", "USAGE", "UNSUPPORTED" })

---@class cudev.Round
---@field dispatcher cudev.Dispatcher
---@field store cudev.Store
---@field backlog cudev.Backlog
---@field found cudev.Records
---@field holdings cudev.Holdings
---@field survey cudev.Survey?
---@field driver_problem cudev.Failure?
---@field world cudev.World
---@field plan cudev.Plan
---@field starts integer How many jobs it has started.
---@field is_unfinished boolean? Whether another should follow at once.
---@field gives_up_at number When the patience of another job ends, in seconds since 1970.
local Round = {}
Round.__index = Round

function Round:read_ledger()
  self.found = ledger.read()
  self.holdings = Holdings.new(self.found, self.dispatcher.within or true)
end

---@return boolean is_lost Whether its jobs are for a reservation that has ended.
function Round:has_lost_scope() return self.holdings:scope_id() ~= self.dispatcher.within end

function Round:make_plan()
  local own_files = self.dispatcher.notice.names
  local function is_others(name) return not own_files[name] end
  self.world = worlds.of(self.found, self.holdings, self.survey and self.survey.parts or {}, is_others)
  worlds.add_entries(self.world, self.holdings, self.backlog.needs)
  self.plan = schedule.plan(self.world)
end

---@param ids integer[]
---@param reason string
function Round:fail(ids, reason)
  self.store:urgent_transaction(function() queue.drop(self.store, ids, "failed", reason) end)
  self.is_unfinished = true
end

---A fault of a job's own fails it. Any other may pass, so the job goes on waiting.
---@param problem cudev.Failure?
---@return boolean?
local function is_own_fault(problem) return problem and OWN_FAULTS[problem.code] and not problem.is_of_settings end

---@param start cudev.Start
---@param batch cudev.Batch
---@return boolean is_granted
function Round:grant(start, batch)
  local need = start.need --[[@as cudev.JobsNeed]]
  local group, row = need.group, need.rows[1]
  local submitted = waiting.submission(self.store, row.submission)
  if not submitted or self:has_lost_scope() then -- it has been cancelled and cleared meanwhile, or will fail
    return false
  end
  local _ <close>, no_folder = environment.enter(submitted.environment, row.cwd)
  if no_folder then
    failure.raise("BAD_INPUT", "its folder cannot be entered: %s", no_folder)
  end
  local _ <close> = managers.visit(self.holdings.leases)
  local request, seen = require("cudev.pick.request").restore(self.store:decode(row.request)), group.line.seen
  local bound = terms.bind(request, self.backlog:asker_for(row), self.backlog.site, group.policy)
  local assessment = assess(bound, self.survey, self.holdings, seen)
  verdicts.add_plan(assessment, bound, self.holdings, self.plan, need)
  if #assessment.candidates < bound.least then
    return false
  end
  local about = { note = row.note, command = self.backlog:command_of(row) }
  local grant, obstacle = attempt({
    terms = bound,
    assessment = assessment,
    holdings = self.holdings,
    seen = seen,
    start = start,
    about = about,
  })
  if obstacle == "selection" then
    group.line.pause = { why = bound.policy_name .. " selected too few", ends = system.steady_clock() + 1 }
  elseif obstacle == "news" then
    self.dispatcher.survey = self.survey -- the next round must know it too
  end
  return grant ~= nil and batch:add(row, grant, self.store, submitted)
end

---@param batch cudev.Batch
---@return boolean goes_on
function Round:start_one(batch)
  local start = tables.find(self.plan.starts, function(each) return each.need["group"] end) -- of its own
  if not start then
    return false
  end
  local need = start.need --[[@as cudev.JobsNeed]]
  local is_granted, problem = failure.catch(self.grant, self, start, batch)
  self.is_unfinished = true
  if is_own_fault(problem) then
    self:fail({ need.job }, assert(problem).message)
  elseif problem and problem.is_of_settings then -- they judge this job otherwise than the first of its group
    need.group.line.pause = { why = problem.message, ends = system.steady_clock() + 1 }
  elseif problem then
    error(problem, 0)
  end
  if not is_granted then
    return false
  elseif start.is_in_turn then
    self.backlog.turn = system.wall_clock()
  end
  -- A rule may go by how many GPUs its user holds, so it is asked again after each grant.
  local site_rules = self.backlog.site.rules or {}
  if not self.backlog:advance(need) or #batch >= MOST_STARTS or site_rules.admit or site_rules.priority then
    return false
  end
  self.is_unfinished = false
  self:read_ledger()
  self:make_plan()
  return true
end

---Fails the jobs that still have to wait when their --wait is over.
function Round:end_patience()
  local jobs, next_time = waiting.impatient(self.store, self.backlog.context, system.wall_clock())
  local reasons = {}
  self.gives_up_at = next_time
  for _, need in ipairs(jobs[1] and self.backlog.needs or {}) do
    local wait, name_of = self.plan.waits[need.id], require("cudev.lease.holders").user_name
    local shape = waiting.shape_of(need.line)
    reasons[shape] = reasons[shape] or require("cudev.schedule.reasons").sentence(wait, self.world, name_of)
  end
  local by_reason = {}
  for _, job in ipairs(jobs) do
    local reason = reasons[waiting.shape_of(job.line)]
    if reason then
      table.insert(tables.group(by_reason, reason), job.id)
    end
  end
  for reason, ids in pairs(by_reason) do
    self:fail(ids, "it could not start within its --wait: " .. reason)
  end
end

function Round:survey_machine()
  local readings, timeout = self.backlog:readings()
  self.survey, self.dispatcher.survey = self.dispatcher.survey, nil
  if timeout and not self.survey then
    self.survey, self.driver_problem = failure.catch(pick.survey, readings, timeout, self.holdings)
  end
  self.backlog:assess(self.survey, self.holdings, self.driver_problem and self.driver_problem.message)
  if self.survey then
    require("cudev.machine.snapshot").allow_reset({ format = 1, gpus = self.survey.parts }, timeout)
  end
end

---Tells everyone what is left of its queue.
function Round:publish()
  local first = self.plan.firsts[system.uid()] --[[@as cudev.JobsNeed?]]
  local job = first and first.group and first.job
  if self.dispatcher.urgency:look(job, first, self.world) and first then
    self.is_unfinished = self.is_unfinished or self.dispatcher.urgent_job ~= job
    self.dispatcher.urgent_job, first.is_urgent = job, true
  end
  for _, need in ipairs(self.backlog.needs) do
    need.turn = self.backlog.turn
  end
  self.dispatcher.notice:publish(self.backlog.needs, self.world.gpus, self.holdings.scope)
end

---@param dispatcher cudev.Dispatcher
---@return cudev.Round
return function(dispatcher)
  local self = setmetatable({ dispatcher = dispatcher, store = dispatcher.store, backlog = dispatcher.backlog }, Round)
  self.gives_up_at = math.huge
  self:read_ledger()
  if self:has_lost_scope() then
    self:fail(
      waiting.all_ids(self.store, self.backlog.context),
      ("its reservation %s has ended"):format(dispatcher.within)
    )
    self.is_unfinished = nil
  end
  self.backlog:read(self.holdings)
  self:survey_machine()
  for _, group in ipairs(self.backlog.groups) do
    if is_own_fault(group.problem) then
      self:fail({ group.row.id }, group.problem.message)
    end
  end
  for _, need in ipairs(self.backlog.needs) do
    need.is_urgent = need.job == dispatcher.urgent_job or nil
  end
  self:make_plan()
  local was_unfinished, batch <close> = self.is_unfinished, Batch.new()
  repeat
  until not dispatcher:may_start() or not self:start_one(batch)
  if batch[1] then
    batch:start(self.store, dispatcher.bell_path, function() return dispatcher:may_start() end)
  end
  self.starts, self.is_unfinished = #batch, self.is_unfinished or was_unfinished
  if not self.is_unfinished and dispatcher:may_start() then
    self:end_patience()
  end
  self:publish()
  return self
end
