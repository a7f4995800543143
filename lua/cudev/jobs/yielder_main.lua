-- The program around yielder.lua.

local system = require("cudev.core").system

---@param folder string The store's.
---@param server string
---@param ... string The ledger's folders.
return function(folder, server, ...)
  system.set_name("cudev-dispatcher")
  require("cudev.lease.ledger").use({ ... })
  local ok, problem = xpcall(require("cudev.jobs.yielder").serve, debug.traceback, folder, server)
  if not ok then
    require("cudev.jobs.troubles").note(folder, "a dispatcher", problem)
  end
  system.exit(ok and 0 or 1)
end
