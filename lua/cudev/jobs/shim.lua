-- Starts a cudev-shim, with a keeper or a dispatcher under it. src/shim/shim.c is the other side.

local failure = require("cudev.util.failure")
local interpreter = require("cudev.util.interpreter")
local system = require("cudev.core").system

local shim = {}

---The descriptors that a shim and its helper have, where they apply. The second lease is the durable record.
shim.JOB_FILE, shim.LOG, shim.PIPE, shim.ORDERS, shim.SPEC, shim.LOCK, shim.LEASE = 3, 4, 5, 6, 7, 8, 10
local LAST = shim.LEASE + 1

---@class cudev.ShimTask
---@field mode "start"|"hold"|"dispatch"
---@field variables table<string, string> Its own, and its helper's.
---@field call any[] The helper's module, and the arguments of the function that this returns.
---@field descriptors table<integer, integer|file*> By the numbers above.
---@field bell string? The dispatcher's.

---@param task cudev.ShimTask
function shim.start(task)
  local path = (package.searchpath("cudev.core", package.cpath) or "core.so"):gsub("core%.so$", "shim")
  local helper = interpreter.program("", task.variables, table.unpack(task.call))
  local lua = (system.read_link(helper.path) or helper.path):gsub(" %(deleted%)$", "")
  local words, descriptors = { "cudev-shim", task.mode, lua, helper.words[3], task.bell }, {}
  for number = 0, LAST do
    descriptors[number + 1] = task.descriptors[number] or -1
  end
  local entries = require("cudev.util.environment").entries(helper.variables)
  local started, message = system.spawn("daemon", path, words, entries, descriptors)
  if not started then
    failure.raise("IO", "cannot start cudev-shim: %s", message)
  end
end

---For a helper. Its shim leads its session, which tells that from a process that has adopted it.
---@return integer? pid nil once the shim has died.
function shim.own()
  local parent, session = system.parent_and_session()
  return parent == session and parent or nil
end

---A helper asks before it opens anything of its own.
---@return table<integer, integer> descriptors Those that it was given.
function shim.inherited()
  local descriptors = {}
  for number = shim.JOB_FILE, LAST do
    descriptors[number] = system.read_link("/proc/self/fd/" .. number) and number
  end
  return descriptors
end

return shim
