-- Public traces of an 8-GPU server, through `simulate`. They are read from ../shared/data/traces, where that is there.

local measure = require("bench.measure")
local tables = require("cudev.util.tables")

local HOUR = 3600

---For each trace: the mean turnaround to stay under, in hours.
local TARGETS = { ["philly-mix"] = 105, ["philly-vc"] = 10 }

---@param path string
---@param has_limits boolean
---@return cudev.Played[] jobs
---@return number seconds
local function play(path, has_limits)
  local start, machine = measure.now(), require("cudev.machine").load("pcie-8")
  local jobs = require("cudev.simulate.trace").read(path)
  for _, job in ipairs(has_limits and {} or jobs) do
    job.request["for"] = nil
  end
  require("cudev.simulate")(jobs, machine, { config = {} })
  return jobs, measure.now() - start
end

---@param name string
---@param has_limits boolean
local function add_row(name, has_limits)
  local jobs, seconds = play(("../shared/data/traces/%s.csv"):format(name), has_limits)
  local summary, wide_waits = require("cudev.simulate.summary")(jobs, 8), 0
  local wide = tables.filter(jobs, function(job) return job.request.count >= 4 end)
  for _, job in ipairs(wide) do
    wide_waits = wide_waits + job.started - job.submit
  end
  local turnaround = summary.mean_turnaround / HOUR
  measure.row(
    name .. (has_limits and ", with `for`" or ", with no limits"),
    measure.judge(not has_limits or turnaround <= TARGETS[name], "%.1f", turnaround),
    has_limits and tostring(TARGETS[name]) or "",
    ("%.0f"):format(wide_waits / #wide / HOUR),
    ("%.0f"):format(summary.max_wait / HOUR),
    measure.judge(seconds < 20, "%.1f s", seconds)
  )
end

return function()
  if not require("cudev.util.files").exists("../shared/data/traces") then
    return print("\nNo traces were found in ../shared/data/traces.")
  end
  local columns = { "mean turnaround, h", "target", "mean wait of 4 GPUs or more, h", "longest wait, h", "took" }
  measure.table("Traces, on 8 GPUs", "trace", table.unpack(columns))
  for _, name in ipairs(tables.keys(TARGETS)) do
    add_row(name, false)
    add_row(name, true)
  end
end
