-- A ledger record, and the name of its file. docs/formats.md describes both.

local core = require("cudev.core")
local tables = require("cudev.util.tables")
local text = require("cudev.util.text")

local system = core.system
local records = {}

---@class cudev.Record
---@field kind string lease, reservation, claim, waiter, drain or release
---@field id string
---@field gpus string[] UUIDs: those held, or those that a waiter could use.
---@field within string[] The leases that it is inside, outermost first.
---@field share integer? Bytes promised on each GPU; nil is exclusive.
---@field cap integer? 1 if the share is enforced.
---@field deadline integer? When its time limit ends.
---@field visible string? The UUIDs of the visible set that the outermost lease was taken in, if there was one.
---@field advisory integer? 1 if nothing enforces that.
---@field backfill integer? 1 if it was let in ahead of a waiter, for ending in time.
---@field state string? Of a lease with a keeper.
---@field idle_since integer? As its keeper has seen.
---@field preempt string? How it yields. Of a lease that may, the rest of these are for the plan.
---@field server string? Names the dispatcher that tells it when.
---@field priority string?
---@field asked integer? Its place in its user's order, as a time.
---@field capacity integer? Of its GPU.
---@field can_yield integer? 1 unless it has become unmovable, the host has no room, or a pause has just failed.
---@field pause_failed integer? 1 if the last did.
---@field ran_since integer?
---@field borrowed_at integer?
---@field yields_to integer? The key of a waiting request.
---@field staying integer? The bytes that stay on the GPU while it is paused.
---@field out integer? 1 while it is.
---@field by_hand integer? 1 if it is to stay so.
---@field lends integer? 1 while it is idle enough to lend its GPU, or has lent it.
---@field wakes integer? 1 once it wants that back.
---@field lent integer? The microseconds that it has been asleep.
---@field time_left integer? Microseconds of its limit, while that stands still.
---@field stopped integer? The microseconds for which it has stood still, in all.
---@field count integer? How many a waiter needs.
---@field max_held integer?
---@field urgent integer? 1 for a waiter that goes before all others.
---@field needs string? A waiter's, as JSON.
---@field sizes string? The bytes of a waiter's GPUs.
---@field shape string? Of a waiter: what it has in common with those of its user that need the same.
---@field pid integer?
---@field pid_start integer? When that process started, as /proc has it.
---@field parent integer? Of a submitted job: its shim, which adopts all its descendants.
---@field pid_namespace integer?
---@field since integer Microseconds since 1970, as are `until` and `deadline`.
---@field until integer?
---@field from integer? When a drain begins.
---@field command string?
---@field note string?
---@field new_note string? Of a job: room for another.
---@field uid integer Of the file's owner.
---@field touched number When the file was last touched, in seconds.
---@field file string

local KINDS, LONGEST_TEXT = tables.set({ "lease", "reservation", "claim", "waiter", "drain", "release" }), 200

---These texts of a lease are changed in place, so they are padded to so many bytes.
local WIDTHS = { state = 12, priority = 11, new_note = LONGEST_TEXT }

