-- The site's rules, which bind every lease whatever its options.

local config = require("cudev.pick.config")
local failure = require("cudev.util.failure")
local files = require("cudev.util.files")
local options = require("cudev.util.options")
local tables = require("cudev.util.tables")
local units = require("cudev.util.units")

local rules = {}

---@class cudev.Rules
---@field path string
---@field enforce boolean?
---@field max_time number|function?
---@field max_held integer|function?
---@field max_idle number|function?
---@field admit function?
---@field priority function?

---@param value any
---@return integer?
---@return string?
local function count(value)
  if value == 0 then
    return 0
  end
  return options.positive(value), tostring(value) .. " is not a whole number of GPUs"
end

---@param value any
---@return number?
---@return string?
local function longest_time(value)
  if value == "forever" or value == math.huge then
    return math.huge
  end
  return units.term(value)
end

local LIMITS = { max_time = longest_time, max_idle = longest_time, max_held = count }

---@param read fun(value: any): any, string?
---@return fun(value: any): any, string?
local function or_function(read)
  return function(value)
    if type(value) == "function" then
      return value
    end
    return read(value)
  end
end

---@type cudev.OptionReaders
local READERS = {
  enforce = options.typed("boolean"),
  max_time = or_function(longest_time),
  max_idle = or_function(longest_time),
  max_held = or_function(count),
  admit = options.typed("function"),
  priority = options.typed("function"),
}

---@param path string? By default, the file beside the site's configuration.
---@return cudev.Rules? site nil where it has none.
function rules.read(path)
  local own = (require("cudev.util.environment").site_config():match("^.*/") or "") .. "rules.lua"
  if not path and not files.exists(own) then
    return nil
  end
  return tables.merge(config.read_file(path or own, READERS, "the site's rules"), { path = path or own })
end

---Who asks, and for what, beyond the Request. Those that are costly to find are functions.
---@class cudev.Asker
---@field kind cudev.Kind
---@field user fun(): string
---@field held integer
---@field gpu_hours fun(): number
---@field note string?
---@field command (fun(): string[])?

---What the rules make of one request.
---@class cudev.Ruling
---@field for number? With their default.
---@field max_held integer?
---@field rank number
---@field problem cudev.Failure? Their refusal, or their failure.
---@field is_particular boolean? Whether they looked at its note or its command.

---@param site cudev.Rules
---@param reason any
local function refuse(site, reason)
  failure.raise("NO_MATCH", "refused by the site's rules (%s): %s", site.path, tostring(reason))
end

---@param site cudev.Rules
---@param name string A rule that is a function.
---@return string
local function where_is(site, name)
  return ("the site's rule %s (%s:%d)"):format(name, site.path, debug.getinfo(site[name], "S").linedefined)
end

---@param site cudev.Rules
---@param name string A rule that is a function.
---@param ... any
---@return any, any
local function call(site, name, ...)
  local ok, result, second = pcall(site[name], ...)
  if not ok then
    failure.blame(where_is(site, name), error, result, 0)
  end
  return result, second
end

---@param site cudev.Rules
---@param name "max_time"|"max_idle"|"max_held"
---@param asker { user: fun(): string }
---@param request table?
---@return any limit nil for none.
local function limit_of(site, name, asker, request)
  if type(site[name]) ~= "function" then
    return site[name]
  end
  local value = call(site, name, asker.user(), request)
  if value == nil then
    return nil
  end
  local limit, cause = LIMITS[name](value)
  if not limit then
    failure.raise("BAD_INPUT", "%s returned nonsense: %s", where_is(site, name), cause)
  end
  return limit
end

---@param site cudev.Rules?
---@param user string
---@return number? seconds
function rules.max_idle(site, user)
  local seconds = site and limit_of(site, "max_idle", { user = function() return user end })
  return seconds ~= math.huge and seconds or nil
end

---@param site cudev.Rules
---@param asker cudev.Asker
---@param seconds number? How long a lease is to last, from its start.
---@return number? seconds With the site's default.
local function settle_time(site, asker, seconds)
  local longest = limit_of(site, "max_time", asker)
  if not longest or longest == math.huge then
    return seconds
  elseif seconds and seconds > longest then
    local asked, most = units.format_exact_duration(seconds), units.format_exact_duration(longest)
    refuse(site, ("%s is longer than their max_time of %s"):format(asked, most))
  end
  return seconds or longest
end

---A table that gets its other fields only when one of them is read, or all are listed.
---@param fields table
---@param others table<string, fun(): any>
---@return table
local function lazily(fields, others)
  local function index(_, key) return others[key] and others[key]() end
  local function list()
    for key, find in pairs(others) do
      fields[key] = find()
    end
    return next, fields
  end
  return setmetatable(fields, { __index = index, __pairs = list })
end

---@param share number? As a Request has it.
---@return cudev.Share?
function rules.share_of(share)
  if math.type(share) == "float" then
    return { fraction = share }
  end
  return share and { bytes = share }
end

---A rule that reads neither note nor command has judged a whole sweep at once.
---@param request cudev.Request
---@param asker cudev.Asker
---@param ruling cudev.Ruling
---@return table shown What a rule is shown of it.
local function shown(request, asker, ruling)
  local function note()
    ruling.is_particular = true
    return asker.note
  end
  local function command()
    ruling.is_particular = true
    return asker.command and table.concat(asker.command(), " ")
  end
  return lazily({
    count = request.count,
    share = rules.share_of(request.share or request.cap),
    cap = rules.share_of(request.cap),
    ["for"] = ruling["for"],
    priority = request.priority or 0,
    preempt = request.preempt,
    lend_after = request.lend_after,
    min_free = request.min_free,
    name = request.name,
    is_reservation = asker.kind == "reserve" or nil,
  }, { note = note, command = command })
end

---@param site cudev.Rules
---@param request cudev.Request
---@param asker cudev.Asker
---@param ruling cudev.Ruling Is filled in.
local function apply(site, request, asker, ruling)
  local function ask(name)
    local usage = lazily({ held = asker.held }, { gpu_hours = asker.gpu_hours })
    return call(site, name, shown(request, asker, ruling), asker.user(), usage)
  end
  ruling["for"] = settle_time(site, asker, request["for"])
  ruling.max_held = limit_of(site, "max_held", asker, shown(request, asker, ruling))
  if site.admit then
    local is_admitted, reason = ask("admit")
    if is_admitted == false or (is_admitted == nil and type(reason) == "string") then
      refuse(site, reason or "admit gives no reason")
    elseif is_admitted ~= true then
      local cause = "true, or false and a reason, was expected"
      failure.raise("BAD_INPUT", "%s returned %s: %s", where_is(site, "admit"), tostring(is_admitted), cause)
    end
  end
  local rank = site.priority and ask("priority")
  if rank ~= nil and (type(rank) ~= "number" or rank ~= rank) then
    failure.raise("BAD_INPUT", "%s returned %s: a number was expected", where_is(site, "priority"), tostring(rank))
  end
  ruling.rank = math.max(math.min(rank or 0, 1e300), -1e300) -- it is published as JSON, which has no infinity
end

---@param site cudev.Rules?
---@param request cudev.Request
---@param asker cudev.Asker
---@return cudev.Ruling
function rules.judge(site, request, asker)
  local ruling = { ["for"] = request["for"], rank = 0 }
  if site then
    ruling.problem = select(2, failure.catch(apply, site, request, asker, ruling))
  end
  if ruling.problem then
    ruling.problem.is_of_settings = true
  end
  return ruling
end

return rules
