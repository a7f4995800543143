-- A researcher's week and an admin's, with several users, from the manual's own recipes. Those are its `bash` blocks,
-- which need a server that is in use.

local Desk = require("spec.support.desk")
local fake = require("spec.support.fake")
local helper = require("spec.support.helper")
local tables = require("cudev.util.tables")
local users = require("spec.support.users")

local ANA, BO, gate = 60001, 60002, Desk.gate

local PROGRAMS = {
  -- It notes its words, and waits while its folder has a file "hold". Seed 7 needs more than 10 GiB.
  python = [[echo "$* [$CUDA_VISIBLE_DEVICES]" >>"ran.$(id -u)"; while [ -e hold ]; do sleep 0.02; done
    echo "~!touch obeyed"; [ "$1" != trian.py ] || exit 2
    [ "$2" != --seed=7 ] || cudev jobs "$CUDEV_JOB" --long | grep -q -e "--cap 40G"]],
  mail = [[{ echo "$*"; cat; } >mail.draft; mv mail.draft mail]],
  curl = [[printf '%s\n' "$@" >curl.draft; mv curl.draft curl]],
  sudo = [[SUDO_USER=admin exec "$@"]],
  getent = [[cat "$(dirname "$0")/passwd"]],
}

---Root's desk at a server of so many GPUs, and those of two users, whose stores are in their homes; and its driver.
local function server(gpus)
  local driver, bin, passwd = fake.driver(gpus), helper.folder("bin"), ""
  helper.run({ "chmod", "a+rw", driver.path, helper.write_to(driver.path .. ".log", "") })
  local d, desks = Desk.new(driver, { CUDEV_STATE_DIR = false, USER = "someone" }), {}
  d.env.LD_LIBRARY_PATH = ("%s/build/fake/usual:%s/build/fake/bare"):format(users.root, users.root)
  d.env, d.command = tables.merge(d.env, users.env), users.command
  for name, script in pairs(PROGRAMS) do
    helper.run({ "chmod", "+x", helper.write_to(bin .. "/" .. name, "#!/bin/sh\n" .. script .. "\n") })
  end
  d.env.HOME, d.env.PATH = helper.folder("root"), ("%s:%s/scripts:%s"):format(bin, users.root, os.getenv("PATH"))
  for position, uid in ipairs({ ANA, BO }) do
    local own = users.at(d, uid)
    own.env.HOME, own.env.CUDEV_STATE_DIR, own.env.PATH = own.store:match("^(.*)/"), false, d.env.PATH
    desks[position], passwd = own, passwd .. ("%d:x:%d:%d::%s:/bin/sh\n"):format(uid, uid, uid, own.env.HOME)
  end
  helper.write_to(bin .. "/passwd", passwd)
  return d, desks[1], desks[2], driver
end

---Gives a function that runs the next recipe of that page, or with no desk says how many are left.
local function recipes_of(page)
  local recipes = {}
  for body in helper.read(page):gmatch("\n```bash\n(.-\n)```") do
    table.insert(recipes, body)
  end
  return function(d, variables)
    if not d then
      return #recipes
    end
    local recipe = table.remove(recipes, 1):gsub("2027%-01%-09 18:00", os.date("%Y-%m-%d %H:%M", os.time() + 7200))
    local env = tables.merge(d.env, variables or {})
    local result = helper.run({ d.prefix, "env", "-C", d.folder, "bash", "-ec", recipe }, { env = env })
    assert.equal(0, result.status, recipe .. result.stderr)
    return result
  end
end

local function count(text, pattern) return select(2, (text or ""):gsub(pattern, "")) end

