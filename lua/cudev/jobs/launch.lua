-- What `run` and a dispatcher both do with a grant, before the job starts.

local environment = require("cudev.util.environment")
local failure = require("cudev.util.failure")
local gpus = require("cudev.machine.gpus")
local ledger = require("cudev.lease.ledger")
local processes = require("cudev.util.processes")
local replay = require("cudev.machine.replay")
local shim = require("cudev.jobs.shim")
local system = require("cudev.core").system
local tables = require("cudev.util.tables")

local launch = {}

local FOR_DOCKER = "{docker-gpus}"

---What a keeper must know of its job.
---@class cudev.Brief
---@field record cudev.Record
---@field folders string[] The ledger's.
---@field account string? The cap's.
---@field indexes integer[] Of its GPUs; none on a replayed machine, where there is nothing to read.
---@field others table<string, integer> The indexes of the machine's other GPUs, by UUID.
---@field labels string Its GPUs, as people name them.
---@field fraction number How much of each GPU it has.
---@field is_counted boolean Whether it is real use that no lease around it counts already.
---@field command string[]
---@field is_movable boolean?
---@field lend_after number?
---@field cwd string?
---@field boot string
---@field clock number When it started, by the steady clock.
---@field store string? Its folder.
---@field job integer? Its number, if it was submitted.
---@field request string? JSON, for a `run`; with the next two.
---@field asked number?
---@field session integer?

---@class cudev.Launch
---@field words string[]
---@field variables table<string, string> Those to add.
---@field brief cudev.Brief

---@param grant cudev.Grant
---@return number fraction How much of each of its GPUs it has.
function launch.fraction_of(grant)
  local gpu, fraction = grant.choice.gpus[1], 1.0
  if grant.record.share then
    fraction = math.min(grant.record.share / math.max(gpus.capacity(gpu) or 0, 1), 1)
  end
  if gpu and gpu.slice then
    local parent = tables.find(grant.survey.parts, function(part) return part.uuid == gpu.parent end)
    if parent and parent.memory_total and gpu.memory_total then
      fraction = fraction * gpu.memory_total / math.max(parent.memory_total, 1)
    end
  end
  return fraction
end

---@param grant cudev.Grant
---@param words string[]
---@return cudev.Brief
local function brief_of(grant, words)
  local brief = {
    record = grant.record,
    folders = ledger.absolute_folders(),
    indexes = {},
    others = {},
    labels = table.concat(tables.map(grant.choice.gpus, gpus.label), ","),
    fraction = launch.fraction_of(grant),
    is_counted = false,
    command = words,
    is_movable = grant.terms.is_movable or nil,
    lend_after = grant.terms.lend_after,
    cwd = system.folder(),
    boot = processes.boot(),
    clock = system.steady_clock(),
  }
  if not replay.machine then
    brief.indexes = tables.pluck(grant.choice.gpus, "index")
    brief.is_counted = not grant.scope or grant.scope.kind == "reservation"
    for _, gpu in ipairs(tables.filter(grant.survey.parts, gpus.is_device)) do
      brief.others[gpu.uuid] = not tables.set(grant.record.gpus)[gpu.uuid] and gpu.index or nil
    end
  end
  return brief
end

---@param grant cudev.Grant
---@param words string[]
---@param own table<string, string>? The job's variables; by default this process's.
---@return cudev.Launch
function launch.prepare(grant, words, own)
  local brief, record = brief_of(grant, words), grant.record --[[@as cudev.Record]]
  local variables = require("cudev.pick").variables(grant)
  if record.cap or grant.terms.is_movable then
    -- Beside the record that lasts longest.
    local cap, folder = require("cudev.lease.cap"), brief.folders[#grant.entry.files] or "/tmp"
    brief.account = ("%s/.cap.%s"):format(folder, record.id)
    cap.create(brief.account, record.gpus, record.cap and record.share, grant.terms.is_movable)
    variables = tables.merge(variables, cap.variables(brief.account, own))
  end
  if grant.terms.is_movable and record.borrowed_at then
    local account <close> = require("cudev.lease.cap").open(brief.account)
    account:set_borrowing(true)
  end
  local final = tables.map(words, function(word)
    if word == FOR_DOCKER then -- docker reads its --gpus as CSV, so the quotes are part of the value
      return ('"device=%s"'):format(grant.choice.visible_devices)
    end
    return word
  end)
  return { words = final, variables = variables, brief = brief }
end

---@param own table<string, string>? By default this process's.
---@return table<string, string> variables Those, but for any lease, cap or job that it is in.
function launch.outside_variables(own)
  local variables = tables.merge(own or environment.variables())
  if variables.CUDEV_CAP then
    variables = require("cudev.lease.cap").without(variables)
  end
  variables.CUDEV_LEASE, variables.CUDEV_BEFORE, variables.CUDEV_JOB = nil, nil, nil
  variables.CUDEV_TRY = nil
  return variables
end

---@param grant cudev.Grant
---@param file file* The job file.
---@param log file*
---@return table<integer, integer|file*> descriptors Those that every job's shim has.
function launch.descriptors(grant, file, log)
  local main, durable = table.unpack(grant.entry:descriptors())
  local descriptors = { [shim.JOB_FILE] = file, [shim.LOG] = log, [shim.LEASE] = main, [shim.LEASE + 1] = durable }
  descriptors[shim.ORDERS] = grant.entry:open_bell()
  return descriptors
end

---For `run`: starts the keeper, and lets the program that this process becomes inherit the lease's descriptors.
---@param grant cudev.Grant
---@param brief cudev.Brief
---@param request cudev.Request
function launch.start_keeper(grant, brief, request)
  brief.request = require("cudev.util.json").encode(require("cudev.pick.request").plain(request), {}, true)
  brief.asked, brief.store = grant.asked, failure.catch(require("cudev.store.folder"))
  brief.session = (processes.find(system.pid()) or {}).session
  local file <close> = require("cudev.jobs.job_file").fill(failure.check(system.memory_file("r+")), brief)
  shim.start({
    mode = "hold",
    variables = launch.outside_variables(),
    call = { "cudev.jobs.keeper", brief.record.id },
    descriptors = launch.descriptors(grant, file, io.stderr),
  })
  for _, descriptor in ipairs(grant.entry:descriptors()) do
    failure.check(system.keep_across_exec(descriptor))
  end
end

return launch
