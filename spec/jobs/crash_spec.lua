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
  local function check_after_crash(d, submit)
    local printed = submit:wait().stdout
    local jobs = d:jobs()
    assert.is_true(#jobs == 2 or (#jobs == 0 and printed == ""))
    d:cudev({ "jobs", "--wait" })
    local ran = "\n" .. (d:read("ran") or "")
    for _, job in ipairs(d:jobs()) do
      local times = select(2, ran:gsub("\n" .. job.id, ""))
      assert.is_true((job.state == "done" and times == 1) or (job.state == "lost" and times <= 1), job.state .. times)
    end
    d:await_quiet()
    assert.same({}, d:json({ "list", "--json" }).leases)
    return d:read("crashed") ~= nil
  end

  for victim, least in pairs({ submit = 8, ["cudev-dispatcher"] = 4, ["cudev-keeper"] = 12 }) do
    plain("run once or are shown as lost, at whichever step " .. victim .. " is killed", function()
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
          if check_after_crash(d, submits[i]) then
            crashes = crashes + 1
          end
        end
        step = step + AT_ONCE
      end
      assert.is_true(crashes >= least, crashes)
    end)
  end

  it("do not need the dispatcher once they run, and queued ones go on after the next job command", function()
    local d <close> = Desk.new(1)
    d:shell(gate("go") .. RECORD)
    d:await(d:shell(RECORD), "held by")
    d:shell(RECORD)
    d:kill("cudev-dispatcher")
    d:write("go")
    d:await_quiet()
    assert.equal("1\n2\n", d:read("ran"))
    d:cudev({ "logs", 1 })
    assert.equal("1\n2\n3\n", d:await_file("ran", 3))
  end)

  it("keep their lease when their keeper is killed, and are lost and not tried again", function()
    local d <close> = Desk.new(1)
    d:await(
      d:shell("exec 3>&1 4>&1; echo up >up; " .. gate("go") .. RECORD .. "; false", { "--retries", 2 }),
      "running"
    )
    d:await_file("up")
    d:kill("cudev-keeper")
    d:await(d:shell(RECORD), "held by")
    assert.matches("it is running", d:cudev({ "retry", 1 }).stderr)
    d:write("go")
    d:await(2, "done")
    assert.same({ "lost done", "1\n2\n" }, { d:states(), d:read("ran") })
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
    for _, name in ipairs({ "cudev-dispatcher", "cudev-keeper", "sleep" }) do
      d:kill(name, "TERM")
    end
    d:await_quiet()
    assert.is_nil(d:read("ran"))
    d:await(2, "done")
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
    driver:set(nil, "nvmlInit_v2", fake.NOT_LOADED)
    d:write("go")
    d:await(2, "driver")
    driver:set(nil, "nvmlInit_v2", fake.HANG)
    d:await(2, "did not answer")
    driver:set(nil, "nvmlInit_v2", 0):set(0, "nvmlDeviceGetName", fake.LOST)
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
    d:write("go")
    d:await_file("ran")
    helper.sleep(1)
    assert.same({ "running queued", "1\n" }, { d:states(), d:read("ran") })
    helper.run({ d.prefix, "rm", d.store .. "/filler" })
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
