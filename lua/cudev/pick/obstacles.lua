-- What keeps a request waiting, in one line: "GPUs 0-6: held by ana, bo; GPU 7: in use by python (pid 12)".

local gpus = require("cudev.machine.gpus")
local holders = require("cudev.lease.holders")
local ranges = require("cudev.util.ranges")
local tables = require("cudev.util.tables")
local text = require("cudev.util.text")

local LONGEST, LEASED = 200, "leased"

---@param group cudev.Gpu[] By index.
---@return string
local function names_of(group)
  if #group == 1 then
    return "GPU " .. gpus.label(group[1])
  elseif tables.find(group, function(gpu) return gpu.slice end) then
    return "GPUs " .. table.concat(tables.map(group, gpus.label), ",")
  end
  return "GPUs " .. ranges.format(tables.pluck(group, "index"))
end

---@param group cudev.Gpu[]
---@return string
local function held_by(group)
  local ids, users = {}, {}
  for _, gpu in ipairs(group) do
    for _, lease in ipairs(gpu.leases) do
      ids[lease.id], users[lease.user] = true, true
    end
  end
  if tables.count_keys(ids) == 1 then
    return "held by " .. holders.describe(group[1].leases[1])
  end
  return "held by " .. table.concat(tables.keys(users), ", ")
end

---@param assessment cudev.Assessment
---@return cudev.Gpu[] eligible Those that are free but out of turn, then the leased ones, then the rest.
local function most_telling_first(assessment)
  local usable, out_of_turn, leased, rest = tables.set(assessment.usable), {}, {}, {}
  for _, gpu in ipairs(assessment.eligible) do
    if gpu.leases[1] then
      table.insert(leased, gpu)
    elseif usable[gpu] then
      table.insert(out_of_turn, gpu)
    else
      table.insert(rest, gpu)
    end
  end
  return tables.joined(tables.joined(out_of_turn, leased), rest)
end

---@param assessment cudev.Assessment
---@return string? obstacles nil if no one GPU has any.
return function(assessment)
  local fits, groups, order = tables.set(assessment.candidates), {}, {}
  for _, gpu in ipairs(tables.filter(most_telling_first(assessment), function(gpu) return not fits[gpu] end)) do
    local reason = assessment.reasons[gpu]
    if gpu.leases[1] then
      reason = LEASED
    end
    if not groups[reason] then
      table.insert(order, reason)
    end
    table.insert(tables.group(groups, reason), gpu)
  end
  local clauses = tables.map(order, function(reason)
    local group = groups[reason]
    table.sort(group, gpus.by_index)
    if reason == LEASED then
      reason = held_by(group)
    end
    return names_of(group) .. ": " .. reason
  end)
  if #clauses == 0 then
    return nil
  end
  return text.clip(table.concat(clauses, "; "), LONGEST)
end
