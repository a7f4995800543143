-- Needs in the ledger: publishing one's own, and reading everyone's. docs/formats.md describes the record.
--
-- A process that waits for itself has a record with one need. Its name ends with a digest of that need, its shape, so a
-- reader opens only one record of each shape. A dispatcher's records have the needs of its whole queue.

local dkjson = require("dkjson")
local failure = require("cudev.util.failure")
local ledger = require("cudev.lease.ledger")
local records = require("cudev.lease.records")
local system = require("cudev.core").system
local tables = require("cudev.util.tables")
local text = require("cudev.util.text")

local waiters = {}

local SILENT_SECONDS = 5
---So many of a user's waiters keep their exact places in a plan. The later ones of each shape are taken together.
local EXACT = 6
---The bytes of a record that GPUs and needs may take.
local ROOM = 60000

local NUMBER, TEXT, FLAG = { number = true }, { string = true }, { boolean = true }
local OF_ANY = { count = NUMBER, rank = NUMBER, priority = NUMBER, is_urgent = FLAG, takes_all = FLAG, why = TEXT }
OF_ANY = tables.merge(OF_ANY, { ["for"] = NUMBER, max_held = NUMBER, wait = NUMBER, bytes = NUMBER, fraction = NUMBER })
OF_ANY.preempt = TEXT
local OF_JOBS = { copies = NUMBER, position = NUMBER, asked = NUMBER, turn = NUMBER, job = NUMBER, queue = TEXT }
OF_JOBS =
  tables.merge(OF_JOBS, { lease = TEXT, resumes = TEXT, is_waking = FLAG, line = TEXT, note = TEXT, program = TEXT })
local FIELDS = tables.merge(OF_ANY, OF_JOBS, { fits = TEXT, awaited_by = TEXT })
local KEY_ORDER = tables.keys(FIELDS)

---@param need cudev.Need
---@param uuids string[]
---@return string json
local function encode(need, uuids)
  local flat, usable = tables.merge(need, need.share or {}), tables.set(need.gpus)
  ---@type table<string, any>
  local stored = { awaited_by = need.awaited_by and table.concat(need.awaited_by, ",") }
  for key in pairs((need.queue or need.lease) and tables.merge(OF_ANY, OF_JOBS) or OF_ANY) do
    stored[key] = flat[key]
  end
  for _, key in ipairs({ "position", "turn" }) do -- dkjson keeps only 14 digits of a float
    stored[key] = stored[key] and records.microseconds(stored[key])
  end
  stored.fits = table.concat(tables.map(uuids, function(uuid)
    if not usable[uuid] then
      return "-"
    end
    return need.busy and need.busy[uuid] and "~" or "+"
  end))
  return dkjson.encode(stored, { keyorder = KEY_ORDER }) --[[@as string]]
end

