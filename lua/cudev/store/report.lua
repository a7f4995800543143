-- What the history of some stores adds up to, and what they ran.

local Store = require("cudev.store")
local failure = require("cudev.util.failure")
local files = require("cudev.util.files")
local reservations = require("cudev.store.reservations")
local system = require("cudev.core").system
local tables = require("cudev.util.tables")

local report = {}

---What is unknown is nil.
---@class cudev.ReportRow
---@field user string
---@field jobs integer
---@field failures integer
---@field gpu_hours number A share counts as its fraction of a GPU.
---@field idle_gpu_hours number?
---@field lent_gpu_hours number Those in which its jobs were asleep, which are no use of its own.
---@field mean_utilization number? Percent, weighted by GPU-hours.
---@field waited number Seconds.
---@field energy number? Joules.

report.FIELDS =
  tables.split("user,jobs,failures,gpu_hours,idle_gpu_hours,mean_utilization,waited,energy,lent_gpu_hours")

-- What differs between the versions of a store. A try has run for the part of its time in which it was not paused, and
-- its GPUs are counted from the end of any reservation that it was in.
local PARTS = {
  { running = "1", lent = "0", begins = "started" },
  {
    running = "(1 - ifnull(paused / (seen - started), 0))",
    lent = "lent",
    begins = "max(started, ifnull((SELECT ends FROM reservations WHERE reservations.lease = within), 0))",
  },
}

-- A try that began before the period counts by the part of its time that lies within.
local SUMS = [[
  WITH period (start) AS (SELECT ?),
  counted AS (SELECT *, max(seen - max(started, start), 0) * $running AS seconds,
      max(seen - max($begins, start), 0) * $running AS unreserved,
      iif(started >= start, 1, (seen - start) / (seen - started)) AS part
    FROM tries, period WHERE is_counted AND +seen > start)
  SELECT count(DISTINCT job) AS jobs,
    (SELECT count(*) FROM jobs, period JOIN tries ON tries.id = last_try
      WHERE state IN ('failed', 'lost') AND is_counted AND seen > start) AS failures,
    total(weight * unreserved) / 3600 AS gpu_hours, sum(weight * idle_seconds * part) / 3600 AS idle_gpu_hours,
    sum(weight * seconds * mean_utilization) AS load,
    sum(iif(mean_utilization NOT NULL, weight * seconds, NULL)) AS load_weight,
    total(max(started - max(queued, start), 0)) AS waited, sum(energy * part) AS energy,
    total(weight * $lent * part) / 3600 AS lent_gpu_hours
  FROM counted]]

---@param folder string A store, or the folder that has a user's stores of several machines.
---@return string[] stores
local function stores_in(folder)
  local stores = { folder }
  if not files.exists(folder .. "/jobs.db") then
    stores = tables.map(failure.check(system.list_folder(folder)), function(name) return folder .. "/" .. name end)
    stores = tables.filter(stores, function(each) return files.exists(each .. "/jobs.db") end)
  end
  if not stores[1] then
    failure.raise("BAD_INPUT", "%s: there is no job store in it", folder)
  end
  return stores
end

---@param store cudev.Store
---@return { user: string, host: string? }
local function owner_of(store) return store:run("SELECT user, host FROM owner")[1] or { user = "unknown" } end

---@param store cudev.Store
---@param sql string
---@return string sql For its version.
local function completed(store, sql) return (sql:gsub("%$(%l+)", PARTS[store.version])) end

---@param folder string
---@param since number
---@param released table<string, number>
---@param by_user table<string, table>
---@param seen table<string, true> So that a store that is named twice counts once.
local function add_store(folder, since, released, by_user, seen)
  local store <close> = Store.read_only(folder)
  if not store then
    return
  end
  local owner, uid = owner_of(store), select(2, system.inode_of(folder .. "/jobs.db"))
  if uid and uid ~= system.uid() and files.last_part(folder) == system.host_name() then
    owner.user = system.user_name(uid) -- a user can write any name in it
  end
  local identity = ("%s %s %s"):format(store.inode, owner.user, owner.host)
  local sums = store:run(completed(store, SUMS), since)[1]
  local reserved, waited = reservations.sum(store, since, released)
  sums.gpu_hours, sums.waited = sums.gpu_hours + reserved, sums.waited + waited
  if not seen[identity] and (sums.jobs > 0 or reserved > 0) then
    local row = tables.group(by_user, tostring(owner.user))
    for name, amount in pairs(sums) do
      row[name] = (row[name] or 0) + amount
    end
  end
  seen[identity] = true
