-- A ledger record, and the name of its file. docs/formats.md describes both.

local core = require("cudev.core")
local tables = require("cudev.util.tables")
local text = require("cudev.util.text")

local system = core.system
local records = {}

---@class cudev.Record
---@field kind string lease, reservation, claim or waiter
---@field id string
---@field gpus string[] UUIDs: those held, or those that a waiter could use.
---@field within string[] The leases that it is inside, outermost first.
---@field share integer? Bytes promised on each GPU; nil is exclusive.
---@field cap integer? 1 if the share is enforced.
---@field deadline integer? When its time limit ends.
---@field visible string? The UUIDs of the visible set that the outermost lease was taken in, if there was one.
---@field idle string? Of a claim with no GPUs: the lease that has been idle since then, as its keeper has seen.
---@field count integer? How many a waiter needs.
---@field max_held integer?
---@field urgent integer? 1 for a waiter that goes before all others.
---@field line string? Of a waiter: what it has in common with those of its user that ask for the same.
---@field pid integer?
---@field pid_start integer? When that process started, as /proc has it.
---@field pid_namespace integer?
---@field since integer Microseconds since 1970, as are `until` and `deadline`.
---@field until integer?
---@field command string?
---@field note string?
---@field uid integer Of the file's owner.
---@field touched number When the file was last touched, in seconds.
---@field file string

local KINDS, LONGEST_TEXT = tables.set({ "lease", "reservation", "claim", "waiter" }), 200

---@return integer microseconds
function records.now() return math.floor(system.wall_clock() * 1e6) end

---@return string
local function own_command()
  local words = require("cudev.util.processes").read(system.pid(), "cmdline") or ""
  return (words:sub(1, 1024):gsub("%z$", ""):gsub("%z", " "))
end

---@param kind string
---@param request { note: string?, command: string? }
---@param scope cudev.Record? The lease that this process is inside.
---@return cudev.Record record With no GPUs yet.
function records.new(kind, request, scope)
  local record = {
    kind = kind,
    id = ("%012x"):format(core.new_token()),
    gpus = {},
    within = {},
    pid_namespace = system.pid_namespace(),
    since = records.now(),
    note = request.note and text.clip(request.note, LONGEST_TEXT),
    uid = system.uid(),
  }
  if scope then
    record.within = tables.joined(scope.within, { scope.id })
  end
  if kind == "lease" or kind == "waiter" then
    record.pid, record.command = system.pid(), text.clip(request.command or own_command(), LONGEST_TEXT)
  end
  if kind == "lease" then
    record.pid_start = (require("cudev.util.processes").find(record.pid) or {}).started
  end
  return record
end

---Names sort by user, then by arrival.
---@param record cudev.Record
---@return string
function records.name_of(record)
  local name = ("%s.%d.%016d.%s"):format(record.kind, system.uid(), record.since, record.id)
  if record.line then
    return name .. "." .. record.line
  end
  return name
end

---@param name string A waiter's.
---@return integer since
---@return string? line
function records.parse_name(name)
  local since, line = name:match("^waiter%.%d+%.(%d+)%.%x+%.?(%x*)$")
  if not since or line == "" then
    line = nil
  end
  return math.tointeger(tonumber(since or 0)) or 0, line
end

---@param record cudev.Record
---@return table stored With its lists as text.
function records.encode(record)
  local stored = tables.merge(record, { gpus = table.concat(record.gpus, ",") })
  stored.within = record.within[1] and table.concat(record.within, ",")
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
  stored.id, stored.since = stored.id or stored.file, stored.since or math.floor(stored.touched * 1e6)
  return stored
end

---@param record cudev.Record
---@return boolean holds Whether it keeps others off its GPUs.
function records.holds(record) return record.kind == "lease" or record.kind == "reservation" end

---@param record cudev.Record
---@return integer? pid Its maker's, if that means the same process here.
function records.local_pid(record)
  if record.pid and record.pid_namespace == system.pid_namespace() then
    return record.pid
  end
end

return records
