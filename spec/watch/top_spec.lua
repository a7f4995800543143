local Desk = require("spec.support.desk")
local busy = require("spec.watch.busy")
local fake = require("spec.support.fake")
local helper = require("spec.support.helper")
local json = require("dkjson")
local tables = require("cudev.util.tables")
local terminal = require("spec.support.terminal")
local text = require("cudev.util.text")

local in_terminal = helper.needing("plain-build", not helper.sanitized, helper.needing("tmux", terminal.is_available()))

local HOST = require("cudev.core").system.host_name()

local function machine_file(machine) return helper.write(json.encode(machine), "machine.json") end

---A terminal of 80 by 24 in which top runs. The terminal's settings are printed before it and after.
local function open_top(flags, env)
  local script = 'sleep 0.2; stty -g | cksum; "$@"; echo "top gave $?"; stty -g | cksum'
  local words =
    tables.joined({ "sh", "-c", "trap : INT QUIT; " .. script, "sh", helper.root .. "/scripts/cudev", "top" }, flags)
  local window = terminal.open(words, tables.merge({ LANG = "C.UTF-8", LC_ALL = false }, env or {}))
  window:tmux("resize-window", "-x", "80", "-y", "24")
  window:await("LEASED TO")
  return window
end

local function visible(window, ...) return window:tmux("capture-pane", "-p", ...).stdout end

local function await_visible(window, pattern)
  assert(
    pcall(helper.await, function() return visible(window):find(pattern) end, 15),
    pattern .. "\n" .. visible(window)
  )
end

