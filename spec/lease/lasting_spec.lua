-- The default ledger, through logouts and reboots: in a mount namespace with a /dev/shm and a /var/tmp of its own.

local fake = require("spec.support.fake")
local helper = require("spec.support.helper")
local json = require("dkjson")
local tables = require("cudev.util.tables")
local users = require("spec.support.users")

local ANA, BO = 60001, 60002
local MOUNT = "mount -t tmpfs none /dev/shm && mount -t tmpfs none /var/tmp"
local has_servers = users.are_available and helper.run({ "unshare", "--mount", "sh", "-c", MOUNT }).status == 0

local Server = {}
Server.__index = Server

local function server(gpus)
  local driver = fake.driver(gpus)
  helper.run({ "chmod", "a+rw", driver.path, helper.write_to(driver.path .. ".log", "") })
  local env = tables.merge(driver.env, users.env, { CUDEV_LOCK_DIR = false })
  env.LD_LIBRARY_PATH = users.root .. "/build/fake/usual:" .. users.root .. "/build/fake/bare:" .. env.LD_LIBRARY_PATH
  local init = helper.start({ "unshare", "--mount", "sh", "-c", MOUNT .. " && echo up && exec sleep 600" })
  helper.await(function() return init:output() == "up\n" end)
  return setmetatable({ env = env, children = { init } }, Server)
end

function Server:start(uid, words, env)
  local enter = { "nsenter", "--mount", "--target", self.children[1].pid }
  local child = helper.start({ enter, users.as(uid), words }, { env = tables.merge(self.env, env or {}) })
  table.insert(self.children, child)
  return child
end

function Server:cudev(uid, args, env) return self:start(uid, { users.command, args }, env):wait() end

function Server:shell(script) return self:start(nil, { "sh", "-c", script }):wait().stdout end

function Server:hold(uid, words)
  local holder = self:start(uid, words)
  helper.await(function() return holder:output() == "up\n" or holder:poll() end)
  assert.is_nil(holder:poll(), select(2, holder:output()))
  return holder
end

---As logind's RemoveIPC does.
function Server:log_out(uid) self:shell(("find /dev/shm -depth -mindepth 1 -uid %d -delete"):format(uid)) end

function Server:leases() return json.decode(self:cudev(nil, { "list", "--json" }).stdout).leases end

function Server:__close()
  for _, child in ipairs(self.children) do
    local _ <close> = child
  end
end

local JOB = { "--", "sh", "-c", "echo up; exec sleep 600" }
local PROGRAM = [[package.path = %q local lease = assert(require("cudev").acquire())
  print("up") io.stdout:flush() require("cudev.core").system.sleep(600)]]

local NEXT_YEAR = { LD_PRELOAD = users.root .. "/build/support/clock.so", CLOCK_FILE = helper.write("31622400") }

describe("the default ledger", function()
  local it = helper.needing("root", has_servers)

  it("grants nothing again when a logout deletes a user's files while another waits", function()
    local s <close> = server(3)
    local job = s:hold(ANA, { users.command, "run", JOB })
    s:hold(ANA, { "lua5.4", "-e", PROGRAM:format(users.root .. "/lua/?.lua;" .. users.root .. "/lua/?/init.lua") })
    assert.equal(0, s:cudev(ANA, { "reserve", "--for", "1h" }).status)
    local waiter = s:start(BO, { users.command, "run", "--wait", "60", "printenv", "CUDA_VISIBLE_DEVICES" })
    helper.await(function() return select(2, waiter:output()):find("waiting") end)
    for _ = 1, 5 do
      s:log_out(ANA)
      assert.equal(125, s:cudev(BO, { "run", "true" }).status)
      helper.sleep(0.1)
    end
    assert.same({ 3 }, { #s:leases(), waiter:poll() })
    job:kill("KILL")
    assert.equal("0\n", waiter:wait().stdout)
  end)

  it("keeps a reservation, and no lease, through a reboot", function()
    local s <close> = server(2)
    local id = s:cudev(ANA, { "reserve", "--for", "40d" }).stderr:match("release (%x+)")
    local job = s:hold(ANA, { users.command, "run", JOB })
    local keeper = helper.await(function() return helper.keeper_of(job.pid) end)
    local shim = require("cudev.util.processes").find(keeper).parent
    for _, step in ipairs({ { keeper, "STOP" }, { shim, "KILL" }, { keeper, "KILL" } }) do
      require("support.native").kill(table.unpack(step))
    end
    job:kill("KILL")
    job:wait()
    s:shell("rm -r /dev/shm/*")
    assert.equal("1\n", s:cudev(BO, { "run", "-n", "all", "printenv", "CUDA_VISIBLE_DEVICES" }).stdout)
    assert.same({ id }, tables.pluck(s:leases(), "id"))
    assert.is_true(tonumber(s:shell("stat -c %Y /var/tmp/cudev/reservation*")) > os.time() + 39 * 86400)

    assert.equal("", s:shell("ls /dev/shm/cudev"):match("reservation.*") or "")
    s:cudev(ANA, { "list" })
    assert.matches("^reservation.*" .. id, s:shell("ls /dev/shm/cudev"))
    assert.equal(0, s:cudev(ANA, { "release" }).status)
    assert.equal("", s:shell("find /dev/shm /var/tmp -type f -o -type p"))
  end)

  it("gets a job's record back in /dev/shm, also while only its children live", function()
    local s <close> = server(1)
    local job = s:hold(ANA, { users.command, "run", "--", "sh", "-c", "sleep 600 & echo up; wait" })
    for _, victim in ipairs({ job.pid, -job.pid }) do
      s:log_out(ANA)
      helper.await(function() return ("\n" .. s:shell("ls /dev/shm/cudev")):find("\nlease") end, 5)
      require("support.native").kill(victim, "KILL")
    end
    helper.await(function() return s:shell("find /dev/shm /var/tmp -type f -o -type p") == "" end, 5)
  end)

  it("is shared with a container that mounts only /dev/shm/cudev", function()
    local s <close> = server(2)
    local container = { "unshare", "--mount", "sh", "-c", 'mount -t tmpfs -o ro none /var/tmp && exec "$@"', "sh" }
    s:hold(ANA, { users.command, "run", JOB })
    local inside = s:hold(nil, { container, users.command, "run", JOB })
    assert.matches("warning: .*Read%-only.*a logout or a reboot may end this lease", select(2, inside:output()))
    assert.equal(125, s:start(nil, { container, users.command, "run", "true" }):wait().status)
    assert.equal(125, s:cudev(BO, { "run", "true" }).status)
  end)

  it("keeps another's reservation from a reader whose clock is wrong", function()
    local s <close> = server(2)
    s:cudev(BO, { "run", "true" })
    s:cudev(ANA, { "reserve", "--for", "1h" })
    for _, uid in ipairs({ BO, 0 }) do
      assert.same({}, json.decode(s:cudev(uid, { "list", "--json" }, NEXT_YEAR).stdout).leases)
    end
    assert.equal("2\n", s:shell("find /dev/shm /var/tmp -name 'reservation*' | wc -l"))
  end)
end)
