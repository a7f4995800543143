local changing = require("cudev.cli.changing")
local console = require("cudev.cli.console")
local failure = require("cudev.util.failure")
local history = require("cudev.store.history")
local job_commands = require("cudev.cli.job_commands")
local ranges = require("cudev.util.ranges")
local tables = require("cudev.util.tables")

---@param by_obstacle table<string, integer[]> Those that are queued again are under "".
local function show(by_obstacle)
  for _, obstacle in ipairs(tables.keys(by_obstacle)) do
    table.sort(by_obstacle[obstacle])
    if obstacle == "" then
      console.note("queued again: " .. ranges.format(by_obstacle[obstacle]))
    else
      console.note(("not queued again: %s, since %s"):format(ranges.format(by_obstacle[obstacle]), obstacle))
    end
  end
end

---@type cudev.Command
return {
  summary = "Run jobs again that have ended, as they were or with changes.",
  examples = { "cudev retry 12 --cap 40G", "cudev retry --failed --first", "cudev retry last --replace seed=1 seed=2" },
  usage = "ID...|--failed [options] [-- CMD...]",
  everyday = "--failed --first --replace --cap --for",
  takes_new_command = true,
  define = function(command)
    changing.define(command)
    command:flag("--failed", "Only those that failed or were lost; with no ID, all such.")
  end,
  run = function(args)
    if not (args.failed or args.ids[1]) then
      failure.raise("USAGE", "name the jobs, or give --failed (see cudev retry --help)")
    end
    local ids, change = job_commands.ids(args.ids), changing.read(args)
    local store <close> = job_commands.open()
    local rows, is_named = history.find(store, ids), tables.set(ids)
    if store and args.failed then
      rows = tables.filter(history.to_retry(store), function(row) return not ids[1] or is_named[row.id] end)
    end
    if not rows[1] then
      return console.note("no job has failed")
    end
    ---@cast store -nil
    local retry = require("cudev.jobs.retry").new(store, rows, change, args.first)
    if retry.submissions[1] and not args.machine then
      require("cudev.machine.replay").refuse_variable()
    end
    local by_obstacle, new_ids = table.unpack(job_commands.write(store, function() return { retry:apply() } end))
    require("cudev.jobs.dispatch").publish(store)
    show(by_obstacle)
    if new_ids[1] then
      console.answer(new_ids)
    elseif not by_obstacle[""] then
      return 2
    end
  end,
}
