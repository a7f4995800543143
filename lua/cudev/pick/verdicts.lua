-- What became of each GPU, as the caller of a pick or a lease is told.

local gpus = require("cudev.machine.gpus")
local health = require("cudev.machine.health")
local rank = require("cudev.pick.rank")
local tables = require("cudev.util.tables")
local text = require("cudev.util.text")
local units = require("cudev.util.units")

local verdicts = {}

local Verdict = {}

---@param verdict cudev.Verdict
---@return string
function Verdict.__tostring(verdict)
  return ("GPU %s (%s): %s"):format(gpus.label(verdict), text.printable(verdict.name), verdict.reason)
end

---@param gpu cudev.Gpu
---@param terms cudev.Terms
---@param score number?
---@return string remark
local function merits(gpu, terms, score)
  local parts = {}
  if gpu.memory_available then
    parts[#parts + 1] = units.format_size(gpu.memory_available) .. " available"
  end
  if gpu.claims > 0 then
    parts[#parts + 1] = text.count(gpu.claims, "recent claim")
  end
  if score then
    parts[#parts + 1] = rank.describe(score, terms)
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

---@param assessment cudev.Assessment
---@param terms cudev.Terms
---@param chosen cudev.Gpu[]?
---@param scores table<cudev.Gpu, number>?
---@return cudev.Verdict[]
function verdicts.of(assessment, terms, chosen, scores)
  local won = tables.set(chosen or {})
  return tables.map(assessment.survey.parts, function(gpu)
    local reason, outcome = assessment.reasons[gpu], "fits"
    if won[gpu] then
      outcome = "chosen by " .. terms.policy_name
    elseif chosen then
      outcome = "fits, but ranks lower"
    end
    reason = reason or outcome .. merits(gpu, terms, (scores or {})[gpu])
    if won[gpu] and terms.verify then
      reason = reason .. "; verified"
    end
    local verdict = { index = gpu.index, slice = gpu.slice, uuid = gpu.uuid, name = gpu.name }
    verdict.chosen, verdict.reason = won[gpu] == true, text.printable(reason)
    return setmetatable(verdict, Verdict)
  end)
end

---Why a candidate is not for this request, though it is free.
---@param gpu cudev.Gpu
---@param terms cudev.Terms
---@param holdings cudev.Holdings
---@param plan cudev.Plan
---@param need cudev.Need
---@return string?
local function out_of_turn(gpu, terms, holdings, plan, need)
  local wait, ahead = plan.waits[need.id], plan.taken[gpu.uuid]
  local excess = holdings:drained(gpu, need) or holdings:over_limit({ gpu }, terms)
  if excess then
    return excess
  elseif wait and wait.reason.kind == "allowance" then
    return ("your earlier request (pid %s) goes first, under %s"):format(wait.reason.ahead.pid, terms.limit_name)
  elseif ahead and ahead ~= need then
    local user = require("cudev.lease.holders").user_name(ahead.user --[[@as integer]])
    return ("kept for %s (pid %s), who is ahead in the queue"):format(user, ahead.pid)
  end
end

---Takes from the candidates those that the plan leaves to others, and gives them their reasons.
---@param assessment cudev.Assessment
---@param terms cudev.Terms
---@param holdings cudev.Holdings
---@param plan cudev.Plan
---@param need cudev.Need
function verdicts.add_plan(assessment, terms, holdings, plan, need)
  local start = tables.find(plan.starts, function(each) return each.need == need end)
  local is_open = tables.set(start and start.open or {})
  assessment.candidates = tables.filter(assessment.candidates, function(gpu)
    if not is_open[gpu.uuid] then
      assessment.reasons[gpu] = out_of_turn(gpu, terms, holdings, plan, need)
    end
    return is_open[gpu.uuid] or not (start or assessment.reasons[gpu])
  end)
end

---@param assessment cudev.Assessment Of a request that does not start.
---@param terms cudev.Terms
---@param holdings cudev.Holdings
---@return string
function verdicts.shortfall(assessment, terms, holdings)
  local fitting = #assessment.candidates
  if assessment.hopeless then
    return assessment.hopeless
  elseif fitting == 0 then
    return "no GPU fits"
  elseif fitting < terms.least then
    return ("%d GPUs are needed, and only %d can be had"):format(terms.least, fitting)
  end
  return holdings:over_limit(tables.slice(assessment.candidates, 1, terms.least), terms) or "others are ahead of it"
end

---@param assessment cudev.Assessment
---@param terms cudev.Terms
---@return string[] lines For a refusal. No GPU is at fault where the machine has too few.
function verdicts.details(assessment, terms)
  if terms.least > #assessment.survey.snapshot.gpus then
    return {}
  end
  for _, gpu in ipairs(assessment.hopeless and assessment.eligible or {}) do
    assessment.reasons[gpu] = assessment.reasons[gpu] and "busy, but would do" -- so no advice on it would help
  end
  return tables.map(verdicts.of(assessment, terms), tostring)
end

return verdicts
