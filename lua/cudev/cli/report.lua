local console = require("cudev.cli.console")
local failure = require("cudev.util.failure")
local own_folder = require("cudev.store.folder")
local parser = require("cudev.cli.parser")
local report = require("cudev.store.report")
local system = require("cudev.core").system
local tables = require("cudev.util.tables")
local text = require("cudev.util.text")
local times = require("cudev.util.times")
local units = require("cudev.util.units")

local ROW, JOULES_IN_A_KWH = "%s %6s %6s %9s %8s %8s %4s %6s %11s", 3.6e6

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

---@return string[] stores This user's; or for root everyone's, unless it has named a store of its own.
local function default_folders()
  local own = { require("cudev.util.files").exists(own_folder() .. "/jobs.db") and own_folder() or nil }
  if system.uid() == 0 and not require("cudev.util.environment").get("CUDEV_STATE_DIR") then
    return tables.joined(own, report.all_stores())
  end
  return own
end

---@type cudev.Command
return {
  summary = "Sum the history of jobs by user.",
  examples = { "cudev report --since 7d", "sudo cudev report --csv" },
  define = function(command)
    command
      :option("--since", "How far back (30d), or from which day, such as 2026-01-31.")
      :argname("TIME")
      :convert(parser.reading("--since", times.past))
    command:mutex(command:flag("--json", "Print JSON."), command:flag("--csv", "Print CSV."))
    command
      :argument("folders", "Job stores, or folders of them; by default yours, or for root everyone's.")
      :argname("FOLDER")
      :args("*")
  end,
  run = function(args)
    local folders = args.folders
    if not folders[1] then
      folders = default_folders()
    end
    local rows, problems =
      report.sum(folders, args.since or assert(times.past("30d")), require("cudev.lease.releases").read())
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
