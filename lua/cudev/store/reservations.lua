-- The reservations in a store's history. They have no keeper, so each counts until its end, unless that is moved.

local system = require("cudev.core").system

local reservations = {}

---@param store cudev.Store
---@param record cudev.Record
---@param weight number In GPUs.
---@param asked number
function reservations.add(store, record, weight, asked)
  local sql = "REPLACE INTO reservations VALUES (?, ?, ?, ?, ?)"
  store:run(sql, record.id, weight, asked, record.since / 1e6, record["until"] / 1e6)
end

---@param store cudev.Store
---@param id string
---@param ends number
function reservations.move_end(store, id, ends)
  local sql = "UPDATE reservations SET ends = ? WHERE lease = ?"
  store:run(sql, ends, id)
end

---@param store cudev.Store
---@param start number
---@param released table<string, number> By id: when root has ended some.
---@return number hours Their GPU-hours since then.
---@return number waited Seconds.
function reservations.sum(store, start, released)
  local hours, waited = 0, 0
  for _, row in ipairs(store.version > 1 and store:run("SELECT * FROM reservations WHERE ends > ?", start) or {}) do
    local ends = math.min(row.ends, released[row.lease] or math.huge, system.wall_clock())
    hours = hours + row.weight * math.max(ends - math.max(row.started, start), 0) / 3600
    waited = waited + math.max(row.started - math.max(row.queued, start), 0)
  end
  return hours, waited
end

return reservations
