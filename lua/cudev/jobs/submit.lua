-- Checks a submission as far as can be done before its turn, and queues it.

local Holdings = require("cudev.lease.holdings")
local failure = require("cudev.util.failure")
local files = require("cudev.util.files")
local json = require("cudev.util.json")
local ledger = require("cudev.lease.ledger")
local policy = require("cudev.pick.policy")
local programs = require("cudev.jobs.programs")
local replay = require("cudev.machine.replay")
local requests = require("cudev.pick.request")
local system = require("cudev.core").system
local tables = require("cudev.util.tables")
local terms = require("cudev.pick.terms")
local text = require("cudev.util.text")
local verdicts = require("cudev.pick.verdicts")

local submit = {}

---The submitter's variables, with the visible set that it had before cudev gave it a lease.
---@param folder string The store's.
---@param found cudev.Records
---@return table<string, string>
local function variables_for_job(folder, found)
  local own = require("cudev.lease.outlived").without(require("cudev.util.environment").variables())
  local variables, id = require("cudev.jobs.launch").outside_variables(own), own.CUDEV_LEASE or ""
  if id ~= "" then
    local lease = tables.find(found, function(record) return record.id == id end)
    variables.CUDA_VISIBLE_DEVICES = (lease or {}).visible
  end
  if not ledger.folders() then -- processes cannot share a ledger in memory
    variables.CUDEV_LOCK_DIR = folder .. "/ledger"
  end
  for _, name in ipairs({ "CUDEV_LOCK_DIR", "CUDEV_STATE_DIR", "CUDEV_SITE_CONFIG" }) do
    if (variables[name] or "") ~= "" then
      variables[name] = files.absolute(variables[name])
    end
  end
  return variables
end

---Refuses a request that no wait could meet.
---@param bound cudev.Terms
---@param visible_devices string?
---@return string[] verdicts As they would be with no lease held.
function submit.check_fit(bound, visible_devices)
  local survey = require("cudev.machine.snapshot").survey(bound.needs, bound.timeout)
  if visible_devices ~= os.getenv("CUDA_VISIBLE_DEVICES") then
    local visible = require("cudev.machine.visible")
    survey.visible = visible_devices and { uuids = tables.split(visible_devices), name = "the visible set" }
    survey.inside = tables.set(visible.inside(survey.visible, survey.parts))
  end
  bound = tables.merge(bound, { policy = {} }) -- a policy may start CUDA, and can only refuse for a while
  local reserved = { bound.within and require("cudev.pick.reservations").own(bound.within, "submit to") }
  local assessment = require("cudev.pick.assess")(bound, survey, Holdings.new(reserved, bound.within or true))
  local details = verdicts.details(assessment, bound)
  if assessment.hopeless then
    failure.throw({ code = "NO_MATCH", message = "it could never start: " .. assessment.hopeless, details = details })
  end
  return details
end

---Refuses them all if the site refuses one.
---@param request cudev.Request
---@param commands string[][]
---@param found cudev.Records
---@return cudev.Terms terms The first one's.
function submit.check_rules(request, commands, found)
  local site, rules = terms.read_site("submit"), require("cudev.pick.rules")
  local asker = terms.asker("submit", request, commands[1], Holdings.new(found, true):count_held(system.uid()))
  local bound = terms.bind(request, asker, site, policy.load(request.policy))
  for position = 2, site.rules and #commands or 0 do
    asker.command = function() return commands[position] end
    local ruling = rules.judge(site.rules, request, asker)
    if ruling.problem then
      error(ruling.problem, 0)
    elseif not ruling.is_particular then
      break
    end
  end
  return bound
end

---@return string? json
local function replayed_machine()
  if tables.set(require("cudev.machine").BUNDLED)[replay.source] then
    return require("dkjson").encode(replay.source)
  end
  return replay.machine and require("cudev.machine").encode(replay.machine)
end

---@return integer
local function own_umask()
  local mask = system.set_umask(tonumber("077", 8))
  system.set_umask(mask)
  return mask
end

---Adds to a submission all that follows from its request.
---@param request cudev.Request
---@param new table With its `environment`, `cwd` and `machine`.
---@param inherited cudev.Context? That of its `submit`, unless this is it.
---@return cudev.Submission
function submit.describe(request, new, inherited)
  local plain = requests.plain(request)
  local alike = tables.merge(plain)
  for _, name in ipairs({ "note", "after", "after_any", "on_end", "retries", "first", "format" }) do
    alike[name] = nil
  end
  local apart = { machine = new.machine, verify = request.verify, within = request.within }
  if not policy.is_plain(request.policy) then -- it may read its job's variables and files, hang, or start CUDA
    apart.policy, alike.cwd, alike.environment = plain.policy, new.cwd, new.environment
  end
  local shape, lines = text.digest(json.encode(alike, {}, true)), {}
  function new.line_of(command)
    local program = require("cudev.lease.records").program_of(command)
    lines[program] = lines[program] or shape .. text.digest(("%s %s"):format(program, request.note)):sub(-8)
    return lines[program]
  end
  new.request = json.encode(plain, {}, true)
  new.context = require("cudev.jobs.context").describe(new.environment, apart, inherited)
  new.note, new.after, new.retries, new.is_first =
    request.note, request.after or {}, request.retries or 0, request.first
  new.after_any, new.on_end = request.after_any or {}, (request.on_end or ""):find("%S") and request.on_end or nil
  local patience = math.max(request.wait or math.huge, request.idle_for and request.idle_for + 1 or 0)
  if patience < math.huge then
    new.patience = patience
  end
  return new
end

---@param program string A command's first word, for this folder and this PATH.
---@param folder string? Names that, where it is not the one that the user is in.
function submit.check_program(program, folder)
  if programs.refusal(program) then
    failure.raise("USAGE", "%s", programs.refusal(program))
  elseif programs.flaw(program) then
    failure.raise(
      "BAD_INPUT",
      "cannot run %s%s: %s",
      program,
      folder and " in " .. folder or "",
      programs.flaw(program)
    )
  end
end

---@param commands string[][]
---@param request cudev.Request
---@param explain fun(verdicts: string[])?
---@return cudev.Submission
function submit.check(commands, request, explain)
  local found = ledger.read_if_possible()
  submit.check_program(commands[1][1])
  local new = { commands = commands, umask = own_umask(), cwd = failure.check(system.folder()) }
  new.environment, new.machine = variables_for_job(require("cudev.store.folder")(), found), replayed_machine()
  new.session = require("cudev.util.processes").own_session()
  local details = submit.check_fit(submit.check_rules(request, commands, found), new.environment.CUDA_VISIBLE_DEVICES)
  if explain then
    explain(details)
  end
  return submit.describe(request, new)
end

return submit