---@param value string
---@param bytes integer
---@return string padded
function records.fit(value, bytes)
  local kept = value:sub(1, #value > bytes and utf8.offset(value, 0, bytes + 1) - 1 or bytes)
  return kept .. (" "):rep(bytes - #kept)
end

---@param seconds number
---@return integer
function records.microseconds(seconds) return math.floor(seconds * 1e6 + 0.5) end

---@return integer microseconds
function records.now() return records.microseconds(system.wall_clock()) end

---@return string[]
local function own_command()
  local line = require("cudev.util.processes").read(system.pid(), "cmdline") or "?"
  return tables.split(line:sub(1, 1024), "\0")
end

---@param command string[]
---@return string name Its program's alone: an argument, or a variable that a shell line sets, may hold a token.
function records.program_of(command)
  local word = command[1] or "?"
  if #command == 3 and command[2] == "-c" and word:find("sh$") then
    local line, count = command[3], 1
    while count > 0 do
      line, count = line:gsub("^%s*[%a_][%w_]*=[%w_,./:@%%+-]*%s", "")
    end
    word = (line .. " "):match("^%s*([%w_./+-]+)[%s;]") or word
  end
  return text.clip(require("cudev.util.files").last_part(word:sub(-200)), 40)
end

---@param kind string
---@param about { note: string?, command: string[]? }
---@param scope cudev.Record? The lease that this process is inside.
---@return cudev.Record record With no GPUs yet.
function records.new(kind, about, scope)
  local record = {
    kind = kind,
    id = ("%012x"):format(core.new_token()),
    gpus = {},
    within = {},
    pid_namespace = system.pid_namespace(),
    since = records.now(),
    note = about.note and text.clip(about.note, LONGEST_TEXT),
    uid = system.uid(),
  }
  if scope then
    record.within = tables.joined(scope.within, { scope.id })
  end
  if kind == "waiter" then
    record.pid, record.command = system.pid(), records.program_of(about.command or own_command())
  elseif kind == "lease" then
    record.pid, record.command =
      system.pid(), text.clip(table.concat(about.command or own_command(), " "), LONGEST_TEXT)
    record.pid_start = (require("cudev.util.processes").find(record.pid) or {}).started
  end
  return record
end

---Names sort by user, then by arrival.
---@param record cudev.Record
---@return string
function records.name_of(record)
  local name = ("%s.%d.%016d.%s"):format(record.kind, system.uid(), record.since, record.id)
  if record.shape then
    return name .. "." .. record.shape
  end
  return name
end

---@param name string A waiter's.
---@return string?
function records.shape_of(name)
  if name:byte(-17) == ("."):byte() and name:byte(-30) == ("."):byte() then -- it is asked of thousands
    return name:sub(-16)
  end
end

---@param name string That of a waiter with a shape.
---@return number microseconds
function records.since_of(name) return tonumber(name:match("^waiter%.%d+%.(%d+)")) or 0 end

---@param record cudev.Record
---@return table stored With its lists as text.
function records.encode(record)
  local stored = tables.merge(record, { gpus = table.concat(record.gpus, ",") })
  stored.within = record.within[1] and table.concat(record.within, ",")
  for key, bytes in pairs(record.kind == "lease" and WIDTHS or {}) do
    stored[key] = records.fit(record[key] or "", bytes)
  end
  return stored
end

---@param stored any Is changed.
---@return cudev.Record
function records.decode(stored)
  for _, key in ipairs({ "gpus", "within" }) do
    stored[key] = tables.split(stored[key])
  end
  -- What a newer cudev means cannot be known, so its GPUs are left to it.
  if not KINDS[stored.kind] then
    stored.kind = "lease"
  end
  stored.state = stored.state and stored.state:match("%l+")
  stored.new_note = stored.new_note and stored.new_note:match("^.*%S")
  stored.note = stored.new_note or stored.note
  stored.id, stored.since = stored.id or stored.file, stored.since or math.floor(stored.touched * 1e6)
  return stored
end

---@param owner any A user, or a queue.
---@param which any A time of arrival, or a job's number.
---@return integer key By which a lease names a waiting request. It fits a record's 18 digits.
function records.key_of(owner, which) return tonumber(text.digest(owner .. " " .. which):sub(3), 16) end

---@param record cudev.Record
---@return boolean holds Whether it keeps others off its GPUs.
function records.holds(record) return record.kind == "lease" or record.kind == "reservation" end

---@param record cudev.Record
---@return boolean is_local Whether its process ids mean the same processes here.
function records.is_local(record) return record.pid_namespace == system.pid_namespace() end

---@param record cudev.Record
---@return integer? pid
function records.local_pid(record)
  if records.is_local(record) then
    return record.pid
  end
end

return records
