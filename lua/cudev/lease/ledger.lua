-- The ledger: where records are published, and reading them back.
--
-- Every record is in the main folder. By default that is under /dev/shm, where a logout deletes the user's files and
-- a reboot all of them. So leases and reservations are in a durable folder too, and a reader takes the union.

local Entry = require("cudev.lease.entry")
local core = require("cudev.core")
local failure = require("cudev.util.failure")
local records = require("cudev.lease.records")
local replay = require("cudev.machine.replay")
local tables = require("cudev.util.tables")

local ledger = {}

local MAIN, DURABLE = "/dev/shm/cudev", "/var/tmp/cudev"
local YEAR = 366 * 86400

---@type fun(message: string)?
local listener

---The library prints nothing, so only the command line listens for what goes wrong without being a failure.
---@param new fun(message: string)
function ledger.on_warning(new) listener = new end

---@param message string
function ledger.warn(message)
  if listener then
    listener(message)
  end
end

---@type string[]?
local chosen

---Takes these folders, whatever the environment says, until the result is closed.
---@param folders string[] The main one, and perhaps a durable one; none for the ledger in memory.
---@return table guard
function ledger.use(folders)
  local before = chosen
  local guard = setmetatable({}, { __close = function() chosen = before end })
  chosen = folders
  return guard
end

---@return string? main nil for the ledger in memory.
---@return string? durable
function ledger.folders()
  local named = os.getenv("CUDEV_LOCK_DIR") or ""
  if chosen then
    return chosen[1], chosen[2]
  elseif named == "" and replay.machine then
    return nil
  elseif named == "" then
    return MAIN, DURABLE
  end
  named = named:gsub("(.)/+$", "%1")
  if replay.machine then
    return named .. "/replay"
  end
  return named
end

---@param path string A record's, in the folder that lasts longest.
---@return string[] folders Those of its ledger.
---@return string name
function ledger.folders_of(path)
  local folder, name = path:match("^(.*)/(.*)$")
  if folder == DURABLE then
    return { MAIN, DURABLE }, name
  end
  return { folder }, name or ""
end

---@return string[] folders As ledger.use takes them, in a process that is in any working folder.
function ledger.absolute_folders() return tables.map({ ledger.folders() }, require("cudev.util.files").absolute) end

---@param folder string?
---@return any store cudev.core, or what stands in for it.
local function store_of(folder)
  if folder then
    return core
  end
  return (require("cudev.lease.in_memory"))
end

---@param folder string?
---@param record cudev.Record
---@param date integer?
---@return cudev.LedgerFile?, string?, string?
local function write_once(folder, record, date)
  local store = store_of(folder)
  if folder and (replay.machine or chosen) then
    core.make_ledger((folder:gsub("/replay$", ""))) -- if this fails, the next says why
  end
  local made, message, code = store.make_ledger(folder)
  if not made then
    return nil, message, code
  end
  return store.publish(folder, record.file, records.encode(record), date)
end

---A logout may remove an empty folder between its making and the writing, so a failure to write is tried again.
---@param folder string?
---@param record cudev.Record
---@param date integer?
---@return cudev.LedgerFile?, string?, string?
local function write(folder, record, date)
  local file, message, code = write_once(folder, record, date)
  if code == "IO" then
    return write_once(folder, record, date)
  end
  return file, message, code
end

---systemd-tmpfiles removes what is old from /var/tmp, so a durable file is dated at its record's end.
---@param record cudev.Record
---@return integer seconds
local function date_of(record) return (record["until"] or records.now() + YEAR * 1000000) // 1000000 + 1 end

---@param record cudev.Record Gets its `file`.
---@return cudev.Entry?, string?, string?
function ledger.publish(record)
  local main, durable = ledger.folders()
  local entry <close> = Entry.new()
  record.file = record.file or records.name_of(record)
  if durable and records.holds(record) then
    local file, message = write(durable, record, date_of(record))
    entry.files[1] = file
    if not file then
      ledger.warn(("%s; a logout or a reboot may end this %s"):format(message, record.kind))
    end
  end
  local file, message, code = write(main, record)
  if not file then
    return nil, message, code
  end
  table.insert(entry.files, file)
  entry.bell_path = main and ("%s/.%s"):format(entry.files[2] and durable or main, record.file)
  return entry:keep()
end

---@param name string
---@param folder string? The main one by default.
---@return cudev.Record? record If it is alive.
function ledger.find(name, folder)
  folder = folder or ledger.folders()
  local stored = failure.check(store_of(folder).read_record(folder, name))
  if stored then
    return records.decode(stored)
  end
end

---@param folders string[] A ledger's.
---@param name string
---@return cudev.Record? record If it is alive. Reading removes a dead one.
function ledger.find_in(folders, name)
  local found = tables.map(folders, function(folder) return core.read_record(folder, name) or nil end)
  return found[1] and records.decode(found[1])
end

---@param record cudev.Record
---@return boolean
function ledger.is_alive(record)
  local main, durable = ledger.folders()
  return failure.check(store_of(main).has_record(main, record.file))
    or (durable ~= nil and failure.check(core.has_record(durable, record.file)))
