-- Lines for the prompt: with editing, history and completion where lua-readline is installed.

local failure = require("cudev.util.failure")
local system = require("cudev.core").system

local input = {}

local HISTORY_FILE, HISTORY_LINES = ".cudev_history", 1000

---@param prompt string
---@return string?
local function read_plainly(prompt)
  io.stdout:write(prompt):flush()
  return io.read("l")
end

---Readline's blocking call swallows Ctrl-C, so it is fed a character at a time from a wait that does not.
---@param readline table
---@param prompt string
---@return string?
local function read_with_editing(readline, prompt)
  local line, is_done
  local function finish(typed)
    if not is_done then -- removing the handler twice would close its terminal twice
      line, is_done = typed, true
      readline.handler_remove()
    end
  end
  readline.handler_install(prompt, finish)
  -- lua-readline closes its terminal before readline restores it, so removing the handler in mid-line writes to freed
  -- memory. After Ctrl-C it stays, at the cost of a descriptor, and the next prompt replaces it.
  local _ <close> = setmetatable({}, {
    __close = function(_, problem)
      if not failure.is_interrupt(problem) then
        finish(nil)
      end
    end,
  })
  while not is_done do
    if system.await_readable(math.huge, io.stdin) then
      readline.read_char()
    end
  end
  return line
end

---@param readline table
---@return fun(prompt: string): string?
local function editor(readline)
  local home, history = os.getenv("HOME"), ""
  if home then
    history = home .. "/" .. HISTORY_FILE
  end
  readline.set_options({ histfile = history, keeplines = HISTORY_LINES })
  readline.set_complete_function(function(line, from, to)
    readline.set_completion_append_character("")
    return require("cudev.cli.repl.complete")(line:sub(1, from - 1), line:sub(from, to))
  end)
  return function(prompt)
    local line = read_with_editing(readline, prompt)
    if line and line:find("%S") then
      readline.add_history(line)
    elseif not line then
      readline.save_history()
    end
    return line
  end
end

---@param is_terminal boolean
---@return fun(prompt: string): string? read Gives nil at the end of the input.
function input.open(is_terminal)
  if not is_terminal then
    return function() return io.read("l") end
  end
  local is_installed, readline = pcall(require, "readline")
  if is_installed then
    return editor(readline)
  end
  return read_plainly
end

return input
