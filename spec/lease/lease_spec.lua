local cudev = require("cudev")
local fake = require("spec.support.fake")
local helper = require("spec.support.helper")
local json = require("dkjson")
local machines = require("spec.support.machines")

local GiB = 1 << 30
local indexes = machines.indexes

local folder, machine, environment

local function use(count, changes)
  helper.use(nil)
  folder, machine = helper.path("ledger"), machines.file(machines.idle(count, changes))
  environment = environment or helper.with_env({ CUDEV_LOCK_DIR = folder })
  helper.with_env({ CUDEV_LOCK_DIR = folder })
  helper.use(machine)
end

local function start(command, args, options)
  return helper.start(
    { helper.command, command, "--machine", machine, args },
    { env = { CUDEV_LOCK_DIR = folder }, stdin = options and options.stdin }
  )
end

local function run(...)
  local child <close> = start(...)
  return child:wait()
end

local function listed() return (json.decode(run("list", "--json").stdout)) end

local function files() return helper.run({ "ls", "-A", folder .. "/replay" }).stdout end

---A lease of another process's: a waiter keeps nothing from the process whose lease it waits for.
local function hold(args)
  local holder = start("run", { args, "--", "sh", "-c", "echo up; exec sleep 60" })
  helper.await(function() return holder:output() == "up\n" end)
  return holder
end

