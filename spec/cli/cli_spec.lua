local fake = require("spec.support.fake")
local helper = require("spec.support.helper")
local json = require("dkjson")
local machines = require("spec.support.machines")

local function pick(args, options) return helper.cudev({ "pick", "--machine", "dgx-a100", args }, options) end

describe("cudev pick", function()
  it("prints the value alone on stdout, and says on stderr that it replays", function()
    local result = pick({ "--explain" })
    assert.matches("^GPU%-[%x-]+\n$", result.stdout)
    assert.matches("^cudev: replaying dgx%-a100.*GPU 7", result.stderr)
  end)

  it("has four formats", function()
    assert.equal("2,4\n", pick({ "-n", "2", "--format", "index" }).stdout)
    assert.equal(
      "export CUDA_DEVICE_ORDER=PCI_BUS_ID\nexport CUDA_VISIBLE_DEVICES=2,4\n",
      pick({ "-n2", "--format=env" }).stdout
    )
    local decoded = json.decode(pick({ "--format", "json" }).stdout)
    assert.same(
      { pick({}).stdout, 2, 8 },
      { decoded.visible_devices .. "\n", decoded.gpus[1].index, #decoded.verdicts }
    )
  end)

  it("gives indexes in PCI order, and quotes a strange UUID for the shell", function()
    local reversed = machines.file(machines.idle(2, { [0] = { pci = "0000:99:00.0" } }))
    assert.matches("DEVICES=1\n", helper.cudev({ "pick", "--machine", reversed, "--format", "env" }).stdout)
    local strange = machines.file(machines.idle(2, { [0] = { error = "GPU is lost" }, [1] = { uuid = "GPU-$(id)'" } }))
    local lines = helper.cudev({ "pick", "--machine", strange, "--format", "env" }).stdout
    assert.equal("GPU-$(id)'\n", helper.run({ "sh", "-c", lines .. "printenv CUDA_VISIBLE_DEVICES" }).stdout)
  end)

  it("gives exit 1 and every verdict when nothing fits", function()
    local result = pick({ "--min-free", "100G", "--wait", "forever" })
    assert.same({ 1, "" }, { result.status, result.stdout })
    assert.matches("waiting would not help.*GPU 7 .*needs 100 GiB", result.stderr)
  end)

  for cause, args in pairs({
    ["unknown option '%-%-minfree'. Did you mean '%-%-min%-free'"] = { "--minfree", "1G" },
    ["needs a unit"] = { "--min-free", "20" },
    ["%-%-count: two"] = { "-n", "two" },
    ['unknown name "temp"'] = { "--where", "temp < 80" },
    ["was stopped"] = { "--where", "name + 1" },
    ["policy.lua:1: boom"] = { "--policy", helper.write("error('boom')", "policy.lua") },
    ["No such file"] = { "--policy", "./none.lua" },
    ["not JSON"] = { "--machine", helper.write("{") },
  }) do
    it("gives exit 2 and one message for " .. cause, function()
      local result = helper.cudev({ "pick", args }, { env = { CUDEV_MACHINE = "dgx-a100" } })
      assert.same({ 2, "" }, { result.status, result.stdout })
      assert.matches("^cudev: [^\n]*" .. cause .. "[^\n]*\n$", (result.stderr:gsub("^cudev: replaying[^\n]*\n", "")))
    end)
  end

  it("reports output that cannot be written", function()
    local result = helper.run({ "sh", "-c", '"$@" >/dev/full', "sh", helper.command, "pick", "--machine", "dgx-a100" })
    assert.equal(2, result.status)
    assert.matches("cannot write the output", result.stderr)
  end)

  for _, lua in ipairs({ "lua5.4", "lua5.1" }) do
    local with_lua = helper.needing("other-luas", helper.has_program(lua))
    with_lua("works from any folder with no variables set, under " .. lua, function()
      local link = helper.path("cudev")
      helper.run({ "ln", "-s", helper.root .. "/scripts/cudev", link })
      local bare = { env = { LUA_PATH_5_4 = false, LUA_CPATH_5_4 = false } }
      for _, start in ipairs({ { helper.root .. "/scripts/pick_gpu.lua" }, { link, "pick" } }) do
        local args = { "--machine", "workstation", "--format", "index", "--where", "name ~= 'it\\'s $HOME'" }
        assert.equal("1\n", helper.run({ "env", "-C", "/", lua, start, args }, bare).stdout)
      end
    end)
  end

  it("has examples in every command's help", function()
    for _, command in ipairs(require("cudev.cli.parser").build()._commands) do
      local result = helper.cudev({ command._name, "--help" })
      assert.equal(0, result.status)
      assert.matches("Examples:\n.*cudev " .. command._name, result.stdout)
    end
    assert.same({ "cudev 0.3.0\n", 2 }, { helper.cudev({ "--version" }).stdout, helper.cudev({}).status })
  end)
end)

describe("the first run", function()
  local it = helper.needing("plain-build", not helper.sanitized)

  it("says that there is no GPU, and shows a bundled machine", function()
    local result = helper.run({ "tools/first-run", "with-kernels" }, fake.no_driver():options())
    assert.equal(0, result.status)
    assert.matches("no NVIDIA driver.*no GPU to use here.*verified", result.stderr)
  end)

  it("picks without verifying where there is no toolkit", function()
    local result = helper.run({ "tools/first-run" }, fake.driver(1):options())
    assert.equal(fake.uuid(0) .. "\n", result.stdout)
    assert.matches("Install the CUDA toolkit", result.stderr)
  end)
end)
