-- What a user can do to jobs once they are submitted.

local Desk = require("spec.support.desk")
local fake = require("spec.support.fake")
local helper = require("spec.support.helper")
local tables = require("cudev.util.tables")
local terminal = require("spec.support.terminal")

local gate = Desk.gate

local function refusal(d, args)
  local before, result = d:json({ "jobs", "--all", "--json" }), d:cudev(args)
  assert.is_true(result.status ~= 0, result.stderr)
  for position, job in ipairs(d:jobs()) do
    assert.same({ before[position].command, before[position].request }, { job.command, job.request })
  end
  return result.stderr
end

describe("cudev edit", function()
  it("changes queued and held jobs in their places, and keeps the rest of what they asked for", function()
    local d <close> = Desk.new(2)
    d:await(d:shell(gate("go"), { "-n", 2 }), "running")
    d:submit({ "-n", 2, "--note", "kept", "--file", d:write("list", "echo %a.1 >>order\necho %a.2 >>order\n") })
    d:submit({ "-n", 2, "--", "sh", "-c", "echo last >>order" })
    d:cudev({ "pause", 3 })
    local dispatchers = d:processes("cudev-dispatcher")
    assert.equal("cudev: changed 2-3\n", d:cudev({ "edit", "2-3", "--replace", "%a.", "%1-", "--for", "1h30m" }).stderr)
    assert.same({ count = 2, note = "kept", ["for"] = 5400 }, d:job(2).request)
    assert.same({ "held", dispatchers }, { d:job(3).state, d:processes("cudev-dispatcher") })
    assert.equal(0, d:cudev({ "edit", "last", "--", "sh", "-c", "echo new >>order" }).status)
    d:cudev({ "resume", 3 })
    d:write("go")
    assert.equal("%1-1\n%1-2\nnew\n", d:await_file("order", 3))
  end)

  it("lets a job start that could not, and moves one to the front or behind another", function()
    local d <close> = Desk.new(2)
    d:await(d:shell(gate("go")), "running")
    for _, name in ipairs({ "a", "b", "c", "d" }) do
      d:shell("echo " .. name .. " >>order", { "-n", 2 })
    end
    d:cudev({ "edit", 2, "--after", 3 })
    d:cudev({ "edit", 4, "--first" })
    assert.matches("job 3 would wait for itself", refusal(d, { "edit", 3, "--after-any", 2 }))
    d:cudev({ "edit", 5, "-n", 1, "--for", "10m" })
    d:await(5, "done")
    d:write("go")
    assert.equal("d\nc\nb\na\n", d:await_file("order", 4))
  end)

  it("takes an option off, and turns --after into --after-any", function()
    local d <close> = Desk.new(2)
    d:await(d:shell(gate("go") .. "false"), "running")
    d:shell("true", { "--after", 1 })
    d:shell("true", { "--after", 1, "--preempt", "pause" })
    assert.equal(0, d:cudev({ "edit", 2, "--after-any", 1 }).status)
    assert.equal(0, d:cudev({ "edit", 3, "--after", "", "--preempt", "", "-n", 2 }).status)
    assert.matches("job 1 has started", refusal(d, { "edit", 1, "--for", "" }))
    d:write("go")
    assert.equal(0, d:cudev({ "jobs", "--wait", "2-3" }).status)
    assert.same({ { count = 1, after_any = { 1 } }, { count = 2 } }, { d:job(2).request, d:job(3).request })
  end)

  it("changes none if a flag is bad, one of them could never start or has started, or the site refuses", function()
    local d <close> = Desk.new(1)
    d:write("rules.lua", 'return { max_time = "8h", admit = function(r) return not r.command:find("mine"), "no" end }')
    d:await(d:shell(gate("go")), "running")
    d:submit({ "--file", d:write("list", "echo one\necho two\n") })
    for cause, args in pairs({
      ["is not a size"] = { "2-3", "--note", "n", "--cap", "lots" },
      ["could never start"] = { "2-3", "-n", 9 },
      ["max_time of 8h"] = { "2-3", "--for", "9h" },
      ["rules.*: no\n"] = { "2-3", "--replace", "two", "mine" },
      ["job 1 has started"] = { "1-3", "--replace", "echo", "printf" },
      ["none of those commands has"] = { "2-3", "--replace", "sh", "x" },
      ["no such command"] = { "2-3", "--", "no-such-program" },
      ["no command follows"] = { "2-3", "--" },
      ["no job 7"] = { 2, 7, "--note", "n" },
      ["say what to change"] = { 2 },
      ["has no GPU"] = { 2, "-n", 0, "--cap", "1G" },
    }) do
      assert.matches(cause, refusal(d, { "edit", args }))
    end
    d:cudev({ "cancel", 3 })
    assert.matches("job 3 has ended.*retry", refusal(d, { "edit", "2-3", "--note", "n" }))
  end)

  it("looks for a program that --replace names on the PATH of each job's own submit", function()
    local d <close> = Desk.new(1)
    helper.run({ "cp", "/bin/true", d.folder .. "/own-tool" })
    d:await(d:shell(gate("go")), "running")
    d:submit({ "true" }, { env = { PATH = d.folder .. ":" .. d.env.PATH } })
    d:submit({ "true" })
    assert.matches("no such command", refusal(d, { "edit", "2-3", "--replace", "true", "own-tool" }))
    assert.equal(0, d:cudev({ "edit", 2, "--replace", "true", "own-tool" }).status)
  end)

  it("that races with a start changes the job wholly before it, or fails and says so", function()
    local d <close>, random = Desk.new(1), helper.random(30)
    for round = 1, 12 do
      d:shell("echo >>waiting; " .. gate("go" .. round))
      local id = d:shell("echo old")
      d:await_file("waiting", round)
      local edit <close> = d:start({ "edit", id, "--note", "new", "--replace", "old", "new" })
      helper.sleep(random() * 0.02)
      d:write("go" .. round)
      local status, job = edit:wait().status, d:await(id, "done")
      if status == 0 then
        assert.same({ "new\n", "new" }, { helper.read(job.log), job.note })
      else
        assert.same({ "old\n", "echo old" }, { helper.read(job.log), job.command[3], job.note })
        assert.matches("nothing was changed", edit.stderr)
      end
    end
  end)

  it("fails when the job starts between its checks and its write", function()
    local d <close> = Desk.new(1)
    d:await(d:shell(gate("go")), "running")
    local id = d:shell("echo old")
    local rule = 'if r.note then os.execute("touch go; until [ -s %s/logs/2.log ]; do sleep 0.01; done") end'
    d:write("rules.lua", ("return { admit = function(r) %s return true end }"):format(rule:format(d.store)))
    local result = d:cudev({ "edit", id, "--note", "new", "--replace", "old", "new" })
    assert.same({ 1, "cudev: job 2 has started meanwhile, so nothing was changed\n" }, { result.status, result.stderr })
    assert.same({ "old\n" }, { helper.read(d:await(id, "done").log), d:job(id).note })
  end)

  it("gives a running job or run another limit, priority and note, which outlast its keeper", function()
    local d <close> = Desk.new(2)
    d:await(d:shell("sleep 600", { "--for", "10m", "--preempt", "requeue" }), "running")
    assert.equal(0, d:cudev({ "edit", 1, "--for", "1h", "--priority", -3, "--note", "a\nlimit 0.1 é" }).status)
    local run <close> = d:start({ "run", "--for", "1h", "--", "sleep", "600" })
    helper.await(function() return d:jobs()[2] end)
    d:kill("cudev-keeper")
    assert.matches("has run for", refusal(d, { "edit", 2, "--for", "0.1s" }))
    assert.equal(0, d:cudev({ "edit", 2, "--for", os.time() - d:job(2).started + 5 }).status)
    assert.equal(143, run:wait().status)
    local lease = d:json({ "list", "--json" }).leases[1]
    assert.same({ "running", "a?limit 0.1 é", -3 }, { lease.state, lease.note, d:job(1).request.priority })
    assert.near(3600, lease.deadline - lease.since, 2)
    d:await(d:shell("true", { "-n", 2 }), "done") -- at priority 0, it is now ahead
  end)

  it("extends no running job past the site's rules, or the start of a waiter that it has passed", function()
    local d <close> = Desk.new(2)
    d:write("rules.lua", 'return { max_time = "8h", max_held = function(_, r) return r["for"] == 7201 and 1 or 4 end }')
    d:await(d:shell("sleep 600", { "--for", "2h" }), "running")
    d:await(d:shell("true", { "-n", 2 }), "held by")
    d:await(d:shell("sleep 600", { "--for", "1h" }), "running")
    assert.matches("max_time of 8h", refusal(d, { "edit", 1, "--for", "9h" }))
    assert.matches("you hold 2 GPUs", refusal(d, { "edit", 1, "--for", 7201 }))
    assert.matches("it must end by", refusal(d, { "edit", 3, "--for", "3h" }))
    assert.equal(0, d:cudev({ "edit", 3, "--for", "90m" }).status)
  end)
end)

