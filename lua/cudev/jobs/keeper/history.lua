-- What a keeper writes to the job store. While its job runs it never waits for the store, since a limit must not.

local failure = require("cudev.util.failure")
local open = require("cudev.jobs.open")
local settle = require("cudev.jobs.settle")
local system = require("cudev.core").system
local tries = require("cudev.store.tries")

local history = {}

---A `run` gets its number here.
---@param store cudev.Store
---@param keeper cudev.Keeper
---@return integer id
local function number_of(store, keeper)
  local id = keeper.brief.job or tries.add_run(store, keeper.brief)
  if not keeper.brief.job and keeper.locked_job ~= id then
    keeper.lock, keeper.locked_job = store:lock(id), id
  end
  return id
end

---@param keeper cudev.Keeper
function history.save(keeper)
  local brief = keeper.brief
  local store <close> = open.store(brief.store, 0.05)
  local use = settle.use_of(brief, nil, keeper.notes)
  store:transaction(function() tries.save_use(store, number_of(store, keeper), brief.record.id, use) end)
end

---@param keeper cudev.Keeper
local function record_end(keeper)
  local brief = keeper.brief
  local store <close> = open.store(brief.store)
  if brief.job then
    settle.all(store, true)
  else
    local outcome, use = settle.outcome_of(brief, nil, keeper.notes), settle.use_of(brief, nil, keeper.notes)
    store:urgent_transaction(
      function() tries.finish(store, number_of(store, keeper), brief.record.id, outcome, use) end
    )
  end
  if brief.job and not keeper:is_shut_down() then -- for its next try, and for those that are after it
    require("cudev.jobs.dispatch").wake(store)
  end
end

---Tries until it works, as on a disk that is full for a while. A `run` goes unrecorded instead.
---@param keeper cudev.Keeper
function history.finish(keeper)
  local brief = keeper.brief
  while not brief.job or require("cudev.util.files").exists(brief.store .. "/jobs.db") do
    local _, problem = failure.catch(record_end, keeper)
    if problem and brief.job then
      keeper:complain(problem)
    end
    if not (brief.job and failure.is(problem, "IO")) or keeper:is_shut_down() then
      return
    end
    system.sleep(1)
  end
end

return history
