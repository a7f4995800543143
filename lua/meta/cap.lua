---@meta cudev.cap_account
-- What lease/cap.lua needs of C. A function that fails returns nil and the reason.

---@class cudev.CapBinding
---@field has_auditing true? Whether the C library's loader reads LD_AUDIT.
---@field has_gate boolean Whether a job can be paused on this processor.
local binding = {}

---One process on one GPU. src/cap/account/file.h explains the totals.
---@class cudev.CapEntry
---@field uuid string
---@field pid integer? nil for a process in another pid namespace.
---@field charged integer
---@field refunded integer
---@field confirmed integer
---@field withdrawn integer
---@field pooled integer
---@field correction integer
---@field seen integer Changes with the correction, and when the entry changes hands or a context ends.

---A living process that uses CUDA, in a job that can be paused.
---@class cudev.CapMember
---@field pid integer In its own namespace.
---@field is_in boolean
---@field is_out boolean
---@field movable integer
---@field problem string? With the present order.
---@field unmovable string?
---@field wanted_by string?
---@field awaits_right boolean

---@class cudev.CapOrders
---@field is_to_pause boolean
---@field overdue number Seconds since the last pause's time ran out.
---@field worked_at number?
---@field members cudev.CapMember[]

---@class cudev.CapFile
local File = {}

---@param seconds number? To pause within; nil to resume.
function File:order(seconds) end

---@param is_borrowing boolean
function File:set_borrowing(is_borrowing) end

---@param line string?
function File:announce(line) end

---@return cudev.CapOrders
function File:movement() end

---@return table<string, integer> bytes By UUID.
function File:counted() end

---@return table<integer, cudev.CapEntry>
function File:entries() end

---Does nothing if the entry's `seen` has changed.
---@param key integer
---@param seen integer
---@param bytes integer
function File:correct(key, seen, bytes) end

---Dates it a year ahead.
---@return boolean is_done
function File:keep() end

function File:close() end

---@param path string It must not exist.
---@param uuids string[]
---@param bytes integer?
---@param is_movable boolean?
---@return true?, string?
function binding.create(path, uuids, bytes, is_movable) end

---@param path string
---@return cudev.CapFile?, string?
function binding.open(path) end

---@param path string
---@return string?, string?
function binding.real_path(path) end

---@param path string
---@return boolean? gains nil if it is not a program that can be run.
function binding.gains_privileges(path) end

return binding
