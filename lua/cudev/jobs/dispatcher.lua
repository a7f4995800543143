-- The dispatcher: one process for each store, there only while jobs are queued. It gives each front of the queue a
-- keeper, which does the rest. It keeps nothing that the store does not have, so it can be killed at any time.

local Store = require("cudev.jobs.store")
local dispatch = require("cudev.jobs.dispatch")
local failure = require("cudev.util.failure")
local interpreter = require("cudev.util.interpreter")
local processes = require("cudev.util.processes")
local queue = require("cudev.jobs.queue")
local system = require("cudev.core").system
local tries = require("cudev.jobs.tries")

local SIGNALS = processes.SIGNALS

---Seconds between two looks at the store when nobody rings.
local TICK = 1
---Seconds before a front whose keeper has gone gets another; and the same for one that earlier fronts leave too few
---GPUs. A change in its place gives it one at once.
local RETRY, SLOW_RETRY = 2, 30

---@param store cudev.Store
---@param id integer
local function start_keeper(store, id)
  local sql = "SELECT environment FROM submissions WHERE id = (SELECT submission FROM jobs WHERE id = ?)"
  local variables = store:decode(store:value(sql, id))
  variables.CUDEV_JOB = tostring(id)
  interpreter.start_daemon(
    interpreter.program("cudev-keeper", variables, "cudev.jobs.job_keeper", store.folder, id),
    {}
  )
end

---@param store cudev.Store
---@param started table<string, number> When each front, in the place that it has, was last given a keeper.
---@return table<string, number> started
local function serve(store, started)
  local still, now = {}, system.steady_clock()
  tries.mark_lost(store)
  for _, front in ipairs(queue.fronts(store)) do
    local place, pause = ("%d %s %s"):format(front.id, front.queued, front.behind), RETRY
    if front.awaits == "" and front.behind ~= "" then
      pause = SLOW_RETRY
    end
    still[place] = started[place]
    if now >= (started[place] or -math.huge) + pause and not store:is_locked(front.id) then
      still[place] = now
      start_keeper(store, front.id)
    end
  end
  return still
end

---@param folder string
---@return boolean goes_on Whether it left only because the queue was empty.
local function serve_until_empty(folder)
  local store <close> = Store.open(folder)
  if queue.is_empty(store) or not store:lock(dispatch.LOCK) then
    return false
  end
  local bell <close> = failure.check(dispatch.open_bell(store))
  local signals, started = assert(system.catch_signals(SIGNALS.TERM, SIGNALS.INT)), {}
  repeat
    local ok, result = pcall(serve, store, started)
    if ok then
      started = result
    elseif not failure.is(result, "IO") then
      return false
    end
    local has_rung, is_told_to_end = system.await_readable(TICK, bell, signals)
    if is_told_to_end or not store:exists() then
      return false
    elseif has_rung then
      system.read_once(bell)
    end
  until select(2, pcall(queue.is_empty, store)) == true
  return true
end

---@param folder string The store's.
return function(folder)
  system.set_name("cudev-dispatcher")
  system.enter_folder("/")
  -- A job that came as the lock was about to be given up has started no dispatcher, so look once more without it.
  repeat
  until not serve_until_empty(folder)
end
