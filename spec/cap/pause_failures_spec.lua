-- The driver and the host fail the calls of a pause and of a resume.

local cap = require("cudev.lease.cap")
local capped = require("spec.cap.capped")
local helper = require("spec.support.helper")
local tables = require("cudev.util.tables")

-- Enough for two threads to copy, with a stretch of zeros, and a block that only a handle holds.
local BEFORE = "retain 0, take plain 4, take handle 10, take async 1, take mapping 4, pattern, launch, newest hide"
local AFTER = "newest show, launch, check, give_all, release"
local STEPS, HELD = 14, capped.CONTEXT + 32 + 18

local function lines_of(path)
  local lines = {}
  for line in io.lines(path) do
    table.insert(lines, line)
  end
  return lines
end

---Pauses a job and resumes it, which must leave its data whole and nothing behind.
---@param env table<string, string>
---@param meanwhile function? Called with the account, between the two.
---@return cudev.Movement outcome Of the pause.
---@return string[] calls The cap's own, until the job was back.
---@return integer first The place of the pause's first.
local function round_trip(env, meanwhile)
  local path, go, list, held = capped.movable(), helper.path("go"), helper.write(""), helper.path("held")
  local what = env.FAKE_FAIL_AT or env.FAKE_FAIL
  local account <close> = cap.open(path)
  env = tables.merge(env, { FAKE_OWN_CALLS = list, FAKE_HELD = held })
  local job <close> = capped.start(path, ("%s, await %s, %s"):format(BEFORE, go, AFTER), { how = "plt", env = env })
  capped.answers(job, 8)
  local first = #lines_of(list) + 1
  account:request_pause(20)
  local outcome = helper.await(function()
    local movement = account:movement()
    return movement.state ~= "pausing" and movement
  end)
  assert.equal(outcome.state == "paused" and HELD - 18 or HELD, tonumber(helper.read(held)), what)
  if meanwhile then
    meanwhile(account)
  end
  account:request_resume()
  capped.await_movement(account, { state = "running" })
  assert.equal(HELD, tonumber(helper.read(held)), what)
  local calls = lines_of(list)
  helper.write_to(go, "")
  assert.same({ 0, ("0\n"):rep(STEPS), "" }, { job:wait().status, job.stdout, job.stderr }, what)
  assert.equal(0, tonumber(helper.read(held)), what)
  return outcome, calls, first
end

describe("a pause and a resume", function()
  it("lose nothing, whichever one of their calls fails", function()
    local outcome, calls, first = round_trip({})
    assert.equal("paused", outcome.state)
    local made, problems = tables.set(tables.slice(calls, first, #calls)), {}
    for _, call in ipairs({ "mmap", "pthread_create", "cuMemHostAlloc", "cuMemCreate", "cuMemsetD8Async" }) do
      assert.is_true(made[call], call)
    end
    for place = first, #calls do
      problems[round_trip({ FAKE_FAIL_AT = tostring(place) }).problem or "none"] = true
    end
    for _, problem in ipairs({
      "the host has no room for its memory",
      "it can start no thread",
      "cuMemcpyDtoHAsync_v2 failed with CUDA error 999",
      "cuMemUnmap failed with CUDA error 999",
      "cuMemRelease failed with CUDA error 999",
    }) do
      assert.is_true(problems[problem], problem)
    end
  end)

  for _, call in ipairs({ "cuMemCreate", "cuMemMap", "cuMemSetAccess", "cuMemHostAlloc", "cuMemcpyHtoDAsync_v2" }) do
    it("keep the job paused for as long as " .. call .. " fails", function()
      local failing = helper.path("failing")
      round_trip({ FAKE_FAIL = call, FAKE_FAIL_WHILE = failing }, function(account)
        helper.write_to(failing, "")
        account:request_resume()
        capped.await_movement(account, { state = "resuming", problem = call .. " failed with CUDA error 999" })
        account:request_pause(20)
        capped.await_movement(account, { state = "paused" })
        os.remove(failing)
      end)
    end)
  end
end)
