-- Lets a policy choose among the GPUs that fit.

local failure = require("cudev.util.failure")
local gpus = require("cudev.machine.gpus")
local tables = require("cudev.util.tables")

local rank = {}

---@param request cudev.Request
---@param member string
---@param ... any
---@return any, any
local function consult(request, member, ...)
  return failure.blame(("the %s of %s"):format(member, request.policy_name), request.policy[member], ...)
end

---@param gpu cudev.Gpu
---@param request cudev.Request
---@return string? reason
function rank.refusal(gpu, request)
  if request.policy.filter then
    local ok, reason = consult(request, "filter", gpu, request)
    return not ok and tostring(reason or ("refused by " .. request.policy_name)) or nil
  end
end

---@param score number
---@param request cudev.Request
---@return string? words For a verdict.
function rank.describe(score, request)
  local words = request.policy.describe and consult(request, "describe", score)
    or not request.policy.describe and ("score %g"):format(score)
  return words and tostring(words) or nil
end

---@param candidates cudev.Gpu[]
---@param request cudev.Request
---@return table<cudev.Gpu, number> scores
local function score_all(candidates, request)
  local scores = {}
  for _, gpu in ipairs(request.policy.score and candidates or {}) do
    local score = consult(request, "score", gpu, request)
    if score ~= nil and (type(score) ~= "number" or score ~= score) then
      failure.raise(
        "BAD_INPUT",
        "the score of %s must be a number or nil, not %s",
        request.policy_name,
        tostring(score)
      )
    end
    scores[gpu] = score
  end
  return scores
end

---@param ranked cudev.Gpu[]
---@param count integer
---@param tie fun(a: cudev.Gpu, b: cudev.Gpu): boolean
---@param snapshot cudev.Snapshot
---@return cudev.Gpu[] chosen The best `count`, where links decide among those that tie for the last places.
local function take_best(ranked, count, tie, snapshot)
  local last = ranked[count]
  if count == 1 or count == #ranked or not snapshot.links or not tie(last, ranked[count + 1]) then
    return tables.slice(ranked, 1, count)
  end
  local sure = tables.filter(tables.slice(ranked, 1, count), function(gpu) return not tie(gpu, last) end)
  local tied = tables.filter(ranked, function(gpu) return tie(gpu, last) end)
  return require("cudev.machine.topology").best({ sure = sure, open = tied, pool = ranked, count = count }, snapshot)
end

---@param ranked cudev.Gpu[]
---@param request cudev.Request
---@param snapshot cudev.Snapshot
---@return cudev.Gpu[] chosen
local function let_select(ranked, request, snapshot)
  local selected = consult(request, "select", tables.merge(ranked), request, snapshot) or {}
  local offered, chosen = {}, {}
  for _, gpu in ipairs(ranked) do
    offered[gpu.uuid] = gpu
  end
  for i, gpu in ipairs(type(selected) == "table" and selected or { false }) do
    chosen[i] = type(gpu) == "table" and offered[gpu.uuid]
    if not chosen[i] or i > request.count then
      local rule = "must return a list of at most %d of its candidates, each once"
      failure.raise("BAD_INPUT", "the select of %s " .. rule, request.policy_name, request.count)
    end
    offered[chosen[i].uuid] = nil
  end
  return chosen
end

---@param candidates cudev.Gpu[]
---@param count integer At most as many as there are.
---@param request cudev.Request
---@param snapshot cudev.Snapshot
---@return cudev.Gpu[] chosen Best first; fewer than `count` if the policy's select found no more.
---@return table<cudev.Gpu, number> scores
function rank.choose(candidates, count, request, snapshot)
  local scores, ranked = score_all(candidates, request), tables.merge(candidates)
  local function tie(a, b) return scores[a] == scores[b] and a.claims == b.claims end
  table.sort(ranked, function(a, b)
    if scores[a] ~= scores[b] then
      return scores[a] ~= nil and (scores[b] == nil or scores[a] > scores[b])
    end
    return a.claims < b.claims or a.claims == b.claims and gpus.by_index(a, b)
  end)
  local chosen = request.policy.select and let_select(ranked, tables.merge(request, { count = count }), snapshot)
    or take_best(ranked, count, tie, snapshot)
  if request.count == "all" then
    table.sort(chosen, gpus.by_index)
  end
  return chosen, scores
end

return rank
