local changing = require("cudev.cli.changing")
local console = require("cudev.cli.console")
local failure = require("cudev.util.failure")
local job_commands = require("cudev.cli.job_commands")
local tables = require("cudev.util.tables")

---@param rows table[]
---@param change cudev.Change
---@param is_first boolean?
local function check_states(rows, change, is_first)
  local of_running = require("cudev.jobs.running").OPTIONS
  local function needs_a_start(name) return not (of_running[name] and change.options[name]) end
  local is_for_queued = change.command
    or change.replace
    or is_first
    or tables.find(tables.keys(change.options), needs_a_start)
  for _, row in ipairs(rows) do
    if row.ended then
      failure.raise("BAD_INPUT", "job %d has ended, so nothing was changed; cudev retry takes the same flags", row.id)
    elseif row.state == "running" and is_for_queued then
      local message =
        "job %d has started, so nothing was changed; a running job takes only a new --for, --priority and --note"
      failure.raise("NO_MATCH", message, row.id)
    end
  end
end

---@type cudev.Command
return {
  summary = "Change queued jobs; or a running one's limit, priority or note.",
  examples = {
    "cudev edit 3-34 --replace trian.py train.py",
    "cudev edit 12 --for 12h",
    "cudev edit last -- python train.py",
  },
  usage = "ID... [options] [-- CMD...]",
  everyday = "--replace --for --priority --note --cap --count",
  takes_new_command = true,
  define = changing.define,
  run = function(args)
    local revise, change = require("cudev.jobs.revise"), changing.read(args)
    if not args.ids[1] or (revise.is_empty(change) and not args.first) then
      failure.raise("USAGE", "name the jobs, and say what to change (see cudev edit --help)")
    end
    local ids = job_commands.ids(args.ids)
    local store <close> = job_commands.open()
    local rows = require("cudev.store.history").find(store, ids)
    ---@cast store -nil
    check_states(rows, change, args.first)
    local revisions = revise.all(store, rows, change)
    revise.check_replaced(change)
    job_commands.write(store, function()
      revise.apply(store, revisions)
      if args.first then
        require("cudev.store.submissions").move_to_front(store, rows)
      end
    end)
    local running = tables.filter(rows, function(row) return row.state == "running" end)
    require("cudev.jobs.running").tell(running, change.options)
    require("cudev.jobs.dispatch").publish(store)
    console.note("changed " .. require("cudev.util.ranges").format(ids))
  end,
}
