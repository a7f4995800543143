-- The Lease that cudev.acquire returns.

local caps = require("cudev.compute.caps")
local gpus = require("cudev.machine.gpus")
local replay = require("cudev.machine.replay")
local tables = require("cudev.util.tables")

local lease = {}

---@class cudev.Lease: cudev.Choice
---@field id string
---@field share integer? The bytes promised on each GPU; nil for an exclusive lease.
local Lease = { __name = "cudev.Lease" }
Lease.__index = Lease
lease.Lease = Lease

---@type table<cudev.Lease, cudev.Entry>
local entries = setmetatable({}, { __mode = "k" })

---Doing it twice is harmless.
function Lease:release()
  if getmetatable(self) ~= Lease then
    error("a Lease was expected: write lease:release()", 2)
  end
  if entries[self] then
    entries[self]:withdraw()
  end
  entries[self], replay.leases[self] = nil, nil
  caps.set(self, nil)
end

Lease.__close = Lease.release

---@return string
function Lease:__tostring()
  local name = ("Lease %s of GPU %s"):format(self.id, table.concat(tables.map(self.gpus, gpus.label), ","))
  if not entries[self] then
    return name .. ", released"
  end
  return name
end

---@param grant cudev.Grant
---@return cudev.Lease
function lease.of(grant)
  local entry <close> = grant.entry
  local held = setmetatable(tables.merge(grant.choice, { id = grant.record.id, share = grant.record.share }), Lease)
  replay.leases[held] = true
  if grant.record.cap then
    caps.set(held, true)
  end
  entries[held] = entry:keep()
  return held
end

return lease
