local console = require("cudev.cli.console")
local failure = require("cudev.util.failure")
local history = require("cudev.store.history")
local job_commands = require("cudev.cli.job_commands")
local queue = require("cudev.store.queue")
local ranges = require("cudev.util.ranges")
local tables = require("cudev.util.tables")

local MAY_RETRY = tables.set({ "failed", "cancelled", "lost" })

---@param job table
---@return string? obstacle
local function obstacle_to(job)
  if not job.line then
    return "it is a cudev run"
  elseif not MAY_RETRY[job.state] then
    return "it is " .. job.state
  elseif not job.submission then
    return "its environment has been cleared"
  end
end

---@param store cudev.Store
---@param jobs table[]
---@param is_first boolean?
---@return table<string, integer[]> by_obstacle Those that are queued again are under "".
local function retry(store, jobs, is_first)
  local by_obstacle = {}
  local session = require("cudev.util.processes").own_session()
  queue.retry(store, tables.filter(jobs, function(job) return not obstacle_to(job) end), is_first, session)
  for position, now in ipairs(history.find(store, tables.pluck(jobs, "id"))) do
    table.insert(tables.group(by_obstacle, obstacle_to(jobs[position]) or now.reason or ""), now.id)
  end
  return by_obstacle
end

---@type cudev.Command
return {
  summary = "Queue jobs that failed, were cancelled or were lost again.",
  examples = { "cudev retry 12", "cudev retry --failed --first" },
  define = function(command)
    command:argument("ids", "Their numbers, or ranges such as 3-9."):argname("ID"):args("*")
    command:flag("--failed", "All that jobs --failed shows, and those that were after them.")
    command:flag("--first", "Put them at the front of your queue.")
  end,
  run = function(args)
    if (args.failed ~= nil) == (args.ids[1] ~= nil) then
      failure.raise("USAGE", "name the jobs, or give --failed (see cudev retry --help)")
    end
    local ids, by_obstacle = job_commands.ids(args.ids), {}
    local store <close> = job_commands.open()
    history.find(store, ids)
    if store then
      by_obstacle = store:transaction(function()
        if args.failed then
          return retry(store, history.to_retry(store), args.first)
        end
        return retry(store, history.find(store, ids), args.first)
      end)
      job_commands.tend(store)
    end
    for _, obstacle in ipairs(tables.keys(by_obstacle)) do
      if obstacle == "" then
        console.note("queued again: " .. ranges.format(by_obstacle[obstacle]))
      else
        console.note(("not queued again: %s, since %s"):format(ranges.format(by_obstacle[obstacle]), obstacle))
      end
    end
    if not next(by_obstacle) then
      console.note("no job has failed")
    elseif not by_obstacle[""] then
      return 2
    end
  end,
}
