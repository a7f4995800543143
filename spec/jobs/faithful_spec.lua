-- A job is what was submitted: its context, its processes, its log and its verdict.

local Desk = require("spec.support.desk")
local fake = require("spec.support.fake")
local helper = require("spec.support.helper")
local native = require("support.native")
local processes = require("cudev.util.processes")
local tables = require("cudev.util.tables")
local users = require("spec.support.users")

local gate = Desk.gate
local plain = helper.needing("plain-build", not helper.sanitized)
local with_users = helper.needing("root", users.are_available)
local can_mount = helper.is_root
  and helper.run({ "unshare", "--mount", "mount", "-t", "tmpfs", "none", "/run" }).status == 0

local function log_of(d, id) return d:cudev({ "logs", "-f", id }).stdout end

local function shut_down(d)
  d:kill("cudev-dispatcher", "TERM")
  helper.await(function() return not d:processes("cudev-dispatcher")[1] end)
end

---For a line of bash: starts a program that has none of the job's descriptors, as Python's subprocess does.
local function detached(words) return ("(exec 10>&- 11>&- %s) & "):format(words) end

describe("a job's context", function()
  local SHOW = [[echo $(ulimit -n) $(ulimit -f) $(nice) $(nproc) $(cat /proc/self/oom_score_adj) $(ionice)]]
  local ODD = [[ulimit -n 200; ulimit -f 9000; echo 500 >/proc/self/oom_score_adj
    cpu=$(sed -n 's/^Cpus_allowed_list:\s*\([0-9]*\).*/\1/p' /proc/self/status)
    exec nice -n 7 ionice -c 3 taskset -c "$cpu" "$@"]]
  local ODD_SHOWN = "200 9000 7 1 500 idle\n"

  plain("is that of its own submit, whichever came first, and also after a shutdown", function()
    local d <close> = Desk.new(1)
    d:await(d:shell(gate("go")), "running")
    for _, prefix in ipairs({ { "sh", "-c", ODD, "sh" }, {}, { "sh", "-c", ODD, "sh" } }) do
      d.prefix = prefix
      d:shell(SHOW)
    end
    d.prefix = {}
    d:await(4, "behind job 2")
    shut_down(d)
    d:cudev({ "list" })
    d:write("go")
    local usual = helper.run({ "sh", "-c", SHOW }).stdout
    assert.same({ ODD_SHOWN, usual, ODD_SHOWN }, { log_of(d, 2), log_of(d, 3), log_of(d, 4) })
  end)

  helper.needing("root", can_mount)("has its own view of the files, or waits and says why", function()
    local d <close> = Desk.new(1)
    d:write("data", "outer\n")
    local mount = 'mount --bind "$0" "$1" && echo up && exec sleep 600'
    local init <close> =
      helper.start({ "unshare", "--mount", "sh", "-c", mount, helper.write("inner\n"), d.folder .. "/data" })
    helper.await(function() return init:output() == "up\n" end)
    local inside = setmetatable(tables.merge(d), getmetatable(d))
    inside.prefix = { "nsenter", "--mount", "--target", init.pid, "env", "-C", d.folder }
    d:await(d:shell(gate("go")), "running")
    inside:await(inside:submit({ "cat", "data" }), "held by")
    d:await(d:submit({ "cat", "data" }), "behind job 2")
    shut_down(d)
    d:write("go")
    assert.equal("outer\n", log_of(d, 3))
    assert.matches("another view of the files", d:job(2).reason)
    assert.equal("inner\n", log_of(inside, 2))
  end)

  with_users("has its own groups and limits, or waits and says why", function()
    local d <close> = Desk.new(1)
    local ana, bo = users.at(d, 60001), users.at(d, 60001)
    bo.env, bo.prefix = ana.env, { "setpriv", "--reuid", 60001, "--regid", 60001, "--groups", 7 }
    d:await(d:shell(gate("go")), "running")
    ana:await(ana:submit({ "--", "id", "-G" }), "held by")
    bo:await(bo:submit({ "--", "id", "-G" }), "behind job 1")
    shut_down(d)
    d:write("go")
    assert.equal("60001 7\n", log_of(bo, 2))
    assert.matches("other groups", bo:job(1).reason)
    bo.prefix = { users.as(60001), "sh", "-c", 'ulimit -f 9000; exec "$@"', "sh" }
    assert.matches("a lower limit of fsize", bo:job(1).reason)
    bo.prefix = { users.as(60001), "nice" }
    assert.matches("a higher nice value", bo:job(1).reason)
    assert.equal("60001\n", log_of(ana, 1))
  end)

  plain("is restored after a reboot", function()
    local d <close> = Desk.new(1)
    d:await(d:shell(gate("go")), "running")
    d.prefix = { "sh", "-c", ODD, "sh" }
    d:await(d:shell(SHOW), "held by")
    d.prefix = {}
    d:__close()
    local store <close> = require("cudev.store").open(d.store)
    store:run(
      [[UPDATE submissions SET context = replace(replace(context, ?, 'earlier'), 'mnt:[', 'mnt:[9')]],
      processes.boot()
    )
    assert.equal(ODD_SHOWN, log_of(d, 2))
  end)
end)

