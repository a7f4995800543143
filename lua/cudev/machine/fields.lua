-- The fields that a GPU can have when a policy or a `where` looks at it.

local tables = require("cudev.util.tables")

local fields = {}

---@param words string
---@return table<string, true>
local function set_of(words)
  local set = {}
  for word in words:gmatch("%S+") do
    set[word] = true
  end
  return set
end

local FIXED = set_of([[
  index uuid name pci minor compute_capability sm multiprocessors memory_total numa_node cpus attrs
  memory_kind slice parent parent_name gpu_instance compute_instance pool
]])

---Those that waiting may change.
fields.CHANGING = set_of([[
  compute_mode memory_free memory_used memory_available utilization temperature power display
  ecc_errors remap_pending remap_failed hardware_slowdown fabric_unhealthy recovery_action processes leases claims
]])

fields.ALL = tables.merge(FIXED, fields.CHANGING)

---Those whose absence means "no", where that of any other means "unknown".
fields.OPTIONAL = set_of("memory_kind slice parent parent_name gpu_instance compute_instance pool")

return fields
