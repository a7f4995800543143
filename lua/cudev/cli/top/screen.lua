-- The whole terminal, for as long as the Screen is open. Only the lines that change are written, so nothing flickers.

local console = require("cudev.cli.console")
local failure = require("cudev.util.failure")
local processes = require("cudev.util.processes")
local system = require("cudev.core").system

local SIGNALS = processes.SIGNALS
local FATAL = { SIGNALS.HUP, SIGNALS.INT, SIGNALS.QUIT, SIGNALS.TERM }

-- The alternate screen, with no cursor and no wrapping; and back.
local ENTER, LEAVE = "\27[?1049h\27[?25l\27[?7l", "\27[0m\27[?7h\27[?25h\27[?1049l"

---@class cudev.Screen
---@field keyboard file*?
---@field signals integer
---@field mode string? The terminal's own, while it has another.
---@field shown string[]?
local Screen = {}
Screen.__index = Screen

function Screen:enter()
  if self.keyboard then
    self.mode = self.mode or system.terminal_mode(self.keyboard)
  end
  if self.keyboard and self.mode then
    system.set_terminal_mode(self.keyboard, self.mode, true)
  end
  console.write(ENTER)
  self.shown = nil
end

function Screen:leave()
  io.stdout:write(LEAVE)
  io.stdout:flush()
  if self.keyboard and self.mode then
    system.set_terminal_mode(self.keyboard, self.mode, false)
  end
  self.mode = nil
end

Screen.__close = Screen.leave

---Keys come from the terminal itself, since standard input may be a machine file.
---@return cudev.Screen
function Screen.open()
  local signals = system.catch_signals(SIGNALS.WINCH, SIGNALS.TSTP, SIGNALS.CONT, table.unpack(FATAL))
  local self = setmetatable({ keyboard = io.open("/dev/tty"), signals = failure.check(signals) }, Screen)
  self:enter()
  return self
end

---@param lines string[]
function Screen:show(lines)
  local changes, shown = {}, self.shown
  if not shown then
    changes[1], shown = "\27[2J", {}
  end
  for row = 1, math.max(#lines, #shown) do
    if lines[row] ~= shown[row] then
      table.insert(changes, ("\27[%dH\27[K%s"):format(row, lines[row] or ""))
    end
  end
  console.write(table.concat(changes))
  self.shown = lines
end

---Returns after that long, or sooner if the screen must be drawn again.
---@param seconds number
---@return integer? status The exit status, if it is time to end.
function Screen:wait(seconds)
  local has_key, has_signals = system.await_readable(seconds, self.keyboard or -1, self.signals)
  if has_signals then
    local signals = processes.take_signals(self.signals)
    for _, signal in ipairs(FATAL) do
      if signals[signal] then
        return -signal
      end
    end
    if signals[SIGNALS.TSTP] then
      self:leave()
      system.kill(system.pid(), SIGNALS.STOP)
    end
    self:enter()
  elseif has_key then
    local keys = system.read_once(self.keyboard) or ""
    if keys == "" or keys:find("[qQ]") then
      return 0
    end
  end
end

return Screen
