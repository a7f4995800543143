-- A request: the options of a pick or a lease, checked, on top of the site's and the user's defaults.

local config = require("cudev.pick.config")
local failure = require("cudev.util.failure")
local options = require("cudev.util.options")
local policy = require("cudev.pick.policy")
local rules = require("cudev.pick.rules")
local tables = require("cudev.util.tables")
local units = require("cudev.util.units")

local request = {}

---The smallest cap that holds a CUDA context, on any GPU.
local LEAST_CAP = 768 << 20

---@param value any An index, a UUID or its prefix, a snapshot's GPU, text such as "0-3,7", or a list of these.
---@return cudev.GpuSet?
---@return string?
local function gpu_set(value)
  local list, items = { value }, {}
  if type(value) == "table" and not value.uuid then
    list = value
  end
  for key, item in pairs(list) do
    if math.type(key) ~= "integer" or key < 1 or key > #list or type(item) == "boolean" then
      return nil, "a table of GPUs must be a list"
    elseif type(item) == "table" and item.uuid then
      items[key] = tostring(item.uuid)
    else
      items[key] = tostring(item)
    end
  end
  local set = { indexes = {}, prefixes = {}, text = table.concat(items, ",") }
  for item in set.text:gmatch("[^,%s]+") do
    local numbers, excess = require("cudev.util.ranges").parse(item)
    if numbers then
      for _, index in ipairs(numbers) do
        set.indexes[index] = true
      end
    elseif item:upper():find("^[GM][PI][UG]%-.") then
      table.insert(set.prefixes, item:lower())
    else
      return nil, ('"%s" %s'):format(item, excess or "is not an index, a range such as 0-3, or a UUID")
    end
  end
  return set
end

---@param value any A size, "1/3", or a number between 0 and 1.
---@param needs_unit boolean?
---@return cudev.Share?
---@return string?
local function share(value, needs_unit)
  local above, below = tostring(value):match("^%s*(%d+)%s*/%s*(%d+)%s*$")
  local fraction = tonumber(value)
  if above then
    fraction = tonumber(above) / tonumber(below)
  end
  local is_whole_gpu = math.type(value) == "float" and value == 1 -- as 1 / jobs gives; the integer 1 is a byte
  if above or is_whole_gpu or (fraction and fraction > 0 and fraction < 1) then
    if fraction > 0 and fraction <= 1 then
      return { fraction = fraction }
    end
    return nil, "a fraction must be above 0 and at most 1"
  end
  local bytes, cause = units.size(value, needs_unit)
  if not bytes or bytes == 0 then
    return nil, cause or "a share must be above 0"
  end
  return { bytes = bytes }
end

---@param value any
---@return integer|"all"?
---@return string?
local function count(value)
  if value == "all" then
    return value
  end
  return options.positive(value), tostring(value) .. ' is neither a whole number above 0 nor "all"'
end

---@param value any
---@return number?
---@return string?
local function percentage(value)
  local percent = tonumber((tostring(value):gsub("%%$", "")))
  if percent and percent >= 0 and percent <= 100 then
    return percent
  end
  return nil, tostring(value) .. " is not a percentage from 0 to 100"
end

---@param value any A name, names with commas between, or a list of these.
---@return string[]?
---@return string?
local function process_names(value)
  local list, names = value, {}
  if type(value) ~= "table" then
    list = { value }
  end
  for key, item in pairs(list) do
    if math.type(key) ~= "integer" or type(item) ~= "string" or not item:find("[^,%s]") then
      return nil, "the name of a process, or a list of them, was expected"
    end
    for name in item:gmatch("[^,%s][^,]*") do
      table.insert(names, name:match("^.*%S"))
    end
  end
  return names
end

