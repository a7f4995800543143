local Desk = require("spec.support.desk")
local busy = require("spec.watch.busy")
local fake = require("spec.support.fake")
local helper = require("spec.support.helper")
local json = require("dkjson")
local tables = require("cudev.util.tables")

local GiB = 1 << 30

---Starts a run whose job NVML could list, and gives its process id.
local function start_job(d, flags)
  helper.run({ "sh", "-c", 'mkdir -p "$0"/dev/nvidia && cp -n /bin/sh "$0"/dev/nvidia/job', d.folder })
  local run = d:start({ "run", flags, "--", "dev/nvidia/job", "-c", "echo $$; " .. Desk.gate("go") })
  return helper.await(function() return tonumber((run:output())) end)
end

describe("the status", function()
  it("says which lease each process is under, what each lease holds, and why each waiter waits", function()
    local driver = fake.driver(2)
    local d <close> = Desk.new(driver)
    local stranger <close> = fake.process("stranger")
    local small = start_job(d, { "--share", "2G", "--gpus", "0" })
    local inner = start_job(d, { "--share", "8G", "--gpus", "0", "--for", "1h", "--", "cudev", "run", "--cap", "4G" })
    driver:processes(0, "Compute", { small, 3 * GiB, inner, GiB, stranger.pid, 5 * GiB })
    for count, flags in ipairs({
      { "--gpus", "0", "--share", "78G" },
      { "-n", "2", "--max-held", "2", "--share", "70G" },
    }) do
      d:start({ "run", flags, "--wait", "60", "true" })
      helper.await(function() return #d:json({ "list", "--json" }).waiters == count end)
    end

    local status = d:json({ "list", "--json" })
    local leases, processes = status.leases, status.gpus[1].processes
    assert.same({ leases[1].id, leases[3].id }, tables.pluck(processes, "lease"))
    assert.same({ 3 * GiB, GiB, GiB }, tables.pluck(leases, "memory"))
    assert.same({ 3600, true, leases[2].id }, { leases[2].deadline - leases[2].since, leases[3].cap, leases[3].within })
    assert.matches("busy with no lease", status.waiters[1].reason)
    assert.equal("at its max_held of 2", status.waiters[2].reason)

    local shown = d:cudev({ "list" }).stdout
    assert.matches(leases[1].id .. " lease: [^\n]*over its share[,)]", shown)
    assert.matches("stranger[^\n]*%(no lease%).*\n +at its max_held of 2\n", shown)
    local code = 'print(require("cudev.machine").encode(cudev.status()))'
    local own = json.decode(helper.lua(code, { env = d.env }).stdout)
    assert.same({ status.gpus, status.waiters }, { own.gpus, own.waiters })
  end)

  it("names those who hold what a waiter waits for", function()
    local d <close> = Desk.new(2)
    d:cudev({ "reserve", "--for", "1m" })
    local _ <close> = d:start({ "run", "-n", "2", "--wait", "1h", "true" })
    local waiter = helper.await(function() return d:json({ "list", "--json" }).waiters[1] end)
    assert.equal("1 free, and the rest held by " .. waiter.user, waiter.reason)
  end)

  it("leaves a lease's memory out where its processes cannot be told from another's", function()
    local driver = fake.driver(1)
    local d <close> = Desk.new(driver)
    start_job(d, { "--share", "1G" })
    driver:processes(0, "Compute", { 4194303, 5 * GiB })
    assert.equal(5 * GiB, d:json({ "list", "--json" }).leases[1].memory)
    start_job(d, { "--share", "1G" })
    assert.same({}, tables.pluck(d:json({ "list", "--json" }).leases, "memory"))
    assert.is_nil(d:cudev({ "list" }).stdout:find("no lease", 1, true))
  end)

  it("of another machine is shown from its JSON, which choosing ignores and says so", function()
    local recorded = busy("node2", os.time())
    local options = { stdin = json.encode(recorded) }
    local again = json.decode(helper.cudev({ "list", "--json", "--machine", "-" }, options).stdout)
    assert.same({ recorded.leases, recorded.waiters }, { again.leases, again.waiters })
    assert.matches("notebook %(idle 3h%).*held by u1", helper.cudev({ "list", "--machine", "-" }, options).stdout)
    local pick = helper.cudev({ "pick", "--machine", "-", "--gpus", "5" }, options)
    assert.same({ "GPU-node2-5\n", "ignores the leases" }, { pick.stdout, pick.stderr:match("ignores the leases") })
    assert.is_nil(json.decode(helper.cudev({ "snapshot", "--machine", "-" }, options).stdout).leases)
  end)

  it("of a file whose leases make no sense is its GPUs, with a warning", function()
    local recorded = tables.merge(busy("node2", os.time()), { leases = { { id = 7 } } })
    local result = helper.cudev({ "list", "--machine", helper.write(json.encode(recorded), "m.json") })
    assert.same(
      { 0, "leases[1].id must be text" },
      { result.status, result.stderr:match("leases%[1%].id must be text") }
    )
  end)
end)

describe("help", function()
  it("gives every attribute's meaning, by either of its names", function()
    local help = require("cudev.cli.repl.help").text
    for _, name in ipairs(require("cudev.core").attribute_names()) do
      assert.matches('^dev:attr%("' .. name .. '"%)\n +%u.*%.', help(name))
    end
    assert.matches("clock rate, in kilohertz", help("clock_rate"))
    assert.equal(help("clock_rate"), help("cudaDevAttrClockRate"))
    assert.matches("greatest width of a 2D layered surface, in elements", help("max_surface_2d_layered_width"))
  end)
end)
