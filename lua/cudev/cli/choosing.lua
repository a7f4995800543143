-- What pick, run and reserve share: their flags and their formats.

local console = require("cudev.cli.console")
local parser = require("cudev.cli.parser")
local request = require("cudev.pick.request")
local tables = require("cudev.util.tables")
local text = require("cudev.util.text")
local visible = require("cudev.machine.visible")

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
  { "--idle", false, "No compute process and no lease." },
  { "--idle-for", "TIME", "Seen idle for this long." },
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
  { "--max-held", "N", "Wait until you would hold at most this many GPUs." },
  { "--note", "TEXT", "A remark that list shows." },
}

-- How a flag that is given again adds to itself. Of any other, the last counts.
local JOINED = { exclude = "%s,%s", where = "(%s) and (%s)" }

---@param option string
---@return fun(value: string): any, string?
local function reader_of(option)
  local given
  return function(value)
    given = given and JOINED[option] and JOINED[option]:format(given, value) or value
    return request.READERS[option](given, true)
  end
end

---@param flags string
---@return string
local function option_of(flags) return (flags:match("%-%-(.*)"):gsub("%-", "_")) end

---@param command table
---@param is_lease boolean
---@param formats string[] The first is the default.
function choosing.define(command, is_lease, formats)
  for _, group in ipairs({ FOR_ALL, is_lease and FOR_LEASES or nil }) do
    for _, flag in ipairs(group) do
      if flag[2] then
        local convert = parser.reading(flag[1]:match("%-%-.*"), reader_of(option_of(flag[1])))
        command:option(flag[1], flag[3]):argname(flag[2]):convert(convert)
      else
        command:flag(flag[1], flag[3])
      end
    end
  end
  command:option("--format", ("How the GPUs are named (%s)."):format(formats[1])):choices(formats)
  command:flag("--explain", "Put each GPU's verdict on standard error.")
end

---@param args table
---@param kind "pick"|"lease"
---@param extras table Private fields of the request.
---@return cudev.Grant
function choosing.obtain(args, kind, extras)
  local given = {}
  for option in pairs(request.READERS) do
    given[option] = args[option]
  end
  local wanted = tables.merge(request.from_values(given, kind), extras)
  wanted.on_wait, wanted.needs = require("cudev.cli.waiting")(wanted), args.format ~= "json" and wanted.needs or nil
  local grant = require("cudev.pick").obtain(wanted)
  console.status(nil)
  console.details(args.explain and grant.choice.verdicts or {})
  return grant
end

---@param grant cudev.Grant
---@param by_uuid boolean?
---@return table<string, string>
function choosing.variables(grant, by_uuid)
  local survey = grant.decision.survey
  local variables = visible.variables(grant.choice.gpus, survey.snapshot, by_uuid or survey.is_from_cuda)
  if grant.record and grant.record.kind ~= "claim" then
    variables.CUDEV_LEASE = grant.record.id
  end
  return variables
end

choosing.FORMATS = { "uuid", "index", "json", "env" }

---@param grant cudev.Grant
---@param format string?
---@return string|string[]
function choosing.format(grant, format)
  local choice, variables = grant.choice, choosing.variables(grant)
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
