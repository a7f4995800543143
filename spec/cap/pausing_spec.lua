-- Pausing a job on the fake driver, with no keeper: the specs give the orders.

local cap = require("cudev.lease.cap")
local capped = require("spec.cap.capped")
local helper = require("spec.support.helper")
local tables = require("cudev.util.tables")

local MIB, CONTEXT, SIGNALLED = capped.MIB, capped.CONTEXT, 7
local START = "retain 0, take plain 10, take mapping 4, take small 64, pattern"

describe("a job that can be paused", function()
  local path, account, go, started

  before_each(function()
    path, go, started = capped.movable(), helper.path("go"), {}
    account = cap.open(path)
  end)

  after_each(function()
    for _, child in ipairs(started) do
      child:__close()
    end
    account:close()
  end)

  ---GO stands for a file. It returns when the steps before the first one that names it are done.
  local function start(steps, env)
    local held = helper.path("held")
    local child = capped.start(path, (steps:gsub("GO", go)), { env = tables.merge({ FAKE_HELD = held }, env or {}) })
    table.insert(started, child)
    function child.held() return tonumber(helper.read(held) or 0) end
    child.steps = select(2, steps:gsub(",", "")) + 1
    capped.answers(child, select(2, (steps:match("^(.-)GO") or ""):gsub(",", "")))
    return child
  end

  local function await(wanted) return capped.await_movement(account, wanted) end

  local function pause()
    account:request_pause(20)
    return await({ state = "paused" })
  end

  local function resume()
    account:request_resume()
    return await({ state = "running" })
  end

  local function proceed() helper.write_to(go, "") end

  local function assert_all_well(child)
    assert.same({ 0, ("0\n"):rep(child.steps), "" }, { child:wait(20).status, child.stdout, child.stderr })
  end

  it("leaves the GPU, waits at its next work, and comes back with its data", function()
    local job = start(START .. ", take pitched 6, take two_mappings 8, pattern, launch, await GO, launch, check")
    local before = account:movement()
    assert.same({ "running", 28 * MIB, CONTEXT + 28 }, { before.state, before.movable, job.held() })
    assert.near(helper.now(), before.worked_at, 10)
    local paused = pause()
    assert.same({ 28 * MIB, CONTEXT * MIB + (64 << 10) }, { paused.movable, paused.staying })
    assert.same({ CONTEXT, false }, { job.held(), paused.wants_gpu })
    proceed()
    assert.equal("cuModuleGetFunction", await({ wants_gpu = true }).wanted_by)
    account:request_resume()
    assert_all_well(job)
    assert.is_true(account:movement().worked_at > before.worked_at)
  end)

  it("keeps stretches of zeros, and memory that only a handle holds", function()
    local job = start("retain 0, take plain 40, take mapping 8, pattern, newest hide, await GO, newest show, check")
    pause()
    assert.equal(CONTEXT, job.held())
    resume()
    proceed()
    assert_all_well(job)
  end)

  it("keeps the program's handles good", function()
    local job = start("retain 0, take handle 4, await GO, newest properties, give, used")
    pause()
    resume()
    proceed()
    assert.same({ 0, 0, 0, 0, 0, CONTEXT }, capped.answers(job, 6))
    assert.equal(0, account:movement().movable)
  end)

  it("moves a handle that has no context", function()
    local job = start("init, take handle 4, await GO, give")
    pause()
    assert.equal(0, job.held())
    resume()
    assert.equal(4, job.held())
    proceed()
    assert_all_well(job)
  end)

  it("loses nothing of several processes, with threads and forks, through many pauses", function()
    local jobs = {
      start("retain 0, take plain 2, take mapping 2, take small 64, pattern, work GO, check"),
      start("retain 0, take plain 2, pattern, work_in_threads GO, check"),
      start("retain 0, take pitched 2, pattern, work GO, check"),
    }
    local random = helper.random(1)
    for _ = 1, 40 do
      if random(4) == 1 then
        account:request_pause(20) -- and called off at once
      else
        pause()
        assert.same({ CONTEXT, CONTEXT, CONTEXT }, tables.map(jobs, function(job) return job.held() end))
      end
      resume()
      helper.sleep(random() / 200) -- to vary where the next one meets them
    end
    proceed()
    for _, job in ipairs(jobs) do
      assert_all_well(job)
    end
  end)

  it("is paused at once with no process, and makes a new one wait before it takes anything", function()
    account:request_pause(20)
    assert.same(
      { state = "paused", movable = 0, staying = 0, awaits_right = false, wants_gpu = false },
      account:movement()
    )
    local job = start(START .. ", check")
    local movement = await({ wants_gpu = true })
    assert.same({ "paused", 0, 0 }, { movement.state, movement.staying, job.held() })
    account:request_resume()
    assert_all_well(job)
  end)

  it("does not count a dead process, though a child that it forked lives on", function()
    local job = start(START .. ", fork_sleeper, await GO")
    job:kill("KILL")
    job:wait()
    account:request_pause(20)
    local movement = account:movement()
    assert.same({ "paused", 0 }, { movement.state, movement.movable })
    assert.is_true(movement.staying > (CONTEXT + 14) * MIB)
  end)

  it("lets a child that is forked while it is paused get the driver's own refusal", function()
    local job = start(START .. ", await GO, fork, check")
    pause()
    proceed()
    assert.equal(3, capped.answers(job, 7)[7])
    account:request_resume()
    assert.equal(0, capped.answers(job, 8)[8])
  end)

  for _, case in ipairs({
    { "a capture", "capture begin 0, await GO, capture end", "a stream capture did not end in time" },
    { "another thread's capture", "capture begin_aside, await GO, capture end_aside", "a stream capture did not" },
    { "an endless kernel", "endless END, await GO", "a kernel did not end in time" },
  }) do
    it("gives up a pause that meets " .. case[1] .. ", and can be paused after it", function()
      local last = helper.path("last")
      local job = start(("%s, %s, launch, await %s, check"):format(START, case[2]:gsub("END", go), last))
      account:request_pause(0.05)
      assert.matches(case[3], await({ state = "failed" }).problem, 1, true)
      assert.equal(CONTEXT + 14, job.held())
      resume()
      account:request_pause(20)
      proceed()
      await({ state = "paused" })
      resume()
      helper.write_to(last, "")
      assert_all_well(job)
    end)
  end

  it("gives up a pause in which a call does not return, and counts that call as work", function()
    local job = start(START .. ", endless " .. go .. ", give_all")
    capped.answers(job, 6)
    local since = helper.now()
    helper.await(function() return account:movement().worked_at > since + 0.1 end)
    account:request_pause(0.05)
    assert.equal("a CUDA call did not return in time", await({ state = "failed" }).problem)
    proceed()
    assert_all_well(job)
  end)

  it("frees after a capture what was freed during it", function()
    local job = start("retain 0, take plain 8, capture begin 2, give, capture end, await GO")
    assert.same({ CONTEXT, 0 }, { job.held(), account:movement().movable })
    proceed()
    assert_all_well(job)
  end)

  it("frees a context's memory with it", function()
    local job = start("retain 0, take plain 8, reset, create v2, take plain 8, destroy, await GO")
    assert.same({ 0, 0, 0 }, { job.held(), account:movement().movable, capped.counted(path) })
  end)

  it("fails a pause that a stopped process does not answer", function()
    local job = start(START .. ", await GO, check")
    job:kill("STOP")
    helper.await(function() return helper.read(("/proc/%d/stat"):format(job.pid)):find("%) T") end)
    account:request_pause(0)
    assert.equal(("its process %d does not answer"):format(job.pid), await({ state = "failed" }).problem)
    account:request_resume()
    job:kill("CONT")
    proceed()
    assert_all_well(job)
  end)

  it("waits for room that a stranger has taken, and holds none of it meanwhile", function()
    local stranger = helper.path("stranger")
    local job = start(START .. ", await GO, check", { FAKE_STRANGER = stranger })
    pause()
    helper.write_to(stranger, tostring(16384 - CONTEXT - 12))
    account:request_resume()
    proceed()
    await({ state = "resuming", problem = "the GPU has no room for its memory", wants_gpu = true })
    assert.equal(CONTEXT, job.held())
    pause()
    account:request_resume()
    await({ state = "resuming", problem = "the GPU has no room for its memory" })
    os.remove(stranger)
    assert_all_well(job)
  end)

  it("is resumed by another keeper than the one that paused it", function()
    local job = start(START .. ", await GO, check")
    account:request_pause(20)
    account:close()
    account = cap.open(path)
    await({ state = "paused" })
    resume()
    proceed()
    assert_all_well(job)
  end)

  it("keeps to a cap, in which its memory on the host keeps its place", function()
    account:close()
    path = capped.movable(CONTEXT + 20)
    account = cap.open(path)
    local job = start("retain 0, take plain 16, await GO, take plain 6, give, take plain 20")
    pause()
    local function sample()
      return {
        { uuid = capped.uuids[1], processes = { { pid = job.pid, name = "client", memory = (CONTEXT + 1) * MIB } } },
      }
    end
    account:correct(sample)
    assert.equal(CONTEXT + 16, capped.counted(path))
    proceed()
    account:request_resume()
    assert.same({ 0, 0, 0, capped.REFUSED, 0, 0 }, capped.answers(job, 6))
  end)

  it("lets an idle framework's calls through, and takes them for no work", function()
    local job = start(START .. ", await GO, chatter, give, give, give, stay")
    local worked_at = pause().worked_at
    proceed()
    assert.same({ 0, 0, 0, 0 }, tables.slice(capped.answers(job, 10), 7, 10))
    local movement = account:movement()
    assert.same({ worked_at, false, 0 }, { movement.worked_at, movement.wants_gpu, movement.movable })
    assert.equal(CONTEXT * MIB, resume().staying)
  end)

  it("says once what it waits for, where a call waits", function()
    local idle, job = start(START .. ", await GO"), start(START .. ", work GO")
    pause()
    for _, line in ipairs({ "waiting for GPU 0", "waiting for GPU 0", "still waiting" }) do
      account:announce(line)
      helper.await(function() return select(2, job:output()):find(line, 1, true) end)
    end
    account:announce(nil)
    resume()
    pause()
    await({ wants_gpu = true })
    assert.equal("cudev: waiting for GPU 0\ncudev: still waiting\n", select(2, job:output()))
    assert.equal("", select(2, idle:output()))
  end)

  describe("while it is paused", function()
    local function assert_ends(job, status)
      assert.equal(status, job:wait(20).status)
      local movement = account:movement()
      assert.same({ "paused", false, 0 }, { movement.state, movement.wants_gpu, movement.staying })
    end

    it("exits, and gives back its memory on the way", function()
      local job = start(START .. ", launch, tidy_at_exit, await GO")
      pause()
      proceed()
      assert_ends(job, 0)
      assert.equal(("0\n"):rep(job.steps + 1), job.stdout .. job.stderr)
    end)

    for _, case in ipairs({
      { "SIGKILL", "KILL", "", 137 },
      { "SIGTERM", "TERM", "", 143 },
      { "a handler that exits", "TERM", "on_term exit, ", SIGNALLED },
      { "a handler that sets a flag", "TERM", "on_term flag, ", SIGNALLED },
    }) do
      it("is ended by " .. case[1] .. ", with a call waiting", function()
        local job = start(START .. ", tidy_at_exit, " .. case[3] .. "work GO")
        pause()
        await({ wants_gpu = true })
        job:kill(case[2])
        assert_ends(job, case[4])
      end)
    end

    it("says that SIGINT must wait, and loses nothing to it", function()
      local job = start(START .. ", on_interrupt, await GO, launch, check")
      pause()
      proceed()
      await({ wants_gpu = true })
      job:kill("INT")
      helper.await(function() return select(2, job:output()):find("the interrupt takes effect when") end)
      account:request_resume()
      assert.same({ 0, ("0\n"):rep(job.steps) }, { job:wait().status, job.stdout })
    end)

    it("does no more work once SIGTERM has failed a call, though it is resumed", function()
      local last = helper.path("last")
      local job = start(START .. ", on_term nothing, await GO, launch, await " .. last .. ", check")
      pause()
      proceed()
      await({ wants_gpu = true })
      job:kill("TERM")
      assert.equal(46, capped.answers(job, 8)[8])
      resume()
      helper.write_to(last, "")
      assert.equal(-1, capped.answers(job, 10)[10])
    end)
  end)

  it("exits while its memory is moving", function()
    for _ = 1, 5 do
      os.remove(go)
      local job = start("retain 0, take plain 32, await GO")
      account:request_pause(20)
      proceed()
      assert_all_well(job)
      resume()
    end
  end)

  for call, steps in pairs({
    cuMemAllocManaged = "await GO, take managed 8",
    cuMemExportToShareableHandle = "take handle 2, await GO, newest export",
    cuIpcGetMemHandle = "await GO, newest ipc",
  }) do
    it("holds " .. call .. " while it borrows, and is unmovable after it", function()
      local job = start(START .. ", " .. steps .. ", stay")
      account:set_borrowing(true)
      proceed()
      assert.is_nil(await({ awaits_right = true, wants_gpu = false }).unmovable)
      assert.is_true(pause().awaits_right)
      account:set_borrowing(false)
      account:request_resume()
      assert.equal(0, capped.answers(job, job.steps - 1)[job.steps - 1])
      assert.matches(call, await({ awaits_right = false, state = "running" }).unmovable)
      account:request_pause(20)
      assert.matches("managed, or shared", await({ state = "failed" }).problem)
    end)
  end

  it("refuses an IPC handle of movable memory, and says why", function()
    local job = start("retain 0, take plain 8, newest ipc, await GO")
    assert.equal(801, capped.answers(job, 3)[3])
    assert.matches("^cudev: an IPC handle is refused: ", select(2, job:output()))
    assert.is_nil(account:movement().unmovable)
  end)
end)
