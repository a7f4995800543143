-- What a simulation comes to, for all users and for each.

local tables = require("cudev.util.tables")

---Times are seconds. Of a user with no job that ran, they are nil.
---@class cudev.Summary
---@field user string?
---@field jobs integer Those that ran.
---@field mean_turnaround number?
---@field median_wait number?
---@field max_wait number?
---@field utilization number The part of the machine's time, from the first submit to the last end.
---@field preemptions integer
---@field users cudev.Summary[]?

---@param jobs cudev.Played[]
---@param gpu_seconds number All that the machine had.
---@return cudev.Summary
local function summary_of(jobs, gpu_seconds)
  local waits, turnaround, used, preemptions = {}, 0, 0, 0
  for _, job in ipairs(tables.filter(jobs, function(job) return job.ended end)) do
    table.insert(waits, math.max(job.ended - job.submit - job.run, 0))
    turnaround, used = turnaround + job.ended - job.submit, used + job.weight * job.run
    preemptions = preemptions + (job.preemptions or 0)
  end
  table.sort(waits)
  local summary =
    { jobs = #waits, utilization = math.min(used / math.max(gpu_seconds, 1e-9), 1), preemptions = preemptions }
  if waits[1] then
    summary.mean_turnaround, summary.max_wait = turnaround / #waits, waits[#waits]
    summary.median_wait = (waits[(#waits + 1) // 2] + waits[#waits // 2 + 1]) / 2
  end
  return summary
end

---@param jobs cudev.Played[] By the time of their submit.
---@param gpu_count integer
---@return cudev.Summary
return function(jobs, gpu_count)
  local by_user, last = {}, jobs[1].submit
  for _, job in ipairs(jobs) do
    table.insert(tables.group(by_user, job.user), job)
    last = math.max(last, job.ended or last)
  end
  local gpu_seconds = gpu_count * (last - jobs[1].submit)
  local summary = summary_of(jobs, gpu_seconds)
  summary.users = tables.map(
    tables.keys(by_user),
    function(user) return tables.merge(summary_of(by_user[user], gpu_seconds), { user = user }) end
  )
  return summary
end
