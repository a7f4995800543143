local console = require("cudev.cli.console")
local failure = require("cudev.util.failure")
local own_folder = require("cudev.store.folder")
local parser = require("cudev.cli.parser")
local report = require("cudev.store.report")
local system = require("cudev.core").system
local tables = require("cudev.util.tables")
local text = require("cudev.util.text")
local units = require("cudev.util.units")

local ROW, JOULES_IN_A_KWH = "%s %6s %6s %9s %8s %8s %4s %6s %11s", 3.6e6

---@param value string A duration, or a day.
---@return number? start Seconds since 1970.
---@return string? cause
local function read_since(value)
  local year, month, day = value:match("^(%d%d%d%d)%-(%d%d)%-(%d%d)$")
  local midnight = year and os.time({ year = year, month = month, day = day, hour = 0 })
  if midnight and os.date("%Y-%m-%d", midnight) == value then
    return midnight
  end
  local seconds = units.duration(value)
  if not seconds then
    return nil, ("%s is neither a duration such as 30d nor a day such as 2026-01-31"):format(text.quote(value))
  end
  return math.max(system.wall_clock() - seconds, 0)
end

---@param row cudev.ReportRow
---@return string
local function table_line(row)
  return ROW:format(
    text.cell(row.user, 14),
    row.jobs,
    row.failures,
    text.figure("%.2f", row.gpu_hours),
    text.figure("%.2f", row.idle_gpu_hours),
    text.figure("%.2f", row.lent_gpu_hours),
    text.figure("%.0f%%", row.mean_utilization),
    units.format_duration(row.waited // 1),
    text.figure("%.2f kWh", row.energy and row.energy / JOULES_IN_A_KWH)
  )
end

---@param row cudev.ReportRow
---@return string
local function csv_line(row)
  return table.concat(
    tables.map(report.FIELDS, function(field)
      if field == "user" then
        return text.csv_cell(row.user)
      end
      return (text.figure("%.10g", row[field]):gsub("^%-$", ""))
    end),
    ","
  )
end

---@type cudev.Command
return {
  summary = "Sum the history of jobs by user.",
  examples = { "cudev report --since 7d", "sudo cudev report --csv /home/*/.local/state/cudev" },
  define = function(command)
    command
      :option("--since", "How far back (30d), or from which day, such as 2026-01-31.")
      :argname("TIME")
      :convert(parser.reading("--since", read_since))
    command:mutex(command:flag("--json", "Print JSON."), command:flag("--csv", "Print CSV."))
    command:argument("folders", "Job stores, or folders of them; yours by default."):argname("FOLDER"):args("*")
  end,
  run = function(args)
    local folders = args.folders
    if not folders[1] and require("cudev.util.files").exists(own_folder() .. "/jobs.db") then
      folders = { own_folder() }
    end
    local rows, problems = report.sum(folders, args.since or assert(read_since("30d")))
    if args.json then
      console.answer(require("cudev.util.json").encode(rows, report.FIELDS))
    elseif args.csv then
      console.answer(tables.joined({ table.concat(report.FIELDS, ",") }, tables.map(rows, csv_line)))
    else
      local header =
        ROW:format(text.cell("USER", 14), "JOBS", "FAILED", "GPU-HOURS", "IDLE", "LENT", "LOAD", "WAITED", "ENERGY")
      console.answer(tables.joined({ console.paint("bold", header) }, tables.map(rows, table_line)))
    end
    if problems[1] then
      local message = ("the report leaves out %s that could not be read"):format(text.count(#problems, "folder"))
      failure.throw({ code = "IO", message = message, details = problems })
    end
  end,
}
