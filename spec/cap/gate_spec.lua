-- The gate, with calls that the cap has never heard of.

local cap = require("cudev.lease.cap")
local capped = require("spec.cap.capped")
local helper = require("spec.support.helper")
local tables = require("cudev.util.tables")

local ARM = helper.plain_build .. "/arm64"

local function natively(variables, go)
  local env = tables.merge(variables, { LD_LIBRARY_PATH = capped.programs .. "/gnu" })
  return helper.start({ capped.programs .. "/unknown", go }, { env = env })
end

local function under_qemu(variables, go)
  local env = tables.merge(variables, { LD_AUDIT = ARM .. "/cudev/cap.so", LD_LIBRARY_PATH = ARM .. "/spec/cap/gnu" })
  local settings = tables.map(tables.keys(env), function(name) return { "-E", name .. "=" .. env[name] } end)
  return helper.start({ "qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", settings, ARM .. "/spec/cap/unknown", go })
end

-- The arguments count from 1, and each is multiplied by its place.
local function sum_of_squares(count) return count * (count + 1) * (2 * count + 1) // 6 end

local function check(start)
  local path, go = capped.movable(), helper.path("go")
  local account <close> = cap.open(path)
  local job <close> = start(cap.variables(path), go)
  assert.same({ 0 }, capped.answers(job, 1))
  account:request_pause(20)
  assert.equal(4 * capped.MIB, capped.await_movement(account, { state = "paused" }).movable)
  helper.write_to(go, "")
  capped.await_movement(account, { wanted_by = "cuFutureMixed" })
  account:request_resume()
  assert.same({ 0, 99000, 99001, 99002, sum_of_squares(26), 2 * sum_of_squares(10) }, capped.answers(job, 6))
  assert.same({ 0, "" }, { job:wait().status, job.stderr })
end

describe("the gate", function()
  local has_arm = helper.has_program("qemu-aarch64") and helper.read(ARM .. "/spec/cap/unknown") ~= nil

  it("holds an unknown call, and passes on its arguments, its result and a backtrace", function() check(natively) end)

  helper.needing("arm64", has_arm)("does so on arm64", function() check(under_qemu) end)

  it("is all that keeps work from memory that has gone", function()
    local path, go = capped.movable(), helper.path("go")
    local account <close> = cap.open(path)
    local job <close> = capped.start(path, "retain 0, take plain 4, touch, await " .. go .. ", touch")
    capped.answers(job, 3)
    account:request_pause(20)
    capped.await_movement(account, { state = "paused" })
    helper.write_to(go, "")
    assert.equal(128 + 11, job:wait().status)
  end)

  it("is not there in a job that only has a cap", function()
    local path = capped.account(1024)
    local account <close> = cap.open(path)
    account:request_pause(20)
    capped.check(path, "retain 0, take plain 4, pattern, launch, check, newest ipc")
    assert.is_nil(account:movement().worked_at)
  end)

  for _, how in ipairs({ "dlsym", "lookup", "lookup_v2", "plt", "no-plt" }) do
    it("holds a call that is found by " .. how, function()
      local path = capped.movable()
      local account <close> = cap.open(path)
      account:request_pause(20)
      local job <close> = capped.start(path, "retain 0, take plain 4, pattern, check", { how = how })
      assert.matches("^cuDevicePrimaryCtxRetain", capped.await_movement(account, { wants_gpu = true }).wanted_by)
      account:request_resume()
      assert.same({ 0, 0, 0, 0 }, capped.answers(job, 4))
    end)
  end

  it("meets no obstacle on this processor, but a cap's", function()
    assert.is_nil(cap.pause_obstacle("true"))
    local _ <close> = helper.with_env({ CUDEV_CAP = helper.write("not an account") })
    assert.matches("the outer cap's account cannot be opened", cap.pause_obstacle("true"))
  end)
end)
