-- The site's rules, and extending a reservation.

local Desk = require("spec.support.desk")
local helper = require("spec.support.helper")
local tables = require("cudev.util.tables")

local USER = require("cudev.core").system.user_name(require("cudev.core").system.uid())

local function site(rules)
  local d = Desk.new(4)
  d:write("rules.lua", rules)
  return d
end

---The lease that a run with those flags has.
local function lease_of(d, flags)
  local status = d:json({ "run", flags, "--", "cudev", "list", "--json", d.flags })
  return status.leases[1]
end

local function acquire(d, options)
  local code = ("local lease, message, code = cudev.acquire(%s) print(code, message)"):format(options)
  return helper.lua(code, { env = tables.merge(d.env, { CUDEV_MACHINE = d.machine }) }).stdout
end

describe("the site's rules", function()
  it("make every share a cap where one can reach, and leave it a promise elsewhere", function()
    local d <close> = site("return { enforce = true }")
    assert.is_true(lease_of(d, { "--share", "2G" }).cap)
    assert.matches("site's rules make every share a cap", d:cudev({ "run", "--share", "1M", "true" }).stderr)
    assert.equal(
      "none\n",
      d:cudev({ "run", "--share", "2G", "--", "sh", "-c", "echo ${CUDEV_CAP-none}", "{docker-gpus}" }).stdout
    )
    d:await_quiet()
    assert.equal(0, d:cudev({ "reserve", "--for", "1h", "--share", "1M" }).status)
    assert.is_nil(d:json({ "list", "--json" }).leases[1].cap)
    assert.equal("nil\tnil\n", acquire(d, '{ share = "1M" }'))
  end)

  it("give the default and the longest time, extensions included", function()
    local d <close> = site(("return { max_time = function(user) return user == %q and '2h' end }"):format(USER))
    local lease = lease_of(d, {})
    assert.equal(7200, lease.deadline - lease.since)
    for _, args in ipairs({
      { "run", "--for", "121m", "true" },
      { "submit", "--for", "121m", "true" },
      { "reserve", "--for", "121m" },
    }) do
      assert.matches("site's rules %(.*rules.lua%): 121m is longer than their max_time of 2h", d:cudev(args).stderr)
    end
    d:await_quiet()
    local id = d:json({ "reserve", "--format", "json" }).id
    assert.equal(1, d:cudev({ "reserve", "--extend", id, "--for", "2h" }).status)
    assert.equal(0, d:cudev({ "reserve", "--extend", id, "--for", "1h" }).status)
    assert.equal(0, d:cudev({ "reserve", "--extend", id, "--for", "119m" }).status)
  end)

  it("limit the GPUs that a user holds, whatever the options, and are ignored by pick", function()
    local d <close> = site("return { max_held = function() return 2 end }")
    assert.matches(
      "more than the max_held of 2 in the site's rules",
      d:cudev({ "run", "-n3", "--max-held", "8", "true" }).stderr
    )
    assert.equal(2, #lease_of(d, { "-n", "all" }).gpus)
    assert.matches("^NO_MATCH", acquire(d, "{ count = 3 }"))
    d:write("rules.lua", "return { max_held = 0 }")
    assert.equal(125, d:cudev({ "run", "--wait", "forever", "true" }).status)
    d:write("rules.lua", "error('broken')")
    assert.equal(0, d:cudev({ "pick", "-n3" }).status)
  end)

  it("admit a request or say why not, and cannot be changed by it", function()
    local d <close> = site([[return { admit = function(request, user)
      request.count = 4
      return request.note ~= nil and not (request.command or ""):find("sh %-c false$"),
        user .. ": say what it is for with --note"
    end }]])
    local refused = d:cudev({ "reserve", "--for", "1h" })
    assert.equal(1, refused.status)
    assert.matches("refused by the site's rules %(.*%): " .. USER .. ": say what it is for", refused.stderr)
    assert.matches("^NO_MATCH\trefused", acquire(d, "{}"))
    assert.equal(1, d:cudev({ "submit", "--note", "n", "--file", "-" }, { stdin = "true\nfalse\n" }).status)
    assert.equal(1, #lease_of(d, { "--note", "n" }).gpus)
  end)

  it("are those of the time at which a submitted job starts, which waits while they are broken or refuse it", function()
    local d <close> = site("return {}")
    d:shell(Desk.gate("go"), { "-n", "all" })
    d:await(d:shell("true", { "--note", "late" }), "held by")
    d:shell('cudev list --json --machine "$MACHINE" >status')
    d:write("rules.lua", "return { max_time = ")
    d:write("go")
    assert.equal("queued", d:await(2, "rules.lua:1").state)
    d:write(
      "rules.lua",
      "return { max_time = '1h', admit = function(request) return not request.note, 'no notes' end }"
    )
    d:await(3, "done")
    assert.equal("queued", d:await(2, "no notes").state)
    assert.matches('"deadline"', d:read("status"))
    d:write("rules.lua", "return {}")
    d:await(2, "done")
  end)

  it("refuse every request, with file and line, if one throws or gives nonsense; check only warns", function()
    for _, rules in ipairs({
      "return {\n admit = function() error('boom') end }",
      "return {\n admit = function() error({}) end }",
      "return {\n admit = function() end }",
      "return {\n admit = function() return 'yes' end }",
      "return {\n max_held = function() return 'many' end }",
      "return {\n max_held = function() return -1 end }",
      "return {\n max_time = function() return {} end }",
      "return {\n priority = function() return 'high' end }",
      "return {\n priority = function() return 0 / 0 end }",
      "return {\n max_time = 'a week' }",
      "return {\n enforce = 'yes' }",
      "return {\n max_hold = 1 }",
      "return {\n enforce = = }",
    }) do
      local d <close> = site(rules)
      local run, check = d:cudev({ "run", "true" }), d:cudev({ "check", d.flags })
      assert.same({ 125, 0 }, { run.status, check.status }, rules)
      assert.matches("rules.lua:2", run.stderr)
      assert.matches("warning: .*rules.lua:2", check.stderr)
    end
    local d <close> = site("return { admit = function() return false end }")
    assert.is_nil(d:cudev({ "check", d.flags }).stderr:find("warning"))
    d:write("config.lua", "return { count = 0 }")
    assert.matches("warning: .*config.lua:1", d:cudev({ "check", d.flags }).stderr)
  end)
end)

describe("reserve --extend", function()
  it("is shown to the site's admit rule as a reservation of the whole length", function()
    local d <close> = site([[return { admit = function(r)
      return r.is_reservation and r.note == "n" and r.share.bytes == 1 << 30 and r["for"] <= 3600, "an hour at most"
    end }]])
    local id = d:json({ "reserve", "--for", "1m", "--share", "1G", "--note", "n", "--format", "json" }).id
    assert.matches("an hour at most", d:cudev({ "reserve", "--extend", id, "--for", "2h" }).stderr)
    assert.equal(0, d:cudev({ "reserve", "--extend", id, "--for", "50m" }).status)
  end)

  it("gives a reservation a new end, and keeps all else", function()
    local d <close> = Desk.new(2)
    local id = d:json({ "reserve", "--for", "1m", "--share", "1G", "--note", "n", "--format", "json" }).id
    local before = d:json({ "list", "--json" }).leases[1]
    assert.matches("reserved until", d:cudev({ "reserve", "--extend", id, "--for", "3h" }).stderr)
    local after = d:json({ "list", "--json" }).leases
    assert.is_true(math.abs(after[1]["until"] - os.time() - 3 * 3600) < 60)
    assert.same({ tables.merge(before, { ["until"] = after[1]["until"] }) }, after)
    assert.matches(
      "takes no %-%-min%-free",
      d:cudev({ "reserve", "--extend", id, "--for", "1h", "--min-free", "1G" }).stderr
    )
    assert.matches("missing option '%-%-for'", d:cudev({ "reserve", "--extend", id }).stderr)
    d:cudev({ "release", d.flags, id })
    assert.matches("no reservation " .. id, d:cudev({ "reserve", "--extend", id, "--for", "1h" }).stderr)
  end)
end)
