-- Becomes a program under a cap on one GPU, with a process beside it that corrects its account once a second.
--   usage: lua5.4 spec/cap/run.lua ACCOUNT UUID BYTES PROGRAM...

local cap = require("cudev.lease.cap")
local cudev = require("cudev")
local native = require("support.native")
local system = require("cudev.core").system

local path, job = arg[1], system.pid()
cap.create(path, { arg[2] }, tonumber(arg[3]))

if native.fork() == 0 then
  local account = cap.open(path)
  while require("cudev.util.files").exists("/proc/" .. job .. "/exe") do
    account:correct(cudev.snapshot)
    system.sleep(1)
  end
  system.exit(0)
end

for name, value in pairs(cap.variables(path)) do
  system.set_variable(name, value)
end
error(select(2, system.execute({ table.unpack(arg, 4) })))
