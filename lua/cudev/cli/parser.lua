-- The argument parser. The man page and the shell's completion are generated from it too.

local argparse = require("argparse")
local core = require("cudev.core")
local failure = require("cudev.util.failure")
local tables = require("cudev.util.tables")
local units = require("cudev.util.units")

local parser = {}

---@class cudev.Command
---@field summary string
---@field examples string[]
---@field define fun(command: table) Adds its flags to an argparse command.
---@field run fun(args: table): integer? Gives the exit status; nil is 0.
---@field usage string? Its arguments, where a list of all its flags would be too long.
---@field everyday string? The flags that its help leads with.
---@field takes_new_command boolean? One may follow its --, apart from its arguments.
---@field takes_job boolean? A command follows its --.
---@field runs_job boolean? It becomes that command, so one status stands for every failure of its own.
---@field refuses_machine_variable boolean?

---By who needs them, as --help shows them.
local GROUPS = {
  { "Every day", "submit,run,jobs,logs,list,top" },
  { "To steer your jobs", "cancel,edit,retry,pause,resume" },
  { "For scripts and sessions", "pick,reserve,release,stats,repl" },
  { "To look after the server", "drain,check,report,metrics,simulate,snapshot,import" },
  { "For Slurm", "gres,bind" },
}
local NAMES = tables.split(table.concat(tables.pluck(GROUPS, 2), ","))

local EXIT_CODES = [[
Exit codes: 0 done; 1 nothing fits, the wait ran out, or a check or an awaited
job failed; 2 bad usage or input; 3 no driver, no GPU, or the driver does not
answer. run and bind give the command's own status, or 125, 126 or 127 as
env does.]]

---@param name string?
---@return cudev.Command?
function parser.command(name)
  if tables.set(NAMES)[name] then
    return (require("cudev.cli." .. name))
  end
end

---For argparse's `convert`: a reader whose complaint names the flag.
---@param flag string
---@param read fun(value: string): any, string?
---@return fun(value: string): any, string?
function parser.reading(flag, read)
  return function(value)
    local result, cause = read(value)
    if result == nil then
      return nil, flag .. ": " .. cause
    end
    return result
  end
end

---@param value string
---@return number?, string?
local function read_interval(value)
  local seconds, cause = units.duration(value)
  if seconds and (seconds <= 0 or seconds == math.huge) then
    return nil, "an interval is more than 0s, and not forever"
  end
  return seconds, cause
end

---@param command table
---@param help string
function parser.define_every(command, help)
  command:option("--every", help):argname("TIME"):convert(parser.reading("--every", read_interval))
end

---@param top table
---@param name string
---@return table command
local function add_command(top, name)
  local spec = assert(parser.command(name))
  local command = top:command(name, spec.summary, "Examples:\n   " .. table.concat(spec.examples, "\n   "))
  spec.define(command)
  command:option("--machine", "Replay a bundled machine or a machine file."):argname("NAME|FILE")
  command
    :option("--timeout", "How long the driver may take to answer (10s).")
    :argname("TIME")
    :convert(parser.reading("--timeout", units.duration))
  if spec.everyday then
    local function option_of(flag)
      return tables.find(command._options, function(option) return tables.set(option._aliases)[flag] end)
    end
    command:usage(("Usage: cudev %s %s"):format(name, spec.usage))
    command:group("Everyday options", table.unpack(tables.map(tables.split((spec.everyday:gsub(" ", ","))), option_of)))
  end
  return command
end

---@param only string? Leaves the other commands out, since defining them all would slow every start.
---@return table argparse_parser
function parser.build(only)
  local top = argparse(
    "cudev",
    "Schedules a shared server's NVIDIA GPUs: a queue, caps, pausing, and who uses what.",
    EXIT_CODES
  ):command_target("command")
  top:help_max_width(79):usage_max_width(79)
  top:flag("--version", "Show the version and exit."):action(function()
    require("cudev.cli.console").answer("cudev " .. core.version)
    core.system.exit(0)
  end)
  if only then
    add_command(top, only)
  end
  for _, group in ipairs(only and {} or GROUPS) do
    top:group(
      group[1],
      table.unpack(tables.map(tables.split(group[2]), function(name) return add_command(top, name) end))
    )
  end
  return top
end

---argparse would take the -5 of `--priority -5` for a flag, and so the words of `--replace --lr=1 --lr=2`.
---@param words string[]
---@param takes_new_command boolean?
---@return string[] plain
---@return { replace: string[]?, command_words: string[]? } apart
local function set_apart(words, takes_new_command)
  local plain, apart, at = {}, {}, 1
  while words[at] and words[at] ~= "--" do
    if words[at] == "--priority" and (words[at + 1] or ""):find("^%-%d") then
      plain[#plain + 1], at = "--priority=" .. words[at + 1], at + 2
    elseif words[at] == "--replace" and takes_new_command and words[at + 2] and not apart.replace then
      apart.replace, at = { words[at + 1], words[at + 2] }, at + 3
    elseif words[at] == "--replace" and apart.replace then
      failure.raise("USAGE", "give --replace once")
    else
      plain[#plain + 1], at = words[at], at + 1
    end
  end
  if takes_new_command and words[at] then
    apart.command_words = tables.slice(words, at + 1, #words)
    return plain, apart
  end
  return tables.joined(plain, tables.slice(words, at, #words)), apart
end

---@param words string[]
---@return table args
function parser.parse(words)
  local command = parser.command(words[1])
  local only = command and words[1]
  if words[1] == "status" then
    failure.raise(
      "USAGE",
      "there is no command status; cudev list shows the GPUs and who has them, and cudev jobs your jobs"
    )
  end
  local plain, apart = set_apart(words, command and command.takes_new_command)
  local ok, result = parser.build(only):pparse(plain)
  if not ok then
    local hint = "see cudev --help"
    if command then
      hint = ("see cudev %s --help"):format(only)
    end
    if command and command.takes_job and not tables.set(words)["--"] then
      hint = "the command and its own flags go after --; " .. hint
    end
    failure.raise("USAGE", "%s (%s)", result:gsub("\n", ". "), hint)
  end
  for back, _ in ipairs(result.job or {}) do
    if words[#words + 1 - back] ~= result.job[#result.job + 1 - back] then
      failure.raise("USAGE", "put -- before %s, so that its flags are not taken for cudev's", result.job[1])
    end
  end
  return tables.merge(result, apart)
end

return parser
