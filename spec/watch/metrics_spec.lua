local busy = require("spec.watch.busy")
local fake = require("spec.support.fake")
local helper = require("spec.support.helper")
local json = require("dkjson")
local machines = require("spec.support.machines")
local tables = require("cudev.util.tables")

local GiB = 1 << 30
local has_prometheus = helper.has_program("promtool") and helper.has_program("prometheus-node-exporter")
local with_prometheus = helper.needing("prometheus", has_prometheus)

local function metrics(machine, flags)
  local result = helper.cudev({ "metrics", "--machine", "-", flags or {} }, { stdin = json.encode(machine) })
  assert(result.status == 0, result.stderr)
  return result.stdout
end

local function values(output, name)
  local found = {}
  for value in output:gmatch("\ncudev_" .. name .. "{[^\n]*} (%S+)") do
    table.insert(found, tonumber(value))
  end
  return found
end

describe("cudev metrics", function()
  it("gives each user's use", function()
    local output = metrics(busy("a", os.time()))
    assert.same({ 4, 1, 2, 0 }, values(output, "user_leased_gpus"))
    assert.same({ 284 * GiB, 22 * GiB, 43 * GiB, 38 * GiB }, values(output, "user_memory_used_bytes"))
    assert.same({ 320 * GiB, 26 * GiB, 100 * GiB, 0 }, values(output, "user_memory_promised_bytes"))
    assert.same({ 0, 0, 0, 38 * GiB }, values(output, "user_unleased_memory_bytes"))
    assert.same({ 0, 1, 0, 0 }, values(output, "user_waiters"))
    assert.is_nil(output:find("python") or output:find("41297"))
  end)

  it("counts a lease inside another once, and a MIG slice with its GPU", function()
    local machine = busy("a", os.time())
    table.insert(machine.leases, tables.merge(machine.leases[2], { id = "inner", within = machine.leases[2].id }))
    assert.equal(26 * GiB, values(metrics(machine), "user_memory_promised_bytes")[2])
    local output = helper.cudev({ "metrics", "--machine", "mig-a100" }).stdout
    assert.same({ 2, true }, { #values(output, "gpu_info"), values(output, "gpu_unleased_memory_bytes")[1] > 12 * GiB })
  end)

  it("leaves out what is unknown", function()
    local unknown = { utilization = false, processes = false, memory_free = false }
    local output = metrics(machines.idle(3, { [0] = unknown, { processes = { { user = "u" } } }, { error = "lost" } }))
    assert.same({ { 0, 0 }, { 0 }, { 0 } }, {
      values(output, "gpu_utilization_ratio"),
      values(output, "gpu_healthy"),
      values(output, "gpu_unleased_memory_bytes"),
    })
    assert.same({ { 1 }, {} }, { values(output, "user_unleased_gpus"), values(output, "user_memory_used_bytes") })
    assert.is_nil(output:find("temperature"))
  end)

  it("leaves out the use of a lease whose processes are unknown, and all leases if the ledger is", function()
    local machine = busy("a", os.time())
    machine.gpus[1].processes = nil
    assert.same({ 22 * GiB, 43 * GiB, 38 * GiB }, values(metrics(machine), "user_memory_used_bytes"))
    local result = fake.driver(1):cudev({ "metrics", "--output", "-" }, { CUDEV_LOCK_DIR = helper.write("") })
    assert.matches("leases are not seen", result.stderr)
    assert.same({ { 1 }, {} }, { values(result.stdout, "gpu_info"), values(result.stdout, "gpu_leases") })
  end)

  it("replaces its file, again and again, also while the driver hangs; and makes no context", function()
    local driver, folder = fake.driver(1), helper.folder()
    local path = folder .. "/cudev.prom"
    local flags = { "metrics", "--output", path, "--timeout", "0.2s" }
    local every <close> = helper.start({ helper.command, flags, "--every", "0.05s" }, driver:options())
    local function await(line)
      return helper.await(function() return (helper.read(path) or ""):find(line, 1, true) end)
    end
    await("} 61.5\n")
    driver:set(0, "nvmlDeviceGetPowerUsage", fake.HANG)
    await("\ncudev_driver_up 0\n")
    driver:set(0, "nvmlDeviceGetPowerUsage", 0, 99000)
    await("} 99\n")
    assert.same({ "" }, { every:output(), (driver:log():find("cuInit")) })
    every:__close()
    assert.equal(3, fake.no_driver():cudev(flags).status)
    assert.matches("\ncudev_driver_up 0\n$", helper.read(path))
    for target, cause in pairs({
      [folder .. "/no/x.prom"] = "No such file",
      [folder] = "directory",
      ["/dev/null"] = "device",
      ["/dev/stdout"] = "link",
    }) do
      local result = driver:cudev({ "metrics", "--output", target })
      assert.same({ 2, cause }, { result.status, result.stderr:match(cause) })
    end
  end)

  it("dates its file, which anyone can read whatever the umask", function()
    local path, before = helper.folder() .. "/cudev.prom", os.time()
    helper.run({
      "sh",
      "-c",
      'umask 077; exec "$@"',
      "sh",
      helper.command,
      "metrics",
      "--machine",
      "desktop",
      "--output",
      path,
    })
    assert.equal("644\n", helper.run({ "stat", "-c", "%a", path }).stdout)
    local written = tonumber(helper.read(path):match("\ncudev_written_timestamp_seconds (%d+)\n"))
    assert.is_true(written >= before and written <= os.time())
  end)

  it("closes the driver between its readings while a GPU needs a reset, and only then", function()
    local driver, path = fake.driver(2), helper.path("cudev.prom")
    local _ <close> =
      helper.start({ helper.command, "metrics", "--output", path, "--every", "0.02s" }, driver:options())
    local function count(call) return select(2, driver:log():gsub(call, "")) end
    local function await_readings()
      local before = count("nvmlDeviceGetCount")
      helper.await(function() return count("nvmlDeviceGetCount") >= before + 3 end)
    end
    await_readings()
    assert.equal(0, count("nvmlShutdown"))
    driver:set(1, "nvmlDeviceGetRemappedRows", 0, 0, 0, 1, 0)
    await_readings()
    assert.is_true(count("nvmlShutdown") >= 2)
    assert.same({ 1, 0 }, values(helper.read(path), "gpu_healthy"))
    driver:set(1, "nvmlDeviceGetRemappedRows", 0, 0, 0, 0, 0)
    await_readings()
    assert.equal(count("nvmlShutdown") + 1, count("nvmlInit_v2"))
    assert.same({ 1, 1 }, values(helper.read(path), "gpu_healthy"))
  end)

  with_prometheus("passes promtool, whatever users are called, as do the alert rules", function()
    local machine = busy("a", os.time())
    machine.leases[1].user, machine.gpus[1].name = 'a"} 1\n\\', "\255\27"
    machine.leases[2].user, machine.leases[3].user = "b\1", "b\2"
    local outputs = tables.map(
      require("cudev").machines(),
      function(name) return helper.cudev({ "metrics", "--machine", name }).stdout end
    )
    for _, output in ipairs(tables.joined({ metrics(machine) }, outputs)) do
      local result = helper.run({ "promtool", "check", "metrics" }, { stdin = output })
      assert.same({ 0, "cudev_gpu_info" }, { result.status, output:match("cudev_gpu_info") }, result.stderr)
    end
    assert.matches('{user="a\\"} 1\\n\\\\"} 4\n', metrics(machine), nil, true)
    local rules = helper.run({ "promtool", "test", "rules", "spec/watch/alerts_test.yml" })
    assert.equal(0, rules.status, rules.stdout .. rules.stderr)
  end)

  ---Starts a server on a free port of the loopback, and gives its address.
  local function serve(words)
    local server = helper.start({ words, "--web.listen-address=127.0.0.1:0" })
    return server,
      helper.await(function() return select(2, server:output()):match('Listening on" address=([%d.:]+)') end)
  end

  with_prometheus("answers the manual's queries, through node_exporter and Prometheus, for two machines", function()
    local second = busy("b", os.time() - 1000)
    second.gpus[8].recovery_action, second.leases[3].memory, second.leases[4].user = "reset", GiB, "u2"
    local servers, targets = {}, {}
    local _ <close> = setmetatable({}, {
      __close = function()
        tables.map(servers, function(server) server:__close() end)
      end,
    })
    for position, machine in ipairs({ busy("a", os.time()), second }) do
      local folder = helper.folder()
      local address
      metrics(machine, { "--output", folder .. "/cudev.prom" })
      local collector =
        { "--collector.disable-defaults", "--collector.textfile", "--collector.textfile.directory=" .. folder }
      servers[position], address = serve({ "prometheus-node-exporter", collector })
      targets[position] = { targets = { address }, labels = { instance = machine.host } }
    end
    local scraping = { job_name = "node", scrape_interval = "1s", static_configs = targets }
    local settings = helper.write(
      json.encode({ scrape_configs = { scraping }, rule_files = { helper.root .. "/examples/alerts.yml" } })
    )
    local address
    servers[3], address = serve({ "prometheus", "--config.file=" .. settings, "--storage.tsdb.path=" .. helper.path() })

    local function ask(query)
      local result = helper.run({ "promtool", "query", "instant", "-o", "json", "http://" .. address, query })
      local answers = tables.map(json.decode(result.stdout) or {}, function(series)
        local labels = tables.map({ "instance", "gpu", "user" }, function(name) return series.metric[name] end)
        return ("%s=%.3g"):format(table.concat(labels, "/"), series.value[2])
      end)
      table.sort(answers)
      return table.concat(answers, " ")
    end
    helper.await(function() return ask("cudev_driver_up") == "a=1 b=1" end, 60)
    local answers = {}
    for query in helper.read("docs/watching.md"):match("\n| Question | Query |(.-)\n\n"):gmatch("| `([^`]*)` |") do
      table.insert(answers, ask(query))
    end
    assert.same({
      "a=1", -- free GPUs
      "u1=8 u2=3 u3=3 u4=0", -- who holds how many
      "a/u3=1 b/u2=1", -- idle
      "u2=1.5 u3=1.5", -- lent
      "a/u3=1", -- over their share
      "a/u4=1 b/u4=1", -- with no lease
      "a=2.2 b=2.5", -- hours waited
      "b/7=0", -- unhealthy
      "a=0.639 b=0.639", -- load
    }, answers)
  end)
end)
