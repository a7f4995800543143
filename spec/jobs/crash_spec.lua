-- Nothing is lost, and nothing runs twice.

local Desk = require("spec.support.desk")
local fake = require("spec.support.fake")
local helper = require("spec.support.helper")
local tables = require("cudev.util.tables")
local terminal = require("spec.support.terminal")

local gate = Desk.gate
local RECORD = "echo $CUDEV_JOB >>ran"

describe("jobs", function()
  local plain = helper.needing("plain-build", not helper.sanitized)

  ---Gives whether there was such a step.
  local function check_after_crash(d, submit, victim)
    local printed = submit:wait().stdout
    if victim == "submit" then -- it may have queued them, and started no dispatcher
      d:jobs()
    end
    d:await_quiet()
    assert.equal(
      "",
      helper.run({ "find", d.env.CUDEV_LOCK_DIR, "-name", "*lease.*", "-o", "-name", "*waiter.*" }).stdout
    )
    local states, ran = d:states(), d:read("ran")
    if states ~= "" or printed ~= "" then
      assert.same({ "done done", "1\n2\n" }, { states, ran })
    end
    assert.same({}, d:json({ "list", "--json" }).leases)
    return d:read("crashed") ~= nil
  end

  for victim, least in pairs({ submit = 8, ["cudev-dispatcher"] = 20, ["cudev-keeper"] = 4 }) do
    plain("run exactly once, at whichever step " .. victim .. " is killed", function()
      local AT_ONCE, crashes, step = 8, 0, 0
      while crashes == step do
        local desks, submits = {}, {}
        local _ <close> = setmetatable({}, { __close = function() tables.map(desks, Desk.__close) end })
        for i = 1, AT_ONCE do
          local d = Desk.new(1)
          local env =
            { LD_PRELOAD = helper.build .. "/support/crash.so", CRASH_IN = victim, CRASH_STEP = tostring(step + i) }
          env.CRASH_MARK = d.folder .. "/crashed"
          desks[i], submits[i] = d, d:start({ "submit", "--file", "-" }, { env = env, stdin = (RECORD .. "\n"):rep(2) })
        end
        for i, d in ipairs(desks) do
          if check_after_crash(d, submits[i], victim) then
            crashes = crashes + 1
          end
        end
        step = step + AT_ONCE
      end
      assert.is_true(crashes >= least, crashes)
    end)
  end

  for _, names in ipairs({ { "cudev-dispatcher" }, { "cudev-keeper" }, { "cudev-dispatcher", "cudev-keeper" } }) do
    it("go on with no further command when " .. table.concat(names, " and ") .. " is killed", function()
      local d <close> = Desk.new(1)
      d:shell(gate("go") .. RECORD)
      d:await(d:shell(RECORD), "held by")
      d:shell(RECORD)
      for _, name in ipairs(names) do
        helper.await(function() return d:processes(name)[1] end)
        d:kill(name)
      end
      d:write("go")
      d:await_quiet()
      assert.same({ "1\n2\n3\n", "done done done" }, { d:read("ran"), d:states() })
    end)
  end

  it("keep their lease and their log when their shim is killed, and are lost and not tried again", function()
    local d <close> = Desk.new(1)
    local line = "exec 10>&-; echo before; " .. gate("go") .. RECORD .. "; echo after; false"
    d:submit({ "--retries", 2, "--", "bash", "-c", line })
    d:await(d:shell(RECORD), "held by")
    helper.await(function() return d:processes("cudev-keeper")[1] end)
    local shims = d:processes("cudev-shim")
    d:kill("cudev-shim")
    helper.await(function()
      return #tables.filter(d:processes("cudev-shim"), function(pid) return not tables.set(shims)[pid] end) == 2
    end)
    assert.matches("it is running", d:cudev({ "retry", 1 }).stderr)
    d:write("go")
    d:await_quiet()
    assert.same(
      { "1\n2\n", "lost done", "before\nafter\n" },
      { d:read("ran"), d:states(), d:cudev({ "logs", 1 }).stdout }
    )
  end)

  it("get a new shim if theirs is killed before their keeper has begun", function()
    local d <close> = Desk.new(1)
    local slow = helper.folder("modules")
    local keeper = ('os.execute("cd $DESK; echo >loading; %s") return dofile(%q)'):format(
      gate("load"),
      helper.root .. "/lua/cudev/jobs/keeper/init.lua"
    )
    helper.run({ "mkdir", "-p", slow .. "/cudev/jobs" })
    helper.write_to(slow .. "/cudev/jobs/keeper.lua", keeper)
    local command = ('package.path = "%s/?.lua;" .. package.path require("cudev.cli").main(arg)'):format(slow)
    d.command = { "lua5.4", helper.write(command) }
    d:shell(gate("load") .. "head -c 4000000 /dev/zero; echo >written")
    d:await_file("loading")
    d:kill("cudev-shim")
    d:write("load")
    d:await_file("written")
    d:await_quiet()
    assert.equal(4000000, #helper.read(d:job(1).log))
  end)

  it("are lost at a reboot if they ran, and go on if they were queued", function()
    local d <close> = Desk.new(1)
    d:shell("echo up >up; " .. gate("go"))
    d:shell(RECORD, { "--after", "1" })
    d:await(d:shell(RECORD), "held by")
    d:await_file("up")
    d:__close()
    helper.run({ "rm", "-r", d.env.CUDEV_LOCK_DIR })
    d:await(3, "done")
    assert.same({ "lost cancelled done", "3\n" }, { d:states(), d:read("ran") })
  end)

  it("stay queued when the machine is shut down, and none starts meanwhile", function()
    local d <close> = Desk.new(1)
    d:shell("echo up >up; exec sleep 600")
    d:await(d:shell(RECORD), "held by")
    d:await_file("up")
    for _, name in ipairs({ "sleep", "cudev-shim", "cudev-dispatcher", "cudev-keeper" }) do
      d:kill(name, "TERM")
    end
    d:await_quiet()
    assert.is_nil(d:read("ran"))
    d:cudev({ "list" })
    assert.equal("2\n", d:await_file("ran"))
  end)

  helper.needing("tmux", terminal.is_available(), plain)("outlive their terminal", function()
    local d <close> = Desk.new(1)
    local line = 'cd "$DESK"; for i in 1 2 3; do cudev submit --machine "$MACHINE" -- sh -c "$0"; done'
    local window <close> = terminal.open({ "sh", "-c", line, gate("go") .. RECORD }, d.env)
    window:await("ended 0")
    window:__close()
    helper.await(function() return not d:processes("tmux")[1] end)
    d:write("go")
    assert.equal("1\n2\n3\n", d:await_file("ran", 3))
  end)

  it("wait while the driver fails, hangs or has lost its GPU, and say so", function()
    local driver = fake.driver(1)
    local d <close> = Desk.new(driver)
    d:shell(gate("go"))
    d:shell(RECORD, { "--after", "1", "--timeout", "0.3" })
    d:await(1, "running")
    driver:set(nil, "nvmlInit_v2", fake.NOT_LOADED):set(nil, "nvmlDeviceGetCount_v2", fake.NOT_LOADED)
    d:write("go")
    d:await(2, "driver")
    driver:set(nil, "nvmlInit_v2", fake.HANG)
    d:await(2, "did not answer")
    driver:set(nil, "nvmlInit_v2", 0):set(nil, "nvmlDeviceGetCount_v2", 0, 1):set(0, "nvmlDeviceGetName", fake.LOST)
    d:await(2, "GPU is lost")
    driver:set(0, "nvmlDeviceGetName", 0, "NVIDIA H100")
    assert.equal(1, d:await(2, "done").tries)
  end)

  local can_mount = helper.is_root
    and helper.run({ "unshare", "--mount", "mount", "-t", "tmpfs", "none", "/run" }).status == 0
  helper.needing("root", can_mount, plain)("go on when a full disk has room again", function()
    local d <close> = Desk.new(1)
    local mount = 'mkdir "$0" && mount -t tmpfs -o size=1m none "$0" && echo up && exec sleep 600'
    local init <close> = helper.start({ "unshare", "--mount", "sh", "-c", mount, d.store })
    helper.await(function() return init:output() == "up\n" end)
    d.prefix = { "nsenter", "--mount", "--target", init.pid, "env", "-C", d.folder }
    d:shell(gate("go") .. RECORD)
    d:await(d:shell(RECORD), "held by")
    helper.run({ d.prefix, "cp", "/dev/zero", d.store .. "/filler" })
    local refused = d:cudev({ "submit", "true" })
    assert.same({ 2, "", "disk is full" }, { refused.status, refused.stdout, refused.stderr:match("disk is full") })
    local note = ('require("cudev.jobs.troubles").note(%q, "a spec", "no room")'):format(d.store)
    assert.equal("", helper.run({ d.prefix, "lua5.4", "-e", note }).stderr)
    d:write("go")
    d:await_file("ran")
    d:await(1, "done")
    helper.await(function() -- the files that the first job gives up may be room enough for the second
      local job = d:job(2)
      return job.state == "done" or (job.reason or ""):find("No space left") or (job.reason or ""):find("disk is full")
    end)
    helper.run({ d.prefix, "rm", d.store .. "/filler" })
    assert.equal("1\n2\n", d:await_file("ran", 2))
    assert.equal(0, d:cudev({ "jobs", "--wait", "1-2" }).status)
    assert.same({ "done done", "1\n2\n" }, { d:states(), d:read("ran") })
  end)

  it("leave no process when their store is deleted", function()
    local d <close> = Desk.new(1)
    d:shell(gate("go"))
    d:await(d:shell(RECORD), "held by")
    helper.run({ "rm", "-r", d.store })
    helper.await(function() return not d:processes("cudev-dispatcher")[1] and #d:processes("cudev-keeper") == 1 end)
    d:write("go")
    d:await_quiet()
    assert.is_nil(d:read("ran"))
  end)
end)
