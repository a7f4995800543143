local helper = require("spec.support.helper")
local machines = require("spec.support.machines")
local terminal = require("spec.support.terminal")
local text = require("cudev.util.text")

local CUDEV = helper.root .. "/scripts/cudev"
local in_terminal = helper.needing("plain-build", not helper.sanitized, helper.needing("tmux", terminal.is_available()))

describe("cudev list", function()
  it("marks a process with no lease and a lease with no process, and shows waiters", function()
    local options = { env = { CUDEV_LOCK_DIR = helper.folder(), CUDEV_MACHINE = "workstation" } }
    helper.cudev({ "reserve", "--for", "2h", "--note", "notebook" }, options)
    local waiter <close> = helper.start(
      { helper.command, "run", "--machine", "workstation", "--gpus", "1", "--wait", "60", "sleep", "1" },
      options
    )
    helper.await(function() return select(2, waiter:output()):find("waiting") end)
    local shown = helper.cudev({ "list" }, options).stdout
    assert.matches(
      "\n2 +RTX A6000 +%[#######%.%.%.%.%.%] +29.8/48.0 GiB +64%% +57C +198W\n +python, pid 7731, u1, 29.7 GiB \z
        %(no lease%)",
      shown
    )
    assert.matches("reservation: [^\n]*left: notebook %(no process%).*\nwaiting\n +1 GPU: [^\n]*sleep\n", shown)
    local listed = require("dkjson").decode(helper.cudev({ "list", "--json" }, options).stdout)
    assert.same(
      { "notebook", "sleep", waiter.pid, 3 },
      { listed.leases[1].note, listed.waiters[1].command, listed.waiters[1].pid, #listed.gpus }
    )
  end)

  it("fits 80 columns, with no colour in a pipe, whatever the machine holds", function()
    local odd =
      { name = ("\27[1m宽"):rep(40), memory_total = 1 << 50, power = 1e6, processes = { { name = ("x"):rep(300) } } }
    local large = machines.file(
      machines.linked(
        machines.idle(30, { [3] = odd, [4] = { error = ("lost "):rep(30) } }),
        function() return "NV18" end
      )
    )
    for _, machine in ipairs({ large, table.unpack(require("cudev").machines()) }) do
      local result = helper.cudev({ "list", "--topo", "--machine", machine })
      assert.matches("\nlinks +0", result.stdout)
      for line in result.stdout:gmatch("[^\n]+") do
        assert.is_true(text.width(line) <= 80 and not line:find("\27"), line)
      end
    end
  end)

  it("is quiet when its pipe closes", function()
    local script = 'trap "" PIPE; (sleep 0.2; exec "$@") | true'
    assert.matches(
      "^cudev: replaying[^\n]*\n$",
      helper.run({ "sh", "-c", script, "sh", helper.command, "list", "--machine", "dgx-a100" }).stderr
    )
  end)

  in_terminal("has colour on a terminal, and none with NO_COLOR", function()
    for no_color, has_colour in pairs({ [""] = true, ["1"] = false }) do
      local screen <close> = terminal.open({ CUDEV, "list", "--machine", "dgx-a100" }, { NO_COLOR = no_color })
      screen:await("ended 0")
      assert.equal(has_colour, screen:screen("-e"):find("\27%[31m") ~= nil)
    end
  end)
end)

describe("forty waits on one terminal", function()
  in_terminal("print one whole line each", function()
    local options = require("spec.support.fake").driver(2):options({ CUDEV_LOCK_DIR = helper.folder() })
    helper.cudev({ "reserve", "--for", "1m", "--gpus", "0" }, options)
    helper.cudev({ "reserve", "--for", "1m" }, options)
    local sweep = 'for i in $(seq 40); do "$0" run --wait 60 true & done; wait'
    local screen <close> = terminal.open({ "sh", "-c", sweep, CUDEV }, options.env)
    local line = "cudev: waiting for 1 GPU %(GPUs 0%-1: held by [^%s,]+%)\n"
    helper.await(function() return select(2, screen:screen():gsub("waiting", "")) == 40 end)
    helper.sleep(0.3)
    local rest, lines = screen:screen():gsub(line, "")
    assert.same({ 40, "" }, { lines, (rest:gsub("\n", "")) })
  end)
end)

describe("cudev repl", function()
  local function piped(lines) return helper.cudev({ "repl", "--machine", "workstation" }, { stdin = lines }) end

  it("prints values readably from a pipe, and takes statements over several lines", function()
    local result = piped(
      'x = { 1, a = { b = "\\27" } }\nx.self = x\nx\nfor i = 1, 2 do\nprint(i)\nend\n1 +\n2, nil\ncudev.devices()[2]\n'
    )
    assert.same(
      { 0, '{ 1, a = { b = "\\27" }, self = {...} }\n1\n2\n3\tnil\nDevice 1 (NVIDIA GeForce RTX 4090)\n' },
      { result.status, result.stdout }
    )
    assert.matches('\n      name = "NVIDIA RTX A6000",\n', piped("cudev.snapshot()").stdout)
  end)

  it("goes on after an error", function()
    local result = piped("error('oops')\nx = = 1\n7\n")
    assert.same({ 1, "7\n" }, { result.status, result.stdout })
    assert.matches("error: repl:1: oops\nerror: repl:1: unexpected symbol", result.stderr)
  end)

  it("helps with functions, methods, objects and names", function()
    assert.matches("^cudev.pick%(options%)\n    Chooses GPUs", piped("help(cudev.pick)").stdout)
    assert.matches("^m:scratch", piped("help(cudev.manager().scratch)").stdout)
    assert.matches("dev:attr.*dev:peers", piped("help(cudev.device(0))").stdout)
    assert.matches("^a:dot", piped("help('dot')").stdout)
  end)

  it("shows every userdata well in plain Lua", function()
    local lines =
      "m = cudev.manager(0)\nm\nm.device:pci()\nm:array({ { 1, 2 } }, 'i32')\nm:csr{ rows = 1, cols = 1, offsets \z
        = { 0, 0 }, columns = {}, values = {} }\ncudev.acquire()\n"
    local shown =
      helper.run({ "lua5.4", "-i", "-l", "cudev" }, { stdin = lines, env = { CUDEV_MACHINE = "workstation" } }).stdout
    assert.matches(
      "Manager of Device 0 .*0000:01:00.0.*Array i32%[1x2%] on GPU 0: {1, 2}.*Matrix f64%[1x1%].*Lease %x+ of GPU 1",
      shown
    )
  end)

  local with_readline = helper.needing("readline", package.searchpath("readline", package.path), in_terminal)
  with_readline("completes modules, methods and attributes, and keeps its history", function()
    local home = { HOME = helper.folder() }
    local screen <close> = terminal.open({ CUDEV, "repl", "--machine", "workstation" }, home)
    screen:await("Ctrl%-D")
    screen:keys(
      "d = cude",
      "Tab",
      ".max_m",
      "Tab",
      "()",
      "Enter",
      "d:uu",
      "Tab",
      "()",
      "Enter",
      'd:attr("multiproc',
      "Tab",
      ")",
      "Enter"
    )
    screen:await('max_multiprocessor_device%(%)\n> d:uuid%(%)\nGPU%-.*"multiprocessor_count"%)\n128\n')
    screen:keys("C-d")
    screen:await("ended 0")
    local again <close> = terminal.open({ CUDEV, "repl", "--machine", "workstation" }, home)
    again:await("Ctrl%-D")
    again:keys("Up", "Up")
    again:await("> d:uuid")
  end)

  for title, prelude in pairs({ with = "", without = "package.preload.readline = error" }) do
    in_terminal("returns to the prompt on Ctrl-C, " .. title .. " readline", function()
      local screen <close> = terminal.open({ "lua5.4", "-e", prelude, CUDEV, "repl", "--machine", "workstation" })
      screen:await("Ctrl%-D")
      screen:type("print(6 * 7) while true do end")
      screen:await("42")
      screen:keys("C-c")
      screen:await("interrupted\n>")
      screen:type("if true then")
      screen:await(">>")
      screen:keys("half a li")
      screen:await("half a li")
      screen:keys("C-c")
      screen:await("interrupted.*interrupted\n>")
      screen:type("5 * 5")
      screen:await("\n25\n")
    end)
  end
end)
