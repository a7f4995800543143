-- Worlds for the plan, from short descriptions. GPUs are numbers, sizes are GiB, and the time is 0.

local tables = require("cudev.util.tables")

local worlds = { GiB = 1 << 30, HOUR = 3600 }

local function names(numbers) return tables.map(numbers, tostring) end

---A need's first field is its id. It came in the order of the list, and may use every GPU unless it names some.
function worlds.of(described)
  local world, all = { now = 0, gpus = {}, leases = {}, waiting = {} }, {}
  for index = 0, described.gpus - 1 do
    world.gpus[tostring(index)], all[index + 1] = 80 * worlds.GiB, index
  end
  for position, lease in ipairs(described.leases or {}) do
    world.leases[position] = tables.merge({ id = "lease" .. position, user = "holder", ends = math.huge }, lease)
    world.leases[position].gpus, world.leases[position].share =
      names(lease.gpus), lease.share and lease.share * worlds.GiB
  end
  for position, fields in ipairs(described.waiting or {}) do
    local need = { id = fields[1], user = "ana", copies = 1, count = 1, rank = 0, priority = 0, position = position }
    need = tables.merge(need, { since = position - 1000, asked = 0 }, fields)
    need.gpus, need.share = names(fields.gpus or all), fields.share and { bytes = fields.share * worlds.GiB }
    need.busy = fields.busy and tables.set(names(fields.busy))
    world.waiting[position] = need
  end
  return world
end

---Such as "a:0,1 b:2".
function worlds.starts(plan)
  local function spell(start) return start.need.id .. ":" .. table.concat(start.gpus, ",") end
  return table.concat(tables.map(plan.starts, spell), " ")
end

return worlds
