-- Jobs that stand idle: those that lend their GPU, and the site's max_idle.

local Desk = require("spec.support.desk")
local Notebook = require("spec.support.notebook")
local capped = require("spec.cap.capped")
local counters = require("spec.jobs.counters")
local fake = require("spec.support.fake")
local helper = require("spec.support.helper")
local tables = require("cudev.util.tables")

local desk, counter, submit_counter = counters.desk, counters.words, counters.submit
local finish, lease_of = counters.finish, counters.lease_of

---It makes its data, and has no more use for the GPU until the file "cell" exists.
local function start_notebook(d, flags)
  local words = counter("notebook")
  words[#words] = { "retain 0", "take plain 8", "pattern", "await cell", "check", "await quit" }
  local notebook = d:start({ "run", flags or {}, "--lend-after", 0.3, words })
  capped.answers(notebook, 3)
  return notebook
end

describe("a job with --lend-after", function()
  it("lends its idle GPU to a job that can yield, and has it back at its next call, with its data whole", function()
    local d <close> = desk(1)
    local notebook <close> = start_notebook(d)
    local borrower = submit_counter(d, "borrower")
    assert.same({ "asleep", true }, { lease_of(d, "notebook").state, lease_of(d, "borrower").borrowing })
    assert.matches("asleep.*borrowing", d:cudev({ "list" }).stdout)
    d:write("cell")
    assert.equal(0, capped.answers(notebook, 5)[5])
    assert.matches("waiting for the GPU, which was lent", select(2, notebook:output()))
    helper.await(function() return lease_of(d, "notebook").state == "asleep" end)
    d:write("quit")
    assert.equal(0, notebook:wait().status)
    finish(d, borrower, "borrower")
    assert.equal(1, d:job(borrower).preemptions)
    d:await_quiet()
  end)

  it("says once each time that it waits, before anyone acts on that, whenever its keeper reads the call", function()
    local movement, lines = { state = "paused", movable = 0, staying = 0 }, {}
    local keeper = { brief = { clock = 0, record = { since = 0 } }, notes = { usage = {} } }
    local placement = require("cudev.jobs.keeper.placement").new(keeper)
    local notes = placement.notes
    notes.state, notes.is_asleep, notes.has_given_up = "paused", true, true
    placement.account = {
      movement = function() return tables.merge(movement) end,
      set_borrowing = function() end,
      announce = function(_, line) table.insert(lines, line) end,
    }
    function keeper.publish()
      local values = {}
      placement:describe(values)
      keeper.brief.record.wakes = values.wakes == 1 or nil
    end
    for calls = 1, 2 do
      movement.wants_gpu = nil
      placement:look()
      movement.wants_gpu = true
      placement:read_movement()
      keeper.publish()
      assert.is_nil(keeper.brief.record.wakes)
      local start = helper.now()
      placement:await_call(20)
      assert.is_true(helper.now() < start + 20)
      placement:look()
      placement:look()
      assert.is_true(keeper.brief.record.wakes)
      assert.equal(calls, #lines)
      assert.matches("first in line", lines[calls])
    end
  end)

  it("has it back from a job with several GPUs", function()
    local d <close> = desk(2)
    local notebook <close> = start_notebook(d, { "--gpus", 1 })
    d:shell("echo >>starts; sleep 600", { "-n", 2, "--preempt", "requeue" })
    d:await_file("starts")
    d:await(d:shell("true", { "--wait", "2s" }), "failed")
    d:write("cell")
    assert.equal(0, capped.answers(notebook, 5)[5])
  end)

  it("does not yield once it is at work again", function()
    local d <close> = desk(1)
    local notebook <close> = d:start({ "run", "--lend-after", "1h", counter("notebook") })
    capped.answers(notebook, 3)
    local ledger = require("cudev.lease.ledger")
    local _ <close> = ledger.use({ d:ledger_folder() })
    local record = helper.await(function()
      return tables.find(ledger.read(), function(each) return each.state end)
    end)
    assert.is_true(ledger.ring(record.file, "yield 1\nlimit 7200"))
    assert.equal(
      "running",
      helper.await(function() return lease_of(d, "notebook").deadline and lease_of(d, "notebook") end).state
    )
  end)

  it("keeps its claim while it sleeps: its limit runs on, and the GPU counts as held", function()
    local d <close> = desk(2)
    local notebook <close> = start_notebook(d, { "--gpus", 0, "--for", "1h" })
    local second = d:shell("true", { "--gpus", 1, "--max-held", 1 })
    d:await(d:shell("true", { "--gpus", 0, "--preempt", "requeue" }), "done")
    d:await(d:shell("true", { "--gpus", 1 }), "done")
    assert.same({ "asleep", "queued" }, { lease_of(d, "notebook").state, d:job(second).state })
    local plain, lease = d:await(d:shell("true", { "--gpus", 0 }), "lent"), lease_of(d, "notebook")
    assert.near(lease.since + 3600, plain.starts_by, 2)
    local id = tables.find(d:jobs(), function(job) return job.state == "asleep" end).id
    assert.equal(0, d:cudev({ "edit", id, "--for", os.time() - lease.since + 5 }).status)
    assert.equal(143, notebook:wait().status)
    d:await(plain.id, "done")
  end)

  it("is an ordinary paused job once it is paused by hand in its sleep", function()
    local d <close> = desk(1)
    local notebook <close> = start_notebook(d, { "--for", "1h" })
    d:await(d:shell("true", { "--preempt", "requeue" }), "done")
    local id = lease_of(d, "notebook").id
    assert.equal(0, d:cudev({ "pause", d.flags, id }).status)
    assert.same({ "paused" }, { lease_of(d, "notebook").state, lease_of(d, "notebook").deadline })
    d:await(d:shell("true"), "done")
    d:write("cell")
    assert.equal(0, d:cudev({ "resume", d.flags, id }).status)
    assert.equal(0, capped.answers(notebook, 5)[5])
  end)

  it("lends it to no job that could not give it back, even once it is asleep", function()
    local d <close> = desk(1)
    local notebook <close> = start_notebook(d)
    local plain = d:shell("true")
    d:await(d:shell("true", { "--preempt", "requeue" }), "done")
    assert.same({ "asleep", "queued" }, { lease_of(d, "notebook").state, d:job(plain).state })
    d:write("cell")
    assert.equal(0, capped.answers(notebook, 5)[5])
    d:write("quit")
    d:await(plain, "done")
  end)
end)

describe("the time that a job has slept", function()
  it("is lent in metrics and in a report, and is not its use", function()
    local d <close> = Desk.new(fake.driver(1))
    local notebook <close> = start_notebook(d)
    d:await(d:shell("sleep 600", { "--preempt", "requeue" }), "running")
    helper.await(function() return d:cudev({ "metrics" }).stdout:find("cudev_user_lent_gpu_seconds%b{} [2-9]\n") end)
    assert.matches("cudev_user_lent_gpus%b{} 1\n", d:cudev({ "metrics" }).stdout)
    assert.matches("asleep.*borrowing", d:cudev({ "top" }).stdout)
    d:cudev({ "cancel", "--all" })
    d:write("cell")
    d:write("quit")
    assert.equal(0, notebook:wait().status)
    d:await_quiet()
    local row = d:json({ "report", "--json" })[1]
    local store <close> = require("cudev.store").read_only(d.store)
    local seconds = store:value("SELECT total(seen - started) FROM tries")
    local moving = seconds - (row.gpu_hours + row.lent_gpu_hours) * 3600
    assert.is_true(row.lent_gpu_hours * 3600 >= 2)
    assert.is_true(moving > -0.5 and moving < row.lent_gpu_hours * 3600 - 0.5, moving)
  end)
end)

describe("a job that makes no call", function()
  it("does not lend while its GPU shows a long kernel, and does beside a desktop's load", function()
    local driver = fake.driver(1):set(0, "nvmlDeviceGetUtilizationRates", 0, 100)
    local d <close> = Desk.new(driver)
    local _ <close> = d:start({ "run", "--lend-after", "5s", "--", "sleep", "600" })
    helper.await(function() return d:jobs()[1] end)
    d:await(d:shell("true", { "--preempt", "requeue", "--wait", "6s" }), "failed")
    driver:set(0, "nvmlDeviceGetUtilizationRates", 0, 7)
    d:await(d:shell("true", { "--preempt", "requeue" }), "done")
  end)
end)

describe("the site's max_idle", function()
  local function set_rule(d, rule) d:write("rules.lua", ("return { max_idle = %s }"):format(rule)) end

  it("warns an ordinary job and then ends it, but only once somebody waits for its GPU", function()
    local driver = fake.driver(2):set(1, "nvmlDeviceGetUtilizationRates", 0, 0)
    local d <close> = Desk.new(driver)
    set_rule(d, 'function(user) return user and "1s" end')
    local unwanted = d:shell("sleep 600", { "--gpus", 1 })
    local idle <close> = d:start({ "run", "--gpus", 0, "--", "sleep", "600" })
    helper.await(function() return #tables.pluck(d:json({ "list", "--json" }).leases, "idle_since") == 2 end)
    d:await(d:shell("true", { "--gpus", 0 }), "done")
    assert.equal(143, idle:wait().status)
    assert.matches("it is ended in 0.5s %(max_idle%)\ncudev: ending this job: it has been idle", idle.stderr)
    assert.same({ "running", "" }, { d:job(unwanted).state, helper.read(d:job(unwanted).log) })
  end)

  it("leaves a job whose load is unknown, or that works", function()
    local driver = fake.driver(3):set(1, "nvmlDeviceGetUtilizationRates", fake.NOT_SUPPORTED)
    local d <close> = Desk.new(driver)
    set_rule(d, '"2s"')
    for gpu = 2, 0, -1 do
      d:await(d:shell("sleep 600", { "--gpus", gpu }), "running")
    end
    d:shell("true", { "-n", 3 })
    d:await(3, "max_idle of 2s")
    assert.equal("running running failed queued", d:states())
    assert.same({ "", "" }, { helper.read(d:job(1).log), helper.read(d:job(2).log) })
  end)

  it("only marks a reservation, and spares a job inside it", function()
    local d <close> = Desk.new(fake.driver(1))
    set_rule(d, '"1s"')
    local id = d:json({ "reserve", "--for", "1h", "--format", "json" }).id
    local inside <close> = d:start({ "run", "--", "sleep", "600" }, { env = { CUDEV_LEASE = id } })
    helper.await(function() return tables.pluck(d:json({ "list", "--json" }).leases, "idle_since")[1] end)
    assert.is_nil(d:cudev({ "list" }).stdout:find("max_idle"))
    d:shell("true")
    helper.await(function() return d:cudev({ "list" }).stdout:find("reservation[^\n]*over max_idle") end)
    d:await(d:shell("true", { "--wait", "2s" }), "failed")
    assert.same({ 2 }, { #d:json({ "list", "--json" }).leases, inside:poll() })
  end)

  it("stops a job's time, so edit takes a limit that its sleep would have used up", function()
    local d <close> = desk(1)
    set_rule(d, '"1s"')
    local _ <close> = start_notebook(d, { "--for", "1h" })
    d:await(d:shell("sleep 600"), "running")
    local function is_asleep(job) return job.state == "asleep" end
    local id = helper.await(function() return tables.find(d:jobs(), is_asleep) end).id
    helper.await(function() return (lease_of(d, "notebook").lent or 0) >= 4 end)
    local result = d:cudev({ "edit", id, "--for", ("%.0f"):format(os.time() - lease_of(d, "notebook").since - 1) })
    assert.equal(0, result.status, result.stderr)
  end)

  for name, flags in pairs({
    ["that lends"] = { "--lend-after", 0.3 },
    ["that has yet to lend"] = { "--lend-after", "1h" },
    ["that can be paused"] = { "--preempt", "pause" },
  }) do
    it("gives the GPU of a job " .. name .. " to anyone; it wakes first in line, with its data whole", function()
      local d <close> = desk(1)
      set_rule(d, '"1s"')
      local words = counter("notebook")
      words[#words] = { "retain 0", "take plain 8", "pattern", "await cell", "check", "await quit" }
      local notebook <close> = d:start({ "run", flags, words })
      capped.answers(notebook, 3)
      d:await(d:shell("true", { "--preempt", "requeue" }), "done")
      local plain = d:shell(Desk.gate("go"))
      d:await(plain, "running")
      -- A higher priority would have a job with --preempt yield again as soon as it was back.
      local later = d:shell(Desk.gate("never"), { "--priority", flags[1] == "--preempt" and 0 or 5 })
      assert.equal("asleep", lease_of(d, "notebook").state)
      set_rule(d, "nil")
      d:write("cell")
      helper.await(function() return select(2, notebook:output()):find("waiting for the GPU.*first in line") end)
      helper.await(function() return d:json({ "list", "--json" }).waiters[1].resumes end)
      d:write("go")
      assert.equal(0, capped.answers(notebook, 5)[5])
      assert.equal("done", d:await(plain, "done").state)
      d:write("quit")
      assert.equal(0, notebook:wait().status)
      d:await(later, "running")
    end)
  end
end)

describe("an IPython kernel under --lend-after", function()
  local it = helper.needing("ipykernel", Notebook.python, helper.needing("plain-build", not helper.sanitized))
  local MODULES = table.concat({ helper.root .. "/spec/cap", os.getenv("PYTHONPATH") }, ":")
  local VARIABLES = { "LD_LIBRARY_PATH=" .. capped.programs .. "/gnu", "PYTHONPATH=" .. MODULES }
  local MAKE = "import tensors; tensor = tensors.make(); tensors.is_whole(tensor)"
  table.insert(VARIABLES, "PYTHONDONTWRITEBYTECODE=1")

  local function state_of(d) return d:json({ "list", "--json" }).leases[1].state end

  it(
    "lends its GPU, runs plain Python asleep, and reads its tensor back; so does a kernel that starts asleep",
    function()
      local d <close> = desk(1)
      local notebook <close> = Notebook.start(d, { "--lend-after", "1s" }, VARIABLES)
      assert.equal("True", notebook:value(MAKE))
      local training = submit_counter(d, "training")
      assert.same({ "asleep", "42", "asleep" }, { state_of(d), notebook:value("6 * 7"), state_of(d) })
      assert.is_nil(d:job(training).preemptions)
      assert.equal("True", notebook:value("tensors.is_whole(tensor)"))
      notebook:await_anywhere("waiting for the GPU, which was lent")

      helper.await(function() return state_of(d) == "asleep" and d:job(training).state == "running" end)
      notebook:send("restart")
      notebook:await("ready\n")
      assert.same({ "asleep", "True" }, { state_of(d), notebook:value(MAKE) })
      helper.await(function() return state_of(d) == "asleep" and d:job(training).state == "running" end)
      assert.equal(0, notebook:quit())
      finish(d, training, "training")
      assert.is_true(d:job(training).preemptions >= 2)
      d:await_quiet()
    end
  )

  it("can be interrupted and restarted while it waits for a GPU that does not come back", function()
    local d <close> = desk(1)
    d:write("rules.lua", 'return { max_idle = "1s" }')
    local notebook <close> = Notebook.start(d, { "--lend-after", "1h" }, VARIABLES)
    assert.equal("True", notebook:value("kept = 42; " .. MAKE))
    d:await(d:shell("sleep 600"), "running")
    notebook:send("tensors.is_whole(tensor)")
    notebook:await("first in line")
    notebook:send("interrupt")
    notebook:await("the interrupt takes effect when")
    helper.await(function()
      notebook:send("interrupt")
      helper.sleep(1)
      return notebook.child:output():find("interrupted twice")
    end)
    notebook:await("KeyboardInterrupt\n")
    helper.await(function() return notebook:value("kept") == "42" end)

    notebook:send("restart")
    notebook:await("ready\n")
    notebook:send(MAKE)
    notebook:await("first in line")
    notebook:send("restart")
    notebook:await("ready\n")
    assert.same({ "42", "asleep" }, { notebook:value("6 * 7"), state_of(d) })
    assert.equal(0, notebook:quit())
  end)
end)
