-- Gets GPUs for a request: makes an attempt, and waits for the next while the request allows.

local attempt = require("cudev.pick.attempt")
local failure = require("cudev.util.failure")
local records = require("cudev.lease.records")
local system = require("cudev.core").system
local tables = require("cudev.util.tables")
local units = require("cudev.util.units")
local verdicts = require("cudev.pick.verdicts")

local pick = {}

---A request on its way.
---@class cudev.Pending
---@field request cudev.Request
---@field place cudev.Place
---@field deadline number By the steady clock.
---@field seen cudev.Seen

---@param request cudev.Request
---@param decision cudev.Decision
local function refuse(request, decision)
  local code, preface, wait = "NO_MATCH", "", request.wait or 0
  if wait > 0 and decision.hopeless then
    preface = "waiting would not help: "
  elseif wait > 0 then
    code, preface = "TIMEOUT", ("after waiting %s, "):format(units.format_duration(wait))
  end
  local details = tables.map(verdicts.of(decision), tostring)
  failure.throw({ code = code, message = preface .. decision.shortfall, details = details })
end

---@param request cudev.Request
---@param decision cudev.Decision
---@return boolean
local function may_wait(request, decision)
  return not decision.hopeless and ((request.wait or 0) > 0 or decision.not_idle_long_enough > 0)
end

---@param request cudev.Request
---@return cudev.Grant
function pick.obtain(request)
  ---@type cudev.Pending
  local pending = {
    request = request,
    place = { since = records.now() },
    deadline = system.steady_clock() + (request.wait or 0),
    seen = { failed = {}, idle_since = {}, leased_at = {} },
  }
  local decision, holdings, grant = attempt.make(pending)
  if not grant and may_wait(request, decision) then
    if decision.not_idle_long_enough > 0 then
      -- A GPU can be seen idle for that long only by watching it for that long.
      pending.deadline = math.max(pending.deadline, decision.survey.taken + request.idle_for)
    end
    local waiter <close> = require("cudev.pick.waiter").new(pending)
    repeat
      waiter:wait(decision, holdings, function() return attempt.read_holdings(pending) end)
      local is_last = system.steady_clock() >= pending.deadline
      decision, holdings, grant = attempt.make(pending)
    until grant or is_last or not may_wait(request, decision)
  end
  if not grant then
    refuse(request, decision)
  end
  return grant --[[@as cudev.Grant]]
end

---The variables that give a job its GPUs and its lease.
---@param grant cudev.Grant
---@param by_uuid boolean?
---@return table<string, string>
function pick.variables(grant, by_uuid)
  local survey, visible = grant.decision.survey, require("cudev.machine.visible")
  local variables = visible.variables(grant.choice.gpus, survey.snapshot, by_uuid or survey.is_from_cuda)
  if grant.record and grant.record.kind ~= "claim" then
    variables.CUDEV_LEASE = grant.record.id
  end
  return variables
end

return pick
