-- A record that this process has published, in one folder or two. Closing it withdraws it.

local system = require("cudev.core").system
local tables = require("cudev.util.tables")

---@class cudev.Entry
---@field files cudev.LedgerFile[] The durable one first, if there is one.
---@field bell_path string? Beside that.
---@field bell file*?
local Entry = {}
Entry.__index = Entry

---@return cudev.Entry entry With nothing published yet.
function Entry.new() return setmetatable({ files = {} }, Entry) end

---Makes the FIFO through which its owner is told things. It is removed with the record.
---@param is_for_all boolean?
---@return file*? bell
function Entry:open_bell(is_for_all)
  self.bell = self.bell_path and system.open_fifo(self.bell_path, is_for_all)
  return self.bell
end

function Entry:close_bell()
  if self.bell then
    self.bell:close()
  end
  self.bell = nil
end

---The durable copy goes first, since the other could be restored from it.
function Entry:withdraw()
  self:close_bell()
  for position, file in ipairs(self.files) do
    file:withdraw()
    self.files[position] = nil
  end
end

Entry.__close = Entry.withdraw

---Lets go of it, and leaves the record in the ledger.
function Entry:leave()
  self:close_bell()
  for position, file in ipairs(self.files) do
    file:leave()
    self.files[position] = nil
  end
end

---@return cudev.Entry kept The record's new owner; closing this one then does nothing.
function Entry:keep()
  local kept, none = Entry.new(), {}
  kept.bell_path = self.bell_path
  kept.files, self.files = self.files, none
  return kept
end

---Shows that its owner is still there.
---@return boolean exists
function Entry:touch() return self.files[1]:touch() end

---@return integer[] descriptors The main one first. The record lives while some process has one of them open.
function Entry:descriptors()
  local descriptors = tables.map(self.files, function(file) return file.descriptor and file:descriptor() end)
  return { descriptors[#descriptors], descriptors[#descriptors - 1] }
end

return Entry