describe("cudev retry", function()
  it("changes a job that has failed, and brings back those that were cancelled for being after it", function()
    local d <close> = Desk.new(1)
    d:shell(gate("go") .. "exit 1", { "--cap", "4G" })
    d:shell("true", { "--after", 1 })
    d:shell("true", { "--after", "last" })
    d:cudev({ "cancel", d:shell("true", { "--after", 1 }) })
    d:write("go")
    d:await(3, "cancelled")
    assert.matches("could never start", refusal(d, { "retry", 1, "--cap", "900G" }))
    assert.matches("queued again: 1%-3\n", d:cudev({ "retry", 1, "--cap", "8G", "--replace", "exit 1", ":" }).stderr)
    d:await(3, "done")
    assert.same({ "done done done cancelled", 8 << 30 }, { d:states(), d:job(1).request.cap, d:job(2).request.cap })
  end)

  it("makes a new job of one that is done or cleared, or of a run: in its folder, with today's variables", function()
    local d <close> = Desk.new(2)
    local elsewhere, line = helper.folder(), 'echo "$DAY $CUDA_VISIBLE_DEVICES" >>days'
    local last_week = { env = { DAY = "old" }, cwd = elsewhere }
    d:await(d:submit({ "--gpus", 1, "--note", "n", "--", "sh", "-c", line }, last_week), "done")
    d:cudev({ "run", "--wait", "1m", "--gpus", 0, "--", "sh", "-c", line }, last_week)
    d:await_quiet()
    d:await(d:submit({ "--gpus", 1, "--", "sh", "-c", line .. "; false" }, last_week), "failed")
    d:await_quiet()
    d:cudev({ "jobs", "--clear" })
    assert.matches("name that again with %-%-machine", refusal(d, { "retry", 1 }))
    for id = 1, 3 do
      local result = d:cudev({ "retry", d.flags, id }, { env = { DAY = "new" } })
      assert.equal(id + 3 .. "\n", result.stdout, result.stderr)
      d:cudev({ "jobs", "--wait", id + 3 })
    end
    assert.same({ "n", { count = 1, gpus = "0" } }, { d:job(4).note, d:job(5).request })
    assert.equal(6, #d:jobs())
    assert.matches("new 1\nnew 0\nnew 1\n$", helper.read(elsewhere .. "/days"))
    assert.matches("no job has failed", d:cudev({ "retry", "--failed", "1-2" }).stderr)
    helper.run({ "rm", "-r", elsewhere })
    assert.matches("folder of job 1 cannot be entered", refusal(d, { "retry", d.flags, 1 }))
  end)
end)

describe("a job with -n 0", function()
  it("sees no GPU, passes those who wait for one, and runs beside three more", function()
    local d <close> = Desk.new(fake.driver(1))
    d:write("config.lua", 'return { cap = "1/2", max_held = 1 }')
    d:await(d:shell("sleep 600", { "--cap", "1/1" }), "running")
    d:shell("true")
    local line = 'echo "[${CUDA_VISIBLE_DEVICES-unset}]" >>steps; ' .. gate("go")
    d:submit({ "-n", 0, "--file", d:write("list", (line .. "\n"):rep(6)) })
    assert.equal(("[]\n"):rep(4), d:await_file("steps", 4))
    d:await(7, "4 at a time")
    assert.equal("running queued running running running running queued queued", d:states())
    assert.matches("with no GPU\n.*lease.*waiting.*0 GPUs", d:cudev({ "list" }).stdout)
    local saved = helper.write(d:cudev({ "list", "--json" }).stdout)
    assert.matches("with no GPU", d:cudev({ "list", "--machine", saved }).stdout)
    d:write("go")
    assert.equal(0, d:cudev({ "jobs", "--wait", "3-8" }).status)
    assert.matches("is neither a whole number above 0", d:cudev({ "run", "-n", 0, "true" }).stderr)
  end)

  it("can submit jobs that have GPUs, and wait for them", function()
    local d <close> = Desk.new(fake.driver(1))
    local id = d:shell("cudev submit printenv CUDA_VISIBLE_DEVICES && cudev jobs --wait", { "-n", 0 })
    assert.equal(0, d:cudev({ "jobs", "--wait", id }).status, helper.read(d:job(id).log))
    assert.equal("0\n", helper.read(d:job(2).log))
  end)
end)

describe("--after-any", function()
  it("waits for jobs to end, however they do", function()
    local d <close> = Desk.new(2)
    d:shell(gate("go") .. "false", { "--retries", 1 })
    d:shell("true", { "--after", 1 })
    local run <close> = d:start({ "run", "--", "sh", "-c", gate("on") })
    helper.await(function() return d:jobs()[3] end)
    local summary = d:shell("true", { "--after-any", "1-3" })
    d:write("go")
    d:await(summary, "after job 3")
    d:write("on")
    d:await(summary, "done")
    assert.same({ "failed cancelled ended done", 0 }, { d:states(), run:wait().status })
  end)
end)

describe("--on-end", function()
  local TELL = 'echo "$CUDEV_JOB $CUDEV_STATE [$CUDEV_EXIT] ${CUDEV_LEASE-no lease} $SECRET" >>told'

  it("runs once for each job that has ended for good, in its folder and environment", function()
    local d <close> = Desk.new(1, { SECRET = "kept" })
    d:shell(gate("go") .. "exit 3", { "--retries", 2, "--on-end", TELL })
    d:shell("true", { "--after", 1, "--on-end", TELL })
    d:cudev({ "cancel", d:shell("true", { "--on-end", TELL }) })
    d:shell("kill -9 $$", { "--on-end", TELL })
    d:shell("echo out", { "--on-end", TELL .. '; cat "$CUDEV_LOG" | tr a-z A-Z; exit 9' })
    d:write("go")
    d:await_file("told", 5)
    assert.matches("not queued again: 2", d:cudev({ "retry", 2 }).stderr)
    d:await_quiet()
    local told = tables.keys(tables.set(tables.split((d:read("told"):gsub(" no lease kept\n", ",")))))
    assert.same({ "1 failed [3]", "2 cancelled []", "3 cancelled []", "4 failed [137]", "5 done [0]" }, told)
    assert.equal(5, select(2, d:read("told"):gsub("\n", "")))
    assert.equal("out\nOUT\ncudev: the --on-end line failed, with status 9\n", helper.read(d:job(5).log))
    d:cudev({ "jobs", "--clear", "1-4" })
    assert.is_nil(helper.read(d.store .. "/jobs.db"):find('SECRET":', 1, true))
  end)

  it("gets a note and a command as text, and may be a default", function()
    local d <close>, note = Desk.new(1), "$(touch ran)'; touch ran; `touch ran`\n\"{}"
    d:write("config.lua", [[return { on_end = 'printf "%s|%s\\n" "$CUDEV_NOTE" "$CUDEV_COMMAND" >>told' }]])
    d:await(d:submit({ "--on-end", "", "true" }), "done")
    d:submit({ "--note", note, "--", "true", "$(touch ran)" })
    assert.equal(note .. "|true '$(touch ran)'\n", d:await_file("told", 2))
    assert.is_nil(d:read("ran"))
  end)

  it("has a minute, holds up no job, and is not run again by another dispatcher", function()
    local d <close> = Desk.new(1)
    local real = require("cudev.util.files").find_program("timeout")
    local script = ('#!/bin/sh\necho "$1 $2 $3" >>limits; shift 3; exec %s 2 "$@"\n'):format(real)
    helper.run({ "chmod", "+x", d:write("timeout", script) })
    d.env.PATH = d.folder .. ":" .. d.env.PATH
    d:shell("true", { "--on-end", "sleep 600" })
    assert.equal("-k 5 60\n", d:await_file("limits"))
    d:await(d:shell("true"), "done")
    helper.await(
      function() return helper.read(d:job(1).log) == "cudev: the --on-end line was ended after its minute\n" end
    )
    d:shell("true", { "--on-end", "sleep 600" })
    d:await_file("limits", 2)
    d:await(d:shell("true"), "done") -- so the dispatcher has recorded that start
    d:kill("cudev-dispatcher")
    d:await_quiet()
    assert.equal(("-k 5 60\n"):rep(2), d:read("limits"))
  end)

  it("runs each line once, though the dispatcher is killed after starting one and before the next", function()
    local d <close> = Desk.new(1)
    d:shell(gate("go"))
    d:await(1, "running")
    d:shell("true", { "--on-end", "echo first >>told" })
    d:shell("true", { "--on-end", "echo second >>told" })
    d:await(3, "behind job 2")
    local blocker = d.store .. "/logs/3.log" -- opening it holds the dispatcher up
    helper.run({ "mkfifo", blocker })
    d:cudev({ "cancel", "2-3" })
    assert.equal("first\n", d:await_file("told"))
    d:kill("cudev-dispatcher", "STOP")
    os.remove(blocker)
    d:kill("cudev-dispatcher")
    d:write("go")
    d:await_quiet()
    assert.equal("first\nsecond\n", d:read("told"))
    assert.equal("1.log\n2.log\n3.log\n", helper.run({ "ls", d.store .. "/logs" }).stdout)
  end)
end)

describe("--within", function()
  it("runs jobs on a reservation, one after another, and fails those that are left when it ends", function()
    local d <close> = Desk.new(2)
    local id = d:json({ "reserve", "--for", "1h", "--gpus", 1, "--format", "json" }).id
    assert.matches("no reservation", d:cudev({ "submit", "--within", ("0"):rep(12), "true" }).stderr)
    assert.matches("could never start", d:cudev({ "submit", "--within", id, "-n", 2, "true" }).stderr)
    for _, name in ipairs({ "first", "second", "third" }) do
      d:shell("echo $CUDA_VISIBLE_DEVICES >>gpus; " .. gate(name), { "--within", id })
    end
    d:await(2, "held by")
    d:write("first")
    assert.equal("1\n1\n", d:await_file("gpus", 2))
    assert.equal(0, d:cudev({ "release", d.flags, id }).status)
    d:await(3, "its reservation " .. id .. " has ended")
    assert.equal("done running failed", d:states())
    d:write("third")
    d:cudev({ "retry", 3 })
    assert.is_nil(d:await(3, "done").request.within)
  end)
end)

describe("finding a job", function()
  it("takes for the last the job that was typed last, though a run before it is numbered later", function()
    local d <close> = Desk.new(1)
    d:await(d:shell(gate("go")), "running")
    local run <close> = d:start({ "run", "--wait", "1m", "--", "true" })
    helper.await(function()
      local waiters = d:json({ "list", "--json" }).waiters
      return waiters[1] and waiters[1].pid == run.pid
    end)
    d:shell("true", { "-n", 0 })
    d:write("go")
    run:wait()
    d:await_quiet()
    assert.same({ "done done ended", 2 }, { d:states(), d:job("last").id })
    d:cudev({ "run", "--", "true" })
    d:await_quiet()
    assert.equal(4, d:job("last").id)
  end)

  it("goes by last, by a range that runs past it, and by when it was submitted", function()
    local d <close> = Desk.new(1)
    assert.matches("no job yet", d:cudev({ "logs", "last" }).stderr)
    d:submit({ "--note", "a sweep", "--cap", "10G", "--for", "90m", "--file", d:write("list", "seq 3\nseq 70000\n") })
    d:cudev({ "jobs", "--wait" })
    assert.same({ 1, 2 }, tables.pluck(d:json({ "jobs", "1-9999999", "--json" }), "id"))
    assert.matches("no job 3", d:cudev({ "jobs", 2, 3 }).stderr)
    assert.matches(" %d%d%-%d%d .*%[a sweep%] seq 3\n", d:cudev({ "jobs" }).stdout)
    local long = d:cudev({ "jobs", "--long", "last" }).stdout
    assert.matches(
      "^id +2\nstate +done\ncommand +seq 70000\n.*request +%-%-count 1 %-%-cap 10G %-%-for 90m %-%-note 'a sweep'\n",
      long
    )
    for count, lines in pairs({ [0] = "", [1] = "70000\n", [2] = "69999\n70000\n" }) do
      assert.equal(lines, d:cudev({ "logs", "--tail", count, "last" }).stdout)
    end
    assert.matches("^40001\n", d:cudev({ "logs", "--tail", 30000, 2 }).stdout)
    assert.equal("1\n2\n3\n", d:cudev({ "logs", "--tail", 9, 1 }).stdout)

    local store <close> = require("cudev.store").open(d.store)
    store:run("UPDATE jobs SET submitted = submitted - 8 * 86400 WHERE id = 1")
    assert.same({ 2 }, tables.pluck(d:json({ "jobs", "--since", "7d", "--json" }), "id"))
  end)

  it("works from Lua, where its request can be submitted again", function()
    local d <close> = Desk.new(1)
    local code = [[
      local asked = { command = { "true" }, cap = "1/3", min_cc = 7.5, wait = "forever", ["for"] = "1:00:00" }
      local first = assert(cudev.submit(asked))
      local job = assert(cudev.jobs({ since = os.time() - 60 }))[1]
      job.request.command = job.command
      assert(cudev.submit(job.request))
      local step = { command = { "true" }, count = 0, after_any = { first, "last" }, on_end = "echo >$DESK/told" }
      assert(cudev.submit(step))
      print(#cudev.jobs({ since = os.time() + 60 }), #cudev.jobs({ since = "1h" }))]]
    local result = helper.lua(code, { env = tables.merge(d.env, { CUDEV_MACHINE = "dgx-a100" }) })
    assert.equal("0\t3\n", result.stdout, result.stderr)
    d:await_file("told")
    assert.matches("%-%-cap 1/3 ", d:cudev({ "jobs", "--long", 1 }).stdout)
    d:await_quiet()
    assert.same({ d:job(1).request, { 1, 2 } }, { d:job(2).request, d:job(3).request.after_any })
  end)
end)

describe("cancel --queued", function()
  it("leaves those that run", function()
    local d <close> = Desk.new(1)
    d:submit({ "--retries", 1, "--file", d:write("list", (gate("go") .. "[ $CUDEV_TRY = 2 ]\n"):rep(4)) })
    d:await(1, "running")
    assert.equal("cudev: cancelled 2\n", d:cudev({ "cancel", "--queued", "1-2" }).stderr)
    assert.equal("cudev: cancelled 3-4\n", d:cudev({ "cancel", "--queued" }).stderr)
    d:write("go")
    d:await(1, "done")
  end)
end)

describe("the command's help", function()
  it("leads with what is for every day, and points from status to list", function()
    assert.matches("\nEvery day:\n +submit .*\nTo look after the server:\n +drain ", helper.cudev({ "--help" }).stdout)
    for _, name in ipairs({ "submit", "run", "reserve", "pick", "edit", "retry" }) do
      assert.matches(
        "^Usage: [^\n]*\n\n.*\nEveryday options:.*\nOther options:.*%-%-where",
        helper.cudev({ name, "-h" }).stdout
      )
    end
    assert.matches("cudev list shows", helper.cudev({ "status" }).stderr)
  end)

  helper.needing("tmux", terminal.is_available())("says on a terminal that --gpus 4 is GPU number 4", function()
    local d <close> = Desk.new(8)
    assert.is_nil(d:cudev({ "submit", "--gpus", 4, "true" }).stderr:find("GPU number"))
    local words = { "sh", "-c", 'cudev submit --machine "$MACHINE" --gpus 4 true' }
    local screen <close> = terminal.open(words, d.env)
    screen:await("%-%-gpus 4 is GPU number 4; for that many GPUs, use %-n 4")
  end)
end)
