-- Submitted jobs: what they get, their order, and the five commands.

local Desk = require("spec.support.desk")
local fake = require("spec.support.fake")
local helper = require("spec.support.helper")
local tables = require("cudev.util.tables")
local text = require("cudev.util.text")

local gate = Desk.gate

describe("a submitted job", function()
  it("runs later with its submitter's folder, variables and umask, its number, and no terminal", function()
    local d <close> = Desk.new(2)
    d.prefix = { "sh", "-c", 'umask 027; exec "$@" 9</dev/zero', "sh" }
    local line = 'echo "$PWD $WORD $CUDEV_JOB $CUDA_VISIBLE_DEVICES $(umask)"; cat; echo oops >&2; [ ! -e /dev/fd/9 ]'
    local id = d:submit({ "--note", "a note", "--", "sh", "-c", line }, { env = { WORD = "w" }, stdin = "unseen" })
    assert.equal(0, d:cudev({ "jobs", "--wait", id }).status)
    assert.equal(d.folder .. " w 1 0 0027\noops\n", d:cudev({ "logs", id }).stdout)
    local job = d:job(id)
    assert.same(
      { "done", 0, 1, "a note", d.folder, 1 },
      { job.state, job.exit, job.tries, job.note, job.cwd, #job.gpus }
    )
    assert.same({ "sh", "-c", line }, job.command)
    assert.is_true(job.submitted <= job.started and job.started <= job.ended and job.ended <= os.time())
    d:await_quiet()
  end)

  it("keeps every byte of its arguments and variables, and no shell sees them", function()
    local d <close>, random = Desk.new(1), helper.random(17)
    local words = { "", "$(touch x)", "it's ? %s", "a\nb\r", "\226\128\168\239\191\191\194\133", "--file" }
    for _ = 1, 20 do
      table.insert(words, (("x"):rep(random(40)):gsub(".", function() return string.char(random(255)) end)))
    end
    local value = table.concat(words)
    local line = 'printf "%s\\0" "$ODD" "$@"'
    local id = d:submit({ "--", "sh", "-c", line, "sh", words }, { env = { ODD = value } })
    assert.equal(table.concat(tables.joined({ value }, words), "\0") .. "\0", d:cudev({ "logs", "-f", id }).stdout)
    assert.is_nil(d:cudev({ "jobs" }).stdout:find("[%z\1-\9\11-\31]"))
  end)

  it("fails with its exit status, its signal, its limit, or the loss of its folder", function()
    local d <close> = Desk.new(1)
    local gone = helper.folder()
    d:shell(gate("go") .. "exit 3")
    d:shell("kill -ABRT $$")
    d:shell("trap 'exit 0' TERM; sleep 60 & wait", { "--for", "0.3s" })
    d:submit({ "true" }, { cwd = gone })
    os.remove(gone)
    d:write("go")
    assert.equal(1, d:cudev({ "jobs", "--wait", "1-4" }).status)
    local shown = d:cudev({ "jobs", "--failed" }).stdout
    assert.matches("exit status 3\n.*signal 6 %(SIGABRT%)\n.*time limit of 0.3s\n.*folder cannot be entered", shown)
    assert.equal("cudev: ending this job: it has reached its time limit of 0.3s\n", d:cudev({ "logs", 3 }).stdout)
    assert.matches("never started: its folder", d:cudev({ "logs", 4 }).stderr)
  end)

  it("is tried again as often as --retries says, and by retry under its own number", function()
    local d <close> = Desk.new(1)
    local id = d:shell('echo x >>tries; [ "$(wc -l <tries)" = 5 ]', { "--retries", 2 })
    assert.equal(3, d:await(id, "failed").tries)
    assert.matches("queued again: 1", d:cudev({ "retry", "--failed" }).stderr)
    assert.equal(5, d:await(id, "done").tries)
    assert.matches("^cudev: try 2 starts here\n", d:cudev({ "logs", id }).stdout)
    local again = d:cudev({ "retry", d:shell("sleep 600") })
    assert.same({ 2, "cudev: not queued again: 2, since it is" }, { again.status, again.stderr:match("(.*) ") })
  end)

  it("waits for those that it is after, and is cancelled with its own followers if one does not succeed", function()
    local d <close> = Desk.new(4)
    d:shell(gate("go") .. "echo 1 >>order")
    d:shell(gate("go") .. "[ -e mended ]")
    d:shell("echo 3 >>order", { "--after", "1" })
    d:shell("echo 4 >>order", { "--after", "1-2" })
    d:shell("echo 5 >>order", { "--after", "3", "--after", "4" })
    assert.equal("after job 1", d:job(3).reason)
    d:write("go")
    d:cudev({ "jobs", "--wait" })
    assert.same({ "done failed done cancelled cancelled", "1\n3\n" }, { d:states(), d:read("order") })
    assert.same({ "job 2 did not succeed", "job 4 did not succeed" }, { d:job(4).reason, d:job(5).reason })
    assert.matches("cancelled already, since job 2", d:cudev({ "submit", "--after", "2", "true" }).stderr)
    assert.matches("not queued again: 4, since job 2 did not succeed", d:cudev({ "retry", "4" }).stderr)
    d:write("mended")
    assert.matches("queued again: 2,4%-6", d:cudev({ "retry", "--failed" }).stderr)
    assert.equal(0, d:cudev({ "jobs", "--wait", "1-5" }).status)
    assert.equal("1\n3\n4\n5\n", d:read("order"))
  end)

  it("starts in the folder that has its folder's name by then, or fails if there is none", function()
    local d <close> = Desk.new(1)
    local replaced, gone = helper.folder(), helper.folder()
    d:shell(gate("go"))
    d:await(d:submit({ "ls" }, { cwd = replaced }), "held by")
    helper.run({ "sh", "-c", 'mv "$0" "$0.old" && mkdir "$0" && touch "$0/new"', replaced })
    d:write("go")
    assert.equal("new\n", d:cudev({ "logs", "-f", 2 }).stdout)
    d:shell(gate("again"))
    d:await(d:submit({ "true" }, { cwd = gone }), "held by")
    os.remove(gone)
    d:write("again")
    assert.matches("folder cannot be entered", d:await(4, "failed").reason)
  end)

  it("whose policy has gone, or whose ledger cannot be made, holds back no other", function()
    local d <close> = Desk.new(1)
    d:shell(gate("go"))
    d:shell("true", { "--after", "1", "--policy", d:write("p.lua", "return {}") })
    d:submit({ "true" }, { env = { CUDEV_LOCK_DIR = "/proc/none" } })
    d:shell("true")
    os.remove(d.folder .. "/p.lua")
    d:write("go")
    d:await(4, "done")
    assert.matches("p.lua: No such file", d:await(2, "failed").reason)
    assert.equal("queued", d:await(3, "ledger").state)
  end)

  it("gives up when its --wait is over", function()
    local d <close> = Desk.new(1)
    d:shell(gate("go"))
    assert.matches("within its %-%-wait", d:await(d:shell("true", { "--wait", "0.3s" }), "failed").reason)
  end)

  it("may submit jobs, which get none of its lease, cap or visible set", function()
    local d <close> = Desk.new(4, { CUDA_VISIBLE_DEVICES = "1,2,3" })
    local inner = [[echo "$CUDA_VISIBLE_DEVICES ${CUDEV_CAP-none} ${LD_AUDIT-none} ${GLIBC_TUNABLES-none}" >inner]]
    d:submit({ "--cap", "1G", "--", "cudev", "submit", d.flags, "-n", "all", "--", "sh", "-c", inner })
    d:await(1, "done")
    d:await(2, "done")
    assert.matches("^[123],[23,]+ none none none\n", d:read("inner"))
    d:await_quiet()
  end)

  it("submitted inside a lease leaves that lease to end", function()
    local d <close> = Desk.new(1)
    local id = d:cudev({ "run", "--", "cudev", "submit", d.flags, "--", "sh", "-c", gate("go") }).stdout:match("%d+")
    d:await(tonumber(id), "running")
    assert.equal(1, #d:json({ "list", "--json" }).leases)
  end)

  it("on a replayed machine needs no ledger folder, and still has its GPU alone", function()
    local d <close> = Desk.new(1, { CUDEV_LOCK_DIR = false })
    d:shell(gate("go"))
    d:await(d:shell("true"), "held by")
  end)
end)

describe("the queue", function()
  it("starts jobs in order, whatever they ask for, and those that are --first before the rest", function()
    local d <close>, expected = Desk.new(1), { "first" }
    d:await(d:shell(gate("go")), "running")
    for i, flags in ipairs({ {}, {}, { "--min-free", "1G" }, {}, { "--idle" }, { "--min-free", "1G" }, {} }) do
      d:shell(("echo %d >>order"):format(i), flags)
      table.insert(expected, i)
    end
    d:await(4, "behind job 2")
    d:shell("echo first >>order", { "--first" })
    d:await(9, "held by")
    assert.equal("behind job 9", d:job(2).reason)
    assert.equal("behind job 9", d:job(4).reason)
    d:write("go")
    assert.equal(0, d:cudev({ "jobs", "--wait" }).status)
    assert.equal(table.concat(expected, "\n") .. "\n", d:read("order"))
  end)

  it("lets a job pass one that cannot start, but only onto GPUs which that one could not use", function()
    local d <close> = Desk.new(3)
    d:await(d:shell(gate("go"), { "--gpus", "0" }), "running")
    d:shell("true", { "-n", "2", "--gpus", "0,1" })
    d:shell("true", { "--gpus", "1" })
    d:await(d:shell("echo $CUDA_VISIBLE_DEVICES >passed"), "done")
    assert.same({ "running queued queued done", "2\n" }, { d:states(), d:read("passed") })
    d:write("go")
    assert.equal(0, d:cudev({ "jobs", "--wait", "1-4" }).status)
  end)

  it("lets a job pass one that waits only for its own --max-held", function()
    local d <close> = Desk.new(3)
    d:submit({ "--max-held", "1", "--file", d:write("list", (gate("go") .. "\n"):rep(2)) })
    d:await(d:shell("true"), "done")
    assert.equal("at its max_held of 1", d:await(2, "max_held").reason)
  end)

  it("joins the order one job at a time, so that a run need not wait for a whole sweep", function()
    local d <close> = Desk.new(1)
    d:submit({ "--file", d:write("list", (gate("go") .. "echo job >>order\n"):rep(4)) })
    d:await(2, "held by")
    assert.equal(1, #d:json({ "list", "--json" }).waiters)
    local run <close> = d:start({ "run", "--wait", "60", "--", "sh", "-c", "echo run >>order" })
    helper.await(function() return d:json({ "list", "--json" }).waiters[2] end)
    d:write("go")
    assert.same({ "job\njob\nrun\njob\njob\n", 0 }, { d:await_file("order", 5), run:wait().status })
  end)

  it("gives twenty submits at once distinct numbers, and one dispatcher", function()
    local d <close>, submits, numbers = Desk.new(1), {}, {}
    for i = 1, 20 do
      submits[i] = d:start({ "submit", "--", "sh", "-c", gate("go") .. "echo $CUDEV_JOB >>ran" })
    end
    for _, submit in ipairs(submits) do
      numbers[assert(math.tointeger(submit:wait().stdout), submit.stderr)] = true
    end
    assert.equal(20, #numbers)
    helper.await(function() return #d:processes("cudev-dispatcher") == 1 end)
    d:write("go")
    assert.equal(table.concat(tables.keys(numbers), "\n") .. "\n", d:await_file("ran", 20))
    d:await_quiet()
  end)

  it("keeps one dispatcher, when one that was killed after giving up its lock is started again", function()
    local d <close>, shim = Desk.new(1), require("cudev.jobs.shim")
    d:shell(gate("go"))
    d:await(d:shell("true"), "held by")
    local store <close> = require("cudev.jobs.open").store(d.store)
    local context = require("cudev.store.waiting").contexts(store)[1]
    local without_lock <close> = store:open_locks()
    local twin <close> = Desk.new(1, { CUDEV_LOCK_DIR = d.env.CUDEV_LOCK_DIR })
    shim.start({
      mode = "dispatch",
      variables = tables.merge(require("cudev.util.environment").variables(), twin.env),
      call = { "cudev.jobs.dispatcher", d.store, context },
      descriptors = { [shim.LOCK] = without_lock },
    })
    twin:await_quiet()
    assert.same({ nil, "running queued" }, { helper.read(d.store .. "/troubles.log"), d:states() })
    d:write("go")
    d:await(2, "done")
  end)

  it("leaves alone a job that has started since the dispatcher read the queue", function()
    local d <close> = Desk.new(1)
    d:shell(gate("go"))
    d:await(d:shell("sleep 600"), "held by")
    local store <close> = require("cudev.jobs.open").store(d.store)
    local waiting = require("cudev.store.waiting")
    local stale = waiting.rows(store, waiting.contexts(store)[1])[1]
    d:write("go")
    d:await(2, "running")
    helper.await(function() return not d:processes("cudev-dispatcher")[1] end)
    d:kill_supervisors()
    local job_file, is_withdrawn = helper.read(d.store .. "/running/2"), false
    local grant = { entry = { withdraw = function() is_withdrawn = true end } }
    local batch <close> = require("cudev.jobs.start").new()
    assert.is_false(batch:add(stale, grant, store, waiting.submission(store, stale.submission)))
    assert.same({ true, assert(job_file) }, { is_withdrawn, helper.read(d.store .. "/running/2") })
  end)
end)

describe("submit", function()
  it("refuses what could never run, and queues nothing", function()
    local d <close> = Desk.new(2)
    d:cudev({ "run", "true" })
    d:await_quiet()
    for _, case in ipairs({
      { 1, "could never start: 3 GPUs are needed, and the machine has 2\n$", "-n", "3", "true" },
      { 1, "needs 1 TiB", "--share", "1T", "true" },
      { 1, "cannot hold a CUDA context", "--cap", "1/1000", "true" },
      { 2, "there is no job 7%-9", "--after", "7-9", "true" },
      { 2, "job 1 is a cudev run", "--after", "1", "true" },
      { 2, '"soon" is not a job', "--after", "soon", "true" },
      { 2, "cannot run pyhton: there is no such command", "pyhton" },
      { 2, "not an executable file", d:write("script") },
      { 2, "either a command", "--file", "x", "true" },
      { 2, "either a command" },
      { 2, "No such file", "--file", "none" },
      { 2, "has no command", "--file", d:write("empty", "# nothing\n\n") },
      { 2, "line 2 ends with a backslash", "--file", d:write("joined", "true\npython x.py \\\r\n  --lr 1\n") },
      { 2, "line 1 has a carriage return", "--file", d:write("mac", "# a sweep\rtrue\r") },
      { 2, "line 1 has {docker%-gpus}", "--file", d:write("docker", "docker run --gpus {docker-gpus} x") },
      { 2, "UTF%-16", "--file", d:write("wide", "\255\254t\0") },
      { 2, "more than 100000 commands", "--file", d:write("long", (":\n"):rep(100001)) },
    }) do
      local result = d:cudev({ "submit", table.unpack(case, 3) })
      assert.matches(case[2], result.stderr)
      assert.same({ case[1], "" }, { result.status, result.stdout })
    end
    assert.equal("ended", d:states())
    local without <close> = Desk.new(fake.no_driver())
    assert.equal(3, without:cudev({ "submit", "true" }).status)
    assert.matches(
      "CUDEV_MACHINE is set",
      without:cudev({ "submit", "true" }, { env = { CUDEV_MACHINE = "gb10" } }).stderr
    )
  end)

  it("reads a file with CRLF, a byte-order mark, blank lines and remarks as a clean one", function()
    local d <close> = Desk.new(1)
    local messy = "\239\187\191echo 'a  b' >>out \r\n\r\n  # no job\r\n\t\r\n  echo $((1 + 1)) >>out"
    assert.equal("1\n2\n", d:cudev({ "submit", "--file", "-" }, { stdin = messy }).stdout)
    assert.equal("a  b\n2\n", d:await_file("out", 2))
    assert.same({ "-c", "echo 'a  b' >>out" }, { table.unpack(d:job(1).command, 2) })
  end)

  local can_mount = helper.is_root
    and helper.run({ "unshare", "--mount", "mount", "-t", "tmpfs", "none", "/run" }).status == 0
  helper.needing("root", can_mount)("warns where a logout would end its jobs", function()
    local d <close> = Desk.new(1)
    d.env.PATH = d.folder .. ":" .. d.env.PATH
    local SESSION, OWN = "0::/user.slice/user-0.slice/session-3.scope", "0::/user.slice/user-0.slice/user@0.service/x"
    for _, case in ipairs({
      { SESSION, "KillUserProcesses=yes\nKillExcludeUsers=ci", "KillUserProcesses" },
      { SESSION, "KillUserProcesses=no\nKillOnlyUsers=ci root", "KillUserProcesses" },
      { SESSION, "KillUserProcesses=yes\nKillExcludeUsers=root" },
      { SESSION, "KillUserProcesses=no" },
      { SESSION, "Failed to connect to bus" },
      { OWN, "KillUserProcesses=no", "last logout", "Linger=no" },
      { OWN, "KillUserProcesses=yes", nil, "Linger=yes" },
      { "0::/system.slice/cron.service", "KillUserProcesses=yes" },
    }) do
      local answers = ('#!/bin/sh\nif [ "$2" = 0 ]; then echo %s; else echo "%s"; fi\n'):format(case[4] or "", case[2])
      helper.run({ "chmod", "+x", d:write("loginctl", answers) })
      local script = 'mount --bind "$0" /proc/$$/cgroup && exec "$@"'
      d.prefix = { "unshare", "--mount", "sh", "-c", script, helper.write(case[1] .. "\n") }
      local result = d:cudev({ "submit", "true" })
      local warning = result.stderr:match("KillUserProcesses") or result.stderr:match("last logout")
      assert.same({ 0, case[3] }, { result.status, warning }, result.stderr)
    end
  end)
end)

describe("cancel", function()
  local SPREAD =
    [[setsid sleep 600 & (env -i DESK="$DESK" bash -c 'exec setsid sleep 600 10>&-' &); echo up >up; sleep 600]]

  it("ends every process of a job, frees its GPU, and takes a queued one out of both queues", function()
    local d <close> = Desk.new(1)
    d:shell(SPREAD, { "--retries", "3" })
    d:await(d:shell("touch ran"), "held by")
    d:await_file("up")
    local result = d:cudev({ "cancel", "--all" })
    assert.same({ 0, "cudev: cancelled 1-2\n", {} }, { result.status, result.stderr, d:processes("sleep") })
    local status = d:json({ "list", "--json" })
    assert.same({ "cancelled cancelled", {}, {} }, { d:states(), status.leases, status.waiters })
    assert.matches("ending this job: it was cancelled", d:cudev({ "logs", 1 }).stdout)
    d:await_quiet()
    assert.is_nil(d:read("ran"))
  end)

  it("ends a job whose shim and keeper were killed, even one that has closed its lease's descriptor", function()
    local d <close> = Desk.new(1)
    d:submit({ "--", "bash", "-c", "exec 10>&-; setsid sleep 600 & echo up >up; sleep 600" })
    d:await_file("up")
    d:kill_supervisors()
    d:cudev({ "cancel", "1" })
    assert.same({ "cancelled", {} }, { d:states(), d:processes("sleep") })
  end)

  it("leaves alone the jobs that a job submitted, and their dispatcher", function()
    local d <close> = Desk.new(2)
    d:shell([[for i in 2 3; do cudev submit --machine "$MACHINE" -- sh -c ']] .. gate("go") .. [['; done; sleep 600]])
    helper.await(function() return d:states() == "running running queued" end)
    d:cudev({ "cancel", "1" })
    d:write("go")
    assert.equal(0, d:cudev({ "jobs", "--wait", "2-3" }).status)
  end)

  it("ends a run by its lease's id, or by its number", function()
    local d <close> = Desk.new(2)
    local first <close> = d:start({ "run", "--", "sh", "-c", "setsid sleep 600 & echo $CUDEV_LEASE >id; sleep 600" })
    assert.equal(0, d:cudev({ "cancel", d.flags, (d:await_file("id"):gsub("\n", "")) }).status)
    assert.same({ 143, {} }, { first:wait().status, d:processes("sleep") })
    assert.matches("ending this job: it was cancelled", first.stderr)
    local second <close> = d:start({ "run", "sleep", "600" })
    helper.await(function() return d:states() == "cancelled running" end)
    assert.equal("cudev: nothing was queued or running\n", d:cudev({ "cancel", "--all" }).stderr)
    d:cudev({ "cancel", "2" })
    assert.same({ 143, "cancelled cancelled" }, { second:wait().status, d:states() })
  end)

  it("ends a run of which only a child is left", function()
    local d <close> = Desk.new(1)
    d:cudev({ "run", "--", "sh", "-c", "sleep 600 &" })
    helper.await(function() return d:states() == "running" end)
    d:cudev({ "cancel", "1" })
    assert.same({ "cancelled", {} }, { d:states(), d:processes("sleep") })
  end)

  it("never signals a process that merely has the id of a lease's", function()
    local d <close> = Desk.new(1)
    local stranger <close> = helper.start({ "sh", "-c", 'exec sleep 600 7>"$0"/lease.0.1.00000000000a.log', d.folder })
    local folder, system = d:ledger_folder(), require("cudev.core").system
    helper.run({ "mkdir", "-p", folder })
    local record = "cudev-ledger=1\nkind=lease\nid=00000000000a\ngpus=GPU-0\npid=%d\npid_namespace=%d\npid_start=1\n"
    local path =
      helper.write_to(folder .. "/lease.0.1.00000000000a", record:format(stranger.pid, system.pid_namespace()))
    local holder <close> = helper.start({ "sh", "-c", 'exec 7>>"$0"; flock 7; echo up; exec sleep 600', path })
    helper.await(function() return holder:output() == "up\n" end)
    assert.equal(0, d:cudev({ "cancel", d.flags, "00000000000a" }).status)
    assert.same({ 143 }, { holder:wait().status, stranger:poll() })
  end)

  it("names what is wrong with its arguments", function()
    local d <close> = Desk.new(1)
    local reservation = d:cudev({ "reserve", "--for", "1h", "--format", "env" }).stdout:match("LEASE=(%x+)")
    for id, cause in pairs({
      ["5"] = "no job 5",
      [reservation] = "cudev release",
      abcdefabcdef = "no lease",
      x = "not a job",
    }) do
      local result = d:cudev({ "cancel", d.flags, id })
      assert.same({ 2, cause }, { result.status, result.stderr:match(cause) })
    end
    assert.equal(2, d:cudev({ "cancel" }).status)
  end)
end)

describe("jobs", function()
  it("shows the last twenty that ended, and makes no store just to show none", function()
    local d <close> = Desk.new(8)
    assert.same({ {}, 0 }, { d:jobs(), d:cudev({ "jobs", "--wait" }).status })
    assert.is_false(require("cudev.util.files").exists(d.store))
    d:submit({ "--file", d:write("list", ("true\n"):rep(25)) })
    assert.equal(0, d:cudev({ "jobs", "--wait" }).status)
    assert.same({ 20, 25 }, { #d:json({ "jobs", "--json" }), #d:jobs() })
  end)

  it("gives a pipe the whole of a long command, and a terminal its end, where the runs of a sweep differ", function()
    local d <close> = Desk.new(1)
    d:submit({ "--", "true", "train.py", "--config", ("宽"):rep(30), "--seed", "17" })
    d:await(1, "done")
    local words = ("true train.py --config '%s' --seed 17"):format(("宽"):rep(30))
    assert.equal(words, d:cudev({ "jobs" }).stdout:match("\n.- (true [^\n]*)"))
    local job = tables.merge(d:job(1), { labels = "0", seen = os.time() })
    local line = require("cudev.cli.job_table").lines({ job }, 80)[2]
    assert.matches("true tr.*~.*%-%-seed 17$", line)
    assert.is_true(text.width(line) <= 80)
  end)

  it("records a run, which goes ahead even where that cannot be done", function()
    local d <close> = Desk.new(1)
    assert.equal(7, d:cudev({ "run", "--note", "n", "--", "sh", "-c", "exit 7" }).status)
    d:await_quiet()
    local job = d:job(1)
    assert.same({ "ended", "n", { "sh", "-c", "exit 7" } }, { job.state, job.note, job.command, job.exit, job.log })
    assert.matches("is a cudev run", d:cudev({ "logs", 1 }).stderr)
    for _, env in ipairs({ { CUDEV_STATE_DIR = "/proc/none" }, { CUDEV_STATE_DIR = false, HOME = false } }) do
      assert.equal("ran\n", d:cudev({ "run", "--wait", "30", "echo", "ran" }, { env = env }).stdout)
    end
    d:await_quiet()
  end)

  it("keeps an environment from others, and only until its job is done or cleared", function()
    local d <close> = Desk.new(1)
    d:submit({ "echo", "out" }, { env = { SECRET = "of-the-done" } })
    d:submit({ "false" }, { env = { SECRET = "of-the-failed" } })
    d:await(2, "failed")
    d:await_quiet()
    assert.equal("", helper.run({ "find", d.store, "-perm", "/077" }).stdout)
    assert.equal("of-the-failed", helper.read(d.store .. "/jobs.db"):match("of%-the%-%a+"))
    assert.is_nil(helper.read(d.store .. "/jobs.db"):find("of-the-done", 1, true))
    assert.equal("cudev: cleared 2 jobs\n", d:cudev({ "jobs", "--clear" }).stderr)
    assert.same({ "done failed", "" }, { d:states(), helper.run({ "ls", d.store .. "/logs" }).stdout })
    assert.is_nil(helper.read(d.store .. "/jobs.db"):find("of-the-", 1, true))
    assert.matches("has been cleared", d:cudev({ "logs", 1 }).stderr)
  end)
end)

describe("cudev.submit and cudev.jobs", function()
  local function lua(d, code, env)
    return helper.lua(code, { env = tables.merge(d.env, { CUDEV_MACHINE = d.machine }, env or {}) })
  end

  local with_locales = helper.needing("locales", require("cudev.util.files").exists("/usr/share/i18n/charmaps"))

  with_locales("work where the locale has a decimal comma, and leave that as it was", function()
    local d <close> = Desk.new(1)
    local source = helper.write('LC_NUMERIC\ndecimal_point ","\nthousands_sep ""\ngrouping -1\nEND LC_NUMERIC\n')
    helper.run({ "localedef", "-c", "-i", source, d.folder .. "/comma" })
    local code = [[assert(os.setlocale("comma", "numeric"))
      assert(cudev.submit({ command = { "echo", 0.5 }, share = 0.25, ["for"] = 90.5 }))
      repeat until cudev.jobs()[1].ended
      local job = cudev.jobs()[1]
      assert(cudev.replay("dgx-a100") and cudev.pick({ min_cc = 7.5, where = "temperature < 99.5" }))
      local first, second = coroutine.create(cudev.pick), coroutine.create(cudev.pick)
      for _, pick in ipairs({ first, second }) do
        assert(coroutine.resume(pick, { policy = { score = function() coroutine.yield() end } }))
      end
      assert(coroutine.close(first) and tostring(0.5) == "0.5" and coroutine.close(second))
      print(job.state, io.open(job.log):read(), job.request.share, job.request["for"])]]
    local result = lua(d, code, { LOCPATH = d.folder })
    assert.equal("done\t0.5\t0,25\t90,5\n", result.stdout .. result.stderr)
  end)

  it("take a cap in a host that has cudev linked in", function()
    local d <close> = Desk.new(1)
    local code = [[package.cpath = package.cpath:gsub("[^;]*/build/[^;]*", "")
      assert(not package.searchpath("cudev.core", package.cpath))
      assert(cudev.submit({ command = { "printenv", "CUDEV_CAP" }, cap = "1G" }))]]
    local env = tables.merge(d.env, { CUDEV_MACHINE = d.machine })
    local result = helper.run({ helper.build .. "/hosts/host", helper.write(code, "script.lua") }, { env = env })
    assert.equal(0, result.status, result.stderr)
    assert.matches("/%.cap%.", helper.read(d:await(1, "done").log))
  end)

  it("queue a job and list it", function()
    local d <close> = Desk.new(2)
    local result = lua(
      d,
      [[
      local first = assert(cudev.submit({ command = { "echo", 0.5 }, share = 1.0, ["for"] = "1h", wait = math.huge }))
      print(first, cudev.submit({ command = { "true" }, after = { first }, gpus = { 1 }, retries = 0, cap = "1/2" }))
      repeat until cudev.jobs()[2].ended
      for _, job in ipairs(cudev.jobs()) do print(job.id, job.state, io.open(job.log):read("a")) end]]
    )
    assert.equal("1\t2\n1\tdone\t0.5\n\n2\tdone\t\n", result.stdout .. result.stderr)
  end)

  it("refuse functions and other mistakes, and need the command", function()
    local d <close> = Desk.new(1)
    for options, cause in pairs({
      ['{ command = { "true" }, where = function() end }'] = "where must be text",
      ['{ command = { "true" }, policy = { score = print } }'] = "policy must be text",
      ['{ command = "python train.py" }'] = "a list of words",
      ['{ command = { "echo", "a\\0b" } }'] = "word 2 has a zero byte",
      ['{ command = { "true" }, retrys = 1 }'] = "retries",
      ["{}"] = "a command is needed",
    }) do
      assert.matches("script.lua:1: .*" .. cause, lua(d, "cudev.submit" .. options).stderr)
    end
    local code = 'require("cudev.core").system.set_variable("PATH", "/none") \z
        print(select(3, cudev.submit({ command = { "/bin/true" } })))'
    assert.equal("UNSUPPORTED\n", lua(d, code).stdout)
    assert.same({}, d:jobs())
  end)

  it("are what examples/sweep.lua is made of", function()
    local d <close> = Desk.new(2)
    local env = tables.merge(d.env, { CUDEV_MACHINE = d.machine })
    local result = helper.run({ "lua5.4", "examples/sweep.lua", "echo" }, { env = env })
    assert.equal(0, result.status, result.stderr)
    assert.equal(0, d:cudev({ "jobs", "--wait", "1-12" }).status)
    assert.equal("--lr 0.01 --batch 256 --seed 2\n", d:cudev({ "logs", 12 }).stdout)
  end)
end)
