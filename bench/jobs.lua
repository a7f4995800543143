-- Submitted jobs, on a replayed machine of 8 GPUs, beside task-spooler where that is installed.

local Store = require("cudev.jobs.store")
local measure = require("bench.measure")
local processes = require("bench.processes")
local system = require("cudev.core").system

local SECONDS = 5

---@param store cudev.Store
---@return integer
local function count_done(store) return store:value("SELECT count(*) FROM jobs WHERE state = 'done'") end

---It looks at no GPU, and keeps nothing on disk.
---@return string rate
local function task_spooler()
  local JOBS = 300
  if not require("cudev.util.files").find_program("tsp") then
    return "not installed"
  end
  local script = "export TS_SOCKET=%s/tsp TMPDIR=%s; tsp -S 8; for i in $(seq %d); do tsp true; done; tsp -w; tsp -K"
  local line = ("(%s) >/dev/null"):format(script:format(processes.folder, processes.folder, JOBS))
  return ("%.0f jobs a second"):format(JOBS / measure.timed(function() assert(os.execute(line)) end)())
end

---@param submit string
local function sweep(submit)
  local seconds = processes.run(submit .. "--file " .. processes.write("sweep", ("true\n"):rep(10000)))
  measure.row("`submit --file` of 10,000 lines", measure.judge(seconds < 1, "%.2f s", seconds), "under 1")
  local store <close> = Store.open()
  local before, start = count_done(store), measure.now()
  system.sleep(SECONDS)
  local rate = (count_done(store) - before) / (measure.now() - start)
  processes.run("cudev cancel --all")
  measure.row("empty jobs, with 10,000 queued", measure.judge(rate >= 30, "%.0f jobs a second", rate), "30")
  measure.row("task-spooler, queueing and running 300", task_spooler(), "")
end

---@param submit string
local function at_rest(submit)
  processes.run(submit .. "--file " .. processes.write("long", ("sleep 600\n"):rep(10000)))
  system.sleep(4)
  for _, row in ipairs(processes.costs_of_servers(SECONDS)) do
    measure.row(row[1], row[2], "under 30 and 1")
  end
  processes.run("cudev cancel --all")
end

---Copies a job that is done, as real use.
---@param count integer
local function lengthen_history(count)
  local store <close> = Store.open()
  store:transaction(function()
    store:run("DELETE FROM jobs WHERE state != 'done'")
    local last = store:value("SELECT max(id) FROM (SELECT id FROM jobs UNION ALL SELECT id FROM tries)")
    local sql = [[WITH RECURSIVE numbers (n) AS (SELECT ? UNION ALL SELECT n + 1 FROM numbers WHERE n < ?)
      INSERT INTO jobs (id, state, command, cwd, submitted, queued, ended, tries, last_try)
      SELECT n, state, command, cwd, submitted, queued, ended - n, 1, n
      FROM numbers, (SELECT * FROM jobs LIMIT 1)]]
    store:run(sql, last + 1, last + count)
    sql = [[INSERT INTO tries SELECT id, id, '3f2a9c81d004', NULL, 'GPU-1', '0', 0.5, 1, ended - 70, ended - 60, ended,
      'done', 0, NULL, 1 << 30, 50, 10, 9000 FROM jobs WHERE id > ?]]
    store:run(sql, last)
  end)
end

---@param submit string
local function ten_times(submit)
  local seconds, peak = processes.run(submit .. "--file " .. processes.write("sweep", ("true\n"):rep(100000)))
  processes.run("cudev cancel --all")
  measure.row("`submit --file` of 100,000 lines", ("%.1f s, %.0f MiB"):format(seconds, peak / 2 ^ 20), "")
  lengthen_history(900000)
  local figures = { processes.run("cudev jobs") * 1e3, (processes.run("cudev report")) }
  measure.row("`jobs` and `report`, with 1,000,000", ("%.0f ms and %.1f s"):format(table.unpack(figures)), "")
end

return function()
  local submit = ("cudev submit --machine %s "):format(processes.idle_machine())
  processes.new_ledger()
  processes.new_store()
  measure.table("Jobs", "work", "result", "target")
  sweep(submit)
  at_rest(submit)
  lengthen_history(100000)
  local jobs, report = measure.race(10, processes.timed("cudev jobs"), processes.timed("cudev report"))
  measure.row("`jobs`, with 100,000 in the history", measure.judge(jobs < 0.1, "%.0f ms", jobs * 1e3), "under 100")
  measure.row("`report` over those", measure.judge(report < 1, "%.2f s", report), "under 1")
  ten_times(submit)
  processes.new_store()
end
