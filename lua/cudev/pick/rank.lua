-- Lets a policy choose among the GPUs that fit.

local failure = require("cudev.util.failure")
local gpus = require("cudev.machine.gpus")
local health = require("cudev.machine.health")
local tables = require("cudev.util.tables")

local rank = {}

---@param terms cudev.Terms
---@param member string
---@param ... any
---@return any, any
local function consult(terms, member, ...)
  return failure.blame(("the %s of %s"):format(member, terms.policy_name), terms.policy[member], ...)
end

---@param gpu cudev.Gpu
---@param terms cudev.Terms
---@return string? reason
function rank.refusal(gpu, terms)
  if terms.policy.filter then
    local ok, reason = consult(terms, "filter", gpu, terms)
    if not ok then
      return tostring(reason or ("refused by " .. terms.policy_name))
    end
  end
end

---@param score number
---@param terms cudev.Terms
---@return string? words For a verdict.
function rank.describe(score, terms)
  if not terms.policy.describe then
    return ("score %g"):format(score)
  end
  local words = consult(terms, "describe", score)
  if words then
    return tostring(words)
  end
end

---@param candidates cudev.Gpu[]
---@param terms cudev.Terms
---@return table<cudev.Gpu, number> scores
function rank.scores(candidates, terms)
  local scores = {}
  if not terms.policy.score then
    return scores
  end
  for _, gpu in ipairs(candidates) do
    local score = consult(terms, "score", gpu, terms)
    if score ~= nil and (type(score) ~= "number" or score ~= score) then
      failure.raise("BAD_INPUT", "the score of %s must be a number or nil, not %s", terms.policy_name, tostring(score))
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
---@param terms cudev.Terms
---@param snapshot cudev.Snapshot
---@return cudev.Gpu[] chosen
local function let_select(ranked, terms, snapshot)
  local selected = consult(terms, "select", tables.merge(ranked), terms, snapshot) or {}
  local function refuse()
    local rule = "must return a list of at most %d of its candidates, each once"
    failure.raise("BAD_INPUT", "the select of %s " .. rule, terms.policy_name, terms.count)
  end
  if type(selected) ~= "table" then
    refuse()
  end
  local offered, chosen = {}, {}
  for _, gpu in ipairs(ranked) do
    offered[gpu.uuid] = gpu
  end
  for i, gpu in ipairs(selected) do
    if type(gpu) ~= "table" or not offered[gpu.uuid] or i > terms.count then
      refuse()
    end
    chosen[i], offered[gpu.uuid] = offered[gpu.uuid], nil
  end
  return chosen
end

---@param candidates cudev.Gpu[]
---@param scores table<cudev.Gpu, number>
---@param count integer At most as many as there are.
---@param terms cudev.Terms
---@param snapshot cudev.Snapshot
---@return cudev.Gpu[] chosen Best first; fewer than `count` if the policy's select found no more.
function rank.choose(candidates, scores, count, terms, snapshot)
  local ranked = tables.merge(candidates)
  local is_healthy = tables.set(tables.filter(ranked, function(gpu) return #health.problems(gpu) == 0 end))
  local is_packed = tables.set(tables.filter(ranked, function(gpu) return terms.packs and gpu.leases[1] end))
  table.sort(ranked, function(a, b)
    if is_healthy[a] ~= is_healthy[b] then
      return is_healthy[a] == true
    elseif is_packed[a] ~= is_packed[b] then
      return is_packed[a] == true
    elseif scores[a] ~= scores[b] then
      return scores[a] ~= nil and (scores[b] == nil or scores[a] > scores[b])
    elseif a.claims ~= b.claims then
      return a.claims < b.claims
    end
    return gpus.by_index(a, b)
  end)
  local chosen
  if terms.policy.select then
    -- It is offered no more unhealthy GPUs than it must take, unless it finds too few among those.
    local asked = tables.merge(terms, { count = count })
    local offered = tables.slice(ranked, 1, math.max(tables.count_keys(is_healthy), count))
    chosen = let_select(offered, asked, snapshot)
    if #chosen < terms.least and #offered < #ranked then
      chosen = let_select(ranked, asked, snapshot)
    end
  else
    local function tie(a, b)
      local is_alike = is_healthy[a] == is_healthy[b] and is_packed[a] == is_packed[b]
      return is_alike and scores[a] == scores[b] and a.claims == b.claims
    end
    chosen = take_best(ranked, count, tie, snapshot)
  end
  if terms.count == "all" then
    table.sort(chosen, gpus.by_index)
  end
  return chosen
end

return rank
