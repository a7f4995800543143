-- What commands write. Answers go to standard output; everything else goes to standard error, made printable.

local failure = require("cudev.util.failure")
local system = require("cudev.core").system
local text = require("cudev.util.text")

local console = {}

local EPIPE, SIGPIPE = 32, 13
local is_status_shown = false

---A reader that has gone away ends the command quietly; any other failure to write is one.
---@param bytes string
function console.write(bytes)
  local ok, message, errno = io.stdout:write(bytes)
  if ok then
    ok, message, errno = io.stdout:flush()
  end
  if errno == EPIPE then
    system.exit(-SIGPIPE)
  elseif not ok then
    failure.raise("IO", "cannot write the output: %s", message)
  end
end

---@param lines string|(string|integer)[]
function console.answer(lines)
  if type(lines) == "table" then
    lines = table.concat(lines, "\n")
  end
  console.write(lines .. "\n")
end

---Keeps one line current on a terminal; nil clears it.
---@param line string?
function console.status(line)
  local width = system.terminal_width(2)
  if line and width and os.getenv("TERM") ~= "dumb" then
    io.stderr:write("\r\27[K" .. text.clip(line, width - 1))
    is_status_shown = true
  elseif is_status_shown then
    io.stderr:write("\r\27[K")
    is_status_shown = false
  end
end

---@param message string
function console.note(message)
  console.status(nil)
  io.stderr:write("cudev: " .. text.printable(message) .. "\n")
end

---@type table<string, true>
local warned = {}

---Gives each warning once, however often its cause is met.
---@param message string
function console.warn(message)
  if not warned[message] then
    warned[message] = true
    console.note("warning: " .. message)
  end
end

---@param lines any[]
function console.details(lines)
  console.status(nil)
  for _, line in ipairs(lines) do
    io.stderr:write("  " .. text.printable(line) .. "\n")
  end
end

local COLOURS = { bold = 1, faint = 2, red = 31, green = 32, yellow = 33 }

---Colour only on a terminal, and never with NO_COLOR.
---@param colour "bold"|"faint"|"red"|"green"|"yellow"
---@param words string
---@return string
function console.paint(colour, words)
  local is_wanted = system.terminal_width(1) and (os.getenv("NO_COLOR") or "") == "" and os.getenv("TERM") ~= "dumb"
  if not is_wanted or words == "" then
    return words
  end
  return ("\27[%dm%s\27[0m"):format(COLOURS[colour], words)
end

return console
