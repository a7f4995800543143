-- Terms: a Request as the site binds it just now, in the form that filters and policies read. They are made anew before
-- each grant, since the site's files may have changed.

local config = require("cudev.pick.config")
local failure = require("cudev.util.failure")
local options = require("cudev.pick.options")
local requests = require("cudev.pick.request")
local rules = require("cudev.pick.rules")
local system = require("cudev.core").system
local tables = require("cudev.util.tables")

local terms = {}

---The smallest cap that holds a CUDA context, on any GPU.
local LEAST_CAP = 768 << 20

---@class cudev.Site
---@field config table
---@field rules cudev.Rules?

---@param kind cudev.Kind
---@return cudev.Site
function terms.read_site(kind)
  if kind == "pick" then
    return { config = config.site() }
  end
  return { config = config.site(), rules = rules.read() }
end

---@param kind cudev.Kind
---@param request { note: string? }
---@param command string[]?
---@param held integer
---@return cudev.Asker asker This process's user.
function terms.asker(kind, request, command, held)
  local hours
  local function gpu_hours()
    local is_replayed = require("cudev.machine.replay").machine ~= nil
    hours = hours or require("cudev.store.report").own_gpu_hours(is_replayed, require("cudev.lease.releases").read())
    return hours
  end
  return {
    kind = kind,
    user = function() return require("cudev.lease.holders").user_name(system.uid()) end,
    held = held,
    gpu_hours = gpu_hours,
    note = request.note,
    command = command and function() return command end,
  }
end

---@param source table A Request, or the site's configuration.
---@return cudev.GpuSet? exclude
---@return cudev.Where? where
local function conditions_of(source)
  local where = source.where and require("cudev.pick.where").compile(source.where)
  return source.exclude and options.gpu_set(source.exclude), where
end

---@param bound cudev.Terms
---@param site cudev.Site
---@param ruling cudev.Ruling
local function settle_limit(bound, site, ruling)
  bound.limit_name = bound.max_held and ("max_held of %d"):format(bound.max_held)
  if site.config.max_held and site.config.max_held <= (bound.max_held or math.maxinteger) then
    bound.max_held, bound.limit_name = site.config.max_held, ("the site's max_held of %d"):format(site.config.max_held)
  end
  if ruling.max_held and ruling.max_held <= (bound.max_held or math.maxinteger) then
    bound.max_held = ruling.max_held
    bound.limit_name = ("the max_held of %d in the site's rules (%s)"):format(ruling.max_held, site.rules.path)
  end
end

---@param bound cudev.Terms Has a share.
---@param asker cudev.Asker
local function settle_cap(bound, asker)
  if bound.kind == "acquire" or not (bound.cap or bound.site.enforce) then
    return
  end
  local obstacle, is_asked = requests.cap_obstacle(bound.kind, asker.command and asker.command()), bound.cap ~= nil
  if obstacle and is_asked then
    failure.raise("UNSUPPORTED", "a cap cannot work here: %s; --share would promise the memory instead", obstacle)
  elseif obstacle then
    return
  end
  bound.cap, bound.least_cap = bound.share, LEAST_CAP
  if (bound.share.bytes or LEAST_CAP) < LEAST_CAP then
    local message = require("cudev.pick.shares").too_small_a_cap(bound.share.bytes, bound)
    failure.throw({ code = "USAGE", message = message, is_of_settings = not is_asked })
  end
end

---@param bound cudev.Terms
---@return table<string, true>? fields nil for all.
local function readings_for(bound)
  local needs = {
    utilization = bound.max_util ~= nil,
    processes = bound.idle or bound.idle_for ~= nil or bound.kind ~= "pick",
    links = bound.count ~= 1 and bound.count ~= "all",
  }
  for _, reader in pairs({ bound.policy, bound.where, bound.site.where }) do
    if not reader.needs then
      return nil
    end
    needs = tables.merge(needs, tables.set(reader.needs))
  end
  return needs
end

---Raises if the site refuses the request.
---@param request cudev.Request
---@param asker cudev.Asker
---@param site cudev.Site
---@param policy cudev.LoadedPolicy
---@return cudev.Terms
function terms.bind(request, asker, site, policy)
  local ruling = rules.judge(site.rules, request, asker)
  if ruling.problem then
    error(ruling.problem, 0)
  end
  ---@type cudev.Terms
  local bound = tables.merge(request, { kind = asker.kind, ["for"] = ruling["for"], rank = ruling.rank })
  bound.least = math.tointeger(request.count) or 1
  bound.share, bound.cap = rules.share_of(request.share or request.cap), rules.share_of(request.cap)
  bound.gpus = request.gpus and options.gpu_set(request.gpus --[[@as string]])
  bound.exclude, bound.where = conditions_of(request)
  bound.site = { enforce = site.rules and site.rules.enforce }
  bound.site.exclude, bound.site.where = conditions_of(site.config)
  bound.ignore = tables.joined(site.config.ignore or {}, request.ignore --[[@as string[]?]] or {})
  bound.policy, bound.policy_name, bound.packs = policy.code, policy.name, bound.share ~= nil and not request.policy
  if bound.kind ~= "pick" then
    settle_limit(bound, site, ruling)
  end
  if bound.share then
    settle_cap(bound, asker)
  end
  bound.is_movable = (request.preempt == "pause" or request.lend_after ~= nil) and asker.kind ~= "acquire"
  local obstacle = bound.is_movable and requests.cap_obstacle(bound.kind, asker.command and asker.command(), true)
  if obstacle then
    failure.raise("UNSUPPORTED", "this job cannot be paused: %s", obstacle)
  end
  bound.needs = readings_for(bound)
  return bound
end

---@param bound cudev.Terms
---@return string text It changes when the site's files change what filters say.
function terms.site_filters(bound)
  local exclude, where = (bound.site.exclude or {}).text, (bound.site.where or {}).text
  return ("%s %s %s %s"):format(exclude, where, table.concat(bound.ignore, ","), bound.least_cap)
end

return terms