describe("a job's processes", function()
  for how, start in pairs({
    submitted = function(d, line) d:submit({ "--", "bash", "-c", line }) end,
    run = function(d, line) d:cudev({ "run", "--", "bash", "-c", line }) end,
  }) do
    it("keep the GPU of a launcher that has exited, when " .. how, function()
      local d <close> = Desk.new(1)
      start(d, detached(("sh -c 'echo >up; %s echo worker >>order' >/dev/null 2>&1"):format(gate("go"))))
      d:await_file("up")
      helper.await(function() return d:json({ "list", "--json" }).leases[1].state == "lingering" end)
      d:await(d:shell("echo next >>order"), "held by")
      d:write("go")
      assert.equal("worker\nnext\n", d:await_file("order", 2))
    end)

    it("are left alone if they have made a session of their own, when " .. how, function()
      local d <close> = Desk.new(1)
      start(d, detached("setsid sh -c 'echo $$ >up; exec sleep 600' >/dev/null 2>&1") .. gate("up"))
      local daemon = tonumber(d:await_file("up"))
      assert.equal(0, d:cudev({ "run", "--wait", "20", "true" }).status)
      assert.is_truthy(processes.find(daemon))
    end)
  end

  it("keep the GPU for as long as one uses it, in whichever session", function()
    local driver = fake.driver(1)
    local d <close> = Desk.new(driver)
    helper.run({ "sh", "-c", 'mkdir -p "$0"/dev/nvidia && cp /bin/sh "$0"/dev/nvidia/job', d.folder })
    d:submit({
      "--",
      "bash",
      "-c",
      detached(("setsid dev/nvidia/job -c 'echo $$ >pid; %s'"):format(gate("end"))) .. gate("go"),
    })
    driver:processes(0, "Compute", { tonumber(d:await_file("pid")), 1 << 30 })
    d:write("go")
    helper.await(function() return d:json({ "list", "--json" }).leases[1].state == "lingering" end)
    assert.equal("running", d:states())
    driver:processes(0, "Compute", {})
    d:await(1, "done")
  end)

  it("are all ended if the command fails, before it is tried again", function()
    local d <close> = Desk.new(1)
    local line = "[ ! -e pid ] || ! kill -0 $(cat pid) || echo both; "
      .. detached("setsid sleep 600")
      .. "echo $! >pid; exit 3"
    d:submit({ "--retries", 1, "--", "bash", "-c", line })
    local job = d:await(1, "failed")
    assert.same({ 3, 2, {} }, { job.exit, job.tries, d:processes("sleep"), (log_of(d, 1):find("both")) })
  end)

  it("are ended parents first, so that no shell goes on to its next line", function()
    local d <close> = Desk.new(1)
    d:shell("for i in $(seq 100); do (sleep 600; echo >>next) & done; wait")
    helper.await(function() return #d:processes("sleep") == 100 end)
    assert.equal(0, d:cudev({ "cancel", 1 }).status)
    assert.is_nil(d:read("next"))
  end)

  it("are shown by the command's own id", function()
    local d <close> = Desk.new(1)
    d:shell("echo $$ >pid; " .. gate("go"))
    local pid = tonumber(d:await_file("pid"))
    helper.await(function() return d:job(1).pid end)
    assert.same({ pid, pid }, { d:job(1).pid, d:json({ "list", "--json" }).leases[1].pid })
  end)

  it("are ended if they are seen on a GPU that is leased to another", function()
    local driver = fake.driver(3)
    local d <close> = Desk.new(driver)
    helper.run({ "sh", "-c", 'mkdir -p "$0"/dev/nvidia && cp /bin/sh "$0"/dev/nvidia/job', d.folder })
    for index, name in ipairs({ "strayer", "victim" }) do
      d:submit({ "--gpus", index - 1, "--", "dev/nvidia/job", "-c", ("echo $$ >%s; %s"):format(name, gate("go")) })
    end
    local strayer, victim = tonumber(d:await_file("strayer")), tonumber(d:await_file("victim"))
    driver:processes(1, "Compute", { strayer, 1 << 30, victim, 1 << 30 }):processes(2, "Compute", { victim, 1 << 30 })
    assert.matches("uses GPU 1, which is outside its lease and leased to", d:await(1, "failed").reason)
    d:write("go")
    d:await(2, "done")
  end)

  it("cannot be a tmux or screen server", function()
    local d <close> = Desk.new(1)
    for _, args in ipairs({
      { "run", "--", "/usr/bin/tmux" },
      { "submit", "screen" },
      { "submit", "--file", d:write("f", "tmux new\n") },
    }) do
      assert.matches("start cudev inside", d:cudev(args).stderr)
    end
  end)

  it("keep an ignored SIGINT under run", function()
    local d <close> = Desk.new(1)
    local job = [[cudev run --machine "$MACHINE" -- sh -c 'kill -INT $$; echo alive']]
    local function output(script) return helper.run({ "sh", "-c", script }, { env = d.env }).stdout end
    assert.same(
      { "alive\n", "alive\n", "" },
      tables.map({ job .. " & wait", "trap '' INT; " .. job .. "; :", job .. "; :" }, output)
    )
  end)

  it("that have outlived their lease use cudev as in a clean shell, with the GPUs that they had before", function()
    local d <close> = Desk.new(4, { CUDA_VISIBLE_DEVICES = "1,2,3" })
    local script =
      [[m="--machine $MACHINE"; show() { cudev run $m -n all -- sh -c 'echo $CUDA_VISIBLE_DEVICES ${CUDEV_CAP-}'; }
      eval "$(cudev reserve $m -n 2 --for 1h --format env)"; outer=$CUDEV_LEASE
      eval "$(cudev reserve $m --for 1h --format env)"; show
      settle() { until [ "$(cudev list $m --json | grep -c '"id"')" = "$1" ]; do :; done; }
      settle 2; cudev release $m; show; settle 1
      cudev release $m $outer; export CUDEV_CAP=/gone; show; settle 0
      CUDA_VISIBLE_DEVICES=0 show]]
    assert.equal("1\n1,2\n1,2,3\n0\n", helper.run({ "bash", "-c", script }, { env = d.env }).stdout)
  end)
end)

describe("a job's log", function()
  it("loses nothing, however the job opens its streams, and keeps earlier tries", function()
    local d <close> = Desk.new(1)
    d:shell(
      "seq 1000; echo a >/dev/stderr; echo b | tee /dev/stderr >/dev/null; : >/proc/self/fd/1; exit 1",
      { "--retries", 1 }
    )
    local once = helper.run({ "seq", 1000 }).stdout .. "a\nb\n"
    d:await(1, "failed")
    assert.is_true(once .. "cudev: try 2 starts here\n" .. once == log_of(d, 1))
  end)

  it("has all of a flood, in order, though its keeper is killed", function()
    local d <close> = Desk.new(1)
    d:shell("seq 300000; " .. gate("go") .. "seq 300001 600000")
    helper.await(function() return d:processes("cudev-keeper")[1] end)
    d:kill("cudev-keeper")
    d:write("go")
    assert.is_true(helper.run({ "seq", 600000 }).stdout == log_of(d, 1))
  end)

  it("gets Python's lines at once, unless the submitter says otherwise", function()
    local d <close> = Desk.new(1, { PYTHONUNBUFFERED = false })
    d:submit({ "printenv", "PYTHONUNBUFFERED" })
    d:submit({ "printenv", "PYTHONUNBUFFERED" }, { env = { PYTHONUNBUFFERED = "" } })
    assert.same({ "1\n", "\n" }, { log_of(d, 1), log_of(d, 2) })
  end)

  helper.needing("root", can_mount, plain)(
    "that fills the disk stops neither cancel nor --clear, and says what it lost",
    function()
      local d <close> = Desk.new(1)
      local mount = 'mkdir "$0" && mount -t tmpfs -o size=2m none "$0" && echo up && exec sleep 600'
      local init <close> = helper.start({ "unshare", "--mount", "sh", "-c", mount, d.store })
      helper.await(function() return init:output() == "up\n" end)
      d.prefix = { "nsenter", "--mount", "--target", init.pid, "env", "-C", d.folder }
      d:shell(gate("go") .. "head -c 3000000 /dev/zero; echo >full; while :; do echo more; sleep 0.01; done")
      d:submit({ "--after", "1", "--file", d:write("list", ("true\n"):rep(1500)) })
      d:shell(gate("cleared") .. "echo next") -- if it ended first, its own log would be cleared
      d:write("go")
      d:await_file("full")
      assert.equal(0, d:cudev({ "cancel", "2-1501" }).status)
      assert.equal(0, d:cudev({ "cancel", "1" }).status)
      assert.matches("\ncudev: %d+ bytes of output were lost here", d:cudev({ "logs", 1 }).stdout:sub(-200))
      assert.equal(0, d:cudev({ "jobs", "--clear" }).status)
      d:write("cleared")
      assert.equal("next\n", log_of(d, 1502))
    end
  )
end)

describe("a job's limit", function()
  local function assert_ended_by_limit(d)
    assert.matches("time limit", d:await(1, "failed").reason)
    d:await(2, "done")
    assert.same({ nil, {} }, { d:read("both"), d:processes("sleep") })
  end

  for name, signal in pairs({ killed = "KILL", stopped = "STOP" }) do
    for _, victim in ipairs({ "cudev-keeper", "cudev-shim" }) do
      it(("and its lease hold when its %s is %s"):format(victim, name), function()
        local d <close> = Desk.new(1)
        d:submit({ "--for", "1h", "--", "bash", "-c", "echo $$ >pid; exec sleep 600 10>&-" })
        d:shell("! grep -qs '^State:.[RS]' /proc/$(cat pid)/status || touch both")
        helper.await(function() return d:processes("cudev-keeper")[1] end)
        d:kill(victim, signal)
        d:limit(1.5)
        assert_ended_by_limit(d)
      end)
    end
  end

  it("holds again after any command, when both were killed", function()
    local d <close> = Desk.new(1)
    d:shell("echo >up; exec sleep 600", { "--for", "4s" })
    d:await_file("up")
    d:kill_supervisors()
    d:shell("true")
    assert_ended_by_limit(d)
  end)

  it("waits for no store", function()
    local d <close> = Desk.new(1)
    d:shell("echo >up; exec sleep 600", { "--for", "1h" })
    d:await_file("up")
    local store <close> = require("cudev.store").open(d.store)
    store:run("BEGIN EXCLUSIVE")
    d:limit(1)
    helper.await(function() return not d:json({ "list", "--json" }).leases[1] end, 10)
    store:run("COMMIT")
    d:await(1, "time limit")
  end)

  plain("does not step with the clock, and is shown by the new time", function()
    local clock = helper.write("0")
    local d <close> = Desk.new(2, { LD_PRELOAD = helper.build .. "/support/clock.so", CLOCK_FILE = clock })
    d:await(d:shell(gate("go"), { "--for", "1h" }), "running")
    helper.write_to(clock, "7200")
    helper.await(function() return d:json({ "list", "--json" }).leases[1].deadline > os.time() + 7200 end)
    d:await(d:shell("sleep 600", { "--for", "1h" }), "running")
    helper.write_to(clock, "-7200")
    d:limit(1)
    d:await(2, "time limit")
    d:write("go")
    d:await(1, "done")
  end)

  it("can be changed through its lease's bell", function()
    local d <close> = Desk.new(1)
    d:await(d:shell("sleep 600", { "--for", "1h" }), "running")
    d:limit(0.5)
    d:await(1, "time limit of 0.5s")
  end)
end)

describe("a job's lease", function()
  it("is put back if its record is deleted, and can still be cancelled", function()
    local d <close> = Desk.new(1)
    d:await(d:shell("sleep 600"), "running")
    local id = d:json({ "list", "--json" }).leases[1].id
    helper.run({ "rm", "-r", d.env.CUDEV_LOCK_DIR })
    assert.equal(id, helper.await(function() return d:json({ "list", "--json" }).leases[1] end).id)
    assert.equal(0, d:cudev({ "cancel", d.flags, id }).status)
    d:await(1, "cancelled")
  end)

  it("is cancelled while its keeper and its dispatcher are stopped", function()
    local d <close> = Desk.new(1)
    d:shell("sleep 600")
    d:await(d:shell("true"), "held by")
    helper.await(function() return d:processes("cudev-keeper")[1] end)
    for _, name in ipairs({ "cudev-shim", "cudev-dispatcher", "cudev-keeper" }) do
      d:kill(name, "STOP")
    end
    assert.same({ 0, {}, "cancelled" }, { d:cudev({ "cancel", 1 }).status, d:processes("sleep"), d:job(1).state })
  end)

  it("goes to no other job while a shutdown has reached only the job", function()
    local d <close> = Desk.new(1)
    d:shell("echo $$ >pid; exec sleep 600")
    d:await(d:shell("touch ran"), "held by")
    native.kill(tonumber(d:await_file("pid")), "TERM")
    helper.await(function() return not d:processes("sleep")[1] end)
    d:kill(nil, "TERM")
    d:await_quiet()
    assert.is_nil(d:read("ran"))
  end)

  it("goes to no other job after a shutdown that has missed the keeper and the dispatcher", function()
    local d <close> = Desk.new(1)
    d:shell("echo $$ >pid; exec sleep 600")
    d:await(d:shell("touch ran"), "held by")
    helper.await(function() return d:processes("cudev-keeper")[1] end)
    d:kill("cudev-shim", "TERM")
    native.kill(tonumber(d:await_file("pid")), "TERM")
    d:await_quiet()
    assert.is_nil(d:read("ran"))
  end)

  it("goes to no other job while a shutdown has reached all but the dispatcher", function()
    local d <close> = Desk.new(1)
    d:shell("trap 'exit 0' TERM; echo $$ $PPID >pids; sleep 600 & wait")
    d:await(d:shell("touch ran"), "held by")
    local job, shim = d:await_file("pids"):match("(%d+) (%d+)")
    native.kill(tonumber(shim), "TERM")
    d:kill("cudev-keeper", "KILL")
    d:kill("sleep", "TERM")
    native.kill(tonumber(job), "TERM")
    helper.await(function() return not d:processes("sh")[1] end)
    assert.equal("queued", d:job(2).state)
    d:kill(nil, "TERM")
    d:await_quiet()
    assert.is_nil(d:read("ran"))
  end)
end)

describe("a job's command", function()
  it("from a file runs in the user's shell, or in bash where that is no POSIX shell", function()
    local d <close> = Desk.new(1)
    d:write("venv", "WORD=sourced\n")
    for id, shell in ipairs({ "/bin/bash", "/usr/bin/fish", false }) do
      d:submit({ "--file", "-" }, { env = { SHELL = shell }, stdin = "source ./venv; echo $WORD; false &>/dev/null" })
      assert.same({ "sourced\n", "failed" }, { log_of(d, id), d:job(id).state })
    end
    assert.equal("/bin/sh", d:job(d:submit({ "--file", "-" }, { env = { SHELL = "/bin/sh" }, stdin = ":" })).command[1])
  end)

  it("that cannot be run names its interpreter, or sh -c", function()
    local d <close> = Desk.new(1)
    local function script(name, text) return helper.run({ "chmod", "+x", d:write(name, text) }) and "./" .. name end
    for program, cause in pairs({
      [script("dos", "#!/bin/sh\r\n")] = "CRLF",
      [script("moved", "#! /old/env/python -u\n")] = "its interpreter, /old/env/python, is not there",
      ["python train.py"] = "sh %-c",
    }) do
      assert.matches(cause, d:cudev({ "submit", program }).stderr)
      assert.matches(cause, d:cudev({ "run", "--wait", 10, program }).stderr)
    end
    assert.matches("CRLF", d:cudev({ "submit", script("env", "#!/usr/bin/env sh\r\n") }).stderr)
    d:await_quiet()
    helper.run({ "cp", "/bin/sh", d.folder .. "/python" })
    d:shell(gate("go"))
    local id = d:submit({ script("later", "#!" .. d.folder .. "/python\n") })
    os.remove(d.folder .. "/python")
    d:write("go")
    assert.matches("its interpreter, .*python, is not there", d:await(id, "failed").reason)
  end)
end)

describe("a bare jobs --wait", function()
  it("covers this session's jobs that have ended since the last one, and no other session's", function()
    local d <close> = Desk.new(1)
    d:await(d:shell("false"), "failed")
    d:await(d:shell("true"), "done")
    d.prefix = { "setsid", "--wait" }
    assert.equal(0, d:cudev({ "jobs", "--wait" }).status)
    d.prefix = {}
    assert.same({ 1, 0 }, { d:cudev({ "jobs", "--wait" }).status, d:cudev({ "jobs", "--wait" }).status })
    d:cudev({ "retry", 1 })
    d:await(1, "failed")
    assert.equal(1, d:cudev({ "jobs", "--wait" }).status)
  end)
end)

describe("trouble in a dispatcher", function()
  it("goes to a bounded log, to which jobs points", function()
    local d <close> = Desk.new(1)
    d:await(d:submit({ "true" }, { env = { CUDEV_LOCK_DIR = "/proc/none" } }), "ledger")
    assert.matches("see " .. d.store:gsub("%p", "%%%0") .. "/troubles.log", d:cudev({ "jobs" }).stderr)
    assert.matches("a dispatcher: cannot make the ledger", helper.read(d.store .. "/troubles.log"))
    for number = 1, 300 do
      require("cudev.jobs.troubles").note(d.store, "a spec", ("%d"):format(number):rep(1000))
    end
    assert.is_true(#helper.read(d.store .. "/troubles.log") + #helper.read(d.store .. "/troubles.log.1") < 140000)
  end)
end)
