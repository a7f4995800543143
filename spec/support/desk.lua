-- One user's place at a server: a ledger, a job store and a working folder of their own, on a replayed machine of idle
-- GPUs or on a fake driver. Closing it ends all that was started there.

local helper = require("spec.support.helper")
local json = require("dkjson")
local machines = require("spec.support.machines")
local native = require("support.native")
local processes = require("cudev.util.processes")
local tables = require("cudev.util.tables")

local Desk = {}
Desk.__index = Desk

local CHOOSES = tables.set({ "pick", "run", "reserve", "submit", "list", "top", "metrics", "drain" })

---`machine` is a number of GPUs, or a fake driver.
function Desk.new(machine, env)
  local self = setmetatable({ folder = helper.folder("desk"), flags = {}, prefix = {} }, Desk)
  self.store = helper.path("store")
  self.env = tables.merge({
    CUDEV_LOCK_DIR = helper.path("ledger"),
    CUDEV_STATE_DIR = self.store,
    CUDEV_SITE_CONFIG = self.folder .. "/config.lua",
    PATH = helper.root .. "/scripts:" .. os.getenv("PATH"),
    DESK = self.folder,
  }, env or {})
  if type(machine) == "number" then
    self.machine = machines.file(machines.idle(machine))
    self.flags, self.env.MACHINE = { "--machine", self.machine }, self.machine
  else
    self.env = tables.merge(machine.env, self.env)
  end
  return self
end

---Starts `cudev ARGS` in its folder.
function Desk:start(args, options)
  options = options or {}
  local system = require("cudev.core").system
  local words = {
    self.prefix,
    self.command or helper.command,
    args[1],
    CHOOSES[args[1]] and self.flags or {},
    { table.unpack(args, 2) },
  }
  assert(system.enter_folder(options.cwd or self.folder))
  local child = helper.start(words, { env = tables.merge(self.env, options.env or {}), stdin = options.stdin })
  system.enter_folder(helper.root)
  return child
end

function Desk:cudev(args, options) return self:start(args, options):wait() end

---Gives the number of the first job.
function Desk:submit(args, options)
  local result = self:cudev({ "submit", args }, options)
  assert(result.status == 0, result.stderr)
  return math.tointeger(result.stdout:match("%d+"))
end

---Submits a line for the shell.
function Desk:shell(line, flags) return self:submit({ flags or {}, "--", "sh", "-c", line }) end

function Desk:json(args)
  local result = self:cudev(args)
  return assert(json.decode(result.stdout), result.stderr)
end

function Desk:jobs() return self:json({ "jobs", "--all", "--json" }) end

function Desk:job(id) return self:json({ "jobs", id, "--json" })[1] end

function Desk:states() return table.concat(tables.pluck(self:jobs(), "state"), " ") end

---Waits until the job is in that state, or its reason has that text, and gives it.
function Desk:await(id, wanted)
  local job
  local has_come = pcall(helper.await, function()
    job = self:job(id)
    return job.state == wanted or (job.reason or ""):find(wanted, 1, true)
  end)
  assert(has_come, ("job %d never came to '%s': %s"):format(id, wanted, json.encode(job)))
  return job
end

function Desk:read(name) return helper.read(self.folder .. "/" .. name) end

function Desk:write(name, contents) return helper.write_to(self.folder .. "/" .. name, contents or "") end

---Waits for a file of whole lines, and gives it.
function Desk:await_file(name, lines)
  return helper.await(function()
    local contents = self:read(name) or ""
    return select(2, contents:gsub("\n", "")) >= (lines or 1) and contents
  end)
end

---That of a replayed machine.
function Desk:ledger_folder() return self.env.CUDEV_LOCK_DIR .. "/replay" end

---Gives the newest lease of a replayed machine another time limit. A spec that must first get a job ready starts it
---with a long one, so that a slow machine cannot end it too soon.
function Desk:limit(seconds)
  local ledger = require("cudev.lease.ledger")
  local _ <close> = ledger.use({ self:ledger_folder() })
  local leases = tables.filter(ledger.read(), function(record) return record.kind == "lease" end)
  table.sort(leases, function(a, b) return a.since > b.since end)
  assert(ledger.ring(leases[1].file, "limit " .. seconds))
end

---The ids of the processes that were started here, or only of those with that name. Each has DESK among its variables.
function Desk:processes(name)
  return tables.filter(processes.ids(), function(pid)
    local its_name = processes.name_of(pid)
    return processes.variable(pid, "DESK") == self.folder and (not name or its_name == name)
  end)
end

function Desk:kill(name, signal)
  for _, pid in ipairs(self:processes(name)) do
    native.kill(pid, signal or "KILL")
  end
end

---Both at once, so that neither replaces the other.
function Desk:kill_supervisors()
  helper.await(function() return self:processes("cudev-keeper")[1] end)
  helper.await(function()
    local victims = tables.joined(self:processes("cudev-shim"), self:processes("cudev-keeper"))
    for _, signal in ipairs({ "STOP", "KILL" }) do
      tables.map(victims, function(pid) native.kill(pid, signal) end)
    end
    return not victims[1]
  end)
end

---One look can miss a process that is being replaced by another.
function Desk:await_quiet()
  helper.await(function() return not (self:processes()[1] or self:processes()[1] or self:processes()[1]) end)
end

function Desk:__close()
  helper.await(function()
    self:kill()
    return not self:processes()[1]
  end)
end

---For a job's line: waits until that file is there.
function Desk.gate(name) return ("until [ -e %s ]; do sleep 0.02; done; "):format(name) end

return Desk
