-- How far a job has got with a pause or a resume, from what each of its processes says.

local tables = require("cudev.util.tables")

local pause_state = {}

-- A process gives up by itself when the time has run out. One that has not done so this much later is stopped or stuck.
local GRACE = 2

---@class cudev.Movement
---@field state "running"|"pausing"|"paused"|"resuming"|"failed"
---@field problem string? Why the pause failed, or why the resume has to wait.
---@field movable integer The most bytes that a pause needs of the host.
---@field staying integer The bytes that stay on the GPU while it is paused.
---@field unmovable string? The call that made it so.
---@field awaits_right boolean Whether such a call waits, since the job is borrowing.
---@field worked_at number? When it last gave the GPU work, by `system.steady_clock`.
---@field wants_gpu boolean Whether a call waits at the shut gate.
---@field wanted_by string? One such call.

---@param orders cudev.CapOrders
---@return "running"|"pausing"|"paused"|"resuming"|"failed" state
---@return string? problem
local function state_of(orders)
  if not orders.is_to_pause then
    local away = tables.filter(orders.members, function(member) return not member.is_in end)
    local hindered = tables.find(away, function(member) return member.problem ~= nil end)
    return away[1] and "resuming" or "running", hindered and hindered.problem
  end
  local failed = tables.find(orders.members, function(member) return member.problem ~= nil end)
  local late = tables.find(orders.members, function(member) return not member.is_out end)
  if failed then
    return "failed", failed.problem
  elseif not late then
    return "paused"
  elseif orders.overdue > GRACE then
    return "failed", ("its process %d does not answer"):format(late.pid)
  end
  return "pausing"
end

---@param orders cudev.CapOrders
---@param held integer All that the job is charged, on the GPU or off it.
---@return cudev.Movement
function pause_state.movement(orders, held)
  local state, problem = state_of(orders)
  local movable, awaits_right, unmovable, wanted_by = 0, false, nil, nil
  for _, member in ipairs(orders.members) do
    movable = movable + member.movable
    awaits_right = awaits_right or member.awaits_right
    unmovable = unmovable or member.unmovable
    wanted_by = wanted_by or member.wanted_by
  end
  return {
    state = state,
    problem = problem,
    movable = movable,
    staying = math.max(0, held - movable),
    unmovable = unmovable,
    awaits_right = awaits_right,
    worked_at = orders.worked_at,
    wants_gpu = wanted_by ~= nil,
    wanted_by = wanted_by,
  }
end

return pause_state
