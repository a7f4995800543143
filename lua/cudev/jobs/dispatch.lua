-- Telling the dispatcher that the queue has changed, and starting one if there is none.

local queue = require("cudev.jobs.queue")
local system = require("cudev.core").system

local dispatch = { LOCK = 0 }

---A FIFO on which the dispatcher sleeps. Opened for both reading and writing, it never waits for the other end.
---@param store cudev.Store
---@return file*?, string?
function dispatch.open_bell(store)
  local path = store.folder .. "/bell"
  local made, message = system.make_private("fifo", path)
  if not made then
    return nil, message
  end
  return io.open(path, "r+")
end

---@param store cudev.Store
function dispatch.ring(store)
  local bell <close> = dispatch.open_bell(store)
  if bell then
    system.write_if_ready(bell, "!")
  end
end

---@param store cudev.Store
---@return boolean is_needed Whether jobs are queued and no dispatcher was there to be told.
function dispatch.ring_or_miss(store)
  if store:is_locked(dispatch.LOCK) then
    dispatch.ring(store)
    return false
  end
  return not queue.is_empty(store)
end

---For the command line. If several start one at once, all but one of those end.
---@param store cudev.Store
function dispatch.wake(store)
  if dispatch.ring_or_miss(store) then
    local interpreter, variables = require("cudev.util.interpreter"), require("cudev.jobs.launch").outside_variables()
    interpreter.start_daemon(
      interpreter.program("cudev-dispatcher", variables, "cudev.jobs.dispatcher", store.folder),
      {}
    )
  end
end

return dispatch
