-- A keeper's hold on its job's lease: it puts back a record that has been deleted, keeps the job's state in it, and
-- listens on its bell.

local ledger = require("cudev.lease.ledger")
local shim = require("cudev.jobs.shim")
local system = require("cudev.core").system
local tables = require("cudev.util.tables")

---@class cudev.KeptLease
---@field record cudev.Record
---@field folders string[]
---@field descriptors table<integer, integer> Those that came from the shim.
---@field copies table<string, cudev.LedgerFile> By folder.
---@field bell integer|file*?
---@field published table<string, integer|string>
local KeptLease = {}
KeptLease.__index = KeptLease

---@param brief cudev.Brief
---@param descriptors table<integer, integer>
---@return cudev.KeptLease
function KeptLease.new(brief, descriptors)
  local self =
    { record = brief.record, folders = brief.folders, descriptors = descriptors, copies = {}, published = {} }
  self.bell = descriptors[shim.ORDERS]
  return setmetatable(self, KeptLease)
end

---A logout deletes a user's files under /dev/shm, and tmpfiles or a person may delete any.
function KeptLease:look_after()
  for _, folder in ipairs(self.folders) do
    if not ledger.find(self.record.file, folder) then
      if self.copies[folder] then
        self.copies[folder]:leave()
      end
      self.copies[folder] = ledger.restore(self.record, folder)
    end
  end
  local paths = tables.map(self.folders, function(folder) return folder .. "/." .. self.record.file end)
  if paths[1] and not (self.bell and tables.find(paths, system.inode_of)) then
    self.bell = system.open_fifo(paths[#paths]) or system.open_fifo(paths[1])
  end
end

---@param values table<string, integer|string> 0 stands for none.
function KeptLease:publish(values)
  local changes = {}
  for key, value in pairs(values) do
    if self.published[key] ~= value then
      changes[key], self.published[key], self.record[key] = value, value, value ~= 0 and value or nil
    end
  end
  if next(changes) then
    ledger.amend(self.record.file, changes)
  end
end

---@return string[] lines What it has been told.
function KeptLease:take_orders() return tables.split(system.read_once(self.bell or -1), "\n") end

---Lets go, and has the shim do so. The lease ends, unless a process that cannot be seen still has its file.
---@param tell_shim fun()
function KeptLease:release(tell_shim)
  for _, number in ipairs({ shim.LEASE, shim.LEASE + 1, shim.ORDERS }) do
    if self.descriptors[number] then
      system.close(number)
    end
    self.descriptors[number] = nil
  end
  for _, copy in pairs(self.copies) do
    copy:withdraw()
  end
  tell_shim()
  for _, folder in ipairs(self.folders) do
    ledger.find(self.record.file, folder) -- reading removes a dead record
  end
end

return KeptLease
