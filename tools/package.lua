-- Prints one of the files that are generated for an installation.
--   usage: lua5.4 tools/package.lua command LUADIR CMODDIR | cudev.pc PREFIX VERSION | cudev.1 | completion.bash

---@type table<string, fun(...: string): string>
local generators = {}

local COMMAND = [[
#!/usr/bin/env lua5.4
-- The cudev command. It looks beside itself first, so a staged or moved tree runs its own modules.

local function search_first(modules, libraries)
  package.path = modules .. "/?.lua;" .. modules .. "/?/init.lua;" .. package.path
  package.path = libraries .. "/cudev/compiled/?.luac;" .. libraries .. "/cudev/compiled/?/init.luac;" .. package.path
  package.cpath = libraries .. "/?.so;" .. package.cpath
end

local function start()
  local prefix = (arg[0]:match("^(.*)/") or ".") .. "/.."
  search_first(%q, %q)
  search_first(prefix .. "/share/lua/5.4", prefix .. "/lib/lua/5.4")
  require("cudev.cli").main(arg)
end

-- Ctrl-C is an error in Lua, and cudev.cli cannot catch one that comes while it loads.
local _, problem = pcall(start)
if tostring(problem):find("interrupted!$") then
  os.exit(130)
end
error(problem, 0)
]]

function generators.command(luadir, cmoddir) return COMMAND:format(luadir, cmoddir) end

local PKG_CONFIG = [[
prefix=%s
includedir=${prefix}/include
libdir=${prefix}/lib

Name: cudev
Description: GPU resource manager for programs that embed Lua 5.4
Version: %s
Requires: lua5.4
Cflags: -I${includedir}
Libs: -L${libdir} -lcudev -ldl -lpthread -lm
]]

generators["cudev.pc"] = function(prefix, version)
  local escaped = prefix:gsub("[%s'\"\\#]", "\\%0")
  return PKG_CONFIG:format(escaped, version)
end

generators["completion.bash"] = function() return require("cudev.cli.parser").build():get_bash_complete() end

---@param text string
---@return string roff
local function escape(text)
  local escaped = text:gsub("[\\'`-]", { ["\\"] = "\\e", ["'"] = "\\(aq", ["`"] = "\\(ga", ["-"] = "\\-" })
  return (("\n" .. escaped):gsub("\n%.", "\n\\&."):sub(2))
end

---The help text is laid out already, so the page shows it as it is and cannot disagree with --help.
---@param parser table An argparse parser or command.
---@return string body
---@return string epilog Apart, since wrapping it to the page would break its example commands.
local function help_of(parser)
  local epilog = parser._epilog
  parser._epilog = nil
  return escape(parser:help_max_width(71):usage_max_width(71):get_help()), escape(epilog)
end

local MANUAL = [[
.TH CUDEV 1 "" "cudev %s" "User Commands"
.SH NAME
cudev \- share NVIDIA GPUs: leases, caps, a queue, and who uses what
.SH SYNOPSIS
.nf
%s
.fi
.SH COMMANDS
%s.SH EXIT STATUS
%s
.SH ENVIRONMENT
.TP
.B CUDEV_LOCK_DIR
The ledger of leases, in place of /dev/shm/cudev and /var/tmp/cudev.
.TP
.B CUDEV_STATE_DIR
Your jobs and their logs, in place of ~/.local/state/cudev/HOSTNAME.
.TP
.B CUDEV_SITE_CONFIG
The site's defaults, in place of /etc/cudev/config.lua. Its rules are in rules.lua, beside that file.
.TP
.B CUDEV_MACHINE
A machine to replay, as for \-\-machine.
.TP
.BR CUDEV_LEASE ", " CUDEV_JOB
Set for a job: its lease's id, and its number if it was submitted.
.SH SEE ALSO
.BR nvidia\-smi (1)
]]

generators["cudev.1"] = function()
  local parser = require("cudev.cli.parser").build()
  local synopsis, exit_codes = help_of(parser)
  local commands = {}
  for i, command in ipairs(parser._commands) do
    commands[i] = (".SS cudev %s\n.nf\n%s\n\n%s\n.fi\n"):format(command._name, help_of(command))
  end
  return MANUAL:format(require("cudev.core").version, synopsis, table.concat(commands), exit_codes)
end

io.write(generators[arg[1]](table.unpack(arg, 2)))
