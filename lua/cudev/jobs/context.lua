-- A job's context: all that it inherits from its `submit` beside its variables, umask and folder, and all that decides
-- which GPUs and which ledger it sees. Much of that cannot be taken back, so each context has a dispatcher of its own,
-- which descends from a process that had it. Where that has gone, another restores what it can, or does not serve it.

local files = require("cudev.util.files")
local processes = require("cudev.util.processes")
local system = require("cudev.core").system
local tables = require("cudev.util.tables")
local text = require("cudev.util.text")

local context = {}

local VARIABLES = tables.split(
  "CUDEV_LOCK_DIR,CUDEV_SITE_CONFIG,HOME,CUDA_VISIBLE_DEVICES,CUDA_DEVICE_ORDER,"
    .. "SLURM_JOB_ID,SLURM_JOB_GPUS,SLURM_STEP_ID,SLURM_STEP_GPUS"
)
local NAMESPACES = { "mnt", "user", "pid", "net", "ipc", "uts", "cgroup", "time" }
---The kernel sets these by the machine's memory at each start.
local VARYING = tables.set({ "nproc", "sigpending", "memlock" })

---@class cudev.Context
---@field limits cudev.Limits
---@field cpus string
---@field oom_score integer
---@field cgroup string
---@field groups string
---@field confinement string Capabilities, seccomp and the security module's label.
---@field boot string
---@field namespaces string
---@field view string The mounts, as they would be told again after a reboot.

---@param name string
---@return string
local function own(name) return processes.read(system.pid(), name) or "" end

---@param status string
---@param ... string
---@return string
local function fields_of(status, ...)
  return table.concat(tables.map({ ... }, function(key) return status:match("\n" .. key .. ":[ \t]*([^\n]*)") end), " ")
end

---The machine's own mounts come and go, so for those the root stands.
---@return string
local function view_of_files()
  local mounts, points = own("mountinfo"), {}
  local is_machines = mounts:match("^%d+ ") == (processes.read(1, "mountinfo") or ""):match("^%d+ ")
  for root, point, kind in mounts:gmatch("%d+ %d+ %S+ (%S+) (%S+) [^\n]* %- (%S+)") do
    local is_volatile = tables.set({ "run", "proc", "sys", "dev", "snap" })[point:match("^/([^/]*)")]
    if point == "/" or not (is_machines or is_volatile) then
      points[("%s %s %s"):format(point, root, kind)] = true
    end
  end
  return text.digest(("%s %s %s"):format(is_machines, system.inode_of("/"), table.concat(tables.keys(points), "\n")))
end

---@return cudev.Context context This process's.
function context.read()
  local status = own("status")
  local links = tables.map(NAMESPACES, function(name) return system.read_link("/proc/self/ns/" .. name) end)
  return {
    limits = system.limits(),
    cpus = fields_of(status, "Cpus_allowed_list"),
    oom_score = math.tointeger(tonumber(own("oom_score_adj"))) or 0,
    cgroup = own("cgroup"),
    groups = fields_of(status, "Gid", "Groups"),
    confinement = fields_of(status, "CapEff", "CapBnd", "Seccomp") .. text.printable(own("attr/current")),
    boot = processes.boot(),
    namespaces = table.concat(links, " ") .. " " .. tostring(system.inode_of("/")),
    view = view_of_files(),
  }
end

---@param variables table<string, string> The job's.
---@param more table Whatever else should keep jobs apart.
---@param inherited cudev.Context? By default, this process's.
---@return { id: string, description: string }
function context.describe(variables, more, inherited)
  local encode, present = require("cudev.util.json").encode, inherited or context.read()
  local chosen = tables.map(VARIABLES, function(name) return variables[name] or false end)
  local description = encode(present, {}, true)
  return { id = text.digest(description .. encode({ chosen, more }, {}, true)), description = description }
end

---@param wanted cudev.Limits
---@param present cudev.Limits
---@return string? name Of one that this process could not restore.
local function lost_limit(wanted, present)
  if system.uid() ~= 0 then
    for _, name in ipairs(tables.keys(wanted.resources)) do
      if not VARYING[name] and math.ult(present.resources[name][2], wanted.resources[name][1]) then
        return "a lower limit of " .. name
      end
    end
    local may_go_to = 20 - present.resources.nice[1]
    if wanted.nice < present.nice and present.resources.nice[1] >= 0 and wanted.nice < may_go_to then
      return "a higher nice value"
    end
  end
  if present.no_new_privileges > wanted.no_new_privileges then
    return "fewer privileges"
  end
end

---@param wanted cudev.Context
---@return string? reason Why no descendant of this process can stand in for the `submit` that had it.
function context.obstacle(wanted)
  local present = context.read()
  local difference
  if present.groups ~= wanted.groups then
    difference = "other groups"
  elseif present.boot == wanted.boot and present.namespaces ~= wanted.namespaces then
    difference = "another view of the files, or other namespaces"
  elseif present.boot ~= wanted.boot and present.view ~= wanted.view then
    difference = "another view of the files"
  elseif present.boot == wanted.boot and present.confinement ~= wanted.confinement then
    difference = "other privileges"
  else
    difference = lost_limit(wanted.limits, present.limits)
  end
  return difference and ("this shell has %s than its submit; run cudev jobs in one like that"):format(difference)
end

---@param path string
---@param contents string|integer
local function write_setting(path, contents)
  local file <close> = files.exists(path) and io.open(path, "w")
  if file then
    file:write(contents)
  end
end

---Makes this process as like that context as it may.
---@param wanted cudev.Context
function context.restore(wanted)
  local present = context.read()
  if present.cgroup ~= wanted.cgroup and wanted.cgroup:find("^0::") then
    write_setting("/sys/fs/cgroup" .. wanted.cgroup:match("^0::([^\n]*)") .. "/cgroup.procs", system.pid())
  end
  if present.oom_score ~= wanted.oom_score then
    write_setting("/proc/self/oom_score_adj", wanted.oom_score)
  end
  system.pin_to_cpus(require("cudev.util.ranges").parse(wanted.cpus) or {})
  system.set_limits(wanted.limits)
end

return context
