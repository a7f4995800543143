-- Reads the output of `nvidia-smi -q -x`, from driver 352 on. Any element may be missing, and one whose text is a
-- phrase such as "N/A" or "Not Found" is unknown.

local core = require("cudev.core")
local schema = require("cudev.machine.schema")
local tables = require("cudev.util.tables")

local UNKNOWN =
  tables.set({ "", "N/A", "Not Found", "Not Supported", "Insufficient Permissions", "REDACTED", "Unknown Error" })
local AILMENTS = tables.set({ "GPU is lost", "GPU requires reset" })
local MODES = {
  Default = "default",
  Exclusive_Process = "exclusive_process",
  Exclusive_Thread = "exclusive_process",
  Prohibited = "prohibited",
}
local RECOVERIES = {
  None = "none",
  Reset = "reset",
  ["GPU Reset"] = "reset",
  Reboot = "reboot",
  ["Node Reboot"] = "reboot",
  ["Drain P2P"] = "drain",
  ["Drain and Reset"] = "drain_and_reset",
}
local FLAGS = { Yes = true, No = false, Active = true, ["Not Active"] = false, Enabled = true, Disabled = false }

---@param element cudev.Element?
---@param path string
---@return cudev.Element?
local function find(element, path)
  for name in path:gmatch("[^/]+") do
    element = tables.find(element or {}, function(child) return child.name == name end)
  end
  return element
end

---@param element cudev.Element?
---@param name string
---@return cudev.Element[]
local function children(element, name)
  return tables.filter(element or {}, function(child) return child.name == name end)
end

---@param element cudev.Element?
---@param path string
---@return string?
local function words(element, path)
  local found = find(element, path)
  if not found or UNKNOWN[found.text] or AILMENTS[found.text] then
    return nil
  end
  return found.text
end

---@param element cudev.Element
---@param ... string Paths, of which the first with a yes or a no counts.
---@return boolean?
local function flag(element, ...)
  for _, path in ipairs({ ... }) do
    local value = FLAGS[words(element, path)]
    if value ~= nil then
      return value
    end
  end
end

---@param paste cudev.Paste
---@param element cudev.Element?
---@param unit string
---@param ... string Paths, of which the first with a figure counts.
---@return number?
local function figure(paste, element, unit, ...)
  for _, path in ipairs({ ... }) do
    local found = find(element, path)
    if found and found.text:find("^%-?%d") then
      local digits, rest = found.text:match("^(%-?[%d.]+) *(.*)$")
      if rest ~= unit or not tonumber(digits) then
        local expected = "a number"
        if unit ~= "" then
          expected = "a number of " .. unit
        end
        paste.refuse(found.line, '<%s> is "%s", not %s', found.name, found.text:sub(1, 40), expected)
      end
      return tonumber(digits)
    end
  end
end

---@param paste cudev.Paste
---@param element cudev.Element
---@param path string
---@return number?
local function bytes(paste, element, path)
  local mebibytes = figure(paste, element, "MiB", path)
  if mebibytes then
    return mebibytes * 2.0 ^ 20
  end
end

---@param paste cudev.Paste
---@param element cudev.Element
---@return table
local function memory_of(paste, element)
  local function part(name) return bytes(paste, element, "fb_memory_usage/" .. name) end
  return { memory_total = part("total"), memory_free = part("free"), memory_used = part("used") }
end

---@param element cudev.Element
---@return string instance Which MIG slice it is, or is on.
local function instance_of(element)
  return ("%s/%s"):format(words(element, "gpu_instance_id"), words(element, "compute_instance_id"))
end

---@param paste cudev.Paste
---@param info cudev.Element
---@return cudev.Process
local function read_process(paste, info)
  local process = {
    pid = figure(paste, info, "", "pid"),
    type = "compute",
    name = words(info, "process_name"),
    memory = bytes(paste, info, "used_memory"),
  }
  local kinds = words(info, "type") or "C"
  if kinds == "G" then
    process.type = "graphics"
  elseif kinds:find("%+G$") then
    process.graphics = true
  end
  return process
end

---@param paste cudev.Paste
---@param gpu cudev.Element
---@return table[]? processes
---@return table<string, table[]>? by_instance
local function processes_of(paste, gpu)
  local list, by_instance = find(gpu, "processes"), {}
  if not list or (list.text ~= "" and list.text ~= "None") then
    return nil, nil
  end
  local processes = {}
  for position, info in ipairs(children(list, "process_info")) do
    processes[position] = read_process(paste, info)
    table.insert(tables.group(by_instance, instance_of(info)), processes[position])
  end
  return processes, by_instance
end

---@param paste cudev.Paste
---@param gpu cudev.Element
---@return number?
local function uncorrected_errors(paste, gpu)
  local counters = find(gpu, "ecc_errors/volatile")
  local total = figure(paste, counters, "", "double_bit/total")
  if total or not counters then
    return total
  end
  for _, counter in ipairs(counters) do
    if counter.name:find("uncorrectable") then
      local count = figure(paste, { counter, name = "", line = counter.line, text = "" }, "", counter.name)
      if count then
        total = (total or 0) + count
      end
    end
  end
  return total
end

---@param gpu cudev.Element
---@return boolean?
local function is_slowed(gpu)
  local slowed
  for _, reason in ipairs(find(gpu, "clocks_event_reasons") or find(gpu, "clocks_throttle_reasons") or {}) do
    if reason.name:find("_hw_") and reason.name:find("slowdown$") and FLAGS[reason.text] ~= nil then
      slowed = slowed or FLAGS[reason.text]
    end
  end
  return slowed
end

