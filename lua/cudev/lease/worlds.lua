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
  tenure.is_reservation, tenure.is_out, tenure.yields_to =
    record.kind == "reservation", record.out and true, record.yields_to
  tenure.is_leaving = record.yields_to and not record.out or nil
  tenure.is_lending = record.lends and record.out and not record.wakes or nil
  return tenure
end

---The jobs of a store join the order when one of them last started in its turn, whichever dispatcher that was.
---@param waiting cudev.Need[]
local function settle_turns(waiting)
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

---A lease is taken to yield only while a dispatcher of its user's says that it will see to that.
---@param tenure cudev.Tenure
---@param record cudev.Record
---@param entry cudev.Need The dispatcher's.
local function vouch_for(tenure, record, entry)
  tenure.rank, tenure.priority, tenure.position, tenure.staying =
    entry.rank, entry.priority, entry.position, record.staying
  tenure.ran_since, tenure.borrowed_at =
    (record.ran_since or record.since) / 1e6, record.borrowed_at and record.borrowed_at / 1e6
  if record.can_yield and not record.out and (record.state or "running") == "running" then
    tenure.preempt, tenure.is_lending = record.preempt, record.lends and true
  end
end

---@param world cudev.World
---@param holdings cudev.Holdings
---@param entries cudev.Need[] Needs, and the entries of leases that may have to yield.
function worlds.add_entries(world, holdings, entries)
  local of_lease = {}
  for _, entry in ipairs(entries) do
    local record = holdings.live[entry.lease]
    if record and record.uid == entry.user then
      of_lease[record.id] = entry
    end
    if not entry.lease or (entry.resumes and record and record.out) then
      table.insert(world.waiting, entry)
    end
  end
  for position, record in ipairs(next(of_lease) and holdings.present or {}) do
    if of_lease[record.id] then
      vouch_for(world.leases[position], record, of_lease[record.id])
    end
  end
  settle_turns(world.waiting)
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
  local world = { now = system.wall_clock(), gpus = {}, leases = {}, waiting = {}, drains = holdings.drains }
  for position, record in ipairs(holdings.present) do
    world.leases[position] = tenure_of(record, world.now)
  end
  if next(found.waiters) then
    local entries, sizes = require("cudev.lease.waiters").read(found, holdings, is_wanted, is_exact)
    world.gpus = sizes
    worlds.add_entries(world, holdings, entries)
  end
  worlds.add_gpus(world, parts)
  return world
end

return worlds
