-- cudev.lease.cap: making an account, a job's variables, and correcting the counts from NVML.

local cap = require("cudev.lease.cap")
local capped = require("spec.cap.capped")
local helper = require("spec.support.helper")
local tables = require("cudev.util.tables")

local function assert_fails(code, pattern, ...)
  local ok, problem = pcall(...)
  assert.is_false(ok)
  assert.equal(code, problem.code)
  assert.matches(pattern, problem.message)
end

describe("an account", function()
  it("is its owner's alone, and starts empty", function()
    local path = capped.account(1024, capped.uuids)
    assert.equal("600\n", helper.run({ "stat", "-c", "%a", path }).stdout)
    local account <close> = cap.open(path)
    assert.same({ [capped.uuids[1]] = 0, [capped.uuids[2]] = 0, [capped.uuids[3]] = 0 }, account:counted())
  end)

  it("is too young for systemd-tmpfiles, however it is used, and can be made so again", function()
    local path = capped.account(1024)
    local function days_ahead()
      local accessed = tonumber(helper.run({ "stat", "-c", "%X", path }).stdout)
      return (accessed - os.time()) // 86400
    end
    capped.check(path, "retain 0, take plain 100")
    assert.is_true(days_ahead() >= 365)
    local account <close> = cap.open(path)
    helper.run({ "touch", "-d", "2 months ago", path })
    account:keep()
    assert.is_true(days_ahead() >= 365)
  end)

  it("is not made over another file, or in no folder", function()
    local path = helper.write("precious")
    assert_fails("IO", "File exists", cap.create, path, capped.uuids, 1 << 30)
    assert.equal("precious", helper.read(path))
    assert_fails("IO", "No such file", cap.create, helper.path() .. "/account", capped.uuids, 1 << 30)
  end)

  it("is not opened if it is missing, cut short or something else", function()
    assert_fails("IO", "No such file", cap.open, helper.path())
    for _, contents in ipairs({ "", helper.read(capped.account(1024)):sub(1, -2), ("x"):rep(4096) }) do
      assert_fails("IO", "not an account", cap.open, helper.write(contents))
    end
  end)
end)

describe("a job's variables", function()
  local OWN = {
    LD_AUDIT = "/opt/trace.so",
    LD_PRELOAD = "libjemalloc.so.2",
    GLIBC_TUNABLES = "glibc.rtld.optional_static_tls=8192:glibc.malloc.check=1",
  }

  it("keep its own, with its tunables last", function()
    local path = capped.account(1024)
    local variables = cap.variables(path, OWN)
    assert.same({ "CUDEV_CAP", "GLIBC_TUNABLES", "LD_AUDIT" }, tables.keys(variables))
    assert.matches("^/opt/trace.so:/.*/cudev/cap.so$", variables.LD_AUDIT)
    assert.equal(":" .. OWN.GLIBC_TUNABLES, variables.GLIBC_TUNABLES:match(":.*"))
    local _ <close> = helper.with_env({ LD_AUDIT = OWN.LD_AUDIT, GLIBC_TUNABLES = OWN.GLIBC_TUNABLES })
    assert.same(variables, cap.variables(path))
  end)

  it("name one library however the caps nest, and each account once", function()
    local outer, inner = capped.account(1024), capped.account(1024)
    local first = cap.variables(outer, {})
    local second = cap.variables(inner, tables.merge(first, { LD_AUDIT = "/other/lib/cudev/cap.so" }))
    assert.same(tables.merge(first, { CUDEV_CAP = outer .. ":" .. inner }), second)
    assert.same(second, cap.variables(inner, second))
  end)

  it("can be taken out again, leaving what was there before", function()
    for _, before in ipairs({ {}, OWN, { PATH = "/bin" } }) do
      local once = tables.merge(before, cap.variables(capped.account(1024), before))
      local twice = tables.merge(once, cap.variables(capped.account(1024), once))
      assert.same({ before, before, before }, { cap.without(before), cap.without(once), cap.without(twice) })
      assert.is_string(once.CUDEV_CAP)
    end
  end)

  it("leave out the caps whose leases have ended", function()
    local outer, ended, new = capped.account(1024), capped.account(512), capped.account(2048)
    local shell, nested = cap.variables(ended, OWN), cap.variables(ended, cap.variables(outer, {}))
    assert.same(nested, cap.without_ended(nested))
    os.remove(ended)
    assert.same(cap.variables(new, OWN), cap.variables(new, shell))
    assert.same(
      { cap.without(shell), cap.variables(outer, {}) },
      { cap.without_ended(shell), cap.without_ended(nested) }
    )
    capped.check(nil, "retain 0, total = 2048", { env = cap.variables(new, { CUDEV_CAP = ended }) })
  end)

  it("cannot name an account with a colon in its path", function()
    local path = helper.path("a:b")
    cap.create(path, capped.uuids, 1 << 30)
    assert_fails("UNSUPPORTED", "cannot hold a path", cap.variables, path)
  end)
end)

