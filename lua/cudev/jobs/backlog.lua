-- A dispatcher's queued jobs for one round, as needs. Jobs that ask for the same and that the site's rules judge alike
-- form a group, which is assessed once. Those of a group that follow one another are one need.

local assess = require("cudev.pick.assess")
local environment = require("cudev.util.environment")
local failure = require("cudev.util.failure")
local managers = require("cudev.compute.managers")
local needs = require("cudev.pick.needs")
local policy = require("cudev.pick.policy")
local records = require("cudev.lease.records")
local requests = require("cudev.pick.request")
local rules = require("cudev.pick.rules")
local system = require("cudev.core").system
local tables = require("cudev.util.tables")
local terms = require("cudev.pick.terms")
local text = require("cudev.util.text")
local waiting = require("cudev.store.waiting")

local LONGEST_NOTE = 200

---What is remembered of the jobs of one shape from round to round.
---@class cudev.Line
---@field plain table Its request, as stored.
---@field seen cudev.Seen
---@field submitted cudev.Submitted?
---@field pause { why: string, ends: number }? While its policy has no use for what it is offered.

---@class cudev.Group
---@field line cudev.Line
---@field row cudev.Row Its first job.
---@field request cudev.Request
---@field policy cudev.LoadedPolicy
---@field terms cudev.Terms?
---@field need cudev.Need
---@field problem cudev.Failure?

---@class cudev.JobsNeed: cudev.Need
---@field group cudev.Group
---@field rows cudev.Row[] Its first jobs.

---@class cudev.Backlog
---@field store cudev.Store
---@field context string
---@field lines table<string, cudev.Line>
---@field site cudev.Site?
---@field site_problem cudev.Failure?
---@field asker cudev.Asker
---@field groups cudev.Group[]
---@field needs cudev.JobsNeed[] In order.
---@field turn number When a job last started in its turn.
local Backlog = {}
Backlog.__index = Backlog

---@param store cudev.Store
---@param context string
---@return cudev.Backlog
function Backlog.new(store, context)
  return setmetatable({ store = store, context = context, lines = {}, groups = {}, needs = {}, turn = 0 }, Backlog)
end

---@param row cudev.Row
---@return string[]
function Backlog:command_of(row) return self.store:decode(row.command) end

---@param row cudev.Row
---@return cudev.Asker
function Backlog:asker_for(row)
  return tables.merge(self.asker, { note = row.note, command = function() return self:command_of(row) end })
end

---A policy of a user's own runs with its job's variables, in its job's folder.
---@param group cudev.Group
---@return table? guard
function Backlog:enter(group)
  if policy.is_plain(group.line.plain.policy) then
    return nil
  end
  group.line.submitted = group.line.submitted or waiting.submission(self.store, group.row.submission)
  return (environment.enter((group.line.submitted or {}).environment or {}, group.row.cwd))
end

---@param group cudev.Group
function Backlog:bind(group)
  local _ <close> = self:enter(group)
  if self.site_problem then
    error(self.site_problem, 0)
  end
  group.request = requests.restore(group.line.plain)
  group.policy = policy.load(group.request.policy)
  group.terms = terms.bind(group.request, self:asker_for(group.row), self.site, group.policy)
end

---@param row cudev.Row
---@param line cudev.Line
---@param rulings table<string, cudev.Ruling> By shape, for this round.
---@return string key Of its group.
---@return boolean? is_particular Whether the jobs behind it in its line may belong to others.
function Backlog:key_of(row, line, rulings)
  local shape = waiting.shape_of(row.line)
  local site_rules, ruling = self.site and self.site.rules, rulings[shape]
  if site_rules and (not ruling or ruling.is_particular) then
    ruling = rules.judge(site_rules, line.plain, self:asker_for(row))
    rulings[shape] = ruling
  end
  if not (ruling and ruling.is_particular) then
    return shape, false
  end
  return ("%s %s %s %s"):format(shape, ruling.rank, ruling.max_held, ruling.problem), true
end

