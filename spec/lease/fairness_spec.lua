local helper = require("spec.support.helper")

describe("the queue, in a simulation of several users", function()
  for seed = 1, helper.sanitized and 1 or 6 do
    it("serves every request, an urgent one before any later one, with seed " .. seed, function()
      local result = helper.run({ "lua5.4", "spec/lease/simulation.lua", seed }, { env = { CUDEV_LOCK_DIR = false } })
      assert.matches("^unserved 0, urgent [1-9]%d*\n$", result.stdout .. result.stderr)
    end)
  end
end)
