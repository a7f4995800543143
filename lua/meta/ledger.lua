---@meta _
-- The part of cudev.core that reads and writes the ledger.

---@class cudev.Core
local core = {}

---@param folder string
---@return true?, string?, string?
function core.make_ledger(folder) end

---@return integer
function core.new_token() end

---@param folder string
---@param name string
---@param record table A Record, with its lists joined by commas.
---@param date integer? The file's time, in seconds; now by default.
---@return cudev.LedgerFile?, string?, string?
function core.publish(folder, name, record, date) end

---@param folder string
---@return cudev.Records? records With their lists joined by commas.
---@return string?, string?
function core.read_ledger(folder) end

---@param folder string
---@param name string
---@return cudev.Record|false|nil record False if it is not alive.
---@return string?, string?
function core.read_record(folder, name) end

---@param folder string
---@param name string
---@return boolean? is_alive
---@return string?, string?
function core.has_record(folder, name) end

---A record in one folder, which lasts until it is withdrawn, closed or collected.
---@class cudev.LedgerFile
local LedgerFile = {}

---Shows that its owner is still there.
---@return boolean exists
function LedgerFile:touch() end

function LedgerFile:withdraw() end

---Lets go of it, and leaves the record in the ledger.
function LedgerFile:leave() end

---@return integer descriptor It holds the lock.
function LedgerFile:descriptor() end