---Older drivers have two flags in place of the action.
---@param gpu cudev.Element
---@return string?
local function recovery_of(gpu)
  local action = words(gpu, "gpu_recovery_action")
  if action then
    return RECOVERIES[action] or "other"
  elseif flag(gpu, "gpu_reset_status/drain_and_reset_recommended") then
    return "drain_and_reset"
  end
  local needs_reset = flag(gpu, "gpu_reset_status/reset_required")
  if needs_reset then
    return "reset"
  elseif needs_reset == false then
    return "none"
  end
end

---As in src/core/probe/health.c.
---@param gpu cudev.Element
---@return boolean?
local function is_fabric_unhealthy(gpu)
  local status, summary = find(gpu, "fabric/status"), words(gpu, "fabric/health/summary")
  if summary == "Unhealthy" or words(gpu, "fabric/health/route_unhealthy") == "True" then
    return true
  elseif words(gpu, "fabric/state") ~= "Completed" then
    return nil
  elseif status and (status.text == "Unknown Error" or not UNKNOWN[status.text]) then
    return not status.text:upper():find("SUCCESS")
  elseif summary then
    return false
  end
end

---@param gpu cudev.Element
---@return string?
local function memory_kind_of(gpu)
  if words(gpu, "driver_model/current_dm") == "WDDM" then
    return "windows"
  elseif flag(gpu, "c2c_mode") and words(gpu, "addressing_mode") == "ATS" then
    return "numa"
  end
end

---@param element cudev.Element
---@return string?
local function ailment_of(element)
  for _, child in ipairs(element) do
    if AILMENTS[child.text] then
      return child.text
    end
    local ailment = ailment_of(child)
    if ailment then
      return ailment
    end
  end
end

---@param paste cudev.Paste
---@param gpu cudev.Element
---@param by_instance table<string, table[]>? nil if its processes are unknown.
---@return table[]? slices nil with MIG off.
local function slices_of(paste, gpu, by_instance)
  local slices = tables.map(children(find(gpu, "mig_devices"), "mig_device"), function(element)
    local slice = tables.merge(memory_of(paste, element), {
      gpu_instance = figure(paste, element, "", "gpu_instance_id"),
      compute_instance = figure(paste, element, "", "compute_instance_id"),
      multiprocessors = figure(paste, element, "", "device_attributes/shared/multiprocessor_count"),
    })
    if by_instance then
      -- Slices that share a name, or have none, must not each get a copy of a long list.
      slice.processes, by_instance[instance_of(element)] = by_instance[instance_of(element)] or {}, nil
    end
    return slice
  end)
  if slices[1] or flag(gpu, "mig_mode/current_mig") then
    return slices
  end
end

---@param paste cudev.Paste
---@param gpu cudev.Element
---@return string?
local function location_of(paste, gpu)
  local location = words(gpu, "pci/pci_bus_id") or gpu.id
  if not location or UNKNOWN[location] then -- an integrated GPU may be on no bus
    return nil
  elseif not core.parse_pci(location) then
    paste.refuse(gpu.line, "%s", select(2, core.parse_pci(location)))
  end
  return location
end

---@param paste cudev.Paste
---@param gpu cudev.Element
---@param index integer
---@return table
local function read_gpu(paste, gpu, index)
  local processes, by_instance = processes_of(paste, gpu)
  local power = find(gpu, "gpu_power_readings") or find(gpu, "power_readings")
  return tables.merge(memory_of(paste, gpu), {
    index = index,
    uuid = words(gpu, "uuid"),
    name = words(gpu, "product_name"),
    error = ailment_of(gpu),
    pci = location_of(paste, gpu),
    minor = figure(paste, gpu, "", "minor_number"),
    compute_mode = MODES[words(gpu, "compute_mode")],
    memory_kind = memory_kind_of(gpu),
    utilization = figure(paste, gpu, "%", "utilization/gpu_util"),
    temperature = figure(paste, gpu, "C", "temperature/gpu_temp"),
    power = figure(paste, power, "W", "power_draw", "average_power_draw", "instant_power_draw"),
    display = flag(gpu, "display_active"),
    ecc_errors = uncorrected_errors(paste, gpu),
    remap_pending = flag(
      gpu,
      "remapped_rows/remapped_row_pending",
      "retired_pages/pending_retirement",
      "retired_pages/pending_blacklist"
    ),
    remap_failed = flag(gpu, "remapped_rows/remapped_row_failure"),
    hardware_slowdown = is_slowed(gpu),
    fabric_unhealthy = is_fabric_unhealthy(gpu),
    recovery_action = recovery_of(gpu),
    processes = processes,
    mig = slices_of(paste, gpu, by_instance),
  })
end

---Driver 610 renamed the tags of both versions, and may leave a remark in the old ones.
---@param root cudev.Element
---@param ... string
---@return string?
local function version_in(root, ...)
  for _, path in ipairs({ ... }) do
    local version = (words(root, path) or ""):match("^%d[%w.]*")
    if version then
      return version
    end
  end
end

---@param paste cudev.Paste
---@return table? machine nil if the paste holds no dump.
return function(paste)
  local root = require("cudev.machine.import.xml").parse(paste)
  if not root then
    return nil
  end
  local elements = children(root, "gpu")
  if #elements == 0 then
    paste.refuse(root.line, "the dump has 0 GPUs; it must have 1 to %d", schema.MOST_GPUS)
  end
  local machine = { driver_version = version_in(root, "kmd_version", "driver_version"), gpus = {} }
  for position, gpu in ipairs(elements) do
    machine.gpus[position] = read_gpu(paste, gpu, position - 1)
  end
  local major, minor = (version_in(root, "cuda_umd_version", "cuda_version") or ""):match("^(%d%d?)%.(%d)$")
  if major then
    machine.cuda_driver_version = 1000 * major + 10 * minor
  end
  return machine
end