---@type cudev.OptionReaders
request.READERS = {
  count = count,
  min_free = units.size,
  max_util = percentage,
  min_cc = units.capability,
  name = options.typed("string"),
  gpus = gpu_set,
  exclude = gpu_set,
  idle = options.typed("boolean"),
  idle_for = units.duration,
  idle_under = units.size,
  ignore = process_names,
  where = function(value) return require("cudev.pick.where").compile(value) end,
  policy = policy.check_name,
  verify = options.typed("boolean"),
  wait = units.duration,
  timeout = units.duration,
  share = share,
  cap = share,
  max_held = options.positive,
  note = options.typed("string"),
}

local LEASE_ONLY = { "share", "cap", "max_held", "note" }

---@param wanted cudev.Request
---@return table<string, true>? fields nil for all.
local function readings_for(wanted)
  local needs = {
    utilization = wanted.max_util ~= nil,
    processes = wanted.idle or wanted.idle_for ~= nil or wanted.kind == "lease",
    links = wanted.count ~= 1 and wanted.count ~= "all",
  }
  for _, reader in pairs({ wanted.policy, wanted.where, wanted.site.where }) do
    if not reader.needs then
      return nil
    end
    needs = tables.merge(needs, tables.set(reader.needs))
  end
  return needs
end

---A cap is a share too. Of the two, the one that is set last counts.
---@param wanted cudev.Request
---@param layers table[]
local function settle_share(wanted, layers)
  for _, layer in ipairs(layers) do
    if layer.share and layer.cap then
      failure.raise("USAGE", "give share or cap, not both: a cap is a share that is enforced")
    elseif layer.share or layer.cap then
      wanted.share, wanted.cap = layer.share or layer.cap, layer.cap
    end
  end
end

---@param wanted cudev.Request Has a share.
---@param is_asked boolean Whether the caller asked for a cap, which then cannot become a promise.
local function settle_cap(wanted, is_asked)
  if not wanted.cap_obstacle or not (wanted.cap or wanted.site.enforce) then
    return
  end
  local obstacle = wanted.cap_obstacle()
  if obstacle and is_asked then
    failure.raise("UNSUPPORTED", "a cap cannot work here: %s; --share would promise the memory instead", obstacle)
  elseif obstacle then
    wanted.cap = nil
    return
  end
  wanted.cap, wanted.least_cap = wanted.share, LEAST_CAP
  if (wanted.share.bytes or LEAST_CAP) < LEAST_CAP then
    failure.raise("USAGE", "%s", require("cudev.pick.shares").too_small_a_cap(wanted.share.bytes, wanted))
  end
end

---@param asked cudev.Options?
---@param kind "pick"|"lease"
---@param extras table? Fields of the request that are no options.
---@return cudev.Request
function request.from_options(asked, kind, extras)
  local given = options.read(asked, request.READERS)
  local site, user = config.read(request.READERS)
  local wanted = tables.merge({ count = 1, policy = "most-free" }, site, user, given, extras or {}, { kind = kind })
  settle_share(wanted, { site, user, given })
  wanted.site = { exclude = site.exclude, where = site.where }
  wanted.exclude, wanted.where = given.exclude or user.exclude, given.where or user.where
  wanted.ignore = tables.joined(site.ignore or {}, tables.joined(user.ignore or {}, given.ignore or {}))
  if site.max_held and site.max_held <= wanted.max_held then
    wanted.max_held, wanted.site.max_held = site.max_held, site.max_held
  end
  if kind == "pick" then
    for _, key in ipairs(LEASE_ONLY) do
      if given[key] ~= nil then
        failure.raise("USAGE", "the option %s is for leases only: use cudev.acquire", key)
      end
      wanted[key] = nil
    end
  end
  wanted.least = wanted.count
  if wanted.count == "all" then
    wanted.least = 1
  end
  if kind == "lease" then
    rules.apply(wanted)
  end
  if wanted.share then
    settle_cap(wanted, given.cap ~= nil)
  end
  wanted.policy, wanted.policy_name = policy.load(wanted.policy)
  wanted.needs = readings_for(wanted)
  return wanted
end

return request
