-- The plan as real processes carry it out.

local Desk = require("spec.support.desk")
local helper = require("spec.support.helper")
local ledger = require("cudev.lease.ledger")
local tables = require("cudev.util.tables")
local users = require("spec.support.users")

local gate = Desk.gate

local function await_waiters(d, count)
  return helper.await(function()
    local waiters = d:json({ "list", "--json" }).waiters
    return #waiters == count and waiters
  end)
end

describe("backfill", function()
  it("lets a short job onto a kept GPU, and says by when the others start", function()
    local d <close> = Desk.new(2)
    local first = d:await(d:shell(gate("go"), { "--for", "3h" }), "running")
    d:shell("true", { "-n", "2", "--for", "1h" })
    d:shell("true", { "--for", "4h" })
    d:await(d:shell("true", { "--for", "2h" }), "done")
    assert.equal("running queued queued done", d:states())
    assert.near(first.started + 3 * 3600, d:job(2).starts_by, 2)
    assert.near(first.started + 4 * 3600, d:job(3).starts_by, 2)
    assert.near(first.started + 3 * 3600, await_waiters(d, 2)[1].starts_by, 2)
    for _, command in ipairs({ "list", "jobs", "top" }) do
      assert.matches("starts by %d%d:%d%d; ", d:cudev({ command }).stdout)
    end
    assert.equal(0, d:cudev({ "run", "--for", "2h", "true" }).status)
    assert.matches("kept for", d:cudev({ "run", "--for", "4h", "true" }).stderr)
  end)

  it("does not go by a limit that nothing enforces", function()
    local d <close> = Desk.new(2)
    d:write("rules.lua", "return { max_time = '3h' }")
    local env = tables.merge(d.env, { CUDEV_MACHINE = d.machine })
    local script = helper.write('local lease = assert(cudev.acquire()) os.execute("sleep 60")')
    local _ <close> = helper.start({ "lua5.4", "-l", "cudev", script }, { env = env })
    helper.await(function() return d:json({ "list", "--json" }).leases[1] end)
    assert.is_nil(d:await(d:shell("true", { "-n", "2" }), "held by").starts_by)
    assert.same(
      { 125, 0 },
      tables.map({ "2h", "1h" }, function(time) return d:cudev({ "run", "--for", time, "true" }).status end)
    )
    d:write("rules.lua", "return { max_time = '1m' }")
    helper.await(function() return #d:json({ "list", "--json" }).leases == 1 end)
    assert.matches("kept for", helper.lua("print(cudev.acquire())", { env = env }).stdout)
  end)

  it("does not let a reservation that was let in be extended past the waiter's start", function()
    local d <close> = Desk.new(2)
    d:shell(gate("go"), { "--for", "3h" })
    d:await(d:shell("true", { "-n", "2" }), "held by")
    local id = d:json({ "reserve", "--for", "1h", "--format", "json" }).id
    assert.matches("was let in ahead of", d:cudev({ "reserve", "--extend", id, "--for", "4h" }).stderr)
    assert.equal(0, d:cudev({ "reserve", "--extend", id, "--for", "2h" }).status)
    d:cudev({ "cancel", "2" })
    assert.equal(0, d:cudev({ "reserve", "--extend", id, "--for", "4h" }).status)
  end)
end)

describe("the queue", function()
  it("follows --priority among your jobs and your runs", function()
    local d <close> = Desk.new(1)
    d:await(d:shell(gate("go")), "running")
    for _, priority in ipairs({ -1, 0, 7, 2 }) do
      d:shell(("echo %d >>order"):format(priority), { "--priority", priority })
    end
    local _ <close> = d:start({ "run", "--priority", 5, "--wait", 60, "--", "sh", "-c", "echo 5 >>order" })
    assert.same({ 7, 5, 2, -1 }, tables.pluck(await_waiters(d, 5), "priority"))
    d:write("go")
    assert.equal("7\n5\n2\n0\n-1\n", d:await_file("order", 5))
  end)

  it("has a job by the time that its command returns, so that no later request can pass it", function()
    local d <close> = Desk.new(1)
    local _ <close> = d:start({ "run", "--", "sh", "-c", "echo >up; exec sleep 600" })
    d:await_file("up")
    local function is_published()
      local _ <close> = ledger.use({ d:ledger_folder() })
      return next(ledger.read().waiters) ~= nil
    end
    local env = tables.merge(d.env, { CUDEV_MACHINE = d.machine })
    for step, queue in ipairs({
      function() d:shell("true") end,
      function() d:cudev({ "retry", "last" }) end,
      function() helper.lua('assert(cudev.submit({ command = { "true" } }))', { env = env }) end,
    }) do
      queue()
      assert.is_true(is_published(), step)
      d:cudev({ "cancel", "--queued" })
      assert.is_false(is_published())
    end
  end)

  it("keeps its order across shells that differ", function()
    local d <close> = Desk.new(1)
    d:await(d:shell(gate("go")), "running")
    for number = 1, 6 do
      d.prefix = { "nice", "-n", number % 2 }
      d:shell(("echo %d >>order"):format(number))
    end
    helper.await(function() return #d:processes("cudev-dispatcher") == 2 and d:job(7).reason == "behind job 2" end)
    d:write("go")
    assert.equal("1\n2\n3\n4\n5\n6\n", d:await_file("order", 6))
  end)

  it("starts the last of many different requests, if only that one fits", function()
    local d <close> = Desk.new(2)
    d:shell(gate("go"), { "--gpus", "0" })
    for size = 1, 40 do
      d:shell("true", { "--gpus", "0", "--min-free", size .. "G" })
    end
    d:await(d:shell("true", { "--gpus", "1" }), "done")
  end)

  it("is shown whole to everyone, with counts, notes and programs but no arguments", function()
    local d <close> = Desk.new(1)
    d:await(d:shell(gate("go")), "running")
    d:submit({ "--note", "sweep", "--file", d:write("list", ("KEY=secret /bin/echo --token secret\n"):rep(50)) })
    d:submit({ "--file", d:write("list", 'KEY="a secret" echo\n') })
    local _ <close> = d:start({ "run", "--wait", 60, "--", "echo", "secret" })
    local function summary(waiter) return ("%d %s %s"):format(waiter.requests, waiter.command, waiter.note) end
    assert.matches(
      "^50 echo sweep,1 %a*sh nil,1 echo nil$",
      table.concat(tables.map(await_waiters(d, 3), summary), ",")
    )
    assert.matches("50 jobs of 1 GPU: [^\n]*sweep", d:cudev({ "list" }).stdout)
    assert.matches("cudev_user_waiters{[^\n]*} 52\n", d:cudev({ "metrics" }).stdout)
    assert.equal("", helper.run({ "grep", "-rlD", "skip", "secret", d.env.CUDEV_LOCK_DIR }).stdout)
  end)

  it("goes on beside a waiter's record that makes no sense", function()
    local d <close> = Desk.new(1)
    d:cudev({ "run", "true" })
    for number, needs in ipairs({ "[7]", "{", '[{"count":"x"}]', '[{"count":0,"fits":"+"}]', '[{"copies":0.5}]' }) do
      local record = "cudev-ledger=1\nkind=waiter\nid=a\ngpus=GPU-1\nuntil=32503680000000000\nneeds=%s\n"
      helper.write_to(("%s/waiter.0.1.%x"):format(d:ledger_folder(), number), record:format(needs))
    end
    assert.same({ 0, 0 }, { d:cudev({ "run", "--wait", 10, "true" }).status, d:cudev({ "list" }).status })
  end)

  it("packs shares onto one GPU, unless a policy is named", function()
    local d <close> = Desk.new(4)
    local function count_gpus(flags)
      local first = d:submit({ flags, "--cap", "4G", "--file", d:write("list", (gate("go") .. "\n"):rep(3)) })
      d:await(first + 2, "running")
      local used = tables.map(
        d:json({ "jobs", "--json", first .. "-" .. first + 2 }),
        function(job) return job.gpus[1] end
      )
      d:cudev({ "cancel", "--all" })
      return tables.count_keys(tables.set(used))
    end
    assert.same({ 1, 3 }, { count_gpus({}), count_gpus({ "--policy", "most-free" }) })
  end)

  it("fails a job at its --wait, though an equal one is ahead", function()
    local d <close> = Desk.new(1)
    d:shell(gate("go"))
    d:shell("true", { "--wait", "1h" })
    d:shell("true")
    assert.matches("within its %-%-wait: all that fit", d:await(d:shell("true", { "--wait", "0.2s" }), "failed").reason)
    assert.equal("running queued queued failed", d:states())
  end)

  it("lets a job wait for as long as its --idle-for, be that for ever", function()
    local d <close> = Desk.new(1)
    assert.equal("queued", d:job(d:shell("true", { "--wait", "1s", "--idle-for", "forever" })).state)
    assert.equal(0, d:cudev({ "edit", "1", "--wait", "2s" }).status)
  end)

  it("keeps no GPU for a run whose policy selects too few", function()
    local d <close> = Desk.new(2)
    local policy = helper.write("return { select = function() return {} end }", "none.lua")
    local _ <close> = d:start({ "run", "-n", "2", "--wait", "forever", "--policy", policy, "true" })
    assert.matches("selected too few", await_waiters(d, 1)[1].reason)
    assert.equal(0, d:cudev({ "run", "-n", "2", "true" }).status)
  end)

  it("lets a job that a job awaits pass the waiter that waits for that one", function()
    local d <close> = Desk.new(2)
    d:shell(gate("go") .. [[cudev jobs --wait "$(cudev submit --machine "$MACHINE" true)"]])
    d:await(d:shell("true", { "-n", "2" }), "held by")
    d:write("go")
    assert.equal(0, d:cudev({ "jobs", "--wait", "1-2" }).status)
  end)

  it("keeps each job's request for good, a run's too, with the defaults of its time", function()
    local d <close> = Desk.new(1)
    d:write("config.lua", "return { min_free = '1G', wait = '1m', exclude = 7 }")
    d:await(d:shell("true", { "--cap", "1/2", "--for", "1h", "--priority", "-2", "--wait", "forever" }), "done")
    d:cudev({ "run", "--gpus", "0", "true" })
    d:await_quiet()
    d:cudev({ "jobs", "--clear" })
    assert.same({
      { count = 1, cap = 0.5, ["for"] = 3600, priority = -2, wait = "forever", min_free = 1 << 30 },
      { count = 1, gpus = "0", wait = 60, min_free = 1 << 30 },
    }, tables.pluck(d:jobs(), "request"))
  end)

  it("applies a function in the user's configuration, and a policy with its own job's variables", function()
    local d <close> = Desk.new(4, { HOME = helper.folder() })
    helper.run({ "mkdir", "-p", d.env.HOME .. "/.config/cudev" })
    helper.write_to(d.env.HOME .. "/.config/cudev/config.lua", "return { where = function(g) return g.index > 0 end }")
    d:write("p.lua", "return { filter = function(gpu) return gpu.index ~= tonumber(os.getenv('SHUN')) end }")
    d:await(d:shell(gate("go"), { "-n", "3" }), "running")
    for _, shunned in ipairs({ "1", "2" }) do
      d:submit({ "--policy", "p.lua", "-n", "all", "printenv", "CUDA_VISIBLE_DEVICES" }, { env = { SHUN = shunned } })
    end
    d:write("go")
    assert.equal("2,3\n", d:cudev({ "logs", "-f", 2 }).stdout)
    assert.matches("^1[,3]*\n$", d:cudev({ "logs", "-f", 3 }).stdout)
  end)
end)

describe("the site's files", function()
  for how, command in pairs({ job = { "submit" }, run = { "run", "--wait", "60" } }) do
    it("are read again while a " .. how .. " waits, which goes on waiting while they refuse it", function()
      local d <close> = Desk.new(2)
      d:await(d:shell(gate("go"), { "-n", "2" }), "running")
      local _ <close> =
        d:start({ command[1], { table.unpack(command, 2) }, "--", "sh", "-c", "echo $CUDA_VISIBLE_DEVICES >given" })
      await_waiters(d, 1)
      d:write("rules.lua", "return { admit = function() return false, 'closed' end }")
      d:write("go")
      local function await_reason(part)
        helper.await(function() return ((d:json({ "list", "--json" }).waiters[1] or {}).reason or ""):find(part) end)
      end
      await_reason("closed")
      d:write("config.lua", "return { exclude = '0-1' }")
      d:write("rules.lua", "return {}")
      await_reason("the site's exclude")
      d:write("config.lua", "return { exclude = 0 }")
      assert.equal("1\n", d:await_file("given"))
    end)
  end

  it("give priority and admit the user's usage, and max_held the request", function()
    local d <close> = Desk.new(4)
    d:await(d:shell(gate("go"), { "-n", "2" }), "running")
    d:write(
      "rules.lua",
      [[return { max_held = function(_, request) return request.priority end,
        admit = function(_, _, usage) return false, usage.held .. " " .. tostring(usage.gpu_hours > 0) end }]]
    )
    helper.await(function() return d:cudev({ "run", "true" }).stderr:find(": 2 true\n") end)
    d:write("rules.lua", "return { max_held = function(_, request) return request.priority end }")
    assert.same(
      { 125, 0 },
      tables.map({ 2, 3 }, function(n) return d:cudev({ "run", "--priority", n, "true" }).status end)
    )
  end)

  it("find the one job of a long sweep whose note or command they go by", function()
    local d <close> = Desk.new(1)
    d:write("rules.lua", "return { priority = function(request) return request.command:find('rush') and 1 or 0 end }")
    d:await(d:shell(gate("go")), "running")
    local lines = ("echo plain >>order; sleep 60\n"):rep(60) .. "echo rush >>order\n" .. ("true\n"):rep(9)
    d:submit({ "--file", d:write("list", lines) })
    d:await(62, "held by")
    d:write("go")
    assert.matches("^rush\n", d:await_file("order"))
  end)
end)

describe("between users", function()
  local it = helper.needing("root", users.are_available)

  it("the site's priority goes first, --priority does not, and a stopped user is passed over", function()
    local d <close> = Desk.new(1)
    local ana, bo, cy = users.at(d, 60001), users.at(d, 60002), users.at(d, 60003)
    d:write("rules.lua", "return { priority = function(_, user) return user == '60003' and 1 or 0 end }")
    d:await(d:shell(gate("go")), "running")
    for position, each in ipairs({ ana, bo, cy }) do
      each:shell(("echo %d >>order"):format(position), { "--priority", position })
      await_waiters(d, position)
    end
    d:write("go")
    assert.equal("3\n1\n2\n", d:await_file("order", 3))

    d:await(d:shell(gate("again")), "running")
    ana:await(ana:shell("true"), "held by")
    d:kill("cudev-dispatcher", "STOP")
    helper.run({ "sh", "-c", 'touch -d "6 seconds ago" "$0"/replay/waiter*', d.env.CUDEV_LOCK_DIR })
    d:write("again")
    bo:await(bo:shell("true"), "done")
    assert.equal("done queued", ana:states())
  end)
end)
