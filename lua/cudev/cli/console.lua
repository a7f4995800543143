-- What commands write. Answers go to standard output; everything else goes to standard error, made printable.

local failure = require("cudev.util.failure")
local system = require("cudev.core").system
local text = require("cudev.util.text")

local console = {}

local EPIPE, SIGPIPE = 32, 13
local is_status_shown = false

---A reader that has gone away ends the command quietly; any other failure to write is one.
---@param lines string|string[]
function console.answer(lines)
  if type(lines) == "table" then
    lines = table.concat(lines, "\n")
  end
  local ok, message, errno = io.stdout:write(lines, "\n")
  if ok then
    ok, message, errno = io.stdout:flush()
  end
  if errno == EPIPE then
    system.exit(-SIGPIPE)
  elseif not ok then
    failure.raise("IO", "cannot write the output: %s", message)
  end
end

---@return boolean
function console.has_status_line() return system.terminal_width(2) ~= nil and os.getenv("TERM") ~= "dumb" end

---Keeps one line current on a terminal; nil clears it.
---@param line string?
function console.status(line)
  if line and console.has_status_line() or is_status_shown then
    io.stderr:write("\r\27[K", line and text.clip(line, (system.terminal_width(2) or 80) - 1) or "")
    is_status_shown = line ~= nil
  end
end

---@param message string
function console.note(message)
  console.status(nil)
  io.stderr:write("cudev: " .. text.printable(message) .. "\n")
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
  return is_wanted and words ~= "" and ("\27[%dm%s\27[0m"):format(COLOURS[colour], words) or words
end

return console
