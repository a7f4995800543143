-- The ledger of a replayed machine that has no folder. It offers what cudev.core does for a folder.

local system = require("cudev.core").system
local tables = require("cudev.util.tables")

local in_memory = {}

---By name. A record goes when its file is collected.
---@type table<string, { record: table }?>
local files = setmetatable({}, { __mode = "v" })

---@return true
function in_memory.make_ledger() return true end

---@param name string
---@param record table
---@return cudev.LedgerFile
function in_memory.publish(_, name, record)
  local file = { record = tables.merge(record, { file = name, touched = system.wall_clock() }) }
  function file.touch()
    file.record.touched = system.wall_clock()
    return true
  end
  function file.withdraw() files[name] = nil end
  file.leave = file.withdraw
  files[name] = file
  return file --[[@as cudev.LedgerFile]]
end

---@param name string
---@return cudev.Record|false
function in_memory.read_record(_, name) return files[name] ~= nil and tables.merge(files[name].record) end

---@param name string
---@return boolean
function in_memory.has_record(_, name) return files[name] ~= nil end

---@return cudev.Records
function in_memory.read_ledger()
  local records, present = { waiters = {} }, tables.merge(files)
  for _, name in ipairs(tables.keys(present)) do
    local record = present[name].record
    if record.kind == "waiter" then
      table.insert(tables.group(records.waiters, record.uid), name)
    else
      records[#records + 1] = tables.merge(record)
    end
  end
  return records
end

return in_memory
