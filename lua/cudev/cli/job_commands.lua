-- What jobs, logs, cancel and retry share.

local Store = require("cudev.jobs.store")
local console = require("cudev.cli.console")
local failure = require("cudev.util.failure")
local history = require("cudev.jobs.history")

local job_commands = {}

---Notes the jobs that were lost, and sees to it that the queued ones go on.
---@param store cudev.Store
function job_commands.tend(store)
  local ok, problem = pcall(require("cudev.jobs.tries").mark_lost, store)
  if not ok and not failure.is(problem, "IO") then
    error(problem, 0)
  elseif not ok then
    console.warn(tostring(problem)) -- a full disk can still be read, and cleared
  end
  require("cudev.jobs.dispatch").wake(store)
end

---@return cudev.Store? store nil if this user has none.
function job_commands.open()
  local store = Store.find()
  if store then
    job_commands.tend(store)
  end
  return store
end

---@param words string[]
---@return integer[]
function job_commands.ids(words)
  local ids, cause = history.parse_ids(words)
  return failure.check(ids, cause, "USAGE")
end

return job_commands
