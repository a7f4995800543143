-- Running jobs again. One that did not succeed goes back in the queue under its number, with those that were cancelled
-- for being after it. One whose environment is no longer kept, or never was, becomes a new job with today's.

local environment = require("cudev.util.environment")
local failure = require("cudev.util.failure")
local history = require("cudev.store.history")
local requests = require("cudev.pick.request")
local revise = require("cudev.jobs.revise")
local tables = require("cudev.util.tables")

---@class cudev.Retry
---@field store cudev.Store
---@field is_first boolean?
---@field again table[] Rows.
---@field unfinished table[]
---@field revisions cudev.Revision[]
---@field submissions cudev.Submission[]
local Retry = {}
Retry.__index = Retry

---@param row table
---@return any
local function can_go_back(row) return row.ended and row.submission and row.state ~= "done" end

---@param store cudev.Store
---@param row table
---@param change cudev.Change
---@param is_first boolean?
---@return cudev.Submission
local function submission_of(store, row, change, is_first)
  local variables = tables.merge(environment.variables(), { PWD = row.cwd })
  local _ <close>, no_folder = environment.enter(variables, row.cwd or "")
  if no_folder then
    failure.raise("BAD_INPUT", "the folder of job %d cannot be entered: %s", row.id, no_folder)
  end
  local was_replayed = row.started and (not row.record or row.record:find("/replay/[^/]*$"))
  if was_replayed and not require("cudev.machine.replay").machine then
    failure.raise("USAGE", "job %d ran on a replayed machine; name that again with --machine", row.id)
  end
  local old = revise.request_of(store, row)
  old.after, old.after_any, old.within, old.first = nil, nil, nil, is_first -- those were for that day
  if not row.line then
    old.wait = nil -- a run's is for one who sits and waits
  end
  if not row.request then
    require("cudev.lease.ledger").warn(
      ("what job %d asked for was not kept, but for its number of GPUs"):format(row.id)
    )
  end
  local command = revise.command(store:decode(row.command), change)
  return require("cudev.jobs.submit").check({ command }, requests.change(old, change.options))
end

---It changes nothing yet, and raises if any of them could not run so.
---@param store cudev.Store
---@param rows table[]
---@param change cudev.Change
---@param is_first boolean?
---@return cudev.Retry
function Retry.new(store, rows, change, is_first)
  local self = { store = store, is_first = is_first, again = {}, unfinished = {}, revisions = {}, submissions = {} }
  for _, row in ipairs(rows) do
    if not row.ended then
      table.insert(self.unfinished, row)
    elseif can_go_back(row) then
      table.insert(self.again, row)
    else
      table.insert(self.submissions, submission_of(store, row, change, is_first))
    end
  end
  local function may_change(row) return not revise.is_empty(change) or revise.request_of(store, row).within end
  self.revisions = revise.all(store, tables.filter(self.again, may_change), change)
  revise.check_replaced(change)
  return setmetatable(self, Retry)
end

---It is for a transaction.
---@return table<string, integer[]> by_obstacle Those that are queued again are under "".
---@return integer[] ids Of the new jobs.
function Retry:apply()
  local store, by_obstacle, ids = self.store, {}, {}
  revise.apply(store, self.revisions)
  local rows = tables.filter(history.with_followers(store, tables.pluck(self.again, "id")), can_go_back)
  require("cudev.store.queue").retry(store, rows, self.is_first, require("cudev.util.processes").own_session())
  for _, row in ipairs(history.find(store, tables.pluck(rows, "id"))) do
    table.insert(tables.group(by_obstacle, row.reason or ""), row.id)
  end
  for _, row in ipairs(self.unfinished) do
    table.insert(tables.group(by_obstacle, "it is " .. row.state), row.id)
  end
  for position, new in ipairs(self.submissions) do
    ids[position] = require("cudev.store.submissions").add(store, new)[1]
  end
  return by_obstacle, ids
end

return Retry
