-- Submitted jobs, on a replayed machine of 8 GPUs, beside task-spooler where that is installed.

local measure = require("bench.measure")
local open = require("cudev.jobs.open")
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
  local store <close> = open.store()
  local before, start = count_done(store), measure.now()
  system.sleep(SECONDS)
  local rate = (count_done(store) - before) / (measure.now() - start)
  processes.run("cudev cancel --all")
  measure.row("empty jobs, with 10,000 queued", measure.judge(rate >= 100, "%.0f jobs a second", rate), "100")
  measure.row("task-spooler, queueing and running 300", task_spooler(), "")
end

---A job that computes, and prints 100 MB a second in lines of 1,000 bytes, each with a call of its own.
local PRINTER = [[local line, clock, out = ("x"):rep(999) .. "\n", require("cudev").now, io.stdout
  local turns, start = math.tointeger(arg[1]), clock()
  out:setvbuf("no")
  for _ = 1, 100000 do
    for _ = 1, turns do end
    out:write(line)
  end
  io.open(arg[2], "w"):write(clock() - start):close()]]

---@param submit string
local function logging(submit)
  local script, result = processes.write("printer.lua", PRINTER), processes.folder .. "/seconds"
  local turns = 1000
  local function seconds() return assert(io.open(result)):read("n") end
  local function to_a_file()
    local output = processes.stores .. "/output"
    require("support.native").wait(processes.start(("lua5.4 %s %d %s"):format(script, turns, result), output), true)
    os.remove(output)
    return seconds()
  end
  local function as_a_job()
    processes.run(("%s-- lua5.4 %s %d %s"):format(submit, script, turns, result))
    processes.run("cudev jobs --wait")
    processes.run("cudev jobs --clear")
    return seconds()
  end
  for _ = 1, 3 do
    turns = math.floor(turns / to_a_file())
  end
  local plain, logged = {}, {}
  for round = 1, 7 do
    plain[round], logged[round] = to_a_file(), as_a_job()
  end
  local file, cost = measure.median(plain), measure.median(logged) / measure.median(plain) - 1
  local figures = measure.judge(cost < 0.1, "%+.1f%%, at %.0f MB a second", 100 * cost, 100 / file)
  measure.row("a log, against printing to a file", figures, "under 10%")
end

---@param submit string
local function at_rest(submit)
  processes.run(submit .. "--file " .. processes.write("long", ("sleep 600\n"):rep(10008)))
  system.sleep(4)
  for _, row in ipairs(processes.costs_of_servers(SECONDS)) do
    measure.row(row[1], row[2], "under 30 and 1")
  end
  local function steering_row(name, line)
    local seconds = processes.run(line)
    measure.row(name, measure.judge(seconds < 2, "%.2f s", seconds), "under 2")
  end
  local last = require("cudev.store.history").own_last_id()
  local queued = ("%d-%d"):format(last - 9999, last)
  steering_row("`edit` of 10,000 queued jobs", ("cudev edit %s --replace 600 900 --cap 10G"):format(queued))
  steering_row("`cancel` of those", "cudev cancel --queued")
  processes.run("cudev cancel --all")
end

---Copies a job that is done, as real use.
---@param count integer
local function lengthen_history(count)
  local store <close> = open.store()
  store:transaction(function()
    store:run("DELETE FROM jobs WHERE state != 'done'")
    local last = store:value("SELECT max(id) FROM (SELECT id FROM jobs UNION ALL SELECT id FROM tries)")
    local sql = [[WITH RECURSIVE numbers (n) AS (SELECT ? UNION ALL SELECT n + 1 FROM numbers WHERE n < ?)
      INSERT INTO jobs (id, state, command, cwd, submitted, queued, ended, tries, last_try)
      SELECT n, state, command, cwd, submitted, queued, ended - n, 1, n
      FROM numbers, (SELECT * FROM jobs LIMIT 1)]]
    store:run(sql, last + 1, last + count)
    sql = [[INSERT INTO tries SELECT id, id, '3f2a9c81d004', NULL, 'GPU-1', '0', 0.5, 1, ended - 70, ended - 60, ended,
      'done', 0, NULL, 1 << 30, 50, 10, 9000, NULL, NULL, NULL, NULL FROM jobs WHERE id > ?]]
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
  logging(submit)
  sweep(submit)
  at_rest(submit)
  lengthen_history(100000)
  local jobs, report = measure.race(10, processes.timed("cudev jobs"), processes.timed("cudev report"))
  measure.row("`jobs`, with 100,000 in the history", measure.judge(jobs < 0.1, "%.0f ms", jobs * 1e3), "under 100")
  measure.row("`report` over those", measure.judge(report < 1, "%.2f s", report), "under 1")
  local seconds, peak = processes.run("cudev jobs --all --json")
  measure.row("`jobs --all --json` over those", ("%.1f s, %.0f MiB"):format(seconds, peak / 2 ^ 20), "")
  ten_times(submit)
  processes.new_store()
end
