-- A decision as its caller sees it.

local gpus = require("cudev.machine.gpus")
local tables = require("cudev.util.tables")
local text = require("cudev.util.text")

local verdicts = {}

local Verdict = {}

---@param verdict cudev.Verdict
---@return string
function Verdict.__tostring(verdict)
  return ("GPU %s (%s): %s"):format(gpus.label(verdict), text.printable(verdict.name), verdict.reason)
end

---@param decision cudev.Decision
---@return cudev.Verdict[]
function verdicts.of(decision)
  local won = tables.set(decision.chosen or {})
  return tables.map(decision.survey.parts, function(gpu)
    local verdict =
      { index = gpu.index, slice = gpu.slice, uuid = gpu.uuid, name = gpu.name, chosen = won[gpu] == true }
    verdict.reason = text.printable(decision.reasons[gpu])
    return setmetatable(verdict, Verdict)
  end)
end

---@param decision cudev.Decision One that chose.
---@return cudev.Choice
function verdicts.choice(decision)
  local uuids = table.concat(tables.pluck(decision.chosen, "uuid"), ",")
  return { gpus = decision.chosen, visible_devices = uuids, verdicts = verdicts.of(decision) }
end

return verdicts
