-- Plays a trace through the real filters, rules and plan, on a made-up clock and a machine with nothing else on it.

local Holdings = require("cudev.lease.holdings")
local Timeline = require("cudev.schedule.timeline")
local failure = require("cudev.util.failure")
local gpus = require("cudev.machine.gpus")
local needs = require("cudev.pick.needs")
local rules = require("cudev.pick.rules")
local tables = require("cudev.util.tables")
local terms = require("cudev.pick.terms")

local WEEK, MOST_PAUSED = 7 * 86400, 8
---Seconds between two plans while the rules refuse a job and nothing else happens; they may go by the last week's use.
local PATIENCE_STEP = 3600

---@class cudev.Played: cudev.TraceJob
---@field weight number? In GPUs.
---@field started number?
---@field ended number?
---@field preemptions integer?
---@field spans { gpus: string[], from: number, to: number }[]? Where and when it ran.
---@field refusal string? Why it never started.

---@class cudev.Simulation
---@field site cudev.Site
---@field survey cudev.Survey
---@field timeline cudev.Timeline
---@field shapes table<string, cudev.Need> What the filters made of each count and share.
---@field runs table<string, { weight: number, from: number, to: number }[]> By user: the leases of the last week.
---@field jobs table<number, cudev.Played> Those that have not ended, by their position.
---@field hours table<string, number> By user, for the present plan.
local Simulation = {}
Simulation.__index = Simulation

---@param machine cudev.Snapshot
---@return cudev.Survey
local function idle_survey(machine)
  local parts = tables.map(
    gpus.with_slices(machine),
    function(gpu) return require("cudev.pick.shares").emptied(gpu, {}) end
  )
  return { snapshot = machine, parts = parts, inside = tables.set(parts), is_from_cuda = false, unread = {}, taken = 0 }
end

---@param lease cudev.Tenure
---@return number weight In GPUs.
function Simulation:weight_of(lease)
  local weight = 0
  for _, uuid in ipairs(lease.gpus) do
    weight = weight + (lease.share and lease.share / math.max(self.timeline.gpus[uuid], 1) or 1)
  end
  return weight
end

---@param user string
---@return number
function Simulation:gpu_hours(user)
  local now, seconds = self.timeline.now, 0
  if not self.hours[user] then
    self.runs[user] = tables.filter(self.runs[user] or {}, function(run) return run.to > now - WEEK end)
    for _, run in ipairs(self.runs[user]) do
      seconds = seconds + run.weight * math.max(run.to - math.max(run.from, now - WEEK), 0)
    end
    for _, lease in ipairs(self.timeline.leases) do
      if lease.user == user and not lease.is_out then
        seconds = seconds + self:weight_of(lease) * math.max(now - math.max(lease.ran_since, now - WEEK), 0)
      end
    end
    self.hours[user] = seconds / 3600
  end
  return self.hours[user]
end

---@return table<string, integer> held By user.
function Simulation:count_held()
  local holds, held = {}, {}
  for _, lease in ipairs(self.timeline.leases) do
    holds[lease.user] = tables.merge(holds[lease.user] or {}, tables.set(lease.is_out and {} or lease.gpus))
    held[lease.user] = tables.count_keys(holds[lease.user])
  end
  return held
end

---@param job cudev.Played
---@param held table<string, integer>
---@return cudev.Asker
function Simulation:asker_for(job, held)
  return {
    kind = "acquire", -- no cap is looked for
    user = function() return job.user end,
    held = held[job.user] or 0,
    gpu_hours = function() return self:gpu_hours(job.user) end,
    note = job.request.note,
    command = job.command and function() return job.command end,
  }
end

---A job that `submit` would refuse is left out.
---@param job cudev.Played
---@param position number Its place in the order: the time of its submit, made its own.
function Simulation:submit(job, position)
  local policy = require("cudev.pick.policy").load(nil)
  local bound, problem =
    failure.catch(terms.bind, job.request, self:asker_for(job, self:count_held()), self.site, policy)
  if problem and problem.code ~= "NO_MATCH" then
    error(problem, 0)
  elseif not bound then
    job.refusal = assert(problem).message
    return
  end
  local key = ("%s %s %s"):format(bound.count, job.request.share or job.request.cap, bound.max_held)
  if not self.shapes[key] then
    local nobody = Holdings.new({})
    self.shapes[key] = needs.of(bound, require("cudev.pick.assess")(bound, self.survey, nobody), nobody)
  end
  local need = tables.merge(self.shapes[key], { id = ("%020.6f"):format(position), user = job.user, queue = job.user })
  need.since, need.asked, need.position, need["for"] = job.submit, job.submit, position, bound["for"]
  need.rank, need.priority, job.refusal = bound.rank, job.request.priority or 0, need.why
  if not need.why then
    self.jobs[position], need["usable"], need.preempt = job, need.gpus, job.request.preempt
    table.insert(self.timeline.waiting, need)
  end
