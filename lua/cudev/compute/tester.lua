-- The process that tests one GPU for `cudev check`. Its last line is the outcome.

local json = require("cudev.util.json")
local self_tests = require("cudev.compute.self_tests")
local system = require("cudev.core").system

---@param uuid string
---@param timeout number
return function(uuid, timeout)
  system.set_name("cudev-check")
  io.write("\n", json.encode(self_tests.run(uuid, timeout), {}, true))
  system.exit(0)
end