---@param stored any Another user's, so it may be anything.
---@param record cudev.Record
---@return cudev.Need?
local function decode(stored, record)
  local need = { user = record.uid, gpus = {}, copies = 1, count = 1, rank = 0, priority = 0, position = 0 }
  for key, value in pairs(type(stored) == "table" and stored or { count = false }) do
    if FIELDS[key] and not FIELDS[key][type(value)] then
      return nil
    end
    need[key] = FIELDS[key] and value or need[key]
  end
  for position, uuid in ipairs(record.gpus) do
    local fit = (need.fits or ""):sub(position, position)
    if fit == "~" then
      tables.group(need, "busy")[uuid] = true
    end
    need.gpus[#need.gpus + 1] = fit:find("[+~]") and uuid
  end
  need.share = (need.bytes and { bytes = need.bytes }) or (need.fraction and { fraction = need.fraction })
  need.awaited_by = need.awaited_by and tables.split(need.awaited_by --[[@as string]])
  need.position, need.turn = need.position / 1e6, need.turn and need.turn / 1e6
  for key, least in pairs({ count = 0, copies = 1, max_held = 0, job = 1 }) do
    if need[key] and (math.type(need[key]) ~= "integer" or need[key] < least) then
      return nil
    end
  end
  return need
end

---@type table<string, any> The JSON that was read lately. A record never changes, and most of a look would be decoding.
local decoded = setmetatable({}, { __mode = "v" })

---@param record cudev.Record
---@param sizes table<string, integer> Gets those of its GPUs.
---@return cudev.Need[]
local function needs_in(record, sizes)
  local stored = record.needs and decoded[record.needs]
  if record.needs and not stored then
    stored = select(2, pcall(dkjson.decode, record.needs))
    decoded[record.needs] = stored
  elseif not record.needs then -- it has only the keys that every waiter has
    stored =
      { { count = record.count, bytes = record.share, max_held = record.max_held, is_urgent = record.urgent == 1 } }
    stored[1].fits = ("+"):rep(#record.gpus)
  end
  local listed = tables.split(record.sizes)
  for position, uuid in ipairs(record.gpus) do
    sizes[uuid] = math.max(sizes[uuid] or 0, math.tointeger(tonumber(listed[position] or "")) or 0)
  end
  local needs = tables.map(type(stored) == "table" and stored or {}, function(each) return decode(each, record) end)
  for position, need in ipairs(needs) do
    need.id, need.file, need.pid = ("%s.%d"):format(record.file, position), record.file, record.pid
    need.since, need.asked, need.record = record.since / 1e6, need.asked or record.since / 1e6, record
    need.shape, need.key = records.shape_of(record.file), records.key_of(record.uid, record.since)
    if need.lease then
      need.since, need.key = need.position, records.key_of(need.user, need.lease)
    elseif need.queue then
      need.key = records.key_of(need.queue, need.job or 0)
    end
  end
  return needs
end

---@param name string
---@return cudev.Record? waiter nil if it has gone, or has fallen silent as a stopped process does.
function waiters.find(name)
  local waiter = ledger.find(name)
  if waiter and math.abs(system.wall_clock() - waiter.touched) < SILENT_SECONDS then
    return waiter
  end
end

---@param names string[] One user's.
---@param holdings cudev.Holdings
---@param sizes table<string, integer>
---@param is_exact boolean?
---@return cudev.Need[]
local function read_user(names, holdings, sizes, is_exact)
  local all, firsts, lasts = {}, {}, {} -- by shape: the need that was read, and the one that later ones are added to
  for position, name in ipairs(names) do
    local shape = not is_exact and records.shape_of(name)
    if lasts[shape] then
      lasts[shape].copies = lasts[shape].copies + 1
    elseif firsts[shape] then
      local since, need = records.since_of(name), tables.merge(firsts[shape], { id = name, file = name })
      need.since, need.asked, need.key = since / 1e6, since / 1e6, records.key_of(need.user, since)
      table.insert(all, need)
      if shape and position > EXACT then
        lasts[shape] = need
      end
    elseif firsts[shape] == nil then
      local record, needs = waiters.find(name), {}
      if record and holdings:is_in_scope(record) then
        needs = needs_in(record, sizes)
        table.move(needs, 1, #needs, #all + 1, all)
      end
      if record and shape then
        firsts[shape] = needs[1] or false
      end
    end
  end
  return all
end

---@param found cudev.Records
---@param holdings cudev.Holdings Only those that wait inside its scope count.
---@param is_wanted (fun(name: string): boolean)? Of this user's.
---@param is_exact boolean?
---@return cudev.Need[] needs Each user's that wait for themselves are by arrival.
---@return table<string, integer> sizes Of the GPUs that they name.
function waiters.read(found, holdings, is_wanted, is_exact)
  local all, sizes = {}, {}
  for uid, names in pairs(found.waiters) do
    if is_wanted and uid == system.uid() then
      names = tables.filter(names, is_wanted)
    end
    local needs = read_user(names, holdings, sizes, is_exact)
    table.move(needs, 1, #needs, #all + 1, all)
  end
  return all, sizes
end

---@param found cudev.Records
---@param asked number
---@return string? name Of this user's waiter that came just before that time.
function waiters.before(found, asked)
  local own, previous = ("waiter.%d.%016d"):format(system.uid(), records.microseconds(asked)), nil
  for _, name in ipairs(found.waiters[system.uid()] or {}) do
    if name >= own then
      break
    end
    previous = name
  end
  return previous
end

---The records in which a process has published its needs.
---@class cudev.Notice
---@field since number
---@field about { note: string?, command: string[]? }
---@field entries cudev.Entry[]
---@field names table<string, true>
---@field contents string?
---@field shape string?
---@field bell file*? Of a process that waits for itself.
local Notice = {}
Notice.__index = Notice

---@param since number
---@param about { note: string?, command: string[]? }
---@return cudev.Notice
function waiters.notice(since, about)
  return setmetatable({ since = since, about = about, entries = {}, names = {} }, Notice)
end

function Notice:withdraw()
  for _, entry in ipairs(self.entries) do
    entry:withdraw()
  end
  self.entries, self.names, self.contents, self.bell = {}, {}, nil, nil
end

Notice.__close = Notice.withdraw

---Shows that its owner is still there.
---@return boolean exists If not, the next `publish` puts it back.
function Notice:touch()
  for _, entry in ipairs(self.entries) do
    if not entry:touch() then
      self.contents = nil
    end
  end
  return self.contents ~= nil
end

---@param needs cudev.Need[]
---@param uuids string[]
---@return string[] pages JSON, each small enough for a record.
local function pages_of(needs, uuids)
  local pages, room = {}, 0
  for _, need in ipairs(needs) do
    local json = encode(need, uuids)
    if #json >= room then
      pages[#pages + 1], room = {}, ROOM - #table.concat(uuids) - 16 * #uuids
    end
    table.insert(pages[#pages], json)
    room = room - #json - 1
  end
  return tables.map(pages, function(page) return "[" .. table.concat(page, ",") .. "]" end)
end

---A record never changes, so any news takes a new one, with the old place in the order.
---@param needs cudev.Need[]
---@param sizes table<string, integer>
---@param scope cudev.Record?
---@return boolean has_changed
function Notice:publish(needs, sizes, scope)
  local uuids, is_listed = {}, {}
  for _, need in ipairs(needs) do
    for _, uuid in ipairs(need.gpus) do
      if not is_listed[uuid] then
        uuids[#uuids + 1], is_listed[uuid] = uuid, true
      end
    end
  end
  local pages, listed = pages_of(needs, uuids), table.concat(tables.map(uuids, function(id) return sizes[id] end), ",")
  local contents = ("%s %s %s %s"):format(scope and scope.id, table.concat(uuids), listed, table.concat(pages))
  if contents == self.contents then
    return false
  end
  local new <close> = waiters.notice(self.since, self.about)
  local shape = needs[1] and not (needs[1].queue or needs[1].lease) and text.digest(contents) or nil
  for _, page in ipairs(pages) do
    local record = records.new("waiter", self.about, scope)
    record.since, record.gpus, record.sizes, record.needs = records.microseconds(self.since), uuids, listed, page
    record.count, record.shape = needs[1].count, shape
    table.insert(new.entries, (failure.check(ledger.publish(record))))
    new.names[record.file] = true
  end
  local bell = shape and new.entries[1]:open_bell(true)
  self.entries, self.names, new.entries = new.entries, new.names, self.entries
  self.contents, self.shape, self.bell = contents, shape, bell
  return true
end

return waiters
