-- The ledger as lists of records: the shared folder or, for a replayed machine with none, a table in memory.

local core = require("cudev.core")
local failure = require("cudev.util.failure")
local replay = require("cudev.machine.replay")
local tables = require("cudev.util.tables")
local text = require("cudev.util.text")

local system = core.system
local ledger = {}

---@class cudev.Record
---@field kind string lease, reservation, claim or waiter
---@field id string
---@field gpus string[] UUIDs: those held, or those that a waiter could use.
---@field within string[] The leases that it is inside, outermost first.
---@field share integer? Bytes promised on each GPU; nil is exclusive.
---@field count integer? How many a waiter needs.
---@field max_held integer?
---@field pid integer?
---@field pid_namespace integer?
---@field since integer Microseconds since 1970, as is `until`.
---@field until integer?
---@field command string?
---@field note string?
---@field uid integer Of the file's owner.
---@field touched number When the file was last touched, in seconds.
---@field file string?

---@return string? folder nil for the ledger in memory.
function ledger.folder()
  local named = os.getenv("CUDEV_LOCK_DIR")
  local folder = named ~= "" and named and named:gsub("(.)/+$", "%1") or nil
  if replay.machine then
    return folder and folder .. "/replay"
  end
  return folder or "/dev/shm/cudev"
end

---@return integer microseconds
function ledger.now() return math.floor(system.wall_clock() * 1e6) end

---Not math.random, whose sequence is the host's and is the same in forked children.
---@return number fraction
function ledger.random() return core.new_token() / (1 << 48) end

---@type table<cudev.Entry, cudev.Record>
local in_memory = setmetatable({}, { __mode = "k" })

---@param record cudev.Record
---@return cudev.Entry
local function publish_in_memory(record)
  local function withdraw(entry) in_memory[entry] = nil end
  local entry = {
    withdraw = withdraw,
    leave = withdraw,
    touch = function() record.touched = system.wall_clock() end,
    hand_over = function() return true end,
  }
  in_memory[entry] = record
  return entry --[[@as cudev.Entry]]
end

---@return string
local function own_command()
  local file <close> = io.open("/proc/self/cmdline")
  return ((file and file:read(1024) or ""):gsub("%z$", ""):gsub("%z", " "))
end

---@param kind string
---@param request cudev.Request
---@param holdings cudev.Holdings
---@return cudev.Record record With no GPUs yet.
function ledger.new_record(kind, request, holdings)
  local scope = holdings.scope
  return {
    kind = kind,
    id = ("%012x"):format(core.new_token()),
    gpus = {},
    within = scope and tables.joined(scope.within, { scope.id }) or {},
    pid = system.pid(),
    pid_namespace = system.pid_namespace(),
    since = ledger.now(),
    command = kind ~= "claim" and kind ~= "reservation" and text.clip(request.command or own_command(), 200) or nil,
    note = request.note and text.clip(request.note, 200),
    uid = system.uid(),
    touched = system.wall_clock(),
  }
end

---@param record cudev.Record
---@return cudev.Entry? entry
---@return string? message
---@return string? code
function ledger.publish(record)
  local folder = ledger.folder()
  if not folder then
    return publish_in_memory(record)
  end
  for _, path in ipairs({ replay.machine and folder:gsub("/replay$", "") or folder, folder }) do
    local made, message, code = core.make_ledger(path)
    if not made then
      return nil, message, code
    end
  end
  local lists =
    { gpus = table.concat(record.gpus, ","), within = record.within[1] and table.concat(record.within, ",") or false }
  return core.publish(folder, tables.merge(record, lists))
end

---The fields that a file holds joined by commas.
local LISTS = { "gpus", "within" }

---@param list string?
---@return string[]
local function split(list)
  local items = {}
  for item in (list or ""):gmatch("[^,]+") do
    items[#items + 1] = item
  end
  return items
end

---@class cudev.Records
---@field [integer] cudev.Record
---@field waiters integer? With `own_since`: how many there are,
---@field ahead integer? and how many of this user's came earlier.

---@param own_since integer? Given, waiters are only counted, which is far quicker than opening them.
---@return cudev.Records records The live ones.
function ledger.read(own_since)
  local folder = ledger.folder()
  if not folder then
    local records = { waiters = 0, ahead = 0 }
    for _, record in pairs(in_memory) do
      records[#records + 1] = record
    end
    return records
  end
  local records = failure.check(core.read_ledger(folder, own_since))
  for _, record in ipairs(records) do
    for _, key in ipairs(LISTS) do
      record[key] = split(record[key])
    end
    -- What a newer cudev means cannot be known, so its GPUs are left to it.
    if not (record.kind == "waiter" or record.kind == "claim" or record.kind == "reservation") then
      record.kind = "lease"
    end
    record.id, record.since = record.id or record.file, record.since or math.floor(record.touched * 1e6)
  end
  return records
end

---For those who can do without: a ledger that cannot be read is empty.
---@param own_since integer?
---@return cudev.Records
function ledger.read_if_possible(own_since)
  local ok, result = pcall(ledger.read, own_since)
  if not ok and not failure.is(result, "IO") then
    error(result, 0)
  end
  return ok and result or { waiters = 0, ahead = 0 }
end

---Withdraws an entry when it is closed, unless that was kept.
---@class cudev.Draft
---@field entry cudev.Entry?
local Draft = {}
Draft.__index = Draft

function Draft:withdraw()
  if self.entry then
    self.entry:withdraw()
  end
  self.entry = nil
end

---@return cudev.Entry?
function Draft:keep()
  local entry = self.entry
  self.entry = nil
  return entry
end

Draft.__close = Draft.withdraw

---@param entry cudev.Entry?
---@return cudev.Draft
function ledger.draft(entry) return setmetatable({ entry = entry }, Draft) end

return ledger