end

---Tells a record's owner something. Anyone can wake a waiter, and only its user and root speak to a lease's keeper.
---@param name string The record's file.
---@param message string? One short line; by default it only wakes the owner.
---@return boolean is_heard
function ledger.ring(name, message)
  for _, folder in ipairs({ ledger.folders() }) do
    if core.system.tell(("%s/.%s"):format(folder, name), (message or "") .. "\n") then
      return true
    end
  end
  return false
end

---@param bell file*?
---@param seconds number
---@return string? messages What has been rung, if that happened in time.
function ledger.await_bell(bell, seconds)
  if not bell then
    core.system.sleep(seconds)
  elseif core.system.await_readable(seconds, bell) then
    return core.system.read_once(bell)
  end
end

---Writes a lease again into a folder that has lost it.
---@param record cudev.Record
---@param folder string
---@return cudev.LedgerFile? copy
function ledger.restore(record, folder)
  return (write(folder, record, folder ~= ledger.folders() and date_of(record) or nil))
end

---Changes keys of this user's lease where they stand: a new file would not have its job's lock. Each has a fixed width.
---It takes one write, so that no reader plans with half of a change.
---@param name string
---@param values table<string, integer|string>
function ledger.amend(name, values)
  local file <close> = ledger.folders() and io.open(ledger.folders() .. "/" .. name, "r+")
  local contents = file and file:read("a") or ""
  local first, last = #contents + 1, 0
  for key, value in pairs(values) do
    local at, old = contents:match("\n" .. key .. "=()([^\n]*)")
    if at then
      local new = type(value) == "string" and records.fit(value, #old) or ("%%0%dd"):format(#old):format(value)
      contents = contents:sub(1, at - 1) .. new .. contents:sub(at + #new)
      first, last = math.min(first, at), math.max(last, at + #new - 1)
    end
  end
  if file and first <= last then
    core.system.write_at(file, first - 1, contents:sub(first, last))
  end
end

---Writes a record that lasts until a time, or writes it again. If that fails, the old one stands.
---@param record cudev.Record
---@return true?, string?, string?
function ledger.replace(record)
  for _, folder in ipairs({ ledger.folders() }) do
    local file, message, code = write(folder, record, date_of(record))
    if not file then
      return nil, message, code
    end
    file:leave()
  end
  return true
end

---Ends such a record. The durable copy goes first, since the other could be restored from it.
---@param record cudev.Record
function ledger.remove(record)
  local ENOENT = 2
  local main, durable = ledger.folders()
  for _, folder in ipairs({ durable or main, main }) do
    local removed, message, errno = os.remove(folder .. "/" .. record.file)
    if errno ~= ENOENT then
      failure.check(removed, message)
    end
  end
end

---@class cudev.Records
---@field [integer] cudev.Record All that are alive, but the waiters.
---@field waiters table<integer, string[]>? The names of each user's waiters, by arrival. Some may be dead.
---@field changed integer? When the main folder had last changed.

---@param found cudev.Records Gets those that only the durable folder has.
---@param durable string
local function add_durable(found, durable)
  local stored, message = core.read_ledger(durable)
  if not stored then
    ledger.warn(message .. "; leases that are only there are not seen")
    return
  end
  local names = tables.set(tables.pluck(found, "file"))
  for _, record in ipairs(tables.map(stored, records.decode)) do
    if not names[record.file] then
      found[#found + 1] = record
      local is_own = record["until"] and record.uid == core.system.uid()
      local copy = is_own and write(ledger.folders(), record) -- for those who read only the main folder
      if copy and ledger.find(record.file, durable) then
        copy:leave()
      elseif copy then -- it was released meanwhile
        copy:withdraw()
      end
    end
  end
end

---@return cudev.Records
function ledger.read()
  local main, durable = ledger.folders()
  local changed = main and select(4, core.system.inode_of(main))
  local found = failure.check(store_of(main).read_ledger(main))
  found.changed = changed
  for _, stored in ipairs(found) do
    records.decode(stored)
  end
  if durable then
    add_durable(found, durable)
  end
  return found
end

---For those who can do without: a ledger that cannot be read is empty, with a warning.
---@return cudev.Records
---@return boolean was_read
function ledger.read_if_possible()
  local ok, result = pcall(ledger.read)
  if ok then
    return result, true
  elseif not failure.is(result, "IO") then
    error(result, 0)
  end
  ledger.warn(tostring(result) .. "; leases are not seen")
  return { waiters = {} }, false
end

---This and the next are much cheaper than reading it again.
---@param found cudev.Records
---@return boolean
function ledger.has_lost_a_lease(found)
  return tables.find(found, function(record) return records.holds(record) and not ledger.is_alive(record) end) ~= nil
end

---It misses a waiter that has died, and a change in the same tick of the clock.
---@param found cudev.Records
---@return boolean
function ledger.has_changed(found)
  local main = ledger.folders()
  return (main and select(4, core.system.inode_of(main))) ~= found.changed or ledger.has_lost_a_lease(found)
end

return ledger
