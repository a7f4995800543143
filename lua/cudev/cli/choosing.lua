-- What pick, run, reserve and submit share: their flags and their formats.

local console = require("cudev.cli.console")
local gpus = require("cudev.machine.gpus")
local health = require("cudev.machine.health")
local options = require("cudev.pick.options")
local parser = require("cudev.cli.parser")
local tables = require("cudev.util.tables")
local text = require("cudev.util.text")

local choosing = {}

---@param option cudev.Option
---@param may_unset boolean?
---@return fun(value: string): any, string?
local function reader_of(option, may_unset)
  local typed
  return function(value)
    if may_unset and value == "" then
      return false
    elseif typed and option.joined then
      typed = option.joined:format(typed, value)
    else
      typed = value
    end
    return option.read(typed, true)
  end
end

---@param command table
---@param kind cudev.Kind
---@param may_unset boolean? Whether an empty value gives false.
function choosing.define_options(command, kind, may_unset)
  for _, option in ipairs(tables.filter(options.of(kind), function(each) return each.help end)) do
    local flag = "--" .. option.name:gsub("_", "-")
    local names = option.short and option.short .. " " .. flag or flag
    if option.value then
      command
        :option(names, option.help)
        :argname(option.value)
        :convert(parser.reading(flag, reader_of(option, may_unset)))
    else
      command:flag(names, option.help)
    end
  end
end

---@param command table
---@param kind cudev.Kind
---@param has_answer boolean? Whether it prints the GPUs.
function choosing.define(command, kind, has_answer)
  choosing.define_options(command, kind)
  if has_answer then
    command:option("--format", "How the GPUs are named (uuid)."):choices({ "uuid", "index", "json", "env" })
  end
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
---@param kind cudev.Kind
---@return table options Those that were given.
function choosing.options(args, kind)
  local given = {}
  for _, option in ipairs(options.of(kind)) do
    given[option.name] = args[option.name]
  end
  return given
end

---@param args table
---@param kind cudev.Kind
---@param manner cudev.Manner
---@return cudev.Grant
---@return cudev.Request
function choosing.obtain(args, kind, manner)
  local request = require("cudev.pick.request").make(kind, choosing.options(args, kind), manner.command)
  -- One line, once, since many may wait on one terminal.
  function manner.on_wait(obstacles)
    local what = request.count == "all" and "any GPU" or text.count(request.count --[[@as integer]], "GPU")
    console.note(("waiting for %s (%s)"):format(what, obstacles))
  end
  manner.reads_all = args.format == "json"
  local grant = require("cudev.pick").obtain(kind, request, manner)
  if args.explain then
    console.details(grant.choice.verdicts)
  else
    warn_of_unhealthy(grant.choice.gpus)
  end
  return grant, request
end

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
