-- What a command says while it waits for GPUs.

local console = require("cudev.cli.console")
local gpus = require("cudev.machine.gpus")
local holders = require("cudev.lease.holders")
local tables = require("cudev.util.tables")
local text = require("cudev.util.text")

---@param decision cudev.Decision
---@param gpu cudev.Gpu
---@return string
local function obstacle(decision, gpu)
  local held = tables.map(gpu.leases, holders.describe)
  return ("GPU %s: %s"):format(
    gpus.label(gpu),
    held[1] and "held by " .. table.concat(held, ", ") or decision.reasons[gpu]
  )
end

---Says once what it waits for; on a terminal it keeps that current instead.
---@param wanted cudev.Request
---@return fun(decision: cudev.Decision)
return function(wanted)
  local what, has_said =
    "waiting for "
      .. (
        wanted.count == "all" and "any GPU" or text.count(wanted.count --[[@as integer]], "GPU")
      ),
    false
  return function(decision)
    if has_said and not console.has_status_line() then
      return
    end
    local obstacles = tables.map(decision.eligible, function(gpu) return obstacle(decision, gpu) end)
    if not has_said then
      console.note(what)
      console.details(obstacles)
    end
    has_said = true
    console.status("now " .. table.concat(obstacles, "; "))
  end
end