describe("cudev top", function()
  in_terminal("fits 8 GPUs, their users, the queue and your jobs in 80 by 24, and follows a resize", function()
    local d <close> = Desk.new(1)
    d:submit({ "--file", d:write("list", "sleep 600\n" .. ("true\n"):rep(30)) })
    d:await(2, "held by")
    local env = tables.merge(d.env, { CUDEV_LOCK_DIR = helper.path() })
    local window <close> = open_top({ "--machine", machine_file(busy(HOST, os.time())), "--every", "1h" }, env)
    local shown = visible(window)
    assert.equal(1, shown:find(HOST:sub(1, 8), 1, true), shown)
    assert.matches("q quits\nGPU .*\n7 +H100 [^\n]*▁ +0%% .*97%%  whole, 14h left .*\nu2 +4 GPUs .*held by u1", shown)
    assert.matches("\n +1 running .*sleep 600\n +2 queued .*%.%.%. and %d+ more\n$", shown)

    window:tmux("resize-window", "-x", "160", "-y", "60")
    await_visible(window, "over its share python eval.py")
    assert.matches("idle 3h notebook.*no lease python.* 31 queued", visible(window))
    window:tmux("resize-window", "-x", "80", "-y", "12")
    await_visible(window, "\n7 +H100[^\n]*\n0 +u1 [^\n]*\n%.%.%. and 7 more\n$")
    window:tmux("resize-window", "-x", "30", "-y", "5")
    await_visible(window, "^[^\n]*\nGPU[^\n]*\n0 [^\n]*\n1 [^\n]*\n%.%.%. and 6 more\n$")
  end)

  in_terminal("writes only the lines that change, and no colour with NO_COLOR", function()
    local driver, copy = fake.driver(2), helper.path("copy")
    local window <close> = open_top({ "--every", "0.05s" }, tables.merge(driver.env, { NO_COLOR = "1" }))
    helper.sleep(0.3)
    window:tmux("pipe-pane", "cat >" .. copy)
    driver:set(1, "nvmlDeviceGetPowerUsage", 0, 345000)
    local written = helper.await(function() return (helper.read(copy) or ""):find("345W") and helper.read(copy) end)
    assert.is_nil(written:find("\27%[2J") or written:find("LEASED TO"))
    assert.is_nil(visible(window, "-e"):find("\27"))
  end)

  in_terminal("shows each process's load, and keeps going when the driver hangs", function()
    local process <close> = fake.process("solver")
    local driver = fake.driver(1):processes(0, "Compute", { process.pid, 2 << 30 })
    driver:set(0, "nvmlDeviceGetProcessUtilization", 0, process.pid, 37)
    local window <close> = open_top({ "--every", "0.1s", "--timeout", "0.2s" }, driver.env)
    await_visible(window, "2 GiB +37%% .*no lease solver")
    driver:set(0, "nvmlDeviceGetPowerUsage", fake.HANG)
    await_visible(window, "these readings are old: the NVIDIA driver did not answer.*H100")
    driver:set(0, "nvmlDeviceGetPowerUsage", 0, 123000)
    await_visible(window, "q quits\nGPU.*123W")
    assert.is_nil(driver:log():find("cuInit"))
  end)

  for ending, status in pairs({ q = 0, ["C-c"] = 130, TERM = 143, HUP = 129 }) do
    in_terminal("restores the terminal after " .. ending, function()
      local d <close> = Desk.new(1)
      local window <close> = open_top(d.flags, d.env)
      assert.equal("1 0\n", window:tmux("display", "-p", "#{alternate_on} #{cursor_flag}").stdout)
      if ending:find("^%u+$") then
        d:kill("lua5.4", ending)
      else
        window:keys(ending)
      end
      await_visible(window, "ended 0")
      local before, after = visible(window):match("^(%d+ %d+)\n.*top gave " .. status .. "\n(%d+ %d+)\n")
      assert.same({ true, before }, { before ~= nil, after }, visible(window))
      assert.equal("0 1 1\n", window:tmux("display", "-p", "#{alternate_on} #{cursor_flag} #{wrap_flag}").stdout)
    end)
  end

  in_terminal("gives the terminal back while it is stopped", function()
    local d <close> = Desk.new(1)
    local window <close> = terminal.open({ "bash", "--norc" }, d.env)
    window:type('cudev top --machine - <"$MACHINE"')
    await_visible(window, "LEASED TO")
    window:keys("C-z")
    await_visible(window, "Stopped")
    window:type("fg")
    await_visible(window, "LEASED TO")
    window:keys("q")
    window:type("echo gave $?")
    await_visible(window, "gave 0")
  end)

  it("shows no jobs beside another server's status, and goes on while their store is locked", function()
    local d <close> = Desk.new(1)
    d:submit({ "sleep", "600" })
    d:await(1, "running")
    local remote = helper.cudev(
      { "top", "--machine", machine_file(busy("other-" .. HOST, os.time())) },
      { env = d.env }
    )
    assert.same({ 0 }, { remote.status, (remote.stdout:find("sleep 600")) })
    assert.matches("1 running", d:cudev({ "top" }).stdout)
    local store <close> = require("cudev.store").open(d.store)
    store:run("BEGIN EXCLUSIVE")
    assert.matches("cannot use the job store.*LEASED TO", d:cudev({ "top" }).stdout)
  end)

  it("prints once on a pipe, in 80 columns, with users' text kept as text", function()
    local machine = busy("node1", os.time())
    local odd = ("\27[2J宽\n%s"):rep(20)
    machine.host, machine.gpus[1].name, machine.gpus[7].processes[1].name = odd, odd, odd
    for _, holder in ipairs({ machine.leases[1], machine.waiters[1] }) do
      holder.user, holder.note, holder.reason = odd, odd, odd
    end
    machine.leases[2].id, machine.gpus[8].error, machine.gpus[2].remap_failed = odd, odd, true
    for _, source in ipairs(tables.joined({ machine_file(machine) }, require("cudev").machines())) do
      for _, command in ipairs({ "top", "list" }) do
        local result = helper.cudev({ command, "--machine", source }, { env = { LANG = "C" } })
        assert.same({ 0 }, { result.status, (result.stdout:find("\27")) }, result.stderr)
        for line in result.stdout:gmatch("[^\n]+") do
          assert.is_true(text.width(line) <= 80, line)
        end
      end
    end
    assert.equal(3, fake.no_driver():cudev({ "top" }).status)
  end)

  it("charts the mean of each twelve seconds, and leaves a time with no reading blank", function()
    local _ <close> = helper.with_env({ LC_ALL = "C.UTF-8" })
    local charts = require("cudev.cli.top.charts").new(1)
    for _, reading in ipairs({ { 3, 100 }, { 25, 0 }, { 37, 100 }, { 38, 20 } }) do
      charts:add({ gpus = { { uuid = "a", utilization = reading[2] } } }, reading[1])
    end
    assert.same({ " █ ▁▅", "     " }, { charts:draw("a", "load", 5), charts:draw("a", "memory", 5) })
  end)

  it(
    "is what the README's picture shows",
    function() assert.equal(helper.read("docs/top.svg"), helper.run({ "lua5.4", "tools/top-picture.lua" }).stdout) end
  )
end)
