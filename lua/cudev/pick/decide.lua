-- One decision, from one look at the machine and the ledger. It changes neither.

local choose = require("cudev.pick.choose")
local filters = require("cudev.pick.filters")
local gpus = require("cudev.machine.gpus")
local managers = require("cudev.compute.managers")
local rank = require("cudev.pick.rank")
local shares = require("cudev.pick.shares")
local units = require("cudev.util.units")

---What a request has seen in its earlier looks, by UUID.
---@class cudev.Seen
---@field failed table<string, string> Why verifying it failed.
---@field idle_since table<string, number>
---@field leased_at table<string, number> When a lease was last seen on it.

---@class cudev.Decision
---@field survey cudev.Survey
---@field chosen cudev.Gpu[]? nil if nothing fits.
---@field share integer? The bytes promised on each.
---@field shortfall string? Why not.
---@field reasons table<cudev.Gpu, string>
---@field candidates cudev.Gpu[] Those that fit now.
---@field eligible cudev.Gpu[] Those that could ever fit.
---@field awaited cudev.Gpu[] Those that fit, or would but for leases and waiters.
---@field not_idle_long_enough integer How many lack only that.
---@field hopeless boolean

---A job's processes and utilization outlast its lease by a moment, in which a waiter must not lose its place.
local TEARDOWN_SECONDS = 2

---Why no wait would let the request have this GPU.
---@param gpu cudev.Gpu
---@param request cudev.Request
---@param survey cudev.Survey
---@param holdings cudev.Holdings
---@return string|false|nil
local function ruled_out(gpu, request, survey, holdings)
  if gpus.is_device(gpu) then
    if not survey.inside[gpu] then
      return "outside " .. survey.visible.name
    end
    local outside = holdings:outside_scope(gpu, shares.needed(gpu, request))
    if outside then
      return outside
    end
  end
  return filters.lasting(gpu, request) or (request.rules_out and request.rules_out(gpu))
end

---@param gpu cudev.Gpu
---@param request cudev.Request
---@param seen cudev.Seen
---@param now number
local function remember(gpu, request, seen, now)
  if gpu.leases[1] then
    seen.leased_at[gpu.uuid] = now
  end
  if not request.idle_for or filters.not_idle(gpu, request) then
    seen.idle_since[gpu.uuid] = nil
  elseif not seen.idle_since[gpu.uuid] then
    seen.idle_since[gpu.uuid] = now
  end
end

---@param gpu cudev.Gpu One that is busy.
---@param request cudev.Request
---@param holdings cudev.Holdings
---@param seconds number Since a lease was last seen on it.
---@return boolean
local function is_busy_only_with_leases(gpu, request, holdings, seconds)
  if request.idle_for or seconds >= TEARDOWN_SECONDS then
    return false
  end
  return not filters.transient(shares.emptied(gpu, holdings:strangers(gpu)), request)
end

---@param decision cudev.Decision
---@param gpu cudev.Gpu An eligible one.
---@param request cudev.Request
---@param holdings cudev.Holdings
---@param seen cudev.Seen
---@return string? reason Why it is no candidate now.
---@return boolean is_awaited
local function weigh(decision, gpu, request, holdings, seen)
  local now = decision.survey.taken
  remember(gpu, request, seen, now)
  local busy = shares.conflict(gpu, request) or filters.transient(gpu, request)
  if busy then
    return busy, is_busy_only_with_leases(gpu, request, holdings, now - (seen.leased_at[gpu.uuid] or -math.huge))
  elseif request.idle_for and now < seen.idle_since[gpu.uuid] + request.idle_for then
    decision.not_idle_long_enough = decision.not_idle_long_enough + 1
    local so_far = units.format_duration(now - seen.idle_since[gpu.uuid])
    return ("seen idle for %s of %s"):format(so_far, units.format_duration(request.idle_for)), false
  end
  local queued = holdings:out_of_turn(gpu, request)
  if queued then
    return queued, true
  end
  local refusal = rank.refusal(gpu, request)
  return refusal, not refusal
end

---@param request cudev.Request
---@param survey cudev.Survey
---@param holdings cudev.Holdings
---@param seen cudev.Seen
---@return cudev.Decision
return function(request, survey, holdings, seen)
  local _ <close> = managers.visit(holdings.leases)
  ---@type cudev.Decision
  local decision = {
    survey = survey,
    reasons = {},
    candidates = {},
    eligible = {},
    awaited = {},
    not_idle_long_enough = 0,
    hopeless = false,
  }
  request.nested = holdings.scope ~= nil
  for _, gpu in ipairs(survey.parts) do
    holdings:annotate(gpu)
    ---@type string?, boolean
    local reason, is_awaited = ruled_out(gpu, request, survey, holdings) or seen.failed[gpu.uuid], false
    if not reason then
      table.insert(decision.eligible, gpu)
      reason, is_awaited = weigh(decision, gpu, request, holdings, seen)
    end
    decision.reasons[gpu] = reason
    if not reason then
      table.insert(decision.candidates, gpu)
    end
    if is_awaited then
      table.insert(decision.awaited, gpu)
    end
  end
  table.sort(decision.awaited, gpus.by_index)
  decision.hopeless = #decision.eligible < request.least or holdings:beyond_limit(request.least, request) ~= nil
  choose(decision, request, holdings)
  return decision
end