describe("an obstacle to a cap", function()
  local function obstacle_in(folder, objects)
    helper.run({ "mkdir", "-p", folder .. "/cudev" })
    for _, object in ipairs(objects) do
      helper.run({ "cp", helper.build .. "/cudev/" .. object, folder .. "/cudev" })
    end
    local code = 'package.cpath = %q io.write(require("cudev.lease.cap").obstacle() or "none")'
    return helper.lua(code:format(folder .. "/?.so")).stdout
  end

  it("is a missing library, or one whose path LD_AUDIT cannot hold", function()
    local all = { "core.so", "cap.so", "cap_account.so" }
    assert.equal("none", obstacle_in(helper.path("with a space"), all))
    assert.matches("not installed", obstacle_in(helper.path(), { "core.so", "cap_account.so" }))
    assert.matches("not installed", obstacle_in(helper.path(), { "core.so", "cap.so" }))
    for _, name in ipairs({ "a:b", "a$b", ("x"):rep(240) }) do
      assert.matches("LD_AUDIT cannot hold", obstacle_in(helper.path(name), all))
    end
  end)

  it("is an outer cap whose account is unreadable, but not one whose lease has ended", function()
    local path = capped.account(1024)
    local _ <close> = helper.with_env({ CUDEV_CAP = path })
    assert.is_nil(cap.obstacle())
    helper.write_to(path, "junk")
    assert.matches("outer cap.*not an account", cap.obstacle())
    os.remove(path)
    assert.is_nil(cap.obstacle())
  end)

  helper.needing("root", helper.is_root)("is a program that runs as another user", function()
    local folder = helper.folder()
    helper.run({ "install", "-o", "65534", "-m", "4755", "/bin/true", folder .. "/other" })
    helper.run({ "install", "-m", "4755", "/bin/true", folder .. "/own" })
    local _ <close> = helper.with_env({ PATH = "/nowhere:" .. folder })
    assert.matches("setuid", cap.obstacle("other"))
    assert.matches("setuid", cap.obstacle(folder .. "/other"))
    assert.same({}, { cap.obstacle("own"), cap.obstacle("missing"), cap.obstacle("/bin/true") })
  end)
end)

describe("a correction from NVML", function()
  local path, account, child, gates

  ---Starts a client, which stops at each "|" until `advance`.
  local function start(script)
    gates = {}
    local steps = (script .. " | stay"):gsub(" |", function(_)
      table.insert(gates, helper.path("gate"))
      return (", size 0, await %s,"):format(gates[#gates])
    end)
    child = capped.start(path, steps)
    gates.passed = 0
  end

  local function await_gate()
    helper.await(function() return select(2, child:output():gsub("4096\n", "")) > gates.passed end)
  end

  local function advance()
    gates.passed = gates.passed + 1
    helper.write_to(gates[gates.passed], "")
    await_gate()
  end

  local function machine(mib, fields)
    local process = tables.merge({ pid = child.pid, name = "client", memory = mib * capped.MIB }, fields or {})
    return { { uuid = capped.uuids[1], processes = { process } } }
  end

  ---NVML says `mib`, while `meanwhile` happens. Gives what is then counted.
  local function sample(mib, meanwhile)
    await_gate()
    account:correct(function()
      if meanwhile then
        meanwhile()
      end
      return machine(mib)
    end)
    return capped.counted(path)
  end

  before_each(function()
    path = capped.account(4096)
    account = cap.open(path)
  end)

  after_each(function()
    account:close()
    child:__close()
  end)

  it("moves the count up or down to NVML's, and the job's room with it", function()
    start("retain 0, take plain 1000 | fill plain 2")
    assert.same({ 1100, 1500 }, { sample(1100), sample(1500) })
    advance()
    assert.equal(4096 - 1500, capped.answers(child, 5)[5])
  end)

  for _, seen in ipairs({ 300, 2300 }) do
    it(("is unharmed by an allocation or a free during a sample that says %d"):format(seen), function()
      start("retain 0 | take plain 2000 | give | take plain 2000, give | take async 1984, give, sync")
      assert.equal(300, sample(300))
      assert.equal(2300, sample(seen, advance))
      assert.equal(300, sample(seen, advance))
      assert.equal(300, sample(seen, advance))
      assert.equal(300, sample(math.min(seen, 2284), advance))
    end)
  end

  it("still corrects a process that is never at rest", function()
    start("retain 0 | take plain 2, give | take plain 2, give")
    assert.same({ 798, 202 }, { sample(800, advance), sample(200, advance) })
  end)

  it("gives no credit for managed memory that is not on the GPU yet", function()
    start("retain 0, take managed 2000")
    assert.equal(2256, sample(256))
  end)

  it("follows a process with a pool down to its estimate, and no further", function()
    start("retain 0, take async 2048")
    assert.same({ 2600, 2400, 2304 }, { sample(2600), sample(2400), sample(256) })
  end)

  it("ends with the context, even during a sample", function()
    start("retain 0 | release v2, retain 0")
    assert.same({ 900, 256 }, { sample(900), sample(1000, advance) })
  end)

  it("does not pass to the process that takes over an entry", function()
    start("retain 0")
    local snapshot = machine(2000)
    assert.equal(900, sample(900))
    account:correct(function()
      child:__close()
      start("retain 0")
      await_gate()
      return snapshot
    end)
    assert.equal(256, capped.counted(path))
  end)

  it("leaves the estimate where NVML does not list the process, or lists another with its pid", function()
    start("retain 0")
    await_gate()
    local nameless = machine(900)
    nameless[1].processes[1].name = nil
    for _, snapshot in ipairs({ machine(900, { pid = 1 }), machine(0), nameless, { {} }, {} }) do
      account:correct(function() return snapshot end)
      assert.equal(256, capped.counted(path))
    end
  end)
end)
