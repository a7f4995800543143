-- What a request's filters make of each GPU, from one look at the machine and the ledger. It changes neither.

local filters = require("cudev.pick.filters")
local gpus = require("cudev.machine.gpus")
local rank = require("cudev.pick.rank")
local shares = require("cudev.pick.shares")
local tables = require("cudev.util.tables")
local text = require("cudev.util.text")
local units = require("cudev.util.units")

---What a request has seen in its earlier looks, by UUID.
---@class cudev.Seen
---@field failed table<string, string> Why verifying it failed.
---@field idle_since table<string, number>
---@field leased_at table<string, number> When a lease was last seen on it.

---@class cudev.Assessment
---@field survey cudev.Survey
---@field reasons table<cudev.Gpu, string> Why each is no candidate.
---@field eligible cudev.Gpu[] Those that could ever fit.
---@field usable cudev.Gpu[] Those that fit, or would but for leases. By index.
---@field busy table<string, true> By UUID: those on which more than leases' promises is in its way.
---@field candidates cudev.Gpu[] Those that fit now.
---@field not_idle_long_enough integer How many lack only that.
---@field hopeless string? Why no wait would help.

---A job's processes and utilization outlast its lease by a moment, in which a waiter must not lose its place.
local TEARDOWN_SECONDS = 2

---Why no wait would let the request have this GPU.
---@param gpu cudev.Gpu
---@param terms cudev.Terms
---@param survey cudev.Survey
---@param holdings cudev.Holdings
---@return string?
local function ruled_out(gpu, terms, survey, holdings)
  if terms.least == 0 then
    return "the job needs no GPU"
  elseif gpus.is_device(gpu) then
    if not survey.inside[gpu] then
      return "outside " .. survey.visible.name
    end
    local outside = holdings:outside_scope(gpu, shares.needed(gpu, terms))
    if outside then
      return outside
    end
  end
  return filters.lasting(gpu, terms)
end

---@param gpu cudev.Gpu
---@param terms cudev.Terms
---@param seen cudev.Seen
---@param now number
local function remember(gpu, terms, seen, now)
  if gpu.leases[1] then
    seen.leased_at[gpu.uuid] = now
  end
  if not terms.idle_for or filters.not_idle(gpu, terms) then
    seen.idle_since[gpu.uuid] = nil
  elseif not seen.idle_since[gpu.uuid] then
    seen.idle_since[gpu.uuid] = now
  end
end

---@param gpu cudev.Gpu One that is busy.
---@param terms cudev.Terms
---@param holdings cudev.Holdings
---@param seconds number Since a lease was last seen on it.
---@return boolean
local function is_busy_only_with_leases(gpu, terms, holdings, seconds)
  if terms.idle_for or seconds >= TEARDOWN_SECONDS then
    return false
  end
  return not filters.transient(shares.emptied(gpu, holdings:strangers(gpu)), terms)
end

---@param assessment cudev.Assessment
---@param gpu cudev.Gpu An eligible one.
---@param terms cudev.Terms
---@param holdings cudev.Holdings
---@param seen cudev.Seen
---@return string? reason Why it is no candidate now.
---@return boolean is_usable
local function weigh(assessment, gpu, terms, holdings, seen)
  local now = assessment.survey.taken
  remember(gpu, terms, seen, now)
  local conflict = shares.conflict(gpu, terms)
  local busy = conflict or filters.transient(gpu, terms)
  if not busy and terms.kind == "pick" then -- for the rest, the plan sees to it
    busy = holdings:drained(gpu, {})
  end
  if busy then
    if not conflict or (terms.share and shares.needs_it_alone(gpu, terms)) then
      assessment.busy[gpu.uuid] = true
    end
    return busy, is_busy_only_with_leases(gpu, terms, holdings, now - (seen.leased_at[gpu.uuid] or -math.huge))
  elseif terms.idle_for and now < seen.idle_since[gpu.uuid] + terms.idle_for then
    assessment.not_idle_long_enough = assessment.not_idle_long_enough + 1
    local so_far = units.format_duration(now - seen.idle_since[gpu.uuid])
    return ("seen idle for %s of %s"):format(so_far, units.format_duration(terms.idle_for)), false
  end
  local refusal = rank.refusal(gpu, terms)
  return refusal, not refusal
end

---@param assessment cudev.Assessment
---@param terms cudev.Terms
---@param holdings cudev.Holdings
---@return string?
local function why_hopeless(assessment, terms, holdings)
  local count, fitting = #assessment.survey.snapshot.gpus, #assessment.eligible
  if holdings.scope and (terms.preempt or terms.is_movable) then
    return "a job inside another lease cannot yield"
  elseif terms.least > count then
    return ("%d GPUs are needed, and the machine has %d"):format(terms.least, count)
  elseif terms.least > (holdings:limit(terms) or math.maxinteger) then
    return ("a request for %s is more than %s"):format(text.count(terms.least, "GPU"), terms.limit_name)
  elseif fitting == 0 and terms.least > 0 then
    return "no GPU fits"
  elseif fitting < terms.least then
    return ("%d GPUs are needed, and only %d can be had"):format(terms.least, fitting)
  end
end

---@param terms cudev.Terms
---@param survey cudev.Survey
---@param holdings cudev.Holdings
---@param seen cudev.Seen? Is brought up to date.
---@return cudev.Assessment
return function(terms, survey, holdings, seen)
  ---@type cudev.Assessment
  local assessment =
    { survey = survey, reasons = {}, eligible = {}, usable = {}, busy = {}, candidates = {}, not_idle_long_enough = 0 }
  seen = seen or { failed = {}, idle_since = {}, leased_at = {} }
  terms = tables.merge(terms, { nested = holdings.scope ~= nil })
  for _, gpu in ipairs(survey.parts) do
    holdings:annotate(gpu)
    ---@type string?, boolean
    local reason, is_usable = ruled_out(gpu, terms, survey, holdings) or seen.failed[gpu.uuid], false
    if not reason then
      table.insert(assessment.eligible, gpu)
      reason, is_usable = weigh(assessment, gpu, terms, holdings, seen)
    end
    assessment.reasons[gpu] = reason
    if not reason then
      table.insert(assessment.candidates, gpu)
    end
    if is_usable then
      table.insert(assessment.usable, gpu)
    end
  end
  table.sort(assessment.usable, gpus.by_index)
  assessment.hopeless = why_hopeless(assessment, terms, holdings)
  return assessment
end
