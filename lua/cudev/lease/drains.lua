-- Drains in the ledger, a record for each GPU or slice. Anyone can write there, so only an administrator's count.

local failure = require("cudev.util.failure")
local ledger = require("cudev.lease.ledger")
local records = require("cudev.lease.records")
local system = require("cudev.core").system
local tables = require("cudev.util.tables")

local drains = {}

---A record with no process behind it lives until its end, so one with none ends in the year 2200.
local NEVER = 7258118400 * 1000000

---@param uid integer
---@return boolean
function drains.is_administrator(uid)
  return uid == 0 or uid == select(2, system.inode_of(require("cudev.util.environment").site_config()))
end

---@param found cudev.Record[]
---@return cudev.Record[]
function drains.among(found)
  return tables.filter(
    found,
    function(record) return record.kind == "drain" and drains.is_administrator(record.uid) end
  )
end

---@param record cudev.Record
---@return cudev.Drain
function drains.of(record)
  local ends = (record["until"] or NEVER) < NEVER and record["until"] / 1e6 or math.huge
  return { gpus = record.gpus, from = (record.from or record.since) / 1e6, ends = ends, note = record.note }
end

---@param uuid string
---@param from number Seconds since 1970.
---@param seconds number?
---@param note string?
---@return cudev.Drain
function drains.add(uuid, from, seconds, note)
  local record = records.new("drain", { note = note })
  record.gpus, record.from, record.file = { uuid }, records.microseconds(from), records.name_of(record)
  record["until"] = seconds and records.microseconds(from + seconds) or NEVER
  failure.check(ledger.replace(record))
  return drains.of(record)
end

---@param drain { from: number, ends: number, note: string? }
---@return string
function drains.describe(drain)
  local function spelt(time) return os.date("%Y-%m-%d %H:%M", math.floor(math.min(time, NEVER / 1e6))) end
  local words = { "drained" }
  words[#words + 1] = drain.from > system.wall_clock() and "from " .. spelt(drain.from) or nil
  words[#words + 1] = drain.ends < math.huge and "until " .. spelt(drain.ends) or nil
  return table.concat({ table.concat(words, " "), drain.note }, ": ")
end

return drains
