-- Carries a lease across exec.

local core = require("cudev.core")
local failure = require("cudev.util.failure")
local ledger = require("cudev.lease.ledger")
local programs = require("cudev.jobs.programs")
local tables = require("cudev.util.tables")

local process = core.process

---Lets the program that this process becomes inherit the lease's descriptors, and starts its keeper.
---@param grant cudev.Grant
return function(grant)
  local main, durable = ledger.folders()
  if not main then
    return
  elseif not main:find("^/") then
    main = failure.check(process.folder()) .. "/" .. main
  end
  local pid, descriptors = core.system.pid(), grant.entry:descriptors()
  local watch, how = process.watch(pid), "polled"
  if watch then
    how = "watched"
  end
  local arguments = { grant.record.file, tostring(pid), how, main, durable }
  programs.start("keeper", "keeper", arguments, tables.joined({ watch or -1 }, descriptors))
  for _, descriptor in ipairs(descriptors) do
    failure.check(process.keep_across_exec(descriptor))
  end
end
