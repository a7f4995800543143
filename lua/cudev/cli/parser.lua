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
---@field takes_job boolean? A command follows its --.
---@field runs_job boolean? It becomes that command, so one status stands for every failure of its own.
---@field refuses_machine_variable boolean?

local NAMES = {
  "pick",
  "run",
  "reserve",
  "release",
  "submit",
  "jobs",
  "logs",
  "cancel",
  "retry",
  "pause",
  "resume",
  "list",
  "top",
  "metrics",
  "report",
  "simulate",
  "check",
  "stats",
  "snapshot",
  "import",
  "gres",
  "bind",
  "repl",
}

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

---@param only string? Leaves the other commands out, since defining them all would slow every start.
---@return table argparse_parser
function parser.build(only)
  local top =
    argparse("cudev", "Shares NVIDIA GPUs: leases, caps, a queue, and who uses what.", EXIT_CODES):command_target(
      "command"
    )
  top:help_max_width(79):usage_max_width(79)
  top:flag("--version", "Show the version and exit."):action(function()
    require("cudev.cli.console").answer("cudev " .. core.version)
    core.system.exit(0)
  end)
  local names = NAMES
  if only then
    names = { only }
  end
  for _, name in ipairs(names) do
    local spec = assert(parser.command(name))
    local command = top:command(name, spec.summary, "Examples:\n   " .. table.concat(spec.examples, "\n   "))
    spec.define(command)
    command:option("--machine", "Replay a bundled machine or a machine file."):argname("NAME|FILE")
    command
      :option("--timeout", "How long the driver may take to answer (10s).")
      :argname("TIME")
      :convert(parser.reading("--timeout", units.duration))
  end
  return top
end

---argparse would take the -5 of `--priority -5` for a flag.
---@param words string[]
---@return string[]
local function with_signs_joined(words)
  local joined, is_commands = {}, false
  for _, word in ipairs(words) do
    is_commands = is_commands or word == "--"
    if not is_commands and joined[#joined] == "--priority" and word:find("^%-%d") then
      joined[#joined] = "--priority=" .. word
    else
      joined[#joined + 1] = word
    end
  end
  return joined
end

---@param words string[]
---@return table args
function parser.parse(words)
  local command = parser.command(words[1])
  local only = command and words[1]
  local ok, result = parser.build(only):pparse(with_signs_joined(words))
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
  return result
end

return parser