local function await_waiters(count)
  local function is_awake(waiter) return not waiter.reason:find("^stopped") end
  helper.await(function() return #require("cudev.util.tables").filter(listed().waiters, is_awake) == count end)
end

describe("leases", function()
  teardown(function() local _ <close> = environment end)

  describe("in a program", function()
    it("are exclusive until released, closed or collected", function()
      use(2)
      local first = assert(cudev.acquire())
      do
        local second <close> = assert(cudev.acquire())
        assert.same({ "0", "1" }, { indexes(first), indexes(second) })
        assert.matches("leased to %S+ %(pid %d+", select(2, cudev.pick()))
        assert.error_matches(function() cudev.replay("dgx-a100") end, "lease is open")
      end
      first:release()
      first:release()
      assert.matches("^Lease %x+ of GPU 0, released", tostring(first))
      assert(cudev.acquire({ count = 2 }))
      collectgarbage()
      assert.equal("", files())
    end)

    it("hold none of three GPUs when two are free, and time out", function()
      use(3, { [1] = { processes = { { pid = 1 } } } })
      assert.equal("NO_MATCH", select(3, cudev.acquire({ count = 3 })))
      assert.equal("TIMEOUT", select(3, cudev.acquire({ count = 3, wait = 0.1 })))
      assert.equal("", files())
    end)

    it("count a promise until its holder has taken it", function()
      use(1)
      do
        local _ <close> = assert(cudev.acquire({ share = "30G" }))
        assert.equal(50 * GiB, cudev.pick().gpus[1].memory_available)
        assert.matches("50 GiB not promised", select(2, cudev.acquire({ share = "51G" })))
        assert.matches("shared by", select(2, cudev.acquire()))
        assert.matches("shared by", select(2, cudev.pick({ idle = true })))
      end
      local descendant <close> = helper.start({ "sleep", "30" })
      local processes = { { pid = descendant.pid, memory = 10 * GiB }, { pid = 1, memory = 5 * GiB } }
      use(1, { [0] = { memory_free = 65 * GiB, processes = processes } })
      local _ <close> = assert(cudev.acquire({ share = "30G" }))
      assert.equal(45 * GiB, cudev.pick().gpus[1].memory_available)
    end)

    it("credit a process's memory once among its leases, and choose by the test that confirms", function()
      local own = { { pid = require("cudev.core").system.pid(), memory = 10 * GiB } }
      use(1, { [0] = { memory_free = 70 * GiB, processes = own } })
      local _ <close> = assert(cudev.acquire({ share = "10G" }))
      local _ <close> = assert(cudev.acquire({ share = "10G" }))
      assert.equal(60 * GiB, cudev.pick().gpus[1].memory_available)
      assert.equal("TIMEOUT", select(3, cudev.acquire({ share = "1G", min_free = "65G", wait = 0.1 })))
      assert(cudev.acquire({ share = "1G", min_free = "60G" })):release()
    end)

    it("fit n shares of 1/n, and no more, beside the driver's own memory", function()
      use(1, { [0] = { memory_free = 79 * GiB, memory_used = 5 << 20 } })
      local a <close> = assert(cudev.acquire({ share = "1/3" }))
      local b <close> = assert(cudev.acquire({ share = "1/3" }))
      local c <close> = assert(cudev.acquire({ share = 1 / 3 }))
      assert.is_true(a.share + b.share + c.share <= 79 * GiB and c.share > 26 * GiB)
      assert.is_nil((cudev.acquire({ share = "1/100" })))
    end)

    it("take a share of 1 / 1 for the whole GPU", function()
      use(1, { [0] = { memory_free = 79 * GiB, memory_used = 0 } })
      local whole <close> = assert(cudev.acquire({ share = 1 / 1 }))
      assert.equal(79 * GiB, whole.share)
    end)

    it("keep a user within max_held", function()
      use(4)
      local held <close> = assert(cudev.acquire({ count = "all", max_held = 3 }))
      assert.equal("0,1,2", indexes(held))
      assert.matches("you would hold 4 GPUs, over max_held of 3", select(2, cudev.acquire({ max_held = 3 })))
    end)

    it("keep a policy from launching on a GPU that another job shares", function()
      use(1)
      local _ <close> = assert(cudev.acquire({ share = "1G" }))
      assert.matches(
        "leased to another job",
        select(2, cudev.pick({ policy = { filter = function(gpu) return cudev.manager(gpu) end } }))
      )
      assert.matches("cannot be verified", select(2, cudev.pick({ verify = true })))
    end)

    it("outlive a forked child that collects its copy", function()
      use(1)
      local result = helper.lua(
        [[
        local native, lease = require("support.native"), assert(cudev.acquire())
        local pid = native.fork()
        if pid == 0 then lease:release() require("cudev.core").system.exit(0) end
        native.wait(pid, true)
        print((select(3, cudev.acquire())))]],
        { env = { CUDEV_MACHINE = machine } }
      )
      assert.equal("NO_MATCH\n", result.stdout)
    end)

    it("work with no folder on a replayed machine", function()
      local code = "local a = cudev.acquire{ count = 3 } print(#a.gpus, #cudev.acquire{ count = 'all' }.gpus)"
      assert.equal("3\t1\n", helper.lua(code, { env = { CUDEV_MACHINE = "dgx-a100", CUDEV_LOCK_DIR = false } }).stdout)
    end)
  end)

  describe("by cudev run", function()
    before_each(function() use(2) end)

    it("leave the job its process id, streams, arguments and status", function()
      local result = run(
        "run",
        { "--", "sh", "-c", 'echo $$ "$1"; cat; echo e >&2; exit 42', "sh", "a  $(b) --c *" },
        { stdin = "in\n" }
      )
      assert.same({ 42, result.pid .. " a  $(b) --c *\nin\n" }, { result.status, result.stdout })
      assert.matches("\ne\n$", result.stderr)
      assert.equal(128 + 15, run("run", { "--", "sh", "-c", "kill $$" }).status)
      assert.equal("done\n", run("run", { "--", "sh", "-c", "true & wait; echo done" }).stdout)
    end)

    it("are not refused for the lease of a command that has just ended", function()
      for _ = 1, 20 do
        assert.equal(0, run("run", { "-n", "2", "true" }).status)
      end
    end)

    it("give indexes in PCI order, or UUIDs, and a value for docker", function()
      assert.matches(
        "^0,1\nPCI_BUS_ID\n%x+\n$",
        run("run", { "-n", "2", "printenv", "CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "CUDEV_LEASE" }).stdout
      )
      assert.equal(
        machines.uuid(0) .. "\n",
        run("run", { "--format", "uuid", "printenv", "CUDA_VISIBLE_DEVICES" }).stdout
      )
      local expected = ('"device=%s,%s" x{docker-gpus}\n'):format(machines.uuid(0), machines.uuid(1))
      assert.equal(expected, run("run", { "-n", "2", "echo", "{docker-gpus}", "x{docker-gpus}" }).stdout)
    end)

    it("fail with 125, 126 and 127, as env does", function()
      for status, args in pairs({
        [125] = { "-n", "3", "true" },
        [126] = { "/dev/null" },
        [127] = { "/no/such-program" },
      }) do
        assert.equal(status, run("run", args).status)
      end
      assert.same({ 125, 125, "" }, { run("run", {}).status, run("run", { "--bogus", "true" }).status, files() })
      assert.matches("put %-%- before echo", run("run", { "echo", "train.py", "-n", "2" }).stderr)
      assert.matches("its own flags go after %-%-", run("run", { "python3", "-c", "1" }).stderr)
      local refused = helper.cudev({ "run", "true" }, { env = { CUDEV_MACHINE = "dgx-a100" } })
      assert.equal(125, refused.status)
      assert.matches("CUDEV_MACHINE", refused.stderr)
    end)

    it("last while a job that closed its descriptors lives, and end with kill -9", function()
      local code = 'require("support.native").close_inherited() print("up") io.stdout:flush() \z
          require("cudev.core").system.sleep(60)'
      local job <close> = start("run", { "-n", "2", "--", "lua5.4", "-e", code })
      helper.await(function() return job:output() == "up\n" end)
      assert.is_nil((cudev.acquire()))
      job:kill("KILL")
      assert.equal("0,1", indexes(cudev.acquire({ count = 2, wait = 10 })))
    end)

    it("give the job no child, and get a new keeper if theirs dies", function()
      local job <close> = hold({ "-n2" })
      assert.equal("", helper.read(("/proc/%d/task/%d/children"):format(job.pid, job.pid)) or "")
      local keeper = helper.await(function() return helper.keeper_of(job.pid) end)
      assert.is_nil(require("cudev.util.tables").set(require("cudev.util.processes").ancestry(keeper))[job.pid])
      require("support.native").kill(keeper, "KILL")
      helper.await(function() return (helper.keeper_of(job.pid) or keeper) ~= keeper end)
      assert.same({ 125 }, { run("run", { "true" }).status, job:poll() })
    end)

    it("leave no keeper, record or open pipe behind", function()
      local script = '"$@" run --machine "$0" -- sh -c "printf %s \\$CUDEV_LEASE; sleep 0.2" | cat'
      local lease =
        helper.run({ "sh", "-c", script, machine, helper.command }, { env = { CUDEV_LOCK_DIR = folder } }).stdout
      assert.matches("^%x+$", lease)
      helper.await(function() return not (helper.serving(lease, "shim") or helper.serving(lease, "keeper")) end)
      assert.equal("", files())
    end)

    it("nest: a job's own leases stay within its grant and exclude each other", function()
      use(4)
      local code = [[cudev.replay(arg[1]) local a, b = cudev.acquire(), cudev.acquire{ share = "1G" }
        print(a.gpus[1].index, b.gpus[1].index, (select(3, cudev.acquire())))]]
      local result = run("run", {
        "-n2",
        "--gpus",
        "1,3",
        "--",
        "env",
        "-u",
        "CUDA_VISIBLE_DEVICES",
        "lua5.4",
        "-l",
        "cudev",
        helper.write(code),
        machine,
      })
      assert.equal("1\t3\tNO_MATCH\n", result.stdout, result.stderr)
      local inner = { helper.command, "run", "--machine", machine }
      assert.same({ 0, 125 }, {
        run("run", { "--share", "8G", "--", inner, "--share", "8G", "true" }).status,
        run("run", { "--share", "8G", "--", inner, "--share", "9G", "true" }).status,
      })
    end)
  end)

  describe("that wait", function()
    it("say once for whom, and leave nothing behind after Ctrl-C", function()
      use(1)
      local held <close> = assert(cudev.acquire({ note = "mine" }))
      local waiter <close> = start("run", { "--wait", "forever", "true" })
      await_waiters(1)
      helper.await(function() return select(2, waiter:output()):find("%)\n$") end)
      waiter:kill("INT")
      assert.equal(130, waiter:wait().status)
      assert.matches("\ncudev: waiting for 1 GPU %(GPU 0: held by [^\n]*mine%)%)\n$", waiter.stderr)
      assert.matches("^lease[^\n]*" .. held.id .. "\n$", files())
    end)

    it("keep free GPUs from later requests, but only those that they could use", function()
      use(3)
      local held <close> = hold({ "--gpus", "0" })
      local waiter <close> = start("run", { "-n2", "--gpus", "0,1", "--wait", "30", "true" })
      await_waiters(1)
      do
        local rest <close> = cudev.acquire({ count = "all" })
        assert.equal("2", indexes(rest))
      end
      assert.matches("kept for .* ahead in the queue", select(2, cudev.acquire({ gpus = 1 })))
      held:kill("KILL")
      assert.equal(0, waiter:wait().status)
    end)

    it("keep nothing when more than leases is in their way, or once they fall silent", function()
      use(3, { [2] = { processes = { { pid = 1 } } } })
      local _ <close> = hold({ "--gpus", "0" })
      local _ <close> = start("run", { "-n3", "--wait", "30", "true" })
      await_waiters(1)
      assert(cudev.acquire()):release()
      local stopped <close> = start("run", { "-n2", "--wait", "30", "true" })
      await_waiters(2)
      stopped:kill("STOP")
      assert.is_nil((cudev.acquire()))
      helper.run({ "sh", "-c", 'touch -d "6 seconds ago" "$0"/replay/waiter*', folder })
      assert(cudev.acquire()):release()
    end)

    it("keep their user's quota from that user's later requests", function()
      use(4)
      local held <close> = hold({})
      local waiter <close> = start("run", { "-n2", "--max-held", "2", "--wait", "30", "true" })
      await_waiters(1)
      assert.matches("your earlier request .* goes first", select(2, cudev.acquire({ max_held = 2 })))
      held:kill("KILL")
      assert.equal(0, waiter:wait().status)
    end)

    it("keep nothing from a request with a higher limit or none, while their own max_held blocks them", function()
      use(8)
      local _ <close> = hold({})
      local _ <close> = start("run", { "--max-held", "1", "--wait", "30", "true" })
      await_waiters(1)
      assert.same({ 0, 0 }, { run("run", { "-n7", "true" }).status, run("run", { "--max-held", "4", "true" }).status })
    end)

    ---A program that holds GPU 0, and runs that code once two requests wait.
    local function holder_that(code)
      local script = [[local held <close> = assert(cudev.acquire({ gpus = 0 })) print("up") io.stdout:flush()
        repeat until #cudev.status().waiters == 2 ]] .. code
      local env = { CUDEV_LOCK_DIR = folder, CUDEV_MACHINE = machine }
      local holder = helper.start({ "lua5.4", "-l", "cudev", helper.write(script) }, { env = env })
      helper.await(function() return holder:output() == "up\n" end)
      return holder
    end

    for who, code in pairs({
      process = "assert(cudev.acquire()):release()",
      ["child of the process"] = [[assert(os.execute(
        "env -u CUDEV_MACHINE scripts/cudev run --machine $CUDEV_MACHINE true"))]],
    }) do
      it("keep nothing from the " .. who .. " whose lease they wait for, whoever waits behind them", function()
        use(2)
        local holder <close> = holder_that(code)
        local all <close> = start("run", { "-n2", "--wait", "30", "true" })
        await_waiters(1)
        local small <close> = start("run", { "--wait", "30", "true" })
        assert.same({ 0, 0, 0 }, { holder:wait().status, all:wait().status, small:wait().status }, holder.stderr)
      end)
    end

    it("keep their turn against a holder whose lease they can do without", function()
      use(3)
      local _ <close> = hold({ "--gpus", "1" })
      local holder <close> = holder_that("print(cudev.acquire())")
      local _ <close> = start("run", { "-n2", "--wait", "30", "true" })
      await_waiters(1)
      local _ <close> = start("run", { "-n2", "--wait", "30", "true" })
      assert.matches("ahead in the queue", holder:wait().stdout)
    end)

    it("keep nothing when a reservation outlasts their wait", function()
      use(2)
      run("reserve", { "--for", "1h" })
      local _ <close> = start("run", { "-n2", "--wait", "30m", "true" })
      await_waiters(1)
      assert.equal(0, run("run", { "true" }).status)
      local _ <close> = start("run", { "-n2", "--wait", "2h", "true" })
      await_waiters(2)
      assert.equal(125, run("run", { "true" }).status)
    end)

    it("enrol again in their old places when their records go", function()
      use(1)
      local held <close> = hold({})
      local log, waiters = helper.write(""), {}
      for i = 1, 4 do
        waiters[i] = start("run", { "--wait", "30", "--", "sh", "-c", 'echo $1 >>"$0"', log, i })
        await_waiters(i)
      end
      helper.run({ "sh", "-c", 'rm "$0"/replay/waiter*', folder })
      await_waiters(4)
      held:kill("KILL")
      for _, waiter in ipairs(waiters) do
        local _ <close> = waiter:wait()
      end
      assert.equal("1\n2\n3\n4\n", helper.read(log))
    end)

    it("go on when the one ahead in their line is stopped", function()
      use(1)
      local held <close> = hold({})
      local first <close> = start("run", { "--wait", "30", "true" })
      await_waiters(1)
      local second <close> = start("run", { "--wait", "30", "true" })
      await_waiters(2)
      first:kill("STOP")
      held:kill("KILL")
      helper.run({ "sh", "-c", 'touch -d "6 seconds ago" "$0"/replay/waiter*', folder })
      assert.equal(0, second:wait(10).status)
    end)

    it("keep no GPU on which a stranger runs, or that they are only watching", function()
      use(2, { [0] = { processes = { { pid = 1, name = "stranger" } } } })
      local _ <close> = assert(cudev.acquire({ gpus = 0, share = "1G" }))
      local _ <close> = start("run", { "--gpus", "0", "--wait", "30", "true" })
      local _ <close> = start("run", { "--gpus", "1", "--idle-for", "30", "true" })
      await_waiters(2)
      local both <close> = cudev.acquire({ count = 2, share = "1G" })
      assert.equal("0,1", indexes(both))
    end)

    it("fail at once for more than the lease around them has", function()
      use(1)
      local inner = { helper.command, "run", "--machine", machine, "--share", "9G", "--wait", "forever", "true" }
      assert.matches("would not help.*has 8 GiB, needs 9 GiB", run("run", { "--share", "8G", "--", inner }).stderr)
    end)

    it("ask the driver nothing while leases are in the way, and see an outsider leave", function()
      local driver, options = fake.driver(1), { CUDEV_LOCK_DIR = helper.path("ledger") }
      assert.equal(0, driver:cudev({ "reserve", "--for", "1m" }, options).status)
      local waiter <close> = helper.start({ helper.command, "run", "--wait", "30", "true" }, driver:options(options))
      local function touched()
        local name = helper.run({ "sh", "-c", 'ls "$0"/waiter*', options.CUDEV_LOCK_DIR }).stdout:match("[^\n]+")
        return name and select(4, require("cudev.core").system.inode_of(name))
      end
      local first = helper.await(touched)
      local calls = driver:log()
      helper.await(function() return touched() ~= first end) -- its heartbeat, after several looks
      assert.equal(calls, driver:log())
      driver:processes(0, "Compute", { 999999, GiB }):cudev({ "release" }, options)
      helper.await(function()
        local waiters = json.decode(driver:cudev({ "list", "--json" }, options).stdout).waiters
        return waiters[1] and not waiters[1].gpus[1] -- none would do
      end)
      assert.is_nil(waiter:poll())
      driver:processes(0, "Compute", {})
      assert.equal(0, waiter:wait().status)
    end)

    it("watch a GPU for idle_for before taking it", function()
      use(2, { [0] = { processes = { { pid = 1 } } } })
      local started = helper.now()
      assert.equal("1", indexes(cudev.pick({ idle_for = 0.3 })))
      assert.is_true(helper.now() - started >= 0.3)
      assert.equal("NO_MATCH", select(3, cudev.pick({ idle_for = "1h", gpus = 0 })))
    end)
  end)

  describe("by the clock", function()
    before_each(function() use(2) end)

    it("outlast cudev reserve until released, by id or as the only one", function()
      local id = run("reserve", { "--for", "1h", "--format", "env" }).stdout:match("CUDEV_LEASE=(%x+)")
      assert.equal("1\n", run("reserve", { "--for", "1h", "--format", "index" }).stdout)
      assert.equal(1, run("pick", {}).status)
      assert.matches("2 reservations", run("release", {}).stderr)
      assert.same(
        { 0, 2, 0, 1 },
        { run("release", id).status, run("release", id).status, run("release", {}).status, run("release", {}).status }
      )
      assert.equal("", files())
    end)

    it("end when their time is up", function()
      run("reserve", { "--for", "0.3s", "-n2" })
      assert(cudev.acquire({ count = 2, wait = 10 })):release()
      assert.equal("", files())
    end)

    it("spread plain picks by claims, which exclude nobody", function()
      local function pick(...) return run("pick", { "--format", "index", ... }).stdout end
      assert.same({ "0\n", "0\n", "1\n", "0\n" }, { pick("--dry-run"), pick(), pick(), pick() })
      assert.same({ 2, 1 }, { cudev.pick({ gpus = 0 }).gpus[1].claims, cudev.pick().gpus[1].claims })
      assert(cudev.acquire({ count = 2 })):release()
    end)
  end)

  describe("in a ledger", function()
    local function plant(name, contents)
      assert(cudev.acquire()):release()
      return helper.write_to(folder .. "/replay/" .. name, contents)
    end

    before_each(function() use(3) end)

    it("that is open to all, whatever the umask", function()
      helper.run(
        { "sh", "-c", 'umask 077; "$@"', "sh", helper.command, "reserve", "--for", "1m", "--machine", machine },
        { env = { CUDEV_LOCK_DIR = folder } }
      )
      assert.equal(
        "1777\n1777\n644\n",
        helper.run({ "sh", "-c", 'stat -c %a "$0" "$0"/replay "$0"/replay/*', folder }).stdout
      )
    end)

    it("read a record of format 1 whole", function()
      plant("frozen", helper.read("spec/frozen/record-1.txt"))
      local lease = listed().leases[1]
      lease.user = nil
      assert.same({
        id = "3f2a9c81d004",
        gpus = { machines.uuid(0), machines.uuid(1) },
        command = "python train.py",
        note = "this file must never change",
        within = "00000000dead",
        memory = 0,
        share = 10 * GiB,
        count = 2,
        pid = 4242,
        since = 1700000000,
        ["until"] = 32503680000,
      }, lease)
    end)

    it("skip garbage, a FIFO, a link, a folder and a huge file", function()
      local record = helper.read("spec/frozen/record-1.txt")
      plant("garbage", "\0\1\2")
      plant("cut", record:sub(1, 90))
      plant("huge", record .. ("x=y\n"):rep(20000))
      helper.run({
        "sh",
        "-c",
        'cd "$0"/replay && mkfifo fifo && mkdir folder && ln -s "$1" link',
        folder,
        helper.write(record),
      })
      assert.equal("0,1,2", indexes(cudev.acquire({ count = 3 })))
    end)

    it("respect a record of a newer format for the GPUs that it names", function()
      local path = plant("newer", "cudev-ledger=7\nshare={}\nwho knows\ngpus=" .. machines.uuid(1) .. "\n")
      local _ <close> = helper.start({ "flock", path, "sleep", "30" })
      helper.await(function() return indexes(cudev.pick({ count = "all" })) == "0,2" end)
      assert.matches("a newer cudev", select(2, cudev.acquire({ gpus = 1, share = "1G" })))
    end)

    it("keep control characters from the terminal", function()
      plant(
        "raw",
        (helper.read("spec/frozen/record-1.txt"):gsub("this file", "\27[2J\194\155\r"):gsub("share=%d+\n", ""))
      )
      local _ <close> = assert(cudev.acquire({ note = "a\27]0;x\7\nkind=claim" }))
      local shown = run("list", {}).stdout .. run("pick", {}).stderr
      assert.matches("a%?%]0;x%?%?kind=claim", shown)
      assert.is_nil(shown:find("[\7\r\27\155]"))
    end)

    it("that cannot be written let a pick go on, and say why a lease cannot", function()
      folder = helper.write("a file") .. "/below"
      assert.equal(0, run("pick", {}).status)
      local result =
        helper.lua("print(cudev.acquire())", { env = { CUDEV_MACHINE = machine, CUDEV_LOCK_DIR = folder } })
      assert.matches("ledger .*Not a directory\tIO", result.stdout)
    end)

    it("that cannot be read is not taken for empty in silence", function()
      folder = helper.write("a file")
      for _, command in ipairs({ "pick", "list" }) do
        local result = run(command, {})
        assert.equal(0, result.status)
        assert.equal(1, select(2, result.stderr:gsub("warning: cannot read the ledger [^\n]*Not a directory", "")))
      end
    end)

    local private = { "unshare", "--mount", "sh", "-c" }
    local with_mounts =
      helper.needing("root", helper.run({ private, 'mount -t tmpfs none "$0"', helper.folder() }).status == 0)
    for cause, spoil in pairs({
      ["No space left"] = 'cat /dev/zero >"$0"/fill 2>/dev/null',
      ["Read%-only"] = 'mount -o remount,ro "$0"',
    }) do
      with_mounts("lose nothing and say: " .. cause, function()
        local script = ([[mount -t tmpfs -o size=64k none "$0"; export CUDEV_LOCK_DIR=$0
          "$@" reserve --for 1m >/dev/null
          %s; "$@" reserve --for 1m; echo $?; "$@" pick --format index; ls -A "$0"/replay | wc -l]]):format(
          spoil
        )
        local result = helper.run(
          { private, script, helper.folder(), helper.command },
          { env = { CUDEV_MACHINE = machine } }
        )
        assert.equal("2\n1\n1\n", result.stdout)
        assert.matches(cause, result.stderr)
      end)
    end
  end)
end)

describe("the draft of a process that was killed as it published", function()
  it("is removed by a later reader, and no other hidden file is", function()
    local place = helper.folder()
    local draft, other = helper.write_to(place .. "/.53d4f9e1f04d", ""), helper.write_to(place .. "/.cap.0", "")
    local ledger = require("cudev.lease.ledger")
    local _ <close> = ledger.use({ place })
    helper.await(function() return ledger.read() and not helper.read(draft) end)
    assert.equal("", helper.read(other))
  end)
end)
