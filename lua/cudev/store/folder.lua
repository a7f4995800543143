-- Where a user's job store is.

local environment = require("cudev.util.environment")
local failure = require("cudev.util.failure")
local files = require("cudev.util.files")
local system = require("cudev.core").system

---@return string folder This user's on this machine.
return function()
  local named, state = environment.get("CUDEV_STATE_DIR"), environment.get("XDG_STATE_HOME")
  if named then
    return files.absolute(named)
  elseif not state then
    state = failure.check(environment.get("HOME"), "there is no place for the job store: set HOME or CUDEV_STATE_DIR")
    state = state .. "/.local/state"
  end
  return files.absolute(("%s/cudev/%s"):format(state, system.host_name()))
end
