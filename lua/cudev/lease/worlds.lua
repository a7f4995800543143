-- The world that a plan is made of, from one reading of the ledger.

local gpus = require("cudev.machine.gpus")
local system = require("cudev.core").system
local tables = require("cudev.util.tables")

local worlds = {}

---A lease that is still there so many seconds after its limit is not being ended.
local OVERDUE = 60

---@param record cudev.Record
---@param now number
---@return cudev.Tenure
local function tenure_of(record, now)
  local ends = math.huge
  if record["until"] then
    ends = record["until"] / 1e6
  elseif record.deadline and not record.advisory and record.deadline / 1e6 + OVERDUE > now then
    ends = record.deadline / 1e6
  end
  local tenure = { id = record.id, user = record.uid, gpus = record.gpus, share = record.share, ends = ends }
  tenure.is_reservation = record.kind == "reservation"
  return tenure
end

---The jobs of a store join the order when one of them last started in its turn, whichever dispatcher that was.
---@param waiting cudev.Need[]
function worlds.settle_turns(waiting)
  local turns = {}
  for _, need in ipairs(waiting) do
    if need.queue then
      turns[need.queue] = math.max(turns[need.queue] or 0, need.turn or 0)
    end
  end
  for _, need in ipairs(waiting) do
    if need.queue then
      need.since = math.max(need.position, turns[need.queue])
    end
  end
end

---@param world cudev.World
---@param parts cudev.Gpu[]
function worlds.add_gpus(world, parts)
  for _, gpu in ipairs(tables.filter(parts, gpus.is_device)) do
    world.gpus[gpu.uuid] = gpus.capacity(gpu) or 0
  end
end

---@param found cudev.Records
---@param holdings cudev.Holdings
---@param parts cudev.Gpu[] The GPUs and slices that this process sees. Waiters may add others.
---@param is_wanted (fun(name: string): boolean)? Leaves out some waiters' files.
---@param is_exact boolean? Reads every waiter's file, to show it.
---@return cudev.World
function worlds.of(found, holdings, parts, is_wanted, is_exact)
  local world = { now = system.wall_clock(), gpus = {}, leases = {}, waiting = {} }
  if next(found.waiters) then
    world.waiting, world.gpus = require("cudev.lease.waiters").read(found, holdings, is_wanted, is_exact)
    worlds.settle_turns(world.waiting)
  end
  worlds.add_gpus(world, parts)
  for position, record in ipairs(holdings.present) do
    world.leases[position] = tenure_of(record, world.now)
  end
  return world
end

return worlds
