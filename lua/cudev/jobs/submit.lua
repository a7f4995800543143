-- Checks a submission as far as can be done before its turn, and queues it.

local Store = require("cudev.jobs.store")
local failure = require("cudev.util.failure")
local files = require("cudev.util.files")
local launch = require("cudev.jobs.launch")
local ledger = require("cudev.lease.ledger")
local options = require("cudev.util.options")
local replay = require("cudev.machine.replay")
local system = require("cudev.core").system
local tables = require("cudev.util.tables")
local units = require("cudev.util.units")

local submit = {}

---Linux starts no program with a longer word.
submit.LONGEST_WORD = (128 << 10) - 1

---@param given table The options of `run`.
---@param command string[]
---@return cudev.Request
function submit.request_for(given, command)
  local own = tables.merge(given)
  own["for"], own.format = nil, nil
  local extras = launch.extras(command, given["for"] and units.term(given["for"]))
  return require("cudev.pick.request").from_options(own, "lease", extras)
end

---The submitter's variables, with the visible set that it had before cudev gave it a lease.
---@param folder string The store's.
---@return table<string, string>
local function variables_for_job(folder)
  local variables, id = launch.outside_variables(), os.getenv("CUDEV_LEASE") or ""
  if id ~= "" then
    local lease = tables.find(ledger.read_if_possible(), function(record) return record.id == id end)
    variables.CUDA_VISIBLE_DEVICES = (lease or {}).visible
  end
  if not ledger.folders() then -- keepers cannot share a ledger in memory
    variables.CUDEV_LOCK_DIR = folder .. "/ledger"
  end
  for _, name in ipairs({ "CUDEV_LOCK_DIR", "CUDEV_STATE_DIR" }) do
    if (variables[name] or "") ~= "" then
      variables[name] = files.absolute(variables[name])
    end
  end
  return variables
end

---Refuses a request that no wait could meet.
---@param request cudev.Request
---@param visible_devices string?
---@return string[] verdicts As they would be with no lease held.
local function check_fit(request, visible_devices)
  local survey = require("cudev.machine.snapshot").survey(request.needs, request.timeout)
  if visible_devices ~= os.getenv("CUDA_VISIBLE_DEVICES") then
    local visible = require("cudev.machine.visible")
    survey.visible = visible_devices and { uuids = tables.split(visible_devices), name = "the visible set" }
    survey.inside = tables.set(visible.inside(survey.visible, survey.parts))
  end
  request.policy = {} -- a policy may start CUDA, and can only refuse for a while
  local nobody, seen = require("cudev.lease.holdings").new({}), { failed = {}, idle_since = {}, leased_at = {} }
  local decision = require("cudev.pick.decide")(request, survey, nobody, seen)
  local details = tables.map(require("cudev.pick.verdicts").of(decision), tostring)
  if decision.hopeless then
    failure.throw({ code = "NO_MATCH", message = "it could never start: " .. decision.shortfall, details = details })
  end
  return details
end

---@param new cudev.Submission
---@return string line The same for jobs of which one could start wherever another could.
local function line_of(new)
  local asked = tables.merge(new.options, { cwd = (new.options.policy or ""):find("%.lua$") and new.cwd })
  asked.note, asked["for"], asked.wait, asked.format, asked.machine = nil, nil, nil, nil, new.machine
  for _, name in ipairs({ "CUDEV_LOCK_DIR", "CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "SLURM_JOB_ID" }) do
    asked[name] = new.environment[name]
  end
  return require("cudev.util.text").digest(require("cudev.util.json").encode(asked, {}, true))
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

---@class cudev.Order
---@field after integer[]?
---@field retries integer?
---@field first boolean?
---@field explain (fun(verdicts: string[]))?

---@param commands string[][]
---@param given table The options of `run`.
---@param order cudev.Order
---@return integer[] ids
---@return cudev.Store store To be closed.
function submit.all(commands, given, order)
  local folder, program = Store.own_folder(), commands[1][1]
  if not files.find_program(program) then
    local cause = "there is no such command"
    if program:find("/") and files.exists(program) then
      cause = "it is not an executable file"
    end
    failure.raise("BAD_INPUT", "cannot run %s: %s", program, cause)
  end
  local new = {
    commands = commands,
    options = given,
    environment = variables_for_job(folder),
    umask = own_umask(),
    cwd = failure.check(system.folder()),
    machine = replayed_machine(),
    after = order.after or {},
    retries = order.retries or 0,
    is_first = order.first,
  }
  local verdicts = check_fit(submit.request_for(given, commands[1]), new.environment.CUDA_VISIBLE_DEVICES)
  if order.explain then
    order.explain(verdicts)
  end
  if (require("cudev.pick.rules").read() or {}).admit then -- it may go by the command
    for position = 2, #commands do
      submit.request_for(given, commands[position])
    end
  end
  new.line = line_of(new)
  local store = Store.open(folder)
  return require("cudev.jobs.queue").add(store, new), store
end

---@param value any
---@return integer?
---@return string?
function submit.retries(value)
  if tonumber(value) == 0 then
    return 0
  end
  return options.positive(value), tostring(value) .. " is not a whole number"
end

return submit
