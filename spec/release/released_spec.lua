-- What was written for the released cudev, and by it, against this cudev.

local Desk = require("spec.support.desk")
local compute = require("spec.support.compute")
local examples = require("spec.release.examples")
local helper = require("spec.support.helper")
local json = require("dkjson")
local released = require("spec.support.released")
local tables = require("cudev.util.tables")

describe("of the released cudev", function()
  local it = helper.needing("git-history", released.is_available, helper.needing("plain-build", not helper.sanitized))

  local function old(d, args)
    local env = tables.merge(d.env, { CUDEV_BUILD = false })
    local result = helper.run({ "lua5.4", released.build() .. "/scripts/cudev", args }, { env = env })
    assert(result.status == 0, result.stderr)
    return result.stdout
  end

  it("every example of the manual runs unchanged", function()
    local pages = helper.run({ "env", "-C", released.build(), "sh", "-c", "ls README.md docs/*.md" }).stdout
    local count = 0
    for page in pages:gsub("docs/tutorial.md", ""):gmatch("%S+") do
      for _, example in ipairs(examples.of(page, helper.read(released.build() .. "/" .. page))) do
        local ok, problem = pcall(examples.check, example)
        assert(ok, example.place .. ": " .. json.encode(problem))
        count = count + 1
      end
    end
    assert.is_true(count > 15)
  end)

  it("examples/cg.lua names the changelog's step, and runs with it", function()
    local source = helper.read(released.build() .. "/examples/cg.lua")
    local matrix = helper.write("%%MatrixMarket matrix coordinate real symmetric\n2 2 3\n1 1 4\n2 1 1\n2 2 3\n")
    local function run(code) return compute.run_example(helper.backends.replay, helper.write(code), matrix) end
    finally(compute.finish)
    assert.matches("e:live()", run(source).stderr, 1, true)
    local upgraded = run((source:gsub("z = r %* inverse", "z = (r * inverse):live()")))
    assert.matches("\n2 iterations", upgraded.stdout, upgraded.stderr)
  end)

  it("the scripts run unchanged", function()
    local env = { CUDEV_MACHINE = "dgx-a100", NEAR = "0000:07:00.0" }
    for _, name in ipairs({ "coolest", "nearest", "off_display", "quickest_reply" }) do
      local result = helper.cudev(
        { "pick", "--policy", ("%s/scripts/%s.lua"):format(released.build(), name) },
        { env = env }
      )
      assert.matches("^GPU%-", result.stdout, result.stderr)
    end
    local picker = helper.folder() .. "/scripts"
    helper.run({ "mkdir", picker })
    helper.run({ "cp", released.build() .. "/scripts/pick_gpu.lua", picker })
    helper.run({ "ln", "-s", helper.root .. "/scripts/cudev", picker })
    assert.matches("^GPU%-", helper.run({ "lua5.4", picker .. "/pick_gpu.lua" }, { env = env }).stdout)
  end)

  it("machine files and ledger records open whole", function()
    local d <close> = Desk.new(2)
    for _, name in ipairs({ "dgx-a100", "dgx1-v100", "mig-a100", "pcie-8", "workstation" }) do
      local file = old(d, { "snapshot", "--machine", name })
      assert.same(json.decode(file), d:json({ "snapshot", "--machine", d:write("old.json", file) }))
    end
    old(d, { "reserve", d.flags, "--for", "1h", "--share", "3G", "--note", "kept" })
    local before = json.decode(old(d, { "list", "--json", d.flags })).leases[1]
    assert.same(before, d:json({ "list", "--json" }).leases[1])
    assert.equal(0, d:cudev({ "release", d.flags, before.id }).status)
  end)

  it("a job that it is running at the upgrade ends as it would have, and its queue goes on", function()
    local d <close> = Desk.new(1)
    local function submit(...) return old(d, { "submit", d.flags, ... }) end
    submit("--retries", 1, "--", "sh", "-c", Desk.gate(d.folder .. "/go") .. "echo ran; exit 3")
    submit("--for", "1h", "--", "echo", "second")
    submit("--after", 2, "--", "echo", "third")
    helper.await(function() return json.decode(old(d, { "list", "--json", d.flags })).waiters[1] end)
    assert.equal("running queued queued", d:states())
    assert.same({ 3600, "after job 2" }, { d:await(2, "held by").request["for"], d:job(3).reason })
    d:write("go")
    assert.equal(1, d:cudev({ "jobs", "--wait", "1-3" }).status)
    assert.same({ "failed done done", 3, 2 }, { d:states(), d:job(1).exit, d:job(1).tries })
    assert.equal("ran\ncudev: try 2 starts here\nran\n", d:cudev({ "logs", 1 }).stdout)
    d:await_quiet()
  end)
end)
