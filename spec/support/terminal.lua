-- A real terminal of 80 columns, on a tmux server of its own.

local helper = require("spec.support.helper")
local quote = require("cudev.util.text").shell_word

local Terminal = {}
Terminal.__index = Terminal

function Terminal:tmux(...)
  return helper.run({ "tmux", "-u", "-f", "/dev/null", "-S", self.socket, ... }, { env = self.env })
end

function Terminal:keys(...) self:tmux("send-keys", ...) end

function Terminal:type(line)
  self:keys("-l", line)
  self:keys("Enter")
end

function Terminal:screen(...) return self:tmux("capture-pane", "-p", "-S", "-", ...).stdout end

function Terminal:await(pattern)
  assert(
    pcall(helper.await, function() return self:screen():find(pattern) end, 15),
    pattern .. " never came:\n" .. self:screen()
  )
end

function Terminal:__close() self:tmux("kill-server") end

local terminal = {}

function terminal.open(argv, env)
  local self = setmetatable({ socket = helper.path("tmux"), env = env }, Terminal)
  local command = table.concat(require("cudev.util.tables").map(argv, quote), " ")
  self:tmux(
    "new-session",
    "-d",
    "-x",
    "80",
    "-y",
    "50",
    "sh",
    "-c",
    "trap : INT; " .. command .. "; echo ended $?; sleep 60"
  )
  return self
end

function terminal.is_available()
  local trial <close> = helper.has_program("tmux") and terminal.open({ "true" })
  return trial and trial:tmux("has-session").status == 0
end

return terminal