---@param row cudev.Row
---@param group cudev.Group
function Backlog:add(row, group)
  local last = self.needs[#self.needs]
  local first = last and last.group == group and last.copies == #last.rows and last.rows[1]
  if first and first.line == row.line and first.awaited_by == row.awaited_by then
    last.rows[#last.rows + 1], last.copies = row, last.copies + row.count
    return
  end
  local need = { group = group, rows = { row }, copies = row.count }
  if not row.is_mixed then
    need.note, need.program = row.note and text.clip(row.note, LONGEST_NOTE), records.program_of(self:command_of(row))
  end
  table.insert(self.needs, need)
end

---Reads the queue and the site's files, and binds each group.
---@param holdings cudev.Holdings
function Backlog:read(holdings)
  local earlier, groups, rulings = self.lines, {}, {}
  self.lines, self.groups, self.needs = {}, {}, {}
  self.site, self.site_problem = failure.catch(terms.read_site, "submit")
  self.asker = terms.asker("submit", {}, nil, holdings:count_held(system.uid()))
  local function add(row, key, line)
    if not groups[key] then
      groups[key] = { line = line, row = row, request = line.plain }
      local _, problem = failure.catch(self.bind, self, groups[key])
      groups[key].problem = problem
      if problem and not problem.is_of_settings then
        problem.code = "BAD_INPUT" -- its policy's file has gone, say
      end
      table.insert(self.groups, groups[key])
    end
    self:add(row, groups[key])
  end
  for _, row in ipairs(waiting.rows(self.store, self.context)) do
    local shape = waiting.shape_of(row.line)
    local line = self.lines[shape] or earlier[shape]
    line = line or { plain = self.store:decode(row.request), seen = { failed = {}, idle_since = {}, leased_at = {} } }
    self.lines[shape] = line
    local key, is_particular = self:key_of(row, line, rulings)
    if is_particular and row.count > 1 then
      local firsts, keys = {}, {}
      for _, each in ipairs(waiting.each_of(self.store, self.context, row)) do
        key = self:key_of(each, line, rulings)
        if firsts[key] then
          firsts[key].count = firsts[key].count + 1
        else
          firsts[key], keys[#keys + 1], each.line, each.is_mixed = each, key, row.line, row.is_mixed
        end
      end
      for _, each in ipairs(keys) do
        add(firsts[each], each, line)
      end
    else
      add(row, key, line)
    end
  end
end

---@return table<string, true>? readings All that its groups need of the driver; nil is every one.
---@return number? timeout nil if no group could use a GPU at all.
function Backlog:readings()
  local bound, all, timeout = tables.pluck(self.groups, "terms"), {}, nil
  for _, each in ipairs(bound) do
    for reading, is_needed in pairs(all and each.needs or {}) do
      all[reading] = all[reading] or is_needed
    end
    all = each.needs and all
    timeout = math.max(timeout or 0, each.timeout or require("cudev.machine.snapshot").TIMEOUT)
  end
  return all, timeout
end

---@param group cudev.Group
---@param survey cudev.Survey
---@param holdings cudev.Holdings
---@return cudev.Need
function Backlog:need_of(group, survey, holdings)
  local _ <close> = self:enter(group)
  local _ <close> = managers.visit(holdings.leases)
  local assessment = assess(group.terms, survey, holdings, group.line.seen)
  -- A waiter must not keep GPUs for a set that it can never have.
  if group.terms.least > 1 and require("cudev.machine.snapshot").read_health(survey, assessment.candidates) then
    assessment = assess(group.terms, survey, holdings, group.line.seen)
  end
  return needs.of(group.terms, assessment, holdings)
end

---Gives each need its place, from its first job.
---@param need cudev.JobsNeed
function Backlog:place(need)
  local row = need.rows[1]
  need.id, need.job, need.line, need.asked = "job " .. row.id, row.id, row.line, row.queued
  need.queue, need.turn = ("%d %d"):format(system.uid(), self.store.inode), self.turn
  need.key = records.key_of(need.queue, row.id)
  need.position, need.awaited_by = row.position / 1e6, row.awaited_by and tables.split(row.awaited_by)
end

---@param survey cudev.Survey?
---@param holdings cudev.Holdings
---@param why string? Why there is no survey.
function Backlog:assess(survey, holdings, why)
  for _, group in ipairs(self.groups) do
    local pause = group.line.pause
    if group.problem or not survey then
      group.need = needs.blocked(group.request, group.problem and group.problem.message or why)
    elseif pause and system.steady_clock() < pause.ends then
      group.need = needs.blocked(group.request, pause.why)
    else
      local need, problem = failure.catch(self.need_of, self, group, survey, holdings)
      group.need, group.problem = need or needs.blocked(group.request, assert(problem).message), problem
    end
  end
  for position, need in ipairs(self.needs) do
    self.needs[position] = tables.merge(need.group.need, need)
    self:place(self.needs[position])
  end
end

---@param need cudev.JobsNeed Its first job has started.
---@return boolean is_known Whether this round knows the rest.
function Backlog:advance(need)
  table.remove(need.rows, 1)
  need.copies, need.is_urgent = need.copies - 1, nil
  if need.rows[1] then
    self:place(need)
  elseif need.copies == 0 then
    self.needs = tables.filter(self.needs, function(other) return other ~= need end)
  end
  return need.rows[1] ~= nil or need.copies == 0
end

return Backlog