end

---@param folders string[]
---@param since number Seconds since 1970.
---@param released table<string, number> By id: when root has ended some reservations.
---@return cudev.ReportRow[] rows The user with the most GPU-hours first.
---@return string[] problems One for each folder that could not be read.
function report.sum(folders, since, released)
  local by_user, seen, problems = {}, {}, {}
  local function try(work, ...)
    local result, problem = failure.catch(work, ...)
    problems[#problems + 1] = problem and problem.message
    return result
  end
  for _, named in ipairs(folders) do
    for _, folder in ipairs(try(stores_in, named) or {}) do
      try(add_store, folder, since, released, by_user, seen)
    end
  end
  local rows = tables.map(tables.keys(by_user), function(user)
    local row = tables.merge(by_user[user], { user = user })
    if (row.load_weight or 0) > 0 then
      row.mean_utilization = row.load / row.load_weight
    end
    row.load, row.load_weight = nil, nil
    return row
  end)
  table.sort(
    rows,
    function(a, b) return a.gpu_hours > b.gpu_hours or (a.gpu_hours == b.gpu_hours and a.user < b.user) end
  )
  return rows, problems
end

---@param is_replayed boolean Whether jobs on a replayed machine count too.
---@param released table<string, number>
---@return number hours This user's, of the last seven days.
function report.own_gpu_hours(is_replayed, released)
  local store <close> = Store.own_read_only()
  if not store then
    return 0
  end
  local start = system.wall_clock() - 7 * 86400
  local sql = [[SELECT total(weight * max(seen - max($begins, ?), 0) * $running) / 3600 FROM tries
    WHERE seen > ? AND (is_counted OR ?)]]
  local hours = store:value(completed(store, sql), start, start, is_replayed)
  return hours + reservations.sum(store, start, released)
end

---@return string[] stores Everyone's on this machine, in the usual place in each home.
function report.all_stores()
  local listed <close> =
    require("cudev.util.child").start({ path = "getent", words = { "getent", "passwd" }, variables = {} })
  listed:wait(system.steady_clock() + 10)
  -- A directory service may list nobody.
  local homes = tables.set(tables.map(system.list_folder("/home") or {}, function(name) return "/home/" .. name end))
  for home in listed:output():gmatch(":(/[^:\n]*):[^:\n]*\n") do
    homes[home] = true
  end
  return tables.map(tables.keys(homes), function(home)
    local folder = ("%s/.local/state/cudev/%s"):format(home, system.host_name())
    return select(3, system.inode_of(folder .. "/jobs.db")) == "file" and folder or nil
  end)
end

---Real use is all that counts, unless a store has none.
---@param named string A store, or a folder of them.
---@return table[] tries Each with its job's `request` if that is known, and its `command`, `note` and `user`.
function report.tries(named)
  local all = {}
  for _, folder in ipairs(stores_in(named)) do
    local store <close> = Store.read_only(folder)
    if store then
      local sql = [[SELECT tries.queued, started, seen, gpus, weight, command, note, %s, ? AS user
        FROM tries JOIN jobs ON jobs.id = job WHERE is_counted = (SELECT max(is_counted) FROM tries)
        AND gpus != '' ORDER BY tries.id]]
      local rows = store:run(sql:format(store.version > 1 and "request, paused" or "NULL"), owner_of(store).user)
      for _, row in ipairs(rows) do
        row.command, row.request = store:decode(row.command), row.request and store:decode(row.request)
      end
      table.move(rows, 1, #rows, #all + 1, all)
    end
  end
  return all
end

return report
