-- Machine files: the bundled ones, reading one, and writing one.

local core = require("cudev.core")
local failure = require("cudev.util.failure")
local files = require("cudev.util.files")
local tables = require("cudev.util.tables")

local machine = {}

machine.BUNDLED = { "desktop", "dgx-a100", "dgx1-v100", "gb10", "mig-a100", "mps-a100", "pcie-8", "workstation" }

machine.KEY_ORDER = {
  "format",
  "description",
  "host",
  "driver_version",
  "cuda_driver_version",
  "sockets",
  "id",
  "index",
  "slice",
  "uuid",
  "pid",
  "type",
  "graphics",
  "name",
  "user",
  "error",
  "pci",
  "minor",
  "gpu_instance",
  "compute_instance",
  "compute_capability",
  "multiprocessors",
  "compute_mode",
  "memory",
  "memory_kind",
  "memory_total",
  "memory_free",
  "memory_used",
  "memory_available",
  "utilization",
  "temperature",
  "power",
  "display",
  "ecc_errors",
  "remap_pending",
  "remap_failed",
  "hardware_slowdown",
  "fabric_unhealthy",
  "recovery_action",
  "numa_node",
  "cpus",
  "cores",
  "processes",
  "attrs",
  "mig",
  "visible_devices",
  "gpus",
  "links",
  "command",
  "note",
  "since",
  "until",
  "deadline",
  "idle_since",
  "share",
  "cap",
  "count",
  "claims",
  "leases",
  "waiters",
  "chosen",
  "reason",
  "verdicts",
}

---@param value any
---@param origin string What to call it in a message.
---@return cudev.Snapshot
---@return cudev.Recorded
function machine.check(value, origin)
  local schema = require("cudev.machine.schema")
  local ok, result = pcall(schema.check, value)
  if ok then
    return result, schema.recorded(value)
  elseif failure.is(result) then
    local flaw = result --[[@as cudev.Failure]]
    flaw.message = origin .. ": " .. flaw.message
  end
  error(result, 0)
end

---@param source string|table A bundled name, a path, or a snapshot.
---@return cudev.Snapshot
---@return cudev.Recorded
function machine.load(source)
  if type(source) == "table" then
    return machine.check(source, "the machine table")
  elseif type(source) ~= "string" then
    failure.raise("USAGE", "a machine is a name, a path or a table, not a %s", type(source))
  elseif tables.set(machine.BUNDLED)[source] then
    return machine.check(require("cudev.machine.bundled." .. source), source)
  elseif source ~= "-" and not source:find("[/.]") and not files.exists(source) then
    local unknown = core.unknown_name("machine", source, machine.BUNDLED)
    failure.raise("BAD_INPUT", "%s; give a file or one of %s", unknown, table.concat(machine.BUNDLED, ", "))
  end
  local values = require("cudev.util.json").read_all(source)
  if #values > 1 then
    failure.raise("BAD_INPUT", "%s: it holds %d JSON values, and a machine file has one", files.name(source), #values)
  end
  return machine.check(values[1], files.name(source))
end

---@param snapshot table A snapshot, perhaps with more keys.
---@return string json
function machine.encode(snapshot)
  local stored = tables.deep_copy(snapshot)
  for _, gpu in ipairs(stored.gpus) do
    gpu.sm, gpu.sibling_memory = nil, nil
  end
  return require("cudev.util.json").encode(stored, machine.KEY_ORDER)
end

return machine
