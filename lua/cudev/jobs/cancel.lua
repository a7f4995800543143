-- Ends the processes of leases: through their keepers, or by itself where no keeper answers.

local Members = require("cudev.jobs.members")
local ledger = require("cudev.lease.ledger")
local system = require("cudev.core").system
local tables = require("cudev.util.tables")

local POLL = 0.02
---Seconds for a keeper to begin; and after SIGKILL, for a process that is stuck in the driver, or is another user's.
local ANSWER_WAIT, LAST_WAIT = 1, 10

---@class cudev.Target
---@field lease cudev.Record
---@field folders string[] Its ledger's.
---@field is_heard boolean?
---@field members cudev.Members?

---@param target cudev.Target
---@param seconds number Since it was told.
---@return boolean
local function goes_on(target, seconds)
  if not target.members then
    local record = ledger.find_in(target.folders, target.lease.file)
    local has_answered = record and (record.state == "ending" or record.state == "killing")
    if target.is_heard and not record then
      return false
    elseif target.is_heard and seconds < (has_answered and Members.GRACE + ANSWER_WAIT or ANSWER_WAIT) then
      return true
    end
    target.members = Members.of(record or target.lease)
    target.members:terminate()
  elseif seconds >= Members.GRACE then
    target.members:kill()
  end
  return target.members:are_any_left()
end

---@param targets cudev.Target[]
---@param who string? Unless it is their owner.
---@return cudev.Record[] left Those that still have a process, after all has been tried.
return function(targets, who)
  local start = system.steady_clock()
  for _, target in ipairs(targets) do
    local _ <close> = ledger.use(target.folders)
    target.is_heard = ledger.ring(target.lease.file, "cancel " .. (who or ""))
  end
  repeat
    local seconds = system.steady_clock() - start
    targets = tables.filter(targets, function(target) return goes_on(target, seconds) end)
  until not targets[1] or seconds >= Members.GRACE + LAST_WAIT or system.sleep(POLL)
  return tables.pluck(targets, "lease")
end
