-- Opens this user's job store, and brings one of version 1 up to date.

local Store = require("cudev.store")
local failure = require("cudev.util.failure")
local files = require("cudev.util.files")
local own_folder = require("cudev.store.folder")
local system = require("cudev.core").system
local tables = require("cudev.util.tables")

local open = {}

local OLD_DISPATCHER, SECONDS_TO_LEAVE = 0, 5

---The keepers of running jobs may stay, since they only record what became of those.
---@param store cudev.Store Of version 1.
---@return boolean are_gone Whether its dispatcher and the keepers of its queued jobs are. They are asked to go.
local function dismiss(store)
  local are_gone = true
  for _, number in ipairs(tables.joined({ OLD_DISPATCHER }, require("cudev.store.waiting").all_ids(store))) do
    local is_locked, pid = store:is_locked(number)
    if pid then
      system.kill(pid, require("cudev.util.processes").SIGNALS.TERM)
    end
    are_gone = are_gone and not is_locked
  end
  return are_gone
end

---@param store cudev.Store
---@param old table
---@return cudev.Submission
local function describe(store, old)
  local given, new = store:decode(old.options), { cwd = old.cwd, machine = old.machine }
  new.environment, given.retries = store:decode(old.environment), old.retries > 0 and old.retries or nil
  local _ <close> = require("cudev.util.environment").enter(new.environment, old.cwd) -- for its configuration
  local request = failure.catch(require("cudev.pick.request").make, "submit", given, store:decode(old.command))
  if not request then -- its policy has gone, say, which will fail it at its turn
    local readers = require("cudev.pick.options").readers("submit")
    readers.policy = tostring
    request = tables.merge({ count = 1 }, require("cudev.util.options").read(given, readers))
  end
  return require("cudev.jobs.submit").describe(request, new)
end

---@param store cudev.Store
local function upgrade(store)
  require("cudev.pick.config").user() -- a broken one must not cost the queued jobs their defaults
  require("cudev.pick.config").site()
  local deadline = system.steady_clock() + SECONDS_TO_LEAVE
  while
    store:transaction(function()
      if store:read_version() == 1 and dismiss(store) then
        require("cudev.store.schema").migrate(store, function(old) return describe(store, old) end)
      end
      return store:read_version() == 1
    end)
  do
    if system.steady_clock() > deadline then
      failure.raise("IO", "the job store %s is upgraded once cudev 0.2's waiting processes have gone", store.folder)
    end
    system.sleep(0.05)
  end
  store:fill_reserve()
end

---Makes it if there is none.
---@param folder string? This user's by default.
---@param patience number? Seconds.
---@return cudev.Store
function open.store(folder, patience)
  local store = Store.open(folder or own_folder(), patience)
  if store.version == 1 then
    upgrade(store)
  end
  return store
end

---@param patience number? Seconds.
---@return cudev.Store? store This user's, if there is one.
function open.existing(patience)
  if files.exists(own_folder() .. "/jobs.db") then
    return open.store(nil, patience)
  end
end

return open