describe("with several users", function()
  local it = helper.needing("root", users.are_available)

  it("a researcher mends a sweep, extends a run, retries, finds an old job, sums up, and is told", function()
    local root, ana, bo = server(2)
    local _ <close>, follow = root, recipes_of("docs/jobs.md")
    ana:write("hold")
    ana:await(ana:submit({ "--for", "8h", "--note", "base", "--", "python", "train.py", "--seed=1" }), "running")
    bo:await(bo:submit({ "--", "python", "other.py" }), "running")
    local lines = {}
    for seed = 1, 32 do
      lines[seed] = "python trian.py --seed=" .. seed
    end
    ana:submit({ "--cap", "10G", "--file", "-" }, { stdin = table.concat(lines, "\n") })
    bo:submit({ "--", "python", "other.py" })

    follow(ana)
    follow(ana)
    local lease = bo:json({ "list", "--json" }).leases[1]
    assert.near(12 * 3600, lease.deadline - lease.since, 2)
    os.remove(ana.folder .. "/hold")
    assert.same(
      { 1, 0 },
      { ana:cudev({ "jobs", "--wait", "1-33" }).status, bo:cudev({ "jobs", "--wait", "1-2" }).status }
    )
    assert.same({ 8 }, tables.pluck(ana:json({ "jobs", "--failed", "--json" }), "id"))
    follow(ana)
    assert.equal(2, ana:await(8, "done").tries)

    assert.matches("request +%-%-count 1 %-%-for 12h %-%-note base\n.*\n34\n$", follow(ana).stdout)
    assert.same({ "python", "train.py", "--seed=2" }, ana:await(34, "done").command)
    follow(ana)
    ana:await(35, "done")
    local ran = ana:read("ran." .. ANA)
    assert.same({ 0, 35, 1 }, { count(ran, "trian"), count(ran, "train.py"), count(ran, "summarize.py %[%]") })

    follow(ana)
    assert.equal("-s job 36: done someone\n  ~!touch obeyed\n", ana:await_file("mail"))
    follow(ana, { WEBHOOK = "http://hook.invalid/" })
    assert.equal("-sS\n--data-urlencode\ntext=job 37 (): done\nhttp://hook.invalid/\n", ana:await_file("curl"))
    assert.equal(0, follow())
    root:await_quiet()
  end)

  it("an admin drains a GPU, plans a reboot, ends a runaway job and a user's queue, and reports", function()
    local root, ana, bo = server(4)
    local _ <close>, follow = root, recipes_of("docs/admin.md")
    assert.matches("only root, or the owner", ana:cudev({ "drain", 3 }).stderr)
    follow(root)
    assert.matches("\n3 [^\n]*\n +drained: fan is broken\n", ana:cudev({ "list" }).stdout)
    assert.matches("drained: fan", ana:cudev({ "top" }).stdout)
    assert.matches('cudev_gpu_drained{gpu="3"[^\n]* 1\n', ana:cudev({ "metrics" }).stdout)
    for _, words in ipairs({ { "pick", "--gpus", 3 }, { "run", "--gpus", 3, "true" } }) do
      assert.matches("GPU 3[^\n]*drained: fan is broken", ana:cudev(words).stderr)
    end
    ana:await(ana:shell(gate("never"), { "--gpus", 3 }), "drained")
    follow(root)
    ana:await(1, "running")
    local yielding = bo:shell("sleep 600", { "--preempt", "requeue", "--gpus", 2 })
    bo:await(yielding, "running")

    assert.matches("may still be there.*" .. ANA, follow(root).stderr)
    ana:await(ana:shell("sleep 600", { "--for", "3h" }), "drained")
    bo:await(bo:shell("sleep 600", { "--for", "1h" }), "running")
    assert.matches("its GPU is drained from", bo:cudev({ "edit", 2, "--for", "3h" }).stderr)
    assert.near(os.time() + 3 * 3600, ana:job(2).starts_by, 120)
    root:cudev({ "drain", 2 })
    bo:await(yielding, "drained")

    local leases = root:json({ "list", "--json" }).leases
    assert.matches("is " .. ANA .. "'s", bo:cudev({ "cancel", leases[1].id }).stderr)
    follow(root, { lease = leases[1].id })
    ana:await(1, "cancelled by root (sudo by admin)")
    assert.matches("only root", ana:cudev({ "cancel", "--user", BO }).stderr)
    local waiting <close> = bo:start({ "run", "--wait", "forever", "true" })
    bo:shell("true", { "--after", 2 })
    helper.await(function() return select(2, waiting:output()):find("waiting for") end)
    follow(root, { name = BO })
    assert.equal(143, waiting:wait().status)
    for id = 1, 3 do
      assert.equal("cancelled", bo:await(id, "cancelled by root (sudo by admin)").state)
    end
    assert.same({ 0, "cancelled queued" }, { follow(), ana:states() })

    assert.matches(
      "^cudev: 4 GPUs: no longer drained from[^\n]*reboot\n$",
      root:cudev({ "drain", "--undo", "all", "--note", "reboot" }).stderr
    )
    assert.equal(1, #root:json({ "list", "--json" }).drains)
    assert.matches("no user named nobody", root:cudev({ "cancel", "--user", "nobody" }).stderr)
    ana:await(2, "running")
    local id = bo:json({ "reserve", "--for", "100h", "--format", "json" }).id
    assert.equal(0, root:cudev({ "release", id }).status)
    local function report()
      local next_week = { LD_PRELOAD = users.root .. "/build/support/clock.so", CLOCK_FILE = helper.write("604800") }
      return require("dkjson").decode(root:cudev({ "report", "--json" }, { env = next_week }).stdout)
    end
    bo:cudev({ "reserve", "--for", "2h", "--share", "1/2" })
    local rows = tables.filter(report(), function(row) return tonumber(row.user) end)
    assert.same({ tostring(BO), tostring(ANA) }, tables.pluck(rows, "user"))
    assert.near(1, rows[1].gpu_hours, 0.05)
    assert.equal("", helper.run({ "find", ana.env.HOME, bo.env.HOME, "-user", "root" }).stdout)
  end)

  it("root cancels a user's queue while the driver fails", function()
    local root, ana, _, driver = server(1)
    local _ <close> = root
    root:cudev({ "drain", 0 })
    ana:await(ana:shell("true"), "drained")
    driver
      :set(nil, "nvmlInit_v2", fake.NOT_LOADED)
      :set(nil, "nvmlDeviceGetCount_v2", fake.NOT_LOADED)
      :set(nil, "cuInit", 34)
    helper.await(function() return not (ana:job(1).reason or "drained"):find("drained") end)
    helper.await(function() return root:cudev({ "cancel", "--user", ANA }).status == 0 end)
    ana:await(1, "cancelled by root")
  end)

  it("root runs no user's configuration, and believes no user's record of another's process or of a drain", function()
    local root, ana = server(1)
    local _ <close> = root
    local script = 'mkdir -p ~/.config/cudev && echo \'io.open("ran", "w") return {}\' >~/.config/cudev/config.lua'
    helper.run({ ana.prefix, "sh", "-c", script }, { env = ana.env })
    assert.same(
      { 0 },
      { root:cudev({ "pick", "--dry-run" }, { env = { HOME = ana.env.HOME } }).status, root:read("ran") }
    )

    local bystander <close> = helper.start({ "sleep", "600" })
    local started, never = require("cudev.util.processes").find(bystander.pid).started, (os.time() + 600) * 1000000
    local function forge(kind, id, more)
      local path = ("%s/%s.%d.%016d.%s"):format(root.env.CUDEV_LOCK_DIR, kind, ANA, 1, id)
      local form = "cudev-ledger=1\nkind=%s\nid=%s\ngpus=%s\nuntil=%d\n%s"
      helper.run({ "chown", ANA, helper.write_to(path, form:format(kind, id, fake.uuid(0), never, more)) })
    end
    forge("drain", ("d"):rep(12), "")
    assert.same({ 0, {} }, { root:cudev({ "pick", "--dry-run" }).status, root:json({ "list", "--json" }).drains })
    local namespace = require("cudev.core").system.pid_namespace()
    forge(
      "lease",
      ("a"):rep(12),
      ("pid=%d\npid_start=%d\npid_namespace=%d\n"):format(bystander.pid, started, namespace)
    )
    assert.equal(1, #root:json({ "list", "--json" }).leases)
    root:cudev({ "cancel", "--user", ANA })
    assert.is_nil(bystander:poll())
  end)

  it("the owner of the site's configuration drains too, and its exclude is shown", function()
    local root, ana, bo = server(2)
    local _ <close> = root
    helper.run({ "chown", ANA, root:write("config.lua", "return { exclude = 0 }") })
    assert.matches("no GPU 2", ana:cudev({ "drain", "1-2" }).stderr)
    assert.matches("in the past", ana:cudev({ "drain", 1, "--from", "2020-01-01 10:00" }).stderr)
    local start = os.time()
    assert.equal(0, ana:cudev({ "drain", 1, "--for", "2s" }).status)
    assert.matches("\n0 [^\n]*\n +excluded by the site", bo:cudev({ "list" }).stdout)
    assert.matches('cudev_gpu_drained{gpu="0"[^\n]* 1\n', bo:cudev({ "metrics" }).stdout)
    assert.is_true(tonumber(bo:cudev({ "run", "--wait", "30s", "date", "+%s" }).stdout) >= start + 2)
  end)
end)
