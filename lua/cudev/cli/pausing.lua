-- What pause and resume share.

local console = require("cudev.cli.console")
local failure = require("cudev.util.failure")
local history = require("cudev.store.history")
local job_commands = require("cudev.cli.job_commands")
local ledger = require("cudev.lease.ledger")
local settle = require("cudev.jobs.settle")
local system = require("cudev.core").system
local tables = require("cudev.util.tables")

local POLL, ANSWER_SECONDS = 0.01, 5

---@class cudev.Pausable
---@field name string
---@field record string The path of its lease's.
---@field failed_before boolean?

---@param store cudev.Store?
---@param words string[]
---@return integer[] ids
---@return cudev.Pausable[] leases Those that were named by their ids.
local function read_names(store, words)
  local ids = job_commands.ids(tables.filter(words, function(word) return not job_commands.names_lease(word) end))
  for _, job in ipairs(history.find(store, ids)) do
    if job.ended then
      failure.raise("BAD_INPUT", "job %d has ended", job.id)
    end
  end
  return ids,
    tables.map(tables.filter(words, job_commands.names_lease), function(id)
      local file, main, durable = job_commands.own_lease(id).file, ledger.folders()
      return { name = id, record = (durable or main) .. "/" .. file }
    end)
end

---@param target cudev.Pausable
---@param is_pause boolean
---@return string? problem
local function tell(target, is_pause)
  local record = settle.record_of(target)
  if not record then
    return "it has ended"
  elseif is_pause and not (record.preempt == "pause" or (record.server and not record.preempt)) then
    return "it was not started with --preempt pause"
  elseif not is_pause and not record.by_hand then
    return nil
  end
  local _ <close> = ledger.use((ledger.folders_of(target.record)))
  target.failed_before = record.pause_failed ~= nil
  return not ledger.ring(record.file, is_pause and "pause" or "unpause") and "it has no keeper" or nil
end

---@param target cudev.Pausable
---@param is_pause boolean
---@return string? problem
local function await(target, is_pause)
  local deadline, has_begun = system.steady_clock() + ANSWER_SECONDS, false
  while true do
    local record = settle.record_of(target)
    has_begun = has_begun or (record and record.by_hand and not record.pause_failed) or false
    if not record then
      return is_pause and "it has ended" or nil
    elseif (is_pause and record.by_hand and record.out) or not (is_pause or record.by_hand) then
      return nil
    elseif
      is_pause
      and record.pause_failed
      and (has_begun or not target.failed_before or system.steady_clock() > deadline)
    then
      return "it goes on running, and its log or standard error says why"
    elseif is_pause and has_begun and not record.by_hand then
      return "it was resumed meanwhile"
    elseif is_pause and record.state == "resuming" and system.steady_clock() > deadline then
      return "it is still waiting for room to come back, and will be paused once it has"
    elseif not (is_pause and has_begun) and system.steady_clock() > deadline then
      return "its keeper does not answer"
    end
    system.sleep(POLL)
  end
end

---@param words string[]
---@param is_pause boolean
---@return integer status
return function(words, is_pause)
  local store <close> = job_commands.open()
  local ids, targets = read_names(store, words)
  if store and ids[1] then
    require("cudev.store.queue").hold(store, ids, is_pause)
    require("cudev.jobs.dispatch").publish(store)
  end
  for _, job in ipairs(history.find(store, ids)) do
    if job.state == "running" then
      table.insert(targets, { name = "job " .. job.id, record = job.record or "" })
    end
  end
  local problems, status = tables.map(targets, function(target) return tell(target, is_pause) or false end), 0
  for position, target in ipairs(targets) do
    local problem = problems[position] or await(target, is_pause)
    if problem then
      console.note(("%s was not %s: %s"):format(target.name, is_pause and "paused" or "resumed", problem))
      status = 1
    end
  end
  return status
end
