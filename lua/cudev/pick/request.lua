-- A request: the options of a pick or a lease, checked, on top of the site's and the user's defaults.

local config = require("cudev.pick.config")
local failure = require("cudev.util.failure")
local options = require("cudev.util.options")
local policy = require("cudev.pick.policy")
local tables = require("cudev.util.tables")
local units = require("cudev.util.units")

local request = {}

---@param kind type
---@return fun(value: any): any, string?
local function typed(kind)
  return function(value)
    if type(value) == kind then
      return value
    end
    return nil, ("a %s was expected, got %s"):format(kind, type(value))
  end
end

---@param value any An index, a UUID or its prefix, a snapshot's GPU, text such as "0-3,7", or a list of these.
---@return cudev.GpuSet?
---@return string?
local function gpu_set(value)
  local list, items = type(value) == "table" and not value.uuid and value or { value }, {}
  for key, item in pairs(list) do
    if math.type(key) ~= "integer" or key < 1 or key > #list or type(item) == "boolean" then
      return nil, "a table of GPUs must be a list"
    end
    items[key] = tostring(type(item) == "table" and item.uuid or item)
  end
  local set = { indexes = {}, prefixes = {}, text = table.concat(items, ",") }
  for item in set.text:gmatch("[^,%s]+") do
    local numbers, excess = require("cudev.util.ranges").parse(item)
    if not numbers and not item:upper():find("^[GM][PI][UG]%-.") then
      return nil, ('"%s" %s'):format(item, excess or "is not an index, a range such as 0-3, or a UUID")
    end
    set.prefixes[#set.prefixes + 1] = not numbers and item:lower() or nil
    for _, index in ipairs(numbers or {}) do
      set.indexes[index] = true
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
  local fraction = above and tonumber(above) / tonumber(below) or tonumber(value)
  local is_whole_gpu = math.type(value) == "float" and value == 1 -- as 1 / jobs gives; the integer 1 is a byte
  if above or is_whole_gpu or fraction and fraction > 0 and fraction < 1 then
    return fraction > 0 and fraction <= 1 and { fraction = fraction } or nil, "a fraction must be above 0 and at most 1"
  end
  local bytes, cause = units.size(value, needs_unit)
  return bytes and bytes > 0 and { bytes = bytes } or nil, cause or "a share must be above 0"
end

---@type cudev.OptionReaders
request.READERS = {
  count = function(value)
    return value == "all" and value or options.positive(value),
      tostring(value) .. ' is neither a whole number above 0 nor "all"'
  end,
  min_free = units.size,
  max_util = function(value)
    local percent = tonumber((tostring(value):gsub("%%$", "")))
    return percent and percent >= 0 and percent <= 100 and percent or nil,
      tostring(value) .. " is not a percentage from 0 to 100"
  end,
  min_cc = units.capability,
  name = typed("string"),
  gpus = gpu_set,
  exclude = gpu_set,
  idle = typed("boolean"),
  idle_for = units.duration,
  where = function(value) return require("cudev.pick.where").compile(value) end,
  policy = policy.check_name,
  verify = typed("boolean"),
  wait = units.duration,
  timeout = units.duration,
  share = share,
  max_held = options.positive,
  note = typed("string"),
}

local LEASE_ONLY = { "share", "max_held", "note" }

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

---@param given table Options that have been read.
---@param kind "pick"|"lease"
---@return cudev.Request
function request.from_values(given, kind)
  local site, user = config.read(request.READERS)
  local wanted = tables.merge({ count = 1, policy = "most-free" }, site, user, given, { kind = kind })
  wanted.site = { exclude = site.exclude, where = site.where }
  wanted.exclude, wanted.where = given.exclude or user.exclude, given.where or user.where
  if site.max_held and site.max_held <= wanted.max_held then
    wanted.max_held, wanted.site.max_held = site.max_held, site.max_held
  end
  for _, key in ipairs(kind == "pick" and LEASE_ONLY or {}) do
    if given[key] ~= nil then
      failure.raise("USAGE", "the option %s is for leases only: use cudev.acquire", key)
    end
    wanted[key] = nil
  end
  wanted.least = wanted.count == "all" and 1 or wanted.count
  wanted.policy, wanted.policy_name = policy.load(wanted.policy)
  wanted.needs = readings_for(wanted)
  return wanted
end

---@param given cudev.Options?
---@param kind "pick"|"lease"
---@return cudev.Request
function request.from_options(given, kind) return request.from_values(options.read(given, request.READERS), kind) end

return request
