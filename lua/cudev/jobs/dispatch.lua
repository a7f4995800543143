-- A store's dispatchers, from outside: telling them that the queue has changed, and starting those that are missing.
-- Each has a lock, a bell, and a file in which it says how it is doing.

local system = require("cudev.core").system
local tables = require("cudev.util.tables")
local waiting = require("cudev.store.waiting")

local dispatch = {}

---Seconds that a command waits for a dispatcher, which may be stopped, or stuck in a policy.
local PATIENCE = 2

---@class cudev.DispatcherNotes
---@field folders string[] Its ledger's.
---@field looked number When its last round began, by the steady clock.
---@field trouble string? What keeps it from publishing its queue.

---@param context string
---@return integer number Of its byte among the store's locks.
function dispatch.lock_of(context) return 1 << 40 | tonumber(context:sub(1, 10), 16) end

---@param folder string The store's.
---@param context string
---@return string path
function dispatch.notes_path(folder, context) return ("%s/dispatchers/%s"):format(folder, context) end

---@param folder string The store's.
---@param context string
---@return string path
function dispatch.bell_path(folder, context) return dispatch.notes_path(folder, "." .. context) end

---@param store cudev.Store
---@param context string
---@return cudev.DispatcherNotes? notes nil until it has looked.
function dispatch.notes(store, context)
  local file <close> = io.open(dispatch.notes_path(store.folder, context))
  return file and require("dkjson").decode(file:read("a") or "") --[[@as table?]]
end

---@param store cudev.Store
---@param context string
---@return boolean is_there
function dispatch.ring(store, context)
  return system.tell(dispatch.bell_path(store.folder, context), "\n") or store:is_locked(dispatch.lock_of(context))
end

---The shim holds the lock, so of several that try at once only one starts it.
---@param store cudev.Store
---@param context string
---@param variables table<string, string>
---@param call any[] Its module, and that one's arguments.
function dispatch.start(store, context, variables, call)
  local lock <close> = store:lock(dispatch.lock_of(context))
  if lock then
    local shim = require("cudev.jobs.shim")
    store:subfolder("dispatchers")
    shim.start({ mode = "dispatch", variables = variables, call = call, descriptors = { [shim.LOCK] = lock } })
  end
end

---@param store cudev.Store
---@return string[] contexts Those with work, and those whose jobs have all been cancelled, which must hear of that too.
---@return table<string, true> queued Those with work.
local function contexts_of(store)
  local queued = tables.set(waiting.contexts(store))
  local noted = tables.set(system.list_folder(store.folder .. "/dispatchers") or {})
  return tables.keys(tables.merge(noted, queued)), queued
end

---@param store cudev.Store
---@return string[] contexts Those that have work, and no dispatcher to be told.
function dispatch.ring_all(store)
  local missing, contexts, queued = {}, contexts_of(store)
  for _, context in ipairs(contexts) do
    local is_there = context:find("^%x+$") and dispatch.ring(store, context)
    if not is_there and queued[context] then
      table.insert(missing, context)
    elseif not is_there then
      os.remove(dispatch.notes_path(store.folder, context))
      os.remove(dispatch.bell_path(store.folder, context))
    end
  end
  return missing
end

---For the command line, since it starts Lua programs.
---@param store cudev.Store
function dispatch.wake(store)
  for _, context in ipairs(dispatch.ring_all(store)) do
    local submitted = waiting.submission(store, waiting.any_job(store, context).submission)
    if submitted and not require("cudev.jobs.context").obstacle(submitted.context) then
      dispatch.start(store, context, submitted.environment, { "cudev.jobs.dispatcher", store.folder, context })
    end
  end
end

---Returns once a context's queue, as it was at that time, is in the ledger, so that no later request can pass it.
---@param store cudev.Store
---@param context string
---@param time number By the steady clock. Its dispatcher has been rung since.
---@param start fun(store: cudev.Store) Starts the dispatcher, if there is none or it leaves without another look.
function dispatch.await_round(store, context, time, start)
  local function is_there() return (store:is_locked(dispatch.lock_of(context))) end
  local function has_looked()
    local looked = (dispatch.notes(store, context) or {}).looked or 0
    return looked >= time and looked <= system.steady_clock() -- or it is from before a reboot
  end
  while not has_looked() do
    if not is_there() and next(waiting.any_job(store, context)) then
      start(store)
    end
    if not is_there() or system.steady_clock() > time + PATIENCE then
      return
    end
    system.sleep(0.001)
  end
end

---As `wake`, and then waits until the change is in the ledger.
---@param store cudev.Store
---@param context string? The only one whose queue has changed.
function dispatch.publish(store, context)
  local now = system.steady_clock()
  dispatch.wake(store)
  for _, each in ipairs(context and { context } or contexts_of(store)) do
    dispatch.await_round(store, each, now, dispatch.wake)
  end
end

return dispatch
