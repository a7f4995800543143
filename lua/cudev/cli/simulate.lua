local console = require("cudev.cli.console")
local failure = require("cudev.util.failure")
local tables = require("cudev.util.tables")
local text = require("cudev.util.text")
local units = require("cudev.util.units")

local FIELDS = { "user", "jobs", "mean_turnaround", "median_wait", "max_wait", "utilization", "preemptions", "users" }
local ROW = "%s %7s %15s %11s %8s %5s %11s"

---@param paths string[]
---@return cudev.Played[] jobs By the time of their submit.
local function read_jobs(paths)
  local jobs, order = {}, {}
  for _, path in ipairs(paths) do
    jobs = tables.joined(jobs, require("cudev.simulate.trace").read(path))
  end
  for position, job in ipairs(jobs) do
    order[job] = position
  end
  table.sort(jobs, function(a, b) return a.submit < b.submit or (a.submit == b.submit and order[a] < order[b]) end)
  return jobs
end

---@param summary cudev.Summary
---@return string
local function table_line(summary)
  local function time(seconds) return seconds and units.format_duration(seconds) or "-" end
  local times = { time(summary.mean_turnaround), time(summary.median_wait), time(summary.max_wait) }
  local used = ("%.0f%%"):format(100 * summary.utilization)
  return ROW:format(
    text.cell(summary.user or "all", 16),
    summary.jobs,
    times[1],
    times[2],
    times[3],
    used,
    summary.preemptions
  )
end

---@type cudev.Command
return {
  summary = "Play a trace or your history through the scheduler, to try a rule.",
  examples = {
    "cudev simulate trace.csv --machine dgx-a100",
    "sudo cudev simulate --rules new-rules.lua /home/*/.local/state/cudev",
  },
  define = function(command)
    command:argument("traces", "CSV files with submit, run and gpus; or job stores."):argname("TRACE"):args("+")
    command:option("--rules", "These rules, in place of the site's."):argname("FILE")
    command:flag("--json", "Print JSON.")
  end,
  run = function(args)
    local jobs, machine = read_jobs(args.traces), require("cudev.machine.snapshot").take(nil, args.timeout)
    require("cudev.machine.gpus").expect_any(machine)
    local site = { config = require("cudev.pick.config").site(), rules = require("cudev.pick.rules").read(args.rules) }
    local gpu_count = require("cudev.simulate")(jobs, machine, site)
    local too_wide = tables.find(jobs, function(job) return job.request.count > #machine.gpus end)
    if too_wide then
      failure.raise("BAD_INPUT", "%s: %s", too_wide.place, too_wide.refusal)
    end
    local summary = require("cudev.simulate.summary")(jobs, gpu_count)
    if args.json then
      console.answer(require("cudev.util.json").encode(summary, FIELDS))
    else
      local header =
        ROW:format(text.cell("USER", 16), "JOBS", "MEAN TURNAROUND", "MEDIAN WAIT", "MAX WAIT", "USE", "PREEMPTIONS")
      local lines = tables.map(tables.joined(summary.users, { summary }), table_line)
      console.answer(tables.joined({ console.paint("bold", header) }, lines))
    end
    local refused = tables.filter(jobs, function(job) return not job.ended end)
    if refused[1] then
      console.warn(("the figures leave out %s that never started"):format(text.count(#refused, "job")))
      console.details({ ("%s: %s"):format(refused[1].place, refused[1].refusal) })
    end
  end,
}
