-- One decision, from one look at the machine and the ledger. It changes neither.

local choose = require("cudev.pick.choose")
local filters = require("cudev.pick.filters")
local gpus = require("cudev.machine.gpus")
local managers = require("cudev.compute.managers")
local rank = require("cudev.pick.rank")
local shares = require("cudev.pick.shares")
local units = require("cudev.util.units")

---What a request remembers from one look to the next, by UUID.
---@class cudev.Memory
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
---@field ripening integer How many have only not been idle for long enough.
---@field hopeless boolean

---A job's processes and utilization outlast its lease by a moment, in which a waiter must not lose its place.
local AFTERGLOW = 2

---@param gpu cudev.Gpu
---@param request cudev.Request
---@param survey cudev.Survey
---@param holdings cudev.Holdings
---@param memory cudev.Memory
---@return string|false|nil
local function ruled_out(gpu, request, survey, holdings, memory)
  return gpu.error
    or not survey.inside[gpu] and not gpu.mig and "outside " .. survey.visible.name
    or gpu.uuid and not gpu.mig and holdings:outside_scope(gpu, shares.needed(gpu, request))
    or filters.lasting(gpu, request)
    or memory.failed[gpu.uuid]
end

---@param gpu cudev.Gpu
---@param request cudev.Request
---@param memory cudev.Memory
---@param now number
---@return string|false|nil
local function unripe(gpu, request, memory, now)
  local seen = request.idle_for and now - memory.idle_since[gpu.uuid]
  return seen
    and seen < request.idle_for
    and ("seen idle for %s of %s"):format(units.format_duration(seen), units.format_duration(request.idle_for))
end

---Sorts one eligible GPU into the decision's lists.
---@param decision cudev.Decision
---@param gpu cudev.Gpu
---@param request cudev.Request
---@param holdings cudev.Holdings
---@param memory cudev.Memory
local function weigh(decision, gpu, request, holdings, memory)
  local now = decision.survey.taken
  memory.leased_at[gpu.uuid] = gpu.leases[1] and now or memory.leased_at[gpu.uuid]
  memory.idle_since[gpu.uuid] = request.idle_for
      and not filters.not_idle(gpu, request)
      and (memory.idle_since[gpu.uuid] or now)
    or nil

  local load = shares.conflict(gpu, request) or filters.transient(gpu, request)
  local young = not load and unripe(gpu, request, memory, now)
  local queued = not load and holdings:out_of_turn(gpu, request)
  local refusal = not (load or young or queued) and rank.refusal(gpu, request)
  decision.reasons[gpu] = load or young or queued or refusal or nil
  decision.ripening = decision.ripening + (young and 1 or 0)
  if not decision.reasons[gpu] then
    table.insert(decision.candidates, gpu)
  end
  local from_lease = load and now - (memory.leased_at[gpu.uuid] or -math.huge) < AFTERGLOW
  local only_leases = from_lease
    and not request.idle_for
    and not filters.transient(shares.emptied(gpu, holdings:strangers(gpu)), request)
  if only_leases or not (load or young or refusal) then
    table.insert(decision.awaited, gpu)
  end
end

---@param request cudev.Request
---@param survey cudev.Survey
---@param holdings cudev.Holdings
---@param memory cudev.Memory
---@return cudev.Decision
return function(request, survey, holdings, memory)
  local _ <close> = managers.visit(holdings.leases)
  ---@type cudev.Decision
  local decision =
    { survey = survey, reasons = {}, candidates = {}, eligible = {}, awaited = {}, ripening = 0, hopeless = false }
  request.nested = holdings.scope ~= nil
  for _, gpu in ipairs(survey.parts) do
    holdings:annotate(gpu)
    decision.reasons[gpu] = ruled_out(gpu, request, survey, holdings, memory) or nil
    if not decision.reasons[gpu] then
      table.insert(decision.eligible, gpu)
      weigh(decision, gpu, request, holdings, memory)
    end
  end
  table.sort(decision.awaited, gpus.by_index)

  decision.hopeless = #decision.eligible < request.least or holdings:beyond_limit(request.least, request) ~= nil
  choose(decision, request, holdings)
  return decision
end
