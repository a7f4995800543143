-- The file through which the processes around one running job speak, and which outlasts any of them: the shim's notes,
-- the keeper's, and the brief. The first two are JSON in a room of a fixed size, so a full disk does not stop them.

local dkjson = require("dkjson")
local failure = require("cudev.util.failure")
local system = require("cudev.core").system

local job_file = {}

local KEEPERS_AT, BRIEF_AT, MOST_BYTES = 256, 4096, 16 << 20

---What src/shim/shim.c says of a job that it starts.
---@class cudev.ShimNotes
---@field parent integer The shim's id.
---@field pid integer 0 until it has started.
---@field error string Why it could not be, or "".
---@field status integer Negative for a signal.
---@field ended number By the steady clock; 0 until then.
---@field lost integer Bytes of output whose loss the log does not mention yet.
---@field is_released boolean Whether the shim has let go of the lease.

---@class cudev.KeeperNotes
---@field state string
---@field since number When it came to that state, by the steady clock.
---@field limit number? Seconds.
---@field started integer? When the command's process started, as /proc has it.
---@field reason string? Why it has ended the job.
---@field is_terminated boolean? Whether its processes have had SIGTERM.
---@field is_cancelled boolean?
---@field cancelled_by string? Where that was not its owner.
---@field priority string? A new one, as is the next.
---@field note string?
---@field is_preempted boolean?
---@field placement cudev.PlacementNotes?
---@field idleness cudev.IdlenessNotes? While it is idle, and somebody waits for its GPU.
---@field usage cudev.Usage

---@param file file* An empty one.
---@param brief cudev.Brief
---@return file* file
function job_file.fill(file, brief)
  local written, message = system.write_at(file, 0, (" "):rep(BRIEF_AT) .. dkjson.encode(brief))
  if not written then
    file:close()
    failure.raise("IO", "cannot write the file of a job that is to start: %s", message)
  end
  return file
end

---@param folder string The store's.
---@param id integer
---@return string
function job_file.path(folder, id) return ("%s/running/%d"):format(folder, id) end

---@param file file*|integer
---@param at integer
---@param most integer
---@return any value
local function read(file, at, most)
  local bytes = system.read_at(file, at, most) or ""
  if #bytes == most and at == BRIEF_AT and most < MOST_BYTES then
    return read(file, at, 16 * most)
  end
  return bytes:find("^{") and dkjson.decode(bytes) or nil
end

---@param file file*|integer
---@return cudev.Brief?
function job_file.brief(file) return read(file, BRIEF_AT, 1 << 13) end

---@param file file*|integer
---@return cudev.ShimNotes? notes nil for a `run`, and until the shim is about to start the job.
function job_file.shim_notes(file) return read(file, 0, KEEPERS_AT) end

---@param file file*|integer
---@return cudev.KeeperNotes?
function job_file.keeper_notes(file) return read(file, KEEPERS_AT, BRIEF_AT - KEEPERS_AT) end

---@param file file*|integer
---@param notes cudev.KeeperNotes
function job_file.save(file, notes)
  local json = dkjson.encode(notes) --[[@as string]]
  assert(#json <= BRIEF_AT - KEEPERS_AT)
  system.write_at(file, KEEPERS_AT, json)
end

return job_file
