-- A record that this process has published, in one folder or two. Closing it withdraws it.

local tables = require("cudev.util.tables")

---@class cudev.Entry
---@field files cudev.LedgerFile[] The durable one first, if there is one.
local Entry = {}
Entry.__index = Entry

---@return cudev.Entry entry With nothing published yet.
function Entry.new() return setmetatable({ files = {} }, Entry) end

---The durable copy goes first, since the other could be restored from it.
function Entry:withdraw()
  for position, file in ipairs(self.files) do
    file:withdraw()
    self.files[position] = nil
  end
end

Entry.__close = Entry.withdraw

---Lets go of it, and leaves the record in the ledger.
function Entry:leave()
  for position, file in ipairs(self.files) do
    file:leave()
    self.files[position] = nil
  end
end

---@return cudev.Entry kept The record's new owner; closing this one then does nothing.
function Entry:keep()
  local kept, none = Entry.new(), {}
  kept.files, self.files = self.files, none
  return kept
end

---Shows that its owner is still there.
---@return boolean exists
function Entry:touch() return self.files[1]:touch() end

---@return integer[] descriptors The record lives while some process has one of them open.
function Entry:descriptors()
  return tables.map(self.files, function(file) return file.descriptor and file:descriptor() end)
end

return Entry
