-- What `run` and a submitted job both do with a grant, before the job starts.

local environment = require("cudev.util.environment")
local failure = require("cudev.util.failure")
local gpus = require("cudev.machine.gpus")
local ledger = require("cudev.lease.ledger")
local replay = require("cudev.machine.replay")
local shares = require("cudev.pick.shares")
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
---@field labels string Its GPUs, as people name them.
---@field fraction number How much of each GPU it has.
---@field is_counted boolean Whether it is real use that no lease around it counts already.
---@field command string[]
---@field cwd string?
---@field asked integer When it asked for its GPUs, as a record has it.

---@class cudev.Launch
---@field words string[]
---@field variables table<string, string> Those to add.
---@field brief cudev.Brief

---@param words string[] The job.
---@param seconds number? Its time limit.
---@return table extras For its request.
function launch.extras(words, seconds)
  local function cap_obstacle()
    if table.concat(words, " "):find(FOR_DOCKER, 1, true) then
      return "a container is started by docker's daemon, and not by this job"
    end
    return require("cudev.lease.cap").obstacle(words[1])
  end
  return { command = table.concat(words, " "), ["for"] = seconds, cap_obstacle = cap_obstacle }
end

---@param grant cudev.Grant
---@return number
local function fraction_of(grant)
  local gpu, fraction = grant.choice.gpus[1], 1.0
  if grant.record.share then
    fraction = math.min(grant.record.share / math.max(shares.capacity(gpu) or 0, 1), 1)
  end
  if gpu.slice then
    local parent = tables.find(grant.decision.survey.parts, function(part) return part.uuid == gpu.parent end)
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
    labels = table.concat(tables.map(grant.choice.gpus, gpus.label), ","),
    fraction = fraction_of(grant),
    is_counted = false,
    command = words,
    cwd = system.folder(),
    asked = grant.asked,
  }
  if not replay.machine then
    brief.indexes = tables.pluck(grant.choice.gpus, "index")
    brief.is_counted = not grant.scope or grant.scope.kind == "reservation"
  end
  return brief
end

---@param grant cudev.Grant
---@param words string[]
---@param by_uuid boolean?
---@return cudev.Launch
function launch.prepare(grant, words, by_uuid)
  local brief, record = brief_of(grant, words), grant.record --[[@as cudev.Record]]
  local variables = require("cudev.pick").variables(grant, by_uuid)
  if record.cap then
    -- Beside the record that lasts longest.
    local cap, folder = require("cudev.lease.cap"), brief.folders[#grant.entry.files] or "/tmp"
    brief.account = ("%s/.cap.%s"):format(folder, record.id)
    cap.create(brief.account, record.gpus, record.share)
    variables = tables.merge(variables, cap.variables(brief.account))
  end
  local final = tables.map(words, function(word)
    if word == FOR_DOCKER then -- docker reads its --gpus as CSV, so the quotes are part of the value
      return ('"device=%s"'):format(grant.choice.visible_devices)
    end
    return word
  end)
  return { words = final, variables = variables, brief = brief }
end

---@return table<string, string> variables This process's, but for any lease, cap or job that it is in.
function launch.outside_variables()
  local variables = environment.variables()
  if variables.CUDEV_CAP then
    variables = require("cudev.lease.cap").without(variables)
  end
  variables.CUDEV_LEASE, variables.CUDEV_JOB = nil, nil
  return variables
end

---For `run`: starts the keeper, and lets the program that this process becomes inherit the lease's descriptors.
---@param grant cudev.Grant
---@param brief cudev.Brief
function launch.start_keeper(grant, brief)
  local interpreter, descriptors = require("cudev.util.interpreter"), grant.entry:descriptors()
  local file <close> = failure.check(system.memory_file())
  failure.check(file:write(require("dkjson").encode(brief)))
  failure.check(file:seek("set"))
  local watch = system.watch(system.pid())
  local variables = launch.outside_variables()
  local program =
    interpreter.program("cudev-keeper", variables, "cudev.jobs.run_keeper", brief.record.id, watch ~= nil, #descriptors)
  interpreter.start_daemon(program, tables.joined({ file, watch or -1, io.stderr }, descriptors))
  for _, descriptor in ipairs(descriptors) do
    failure.check(system.keep_across_exec(descriptor))
  end
end

return launch
