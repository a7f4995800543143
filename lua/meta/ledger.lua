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
---@return integer stamp Changes when a record comes or goes.
function core.ledger_stamp(folder) end

---@param folder string
---@param record table A Record, with its lists joined by commas.
---@return cudev.Entry?, string?, string?
function core.publish(folder, record) end

---@param folder string
---@param own_since integer? Given, waiters are only counted.
---@return table? records With their lists joined by commas.
---@return string?, string?
function core.read_ledger(folder, own_since) end

---A published record, which lasts until it is withdrawn, closed or collected.
---@class cudev.Entry
local Entry = {}

---Shows that its owner is still there.
function Entry:touch() end

function Entry:withdraw() end

---Lets go of it, and leaves the record in the ledger.
function Entry:leave() end

---Gives it to a keeper, so that it outlasts an exec.
---@return true?, string?, string?
function Entry:hand_over() end
