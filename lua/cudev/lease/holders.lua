-- A ledger record as people and policies are shown it.

local system = require("cudev.core").system
local tables = require("cudev.util.tables")
local text = require("cudev.util.text")

local holders = {}

local user_names = setmetatable({}, {
  __index = function(known, uid)
    known[uid] = system.user_name(uid)
    return known[uid]
  end,
})

---@param uid integer
---@return string
function holders.user_name(uid) return user_names[uid] end

---@param record cudev.Record
---@return cudev.Holder
function holders.of(record)
  return {
    id = text.printable(record.id),
    user = user_names[record.uid],
    pid = record.pid,
    command = record.command and text.printable(record.command),
    note = record.note and text.printable(record.note),
    since = record.since // 1000000,
    ["until"] = record["until"] and record["until"] // 1000000,
    gpus = tables.merge(record.gpus),
    share = record.share,
    cap = record.cap and true,
    deadline = record.deadline and record.deadline // 1000000,
    within = record.within[1] and text.printable(record.within[#record.within]),
    count = record.count,
    state = record.state,
    preempt = record.preempt and text.printable(record.preempt),
    borrowing = record.borrowed_at and not record.out or nil,
    pause_failed = record.pause_failed and true,
    lent = record.lent and record.lent // 1000000,
    idle_since = record.idle_since and record.idle_since // 1000000,
  }
end

---@param lease cudev.Holder
---@return string
function holders.describe(lease)
  local about = lease.note or lease.command
  local what = "a newer cudev"
  if lease.pid then
    what = "pid " .. lease.pid
  elseif lease["until"] then
    what = "reservation " .. lease.id
  elseif lease.command then
    what = "starting"
  end
  if about then
    what = what .. ", " .. text.clip(about, 40)
  end
  return ("%s (%s)"):format(lease.user, what)
end

return holders
