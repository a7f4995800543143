local helper = require("spec.support.helper")

describe("Ctrl-C while a command loads", function()
  for _, module in ipairs({ "cudev.cli", "cudev.core", "argparse", "cudev.pick" }) do
    it("ends it quietly, at " .. module, function()
      local prelude = ([[local native, load_module = require("support.native"), require
        local pid = tonumber(io.open("/proc/self/stat"):read("n"))
        function require(name)
          if name == %q then native.kill(pid, "INT") end
          return load_module(name)
        end]]):format(module)
      local result = helper.run({ "lua5.4", "-e", prelude, helper.command[2], "pick", "--machine", "workstation" })
      assert.same({ 130, "" }, { result.status, (result.stderr:gsub("cudev: replaying[^\n]*\n", "")) })
    end)
  end
end)
