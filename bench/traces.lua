-- Public traces of an 8-GPU server, through `simulate`. They are read from ../shared/data/traces, where that is there.

local measure = require("bench.measure")
local tables = require("cudev.util.tables")

local HOUR = 3600

---The columns that are left in, and for each trace the mean turnaround to stay under, in hours.
local VARIANTS = {
  { title = "no limits", targets = {} },
  { title = "`for`", ["for"] = true, targets = { ["philly-mix"] = 105, ["philly-vc"] = 10 } },
  { title = "`preempt`", preempt = true, targets = { ["philly-mix"] = 210, ["philly-vc"] = 20 } },
  { title = "both", ["for"] = true, preempt = true, targets = {} },
}

---@param path string
---@param variant table
---@return cudev.Played[] jobs
---@return number seconds
local function play(path, variant)
  local start, machine = measure.now(), require("cudev.machine").load("pcie-8")
  local jobs = require("cudev.simulate.trace").read(path)
  for _, job in ipairs(jobs) do
    job.request = tables.merge(job.request)
    job.request["for"], job.request.preempt =
      variant["for"] and job.request["for"], variant.preempt and job.request.preempt
  end
  require("cudev.simulate")(jobs, machine, { config = {} })
  return jobs, measure.now() - start
end

---@param name string
---@param variant table
local function add_row(name, variant)
  local jobs, seconds = play(("../shared/data/traces/%s.csv"):format(name), variant)
  local summary, wide_waits = require("cudev.simulate.summary")(jobs, 8), 0
  local wide = tables.filter(jobs, function(job) return job.request.count >= 4 end)
  for _, job in ipairs(wide) do
    wide_waits = wide_waits + job.started - job.submit
  end
  local turnaround, target = summary.mean_turnaround / HOUR, variant.targets[name]
  measure.row(
    name .. ", with " .. variant.title,
    measure.judge(turnaround <= (target or math.huge), "%.1f", turnaround),
    tostring(target or ""),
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
  for _, name in ipairs({ "philly-mix", "philly-vc" }) do
    for _, variant in ipairs(VARIANTS) do
      add_row(name, variant)
    end
  end
end
