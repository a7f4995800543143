-- A request as everyone's plan sees it: what its owner's filters and the site's rules have made of it.

local gpus = require("cudev.machine.gpus")
local system = require("cudev.core").system
local tables = require("cudev.util.tables")
local text = require("cudev.util.text")

local needs = {}

local LONGEST_REASON = 200

---@param request cudev.Request|cudev.Terms
---@param why string?
---@return cudev.Need need One that can use no GPU. The caller gives it its id and its place.
function needs.blocked(request, why)
  local need = { user = system.uid(), copies = 1, rank = 0, priority = request.priority or 0, position = 0, gpus = {} }
  need.count, need.why = math.tointeger(request.count) or 1, why and text.clip(why, LONGEST_REASON)
  return need
end

---@param assessment cudev.Assessment
---@param terms cudev.Terms
---@return string
local function why_unfit(assessment, terms)
  local summary, among, fitting = "the GPUs that fit are busy with no lease", assessment.eligible, assessment.usable
  if assessment.hopeless then
    summary, among, fitting = assessment.hopeless, assessment.survey.parts, assessment.eligible
  end
  local fits = tables.set(fitting)
  local function is_telling(gpu) return not fits[gpu] and (assessment.hopeless or not gpu.leases[1]) end
  local example = #fitting < terms.least and tables.find(among, is_telling)
  if not example then
    return summary --[[@as string]]
  end
  return ("%s; GPU %s: %s"):format(summary, gpus.label(example), assessment.reasons[example])
end

---A job with no share is taken to fill its GPU, or a quarter of the host's memory if that is less.
---@param terms cudev.Terms
---@param assessment cudev.Assessment
---@return boolean has_room Whether the host could take what the job will have on a GPU.
local function has_room_to_pause(terms, assessment)
  if require("cudev.machine.replay").machine or not terms.is_movable then
    return true -- no real memory will move
  end
  local gpu, total = assessment.usable[1], (require("cudev.util.files").first_line("/proc/meminfo") or ""):match("%d+")
  local bytes = math.min(gpus.capacity(gpu) or 0, (tonumber(total) or 0) * 1024 / 4)
  if terms.share then
    bytes = require("cudev.pick.shares").asked(gpu, terms.share)
  end
  return require("cudev.lease.pause_room").of() >= math.max(bytes, 1)
end

---@param terms cudev.Terms
---@param assessment cudev.Assessment
---@param holdings cudev.Holdings
---@return cudev.Need need The caller gives it its id and its place.
function needs.of(terms, assessment, holdings)
  if assessment.hopeless or #assessment.usable < terms.least then
    return tables.merge(needs.blocked(terms, why_unfit(assessment, terms)), { rank = terms.rank })
  end
  local need = needs.blocked(terms)
  need.rank, need.takes_all, need.share = terms.rank, terms.count == "all" or nil, terms.share
  need.gpus, need.max_held = tables.pluck(assessment.usable, "uuid"), holdings:limit(terms)
  if next(assessment.busy) then
    need.busy = assessment.busy
  end
  if terms.kind ~= "acquire" then -- nothing ends a program at its limit
    need["for"] = terms["for"]
  end
  if terms.preempt == "requeue" or (terms.preempt and has_room_to_pause(terms, assessment)) then
    need.preempt = terms.preempt
  end
  if terms.wait and terms.wait < math.huge then
    need.wait = terms.wait
  end
  return need
end

return needs
