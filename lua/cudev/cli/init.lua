-- The command line: parses, runs a command, and turns whatever goes wrong into a message and an exit code.

local console = require("cudev.cli.console")
local core = require("cudev.core")
local failure = require("cudev.util.failure")
local replay = require("cudev.machine.replay")
local tables = require("cudev.util.tables")

local cli = {}

local STATUSES =
  { NO_MATCH = 1, TIMEOUT = 1, OUT_OF_MEMORY = 1, DEVICE_FAULT = 1, DRIVER_ERROR = 1, NO_DRIVER = 3, NO_DEVICE = 3 }
local CHOOSES = { pick = true, run = true, reserve = true, submit = true }
local ASKS_DRIVER = tables.merge(CHOOSES, { list = true, metrics = true, bind = true })
local LOOKS_AT_LEASES = tables.set({ "pick", "run", "reserve", "release", "list", "top", "metrics", "report", "drain" })
local BAD_USAGE, NO_ANSWER, JOB_NOT_STARTED, SIGINT = 2, 3, 125, 2

---@param command cudev.Command
---@param args table
local function choose_machine(command, args)
  local source = args.machine or replay.from_environment()
  if command.refuses_machine_variable and not args.machine then
    replay.refuse_variable()
  end
  if source then
    replay.use(source)
    console.note(("replaying %s; no real GPU is used"):format(require("cudev.util.files").name(source)))
    if CHOOSES[args.command] and ((replay.recorded.leases or {})[1] or (replay.recorded.waiters or {})[1]) then
      console.note("choosing ignores the leases and waiters in that file")
    end
  end
  replay.settled = true
end

---@param problem any
---@param command cudev.Command?
---@return integer status
local function report(problem, command)
  local known = problem
  if not failure.is(problem) then
    known = { code = "", message = tostring(problem) }
  end
  if failure.is_interrupt(known.message) then
    console.status(nil)
    return -SIGINT
  end
  console.note(known.message)
  console.details(known.details or {})
  if known.code == "NO_DRIVER" then
    console.note("to try it with no GPU, replay a machine: --machine dgx-a100")
  end
  if command and command.runs_job then
    return JOB_NOT_STARTED
  elseif known.unanswered then
    return NO_ANSWER
  end
  return STATUSES[known.code] or BAD_USAGE
end

---Starting NVML is most of a pick's time, and the rest of cudev can load meanwhile.
---@param words string[]
local function wake_driver(words)
  local names_machine = tables.find(words, function(word) return word:find("^%-%-machine") end)
  if ASKS_DRIVER[words[1]] and not names_machine and not replay.from_environment() then
    core.wake_driver()
  end
end

---A cap's library reads its variables when a process starts, so only a new start gets out from under an ended one.
local function leave_ended_leases()
  local environment, cap = require("cudev.util.environment"), os.getenv("CUDEV_CAP")
  environment.replace(require("cudev.lease.outlived").without(environment.variables()))
  if os.getenv("CUDEV_CAP") ~= cap and not replay.machine then
    local words = {}
    for word in (require("cudev.util.processes").read(core.system.pid(), "cmdline") or ""):gmatch("(%Z*)%z") do
      table.insert(words, word)
    end
    words[1] = core.system.read_link("/proc/self/exe")
    core.system.execute(words)
  end
end

---Never returns.
---@param words string[] The arguments, from the command's name on.
function cli.main(words)
  local command
  local ok, result = pcall(function()
    wake_driver(words)
    local parser = require("cudev.cli.parser")
    command = parser.command(words[1])
    local args = parser.parse(words)
    command = assert(parser.command(args.command))
    if command.runs_job then
      require("cudev.cli.interrupts")()
    end
    choose_machine(command, args)
    require("cudev.lease.ledger").on_warning(console.warn)
    if os.getenv("CUDEV_LEASE") and args.command ~= "release" then
      leave_ended_leases()
    end
    if LOOKS_AT_LEASES[args.command] then
      require("cudev.cli.resume_queue")()
    end
    return command.run(args) or 0
  end)
  if not ok then
    result = report(result, command)
  end
  core.system.exit(result)
end

return cli
