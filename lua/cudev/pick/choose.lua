-- The last step of a decision: chooses among the GPUs that fit, or says why that cannot be done.

local health = require("cudev.machine.health")
local rank = require("cudev.pick.rank")
local shares = require("cudev.pick.shares")
local snapshot = require("cudev.machine.snapshot")
local tables = require("cudev.util.tables")
local text = require("cudev.util.text")
local units = require("cudev.util.units")

---@param gpu cudev.Gpu
---@param request cudev.Request
---@param score number?
---@return string remark For its verdict.
local function merits(gpu, request, score)
  local parts = {}
  if gpu.memory_available then
    parts[#parts + 1] = units.format_size(gpu.memory_available) .. " available"
  end
  if gpu.claims > 0 then
    parts[#parts + 1] = text.count(gpu.claims, "recent claim")
  end
  if score then
    parts[#parts + 1] = rank.describe(score, request)
  end
  local problems = health.problems(gpu)
  if problems[1] then
    parts[#parts + 1] = "unhealthy: " .. table.concat(problems, ", ")
  end
  if #parts == 0 then
    return ""
  end
  return " (" .. table.concat(parts, ", ") .. ")"
end

---@param fitting integer
---@param request cudev.Request
---@return string? shortfall
local function too_few(fitting, request)
  if fitting == 0 then
    return "no GPU fits"
  elseif fitting < request.least then
    return ("%d GPUs are needed, and only %d can be had"):format(request.least, fitting)
  end
end

---@param decision cudev.Decision
---@param request cudev.Request
local function drop_out_of_service(decision, request)
  for _, gpu in ipairs(decision.eligible) do
    decision.reasons[gpu] = health.out_of_service(gpu) or decision.reasons[gpu]
  end
  local function is_in_service(gpu) return not health.out_of_service(gpu) end
  decision.candidates = tables.filter(decision.candidates, is_in_service)
  decision.eligible = tables.filter(decision.eligible, is_in_service)
  decision.awaited = tables.filter(decision.awaited, is_in_service)
  decision.hopeless = decision.hopeless or #decision.eligible < request.least
end

---Health is slow to read, so a GPU counts as healthy until it is about to be chosen. If it then proves not to be,
---the choice is made again.
---@param decision cudev.Decision
---@param request cudev.Request
---@param holdings cudev.Holdings
---@return table<cudev.Gpu, number> scores
local function let_policy_choose(decision, request, holdings)
  local scores, chosen = rank.scores(decision.candidates, request), nil
  while not chosen do
    local count = request.least
    if request.count == "all" then
      count = holdings:most_of(decision.candidates, request)
    end
    chosen = rank.choose(decision.candidates, scores, count, request, decision.survey.snapshot)
    if snapshot.read_health(decision.survey, chosen, request.timeout) then
      drop_out_of_service(decision, request)
      chosen, decision.shortfall = nil, too_few(#decision.candidates, request)
    end
    if decision.shortfall then
      return scores
    end
  end
  if #chosen < request.least then
    decision.shortfall = request.policy_name .. " selected too few"
  else
    decision.shortfall = holdings:over_limit(chosen, request)
  end
  if not decision.shortfall then
    decision.chosen = chosen
  end
  return scores
end

---Fills in `chosen` and `share`, or `shortfall`; and the reasons of the candidates.
---@param decision cudev.Decision
---@param request cudev.Request
---@param holdings cudev.Holdings
return function(decision, request, holdings)
  local scores = {}
  decision.shortfall = holdings:beyond_limit(request.least, request) or too_few(#decision.candidates, request)
  if not decision.shortfall then
    scores = let_policy_choose(decision, request, holdings)
  elseif (request.wait or 0) > 0 and snapshot.read_health(decision.survey, decision.candidates, request.timeout) then
    drop_out_of_service(decision, request) -- or a waiter would keep GPUs for a set that it can never have
    decision.shortfall = too_few(#decision.candidates, request) or decision.shortfall
  end
  local won = tables.set(decision.chosen or {})
  for _, gpu in ipairs(decision.candidates) do
    local outcome = "fits"
    if won[gpu] then
      outcome = "chosen by " .. request.policy_name
    elseif decision.chosen then
      outcome = "fits, but ranks lower"
    end
    decision.reasons[gpu] = outcome .. merits(gpu, request, scores[gpu])
    if won[gpu] and request.share then
      decision.share = math.min(decision.share or math.maxinteger, shares.promise(gpu, request.share))
    end
  end
end
