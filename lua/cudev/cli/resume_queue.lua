-- Gets a queue going again after a shutdown, for a command that has no use for the job store itself. A dispatcher
-- removes its file only when its queue is empty, so the store is opened only where such a file has no listener.

local failure = require("cudev.util.failure")
local system = require("cudev.core").system
local tables = require("cudev.util.tables")

local function resume()
  local folder = require("cudev.store.folder")() .. "/dispatchers"
  local function has_gone(context) return not system.tell(folder .. "/." .. context, "") end
  if tables.find(system.list_folder(folder) or {}, has_gone) then
    local store <close> = require("cudev.jobs.open").existing(1)
    return store and require("cudev.cli.job_commands").tend(store)
  end
end

return function() failure.catch(resume) end
