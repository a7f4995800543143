-- Hundreds of jobs at once. They take every core, and so run with no other spec beside them.

local helper = require("spec.support.helper")
local machines = require("spec.support.machines")
local released = require("spec.support.released")
local tables = require("cudev.util.tables")
local users = require("spec.support.users")

local JOBS = helper.sanitized and 32 or 256

local Race = {}
Race.__index = Race

local function race(gpus)
  local folder = helper.folder()
  local self = setmetatable({ log = helper.write(""), machine = machines.file(machines.idle(gpus)), jobs = {} }, Race)
  helper.run({ "chmod", "a+rw", self.log, self.machine })
  helper.run({ "chmod", "1777", folder })
  self.ledger = folder .. "/ledger"
  self.env = tables.merge(users.env, { CUDEV_LOCK_DIR = self.ledger })
  return self
end

function Race:cudev(args, uid, is_released)
  local command, env = users.command, self.env
  if is_released then
    self.released = self.released or released.build()
    command, env = { "lua5.4", self.released .. "/scripts/cudev" }, tables.merge(env, { CUDEV_BUILD = false })
  end
  local argv = { users.as(uid), command, args[1], "--machine", self.machine, { table.unpack(args, 2) } }
  self.jobs[#self.jobs + 1] = helper.start(argv, { env = env })
  return self.jobs[#self.jobs]
end

function Race:job(job)
  local witness = {
    "lua5.4",
    users.root .. "/witness.lua",
    self.log,
    job.name or "job",
    job.share or 80,
    job.seconds or 0.02,
    job.closes and not helper.sanitized and "close" or nil,
  }
  local share = job.share and { "--share", job.share .. "G" } or {}
  return self:cudev({ "run", "--wait", "100", share, "-n", job.count or 1, "--", witness }, job.uid, job.is_released)
end

---The names of the jobs in the order of their starts.
function Race:finish()
  for _, job in ipairs(self.jobs) do
    assert(job:wait().status == 0 or job.was_killed, job.stderr)
  end
  local log, names = helper.read(self.log), {}
  assert.is_nil(log:match("OVER.-\n"))
  for name in log:gmatch("(%S+)\n") do
    names[#names + 1] = name
  end
  return names
end

function Race:__close()
  for _, job in ipairs(self.jobs) do
    local _ <close> = job
  end
end

local with_users = helper.needing("root", users.are_available)
local with_released = helper.needing("git-history", released.is_available)

describe("jobs that race", function()
  it("are caught by the witness when nothing keeps them apart", function()
    local r <close> = race(1)
    local witness = { "lua5.4", "spec/support/witness.lua", r.log, "job", 80, 30 }
    local _ <close> = helper.start(witness, { env = { CUDA_VISIBLE_DEVICES = "0" } })
    local _ <close> = helper.start(witness, { env = { CUDA_VISIBLE_DEVICES = "0" } })
    assert.matches("160", helper.await(function() return helper.read(r.log):match("OVER.-\n") end))
  end)

  it("never get one of 8 GPUs twice", function()
    local r <close> = race(8)
    for _ = 1, JOBS do
      r:job({})
    end
    assert.equal(JOBS, #r:finish())
  end)

  for title, has_users in pairs({ ["as one user"] = false, ["as two users under umask 077"] = true }) do
    local it = has_users and with_users or it
    it("are never promised too much, amid kills, stops and closed descriptors, " .. title, function()
      local r <close> = race(8)
      local random, stopped = helper.random(has_users and 1 or 2), {}
      for i = 1, JOBS do
        r:job({
          share = random(2) == 1 and random(10, 50) or nil,
          count = random(8) == 1 and 2,
          closes = random(3) == 1,
          seconds = 0.05,
          uid = has_users and 60001 + i % 2,
        })
      end
      for _ = 1, JOBS // 2 do
        local victim = r.jobs[random(JOBS)]
        if not victim:poll() and random(3) == 1 then
          victim:kill("STOP")
          stopped[#stopped + 1] = victim
        elseif not victim:poll() then
          victim:kill("KILL")
          victim.was_killed = true
        end
        helper.sleep(0.01)
        if #stopped > 3 then
          table.remove(stopped, 1):kill("CONT")
        end
      end
      for _, job in ipairs(stopped) do
        job:kill("CONT")
      end
      assert.is_true(#r:finish() >= JOBS // 2)
    end)
  end

  with_released("never get a GPU twice when half of them are the released cudev's", function()
    local r <close> = race(4)
    local random = helper.random(3)
    for i = 1, JOBS // 2 do
      r:job({ is_released = i % 2 == 0, share = random(3) == 1 and 50 or nil, closes = random(3) == 1 })
    end
    assert.equal(JOBS // 2, #r:finish())
  end)

  it("all start at once when there is a GPU for each", function()
    local r <close> = race(8)
    for _ = 1, 8 do
      r:cudev({ "reserve", "--for", "1m", "--format", "index" })
    end
    local picks <close> = race(8)
    for _ = 1, 8 do
      picks:cudev({ "pick", "--format", "index" })
    end
    for _, each in ipairs({ r, picks }) do
      each:finish()
      local outputs = tables.pluck(each.jobs, "stdout")
      table.sort(outputs)
      assert.equal("0\n1\n2\n3\n4\n5\n6\n7\n", table.concat(outputs))
    end
  end)
end)

describe("the queue", function()
  local function await_waiting(r, job)
    helper.await(function()
      local status = helper.cudev({ "list", "--json", "--machine", r.machine }, { env = { CUDEV_LOCK_DIR = r.ledger } })
      local waiters = require("dkjson").decode(status.stdout).waiters
      return tables.find(waiters, function(waiter) return waiter.pid == job.pid end)
    end)
  end

  it("serves a 4-GPU job amid a stream of 1-GPU jobs", function()
    local r <close> = race(4)
    local large
    for i = 1, 400 do
      r:job({ seconds = 0.2 })
      large = large or i == 8 and r:job({ count = 4, name = "large" })
      helper.sleep(0.04)
      if large and large:poll() then
        break
      end
    end
    assert.equal(0, large.status, "it was not served while the stream lasted")
    r:finish()
  end)

  with_released("keeps its order between the released cudev and this one", function()
    local r <close> = race(1)
    local id = r:cudev({ "reserve", "--for", "1m" }):wait().stderr:match("release (%x+)")
    for i = 1, 6 do
      await_waiting(r, r:job({ name = i, is_released = i % 3 == 0 }))
    end
    r:cudev({ "release", id })
    assert.equal("123456", table.concat(r:finish()))
  end)

  with_users("lets a second user in ahead of the rest of a sweep", function()
    local r <close> = race(2)
    local gates = { r:cudev({ "run", "sleep", "60" }, 60001), r:cudev({ "run", "sleep", "60" }, 60001) }
    helper.await(function() return r:cudev({ "pick", "--dry-run" }):wait().status == 1 end)
    r.jobs = {}
    for _ = 1, 10 do
      await_waiting(r, r:job({ name = "sweep", uid = 60001 }))
    end
    await_waiting(r, r:job({ name = "guest", uid = 60002 }))
    local _ <close> = gates[1]
    gates[2]:kill("KILL")
    assert.equal("guest", r:finish()[1])
  end)

  with_users("lets only its owner or root release a reservation", function()
    local r <close> = race(1)
    local id = r:cudev({ "reserve", "--for", "1m" }, 60001):wait().stderr:match("release (%x+)")
    assert.matches("only its owner", r:cudev({ "release", id }, 60002):wait().stderr)
    assert.equal(0, r:cudev({ "release", id }):wait().status)
  end)
end)
