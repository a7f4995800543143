-- The prompt: reads statements, which may span lines, and shows their values.

local console = require("cudev.cli.console")
local failure = require("cudev.util.failure")
local input = require("cudev.cli.repl.input")
local pretty = require("cudev.cli.repl.pretty")
local system = require("cudev.core").system
local text = require("cudev.util.text")

local prompt = {}

---@param source string
---@return function? chunk
---@return string? problem
---@return boolean is_unfinished
local function compile(source)
  local expression, as_expression = load("return " .. source, "=repl")
  if expression then
    return expression, nil, false
  end
  local statement, problem = load(source, "=repl")
  return statement,
    problem,
    not statement and ((problem or ""):find("<eof>$") or (as_expression or ""):find("<eof>$")) ~= nil
end

---@param read fun(prompt: string): string?
---@return boolean goes_on False at the end of the input.
local function step(read)
  local source = read("> ")
  while source do
    local chunk, problem, is_unfinished = compile(source)
    local more = is_unfinished and read(">> ")
    if not more then
      local results = table.pack((chunk or error(problem, 0))())
      for i = 1, results.n do
        results[i] = pretty(results[i])
      end
      if results.n > 0 then
        console.answer(table.concat(results, "\t"))
      end
      return true
    end
    source = source .. "\n" .. more
  end
  return false
end

---@return integer status From a pipe, 1 if any statement failed.
function prompt.run()
  _G.cudev, _G.help = require("cudev"), require("cudev.cli.repl.help").show
  local is_terminal, has_failed = system.terminal_width(0) ~= nil, false
  local read = input.open(is_terminal)
  if is_terminal then
    print(("cudev %s. Try cudev.devices(), help() or Tab. Ctrl-D leaves."):format(_G.cudev.version))
    system.catch_interrupts()
  end
  repeat
    local ok, result = pcall(step, read)
    if not ok and not is_terminal and failure.is_interrupt(result) then
      error(result, 0)
    elseif failure.is_interrupt(result) then
      io.stderr:write("\ninterrupted\n")
    elseif not ok then
      has_failed = true
      io.stderr:write("error: " .. text.printable(result), "\n")
    end
  until ok and not result
  if is_terminal then
    io.stdout:write("\n")
  elseif has_failed then
    return 1
  end
  return 0
end

return prompt