end

---Asks the rules again about every job that waits, or might have to yield.
function Simulation:judge()
  local held = self:count_held()
  -- A requeued job's old lease stays for a moment, in which the job may run again and end.
  local leases = tables.filter(self.timeline.leases, function(lease) return self.jobs[lease.position] end)
  for _, each in
    ipairs(tables.joined(self.timeline.waiting --[[@as table[] ]], leases))
  do
    local job = self.jobs[each.position]
    local ruling = rules.judge(self.site.rules, job.request, self:asker_for(job, held))
    if ruling.problem and ruling.problem.code ~= "NO_MATCH" then
      error(ruling.problem, 0)
    end
    each.rank = ruling.rank
    if each.usable then
      job.refusal = ruling.problem and ruling.problem.message
      each.gpus = job.refusal and {} or each.usable
    end
  end
end

---@param start cudev.Start
---@return number seconds
function Simulation:start(start)
  local job = self.jobs[start.need.position]
  if not job.started then
    job.started, job.run = self.timeline.now, math.min(job.run, start.need["for"] or math.huge) -- it ends at its limit
  end
  return job.run
end

---@param lease cudev.Tenure
function Simulation:leave(lease)
  local job, now = self.jobs[lease.position], self.timeline.now
  job.weight = self:weight_of(lease)
  table.insert(tables.group(self.runs, job.user), { weight = job.weight, from = lease.ran_since, to = now })
  table.insert(tables.group(job, "spans"), { gpus = lease.gpus, from = lease.ran_since, to = now })
  if lease.is_leaving then
    job.preemptions = (job.preemptions or 0) + 1
  else
    job.ended, self.jobs[lease.position] = now, nil
  end
end

---Starts all that can start now. A rule may go by how many GPUs a user holds, so it is asked again after each.
function Simulation:start_all()
  local site_rules, on_start = self.site.rules or {}, function(start) return self:start(start) end
  self.hours = {}
  if not (site_rules.admit or site_rules.priority) then
    self.timeline:step(on_start)
    return
  end
  repeat
    self:judge()
  until not self.timeline:step(on_start, 1).starts[1]
end

---@return boolean has_room Whether a plan could do anything.
function Simulation:has_room()
  local is_full = {}
  for _, lease in ipairs(self.timeline.leases) do
    for _, uuid in ipairs((lease.share or lease.preempt) and {} or lease.gpus) do
      is_full[uuid] = true
    end
  end
  return tables.count_keys(is_full) < tables.count_keys(self.timeline.gpus)
end

---@param jobs cudev.Played[] By the time of their submit. Each gets its outcome.
---@param machine cudev.Snapshot
---@param site cudev.Site
---@return integer count How many GPUs there were to be had.
return function(jobs, machine, site)
  local self =
    setmetatable({ site = site, survey = idle_survey(machine), jobs = {}, shapes = {}, runs = {} }, Simulation)
  local world = require("cudev.lease.worlds").of({ waiters = {} }, Holdings.new({}), self.survey.parts)
  local timeline, number, busy_until =
    Timeline.new(tables.merge(world, { now = jobs[1].submit, most_paused = MOST_PAUSED })), 1, jobs[1].submit
  local position = -math.huge
  self.timeline, self.hours = timeline, {}
  function timeline.on_leave(lease) self:leave(lease) end
  while jobs[number] or timeline:next_end() < math.huge or (timeline.waiting[1] and timeline.now < busy_until + WEEK) do
    local time = math.min(timeline:next_end(), jobs[number] and jobs[number].submit or math.huge)
    if tables.find(timeline.waiting, function(need) return not need.gpus[1] end) or time == math.huge then
      time = math.min(time, timeline.now + PATIENCE_STEP)
    end
    busy_until = timeline:next_end() < math.huge and time or busy_until
    timeline:advance(time)
    while jobs[number] and jobs[number].submit <= time do
      position = math.max(jobs[number].submit, position + 1e-3)
      self:submit(jobs[number], position)
      number = number + 1
    end
    if timeline.waiting[1] and self:has_room() then
      self:start_all()
    end
  end
  for _, job in pairs(self.jobs) do
    job.refusal = job.refusal or "it never had its turn"
  end
  return tables.count_keys(timeline.gpus)
end
