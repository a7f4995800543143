-- What pick, run, reserve and submit share: their flags and their formats.

local console = require("cudev.cli.console")
local gpus = require("cudev.machine.gpus")
local health = require("cudev.machine.health")
local parser = require("cudev.cli.parser")
local request = require("cudev.pick.request")
local tables = require("cudev.util.tables")
local text = require("cudev.util.text")

local choosing = {}

-- Flags, the name of the value (false for none), and help. Each is the option of the same name.
local FOR_ALL = {
  { "-n --count", "N|all", "How many GPUs, all or nothing (1)." },
  { "--min-free", "SIZE", "At least this much free memory, such as 20G." },
  { "--max-util", "PERCENT", "At most this utilization." },
  { "--min-cc", "X.Y", "At least this compute capability." },
  { "--name", "TEXT", "Its name has this, in any case." },
  { "--gpus", "LIST", "Only these: indexes, ranges or UUIDs." },
  { "--exclude", "LIST", "Not these." },
  { "--idle", false, "No job and no lease." },
  { "--idle-for", "TIME", "Seen idle for this long." },
  { "--idle-under", "SIZE", "Less used memory than this, with no process to explain it, is no job (1G)." },
  { "--ignore", "NAME", "A process with this name is no job." },
  { "--where", "EXPR", "A Lua expression over the GPU's fields." },
  {
    "--policy",
    "NAME|FILE",
    "most-free (the default), least-busy, most-multiprocessors, pack, topology, measured, or a Lua file.",
  },
  { "--verify", false, "Run reductions with known answers on each chosen GPU." },
  { "--wait", "TIME|forever", "Wait this long for a fit." },
}
local FOR_LEASES = {
  { "--share", "SIZE|1/N", "Share the GPU, with this much memory promised." },
  { "--cap", "SIZE|1/N", "Share the GPU, and keep the job to this much memory." },
  { "--max-held", "N", "Wait until you would hold at most this many GPUs." },
  { "--note", "TEXT", "A remark that list shows." },
}

-- How a flag that is given again adds to itself. Of any other, the last counts.
local JOINED = { exclude = "%s,%s", ignore = "%s,%s", where = "(%s) and (%s)" }

---@param option string
---@return fun(value: string): string?, string? check Gives the option as it was typed.
local function reader_of(option)
  local given
  return function(value)
    if given and JOINED[option] then
      given = JOINED[option]:format(given, value)
    else
      given = value
    end
    local result, cause = request.READERS[option](given, true)
    return result and given, cause
  end
end

---@param flags string
---@return string
local function option_of(flags) return (flags:match("%-%-(.*)"):gsub("%-", "_")) end

---@param command table
---@param is_lease boolean
---@param formats string[] The first is the default.
function choosing.define(command, is_lease, formats)
  local flags = FOR_ALL
  if is_lease then
    flags = tables.joined(FOR_ALL, FOR_LEASES)
  end
  for _, flag in ipairs(flags) do
    if flag[2] then
      local convert = parser.reading(flag[1]:match("%-%-.*"), reader_of(option_of(flag[1])))
      command:option(flag[1], flag[3]):argname(flag[2]):convert(convert)
    else
      command:flag(flag[1], flag[3])
    end
  end
  command:option("--format", ("How the GPUs are named (%s)."):format(formats[1])):choices(formats)
  command:flag("--explain", "Put each GPU's verdict on standard error.")
end

---@param chosen cudev.Gpu[]
local function warn_of_unhealthy(chosen)
  for _, gpu in ipairs(chosen) do
    local problems = health.problems(gpu)
    if problems[1] then
      console.note(("warning: GPU %s is unhealthy: %s"):format(gpus.label(gpu), table.concat(problems, ", ")))
    end
  end
end

---@param args table
---@return table options As they were typed.
function choosing.options(args)
  local given = {}
  for option in pairs(request.READERS) do
    given[option] = args[option]
  end
  return given
end

---@param command table
---@param help string
function choosing.define_time(command, help)
  command:option("--for", help):argname("TIME"):convert(parser.reading("--for", require("cudev.util.units").term))
end

---@param args table
---@param kind "pick"|"lease"
---@param extras table Fields of the request that are no options.
---@return cudev.Grant
function choosing.obtain(args, kind, extras)
  local wanted = request.from_options(choosing.options(args), kind, extras)
  wanted.on_wait = require("cudev.cli.waiting")(wanted)
  if args.format == "json" then
    wanted.needs = nil
  end
  local grant = require("cudev.pick").obtain(wanted)
  console.status(nil)
  if args.explain then
    console.details(grant.choice.verdicts)
  else
    warn_of_unhealthy(grant.choice.gpus)
  end
  return grant
end

choosing.FORMATS = { "uuid", "index", "json", "env" }

---@param grant cudev.Grant
---@param format string?
---@return string|string[]
function choosing.format(grant, format)
  local choice, variables = grant.choice, require("cudev.pick").variables(grant)
  if format == "json" then
    return require("cudev.machine").encode(tables.merge(choice, { id = variables.CUDEV_LEASE }))
  elseif format == "env" then
    return tables.map(
      tables.keys(variables),
      function(name) return ("export %s=%s"):format(name, text.shell_word(variables[name])) end
    )
  elseif format == "index" and not choice.gpus[1].slice then
    return table.concat(tables.pluck(choice.gpus, "index"), ",")
  elseif format == "index" then
    console.note("a MIG slice has no index, so this is its UUID")
  end
  return choice.visible_devices
end

return choosing
