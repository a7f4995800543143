-- A Request: options that have been checked, on top of the site's and the user's defaults. It is made once and never
-- changed, and a job's is stored for good. What the site insists on is no part of it: see terms.lua.

local checks = require("cudev.util.options")
local config = require("cudev.pick.config")
local failure = require("cudev.util.failure")
local options = require("cudev.pick.options")
local tables = require("cudev.util.tables")

local request = {}

local OF_A_GPU = { "share", "cap", "preempt", "lend_after", "policy", "verify", "idle_for", "max_held" }

---A cap is a share too. Of the two, the one that is set last counts.
---@param made cudev.Request
---@param layers table[]
local function settle_share(made, layers)
  for _, layer in ipairs(layers) do
    if layer.share and layer.cap then
      failure.raise("USAGE", "give share or cap, not both: a cap is a share that is enforced")
    elseif layer.share or layer.cap then
      made.share, made.cap = layer.share, layer.cap
    end
  end
end

---@param kind cudev.Kind
---@param command string[]?
---@param is_for_pausing boolean?
---@return string? obstacle Why the cap's library could not reach its job.
function request.cap_obstacle(kind, command, is_for_pausing)
  if kind == "reserve" then
    return "a reservation starts no job that could be put under it"
  elseif not command then
    return nil
  elseif table.concat(command, " "):find("{docker-gpus}", 1, true) then
    return "a container is started by docker's daemon, and not by this job"
  elseif kind == "submit" and not package.searchpath("cudev.core", package.cpath) then
    return nil -- this is a host with cudev linked in, and it is the command that will start the job
  elseif is_for_pausing then
    return require("cudev.lease.cap").pause_obstacle(command[1])
  end
  return require("cudev.lease.cap").obstacle(command[1])
end

---@param kind cudev.Kind
---@param made cudev.Request Is changed.
---@param given table Those of its options that are no defaults.
---@return cudev.Request
local function settle(kind, made, given)
  for _, key in ipairs(made.count == 0 and OF_A_GPU or {}) do
    if given[key] then
      failure.raise("USAGE", "a job with -n 0 has no GPU, so it takes no --%s", (key:gsub("_", "-")))
    end
    made[key] = nil
  end
  if made.preempt == "requeue" and kind ~= "submit" then
    failure.raise("USAGE", "only a submitted job can be queued again; a run can have --preempt pause")
  elseif made.lend_after and (made.count ~= 1 or made.preempt) then
    failure.raise("USAGE", "--lend-after is for a job with one GPU, and with no --preempt")
  elseif made.preempt == "pause" and made.count ~= 1 then
    failure.raise("USAGE", "only a job with one GPU can be paused; one with more can have --preempt requeue")
  end
  return made
end

---@param kind cudev.Kind
---@param asked cudev.Options?
---@param command string[]? Of a job.
---@return cudev.Request
function request.make(kind, asked, command)
  local readers = options.readers(kind)
  if kind == "pick" and type(asked) == "table" then
    for key in pairs(options.readers("acquire")) do
      if asked[key] ~= nil and not readers[key] then
        failure.raise("USAGE", "the option %s is for leases only: use cudev.acquire", key)
      end
    end
  end
  local given, site, user = checks.read(asked, readers), config.site(), config.user()
  local made = tables.merge({ count = 1 }, site, user, given)
  settle_share(made, { site, user, given })
  for _, key in ipairs(config.BINDING) do
    made[key] = given[key] or user[key]
  end
  if user.ignore and given.ignore then
    made.ignore = tables.joined(user.ignore, given.ignore)
  end
  if kind == "submit" then
    made.wait = given.wait -- a default is for those who sit and wait
  end
  for key in pairs(made) do
    if not readers[key] then
      made[key] = nil
    end
  end
  if made.cap and not given.cap and request.cap_obstacle(kind, command) then
    made.share, made.cap = made.cap, nil
  end
  return settle(kind, made, given)
end

---@param made cudev.Request A job's, or a run's that is to be queued.
---@param given table Options that have been checked; false takes one off.
---@return cudev.Request changed Another.
function request.change(made, given)
  local changed = tables.merge(made, given)
  settle_share(changed, { given })
  for list, other in pairs({ after = "after_any", after_any = "after" }) do
    if given[list] and changed[other] and not given[other] then
      local is_moved = tables.set(given[list])
      changed[other] = tables.filter(changed[other], function(id) return not is_moved[id] end)
      changed[other] = changed[other][1] and changed[other]
    end
  end
  for name, value in pairs(changed) do
    changed[name] = value or nil
  end
  changed.count = changed.count or 1
  return settle("submit", changed, given)
end

---@param name string
---@param value any
---@return boolean is_code Whether it is of use in this process only.
function request.is_code(name, value)
  local is_policy = name == "policy" and type(value) == "table"
  return is_policy or type(value) == "function"
end

---@param made cudev.Request
---@return table options As JSON can hold them, and as Lua takes them. `true` stands for code in the configuration.
function request.plain(made)
  local plain = tables.merge(made)
  for name, value in pairs(plain) do
    if value == math.huge then
      plain[name] = "forever"
    elseif request.is_code(name, value) then
      plain[name] = true
    end
  end
  return plain
end

---@param plain table What `plain` gave.
---@return cudev.Request
function request.restore(plain)
  local made = tables.merge(plain)
  for _, each in ipairs(options.TABLE) do
    if made[each.name] == "forever" and each.value:find("^TIME") then
      made[each.name] = math.huge
    end
  end
  if made.where == true then
    made.where = config.user().where
  end
  if made.policy == true then
    made.policy = config.user().policy or config.site().policy
  end
  return made
end

return request
