local console = require("cudev.cli.console")
local failure = require("cudev.util.failure")
local history = require("cudev.jobs.history")
local job_commands = require("cudev.cli.job_commands")
local system = require("cudev.core").system
local tables = require("cudev.util.tables")
local text = require("cudev.util.text")

local POLL = 0.1

---@param store cudev.Store
---@param ids integer[]
---@return boolean all_succeeded
local function await(store, ids)
  local tended_at = system.steady_clock()
  while true do
    local counts, parts = {}, {}
    for _, row in ipairs(store:run("SELECT state, count(*) AS count FROM jobs WHERE id IN ? GROUP BY state", ids)) do
      counts[row.state] = row.count
      table.insert(parts, row.count .. " " .. row.state)
    end
    if not counts.queued and not counts.running then
      console.status(nil)
      return (counts.done or 0) + (counts.ended or 0) == #ids
    end
    console.status(("waiting for %s: %s"):format(text.count(#ids, "job"), table.concat(parts, ", ")))
    system.sleep(POLL + #ids * 1e-4)
    if system.steady_clock() - tended_at >= 1 then
      job_commands.tend(store)
      tended_at = system.steady_clock()
    end
  end
end

---@param store cudev.Store
---@return integer[] ids Of the submitted jobs that have not ended, but for the one that this process is.
local function unfinished(store)
  local sql = "SELECT id FROM jobs WHERE state IN ('queued', 'running') AND line NOT NULL AND id IS NOT ?"
  return tables.pluck(store:run(sql, math.tointeger(tonumber(os.getenv("CUDEV_JOB") or ""))), "id")
end

---@param args table
---@param has_ids boolean
---@return string condition SQL, with one parameter if it has ids.
local function condition_of(args, has_ids)
  local conditions = { "true" }
  if has_ids then
    table.insert(conditions, "jobs.id IN ?")
  end
  if args.failed then
    table.insert(conditions, history.FAILED)
  elseif not (has_ids or args.all or args.clear) then
    return history.RECENT
  end
  return table.concat(conditions, " AND ")
end

---@param rows table[]
---@param as_json boolean?
local function show(rows, as_json)
  if as_json then
    console.answer(require("cudev.util.json").encode(tables.map(rows, history.job_of), history.FIELDS))
  elseif rows[1] then
    console.answer(require("cudev.cli.job_table").lines(rows, math.max(system.terminal_width(1) or 0, 80)))
  else
    console.note("there is no job to show")
  end
end

---@type cudev.Command
return {
  summary = "Show your jobs: why each waits, and what each used.",
  examples = { "cudev jobs", "cudev jobs --failed", "cudev jobs --wait 3-9 && python summarize.py" },
  define = function(command)
    command:argument("ids", "Only these: numbers, or ranges such as 3-9."):argname("ID"):args("*")
    command:flag("--all", "All that have ended, and not only the last 20.")
    command:flag("--failed", "Only those that failed or were lost.")
    command:flag("--json", "Print JSON.")
    command:flag("--wait", "Return when they have ended; exit 1 unless all succeeded.")
    command:flag("--clear", "Delete the logs and environments of those that have ended.")
  end,
  run = function(args)
    if args.wait and args.clear then
      failure.raise("USAGE", "give --wait or --clear, not both")
    end
    local ids, status = job_commands.ids(args.ids), 0
    local store <close> = job_commands.open()
    history.find(store, ids)
    if not store then
      return show({}, args.json)
    elseif args.clear then
      return console.note("cleared " .. text.count(history.clear(store, condition_of(args, ids[1] ~= nil), ids), "job"))
    elseif args.wait then
      if not ids[1] then
        ids = unfinished(store)
      end
      if not await(store, ids) then
        status = 1
      end
    end
    show(history.complete(store, history.select(store, condition_of(args, ids[1] ~= nil), ids)), args.json)
    return status
  end,
}
