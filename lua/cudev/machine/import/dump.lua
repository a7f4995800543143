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
  return found and not UNKNOWN[found.text] and not AILMENTS[found.text] and found.text or nil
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
        paste.refuse(
          found.line,
          '<%s> is "%s", not a number%s',
          found.name,
          found.text:sub(1, 40),
          unit ~= "" and " of " .. unit or ""
        )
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
  return mebibytes and mebibytes * 2.0 ^ 20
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
---@param gpu cudev.Element
---@return table[]? processes
---@return table<string, table[]> by_instance
local function processes_of(paste, gpu)
  local list, by_instance = find(gpu, "processes"), {}
  if not list or list.text ~= "" and list.text ~= "None" then
    return nil, by_instance
  end
  return tables.map(children(list, "process_info"), function(info)
    local process = {
      pid = figure(paste, info, "", "pid"),
      type = words(info, "type") == "G" and "graphics" or "compute",
      name = words(info, "process_name"),
      memory = bytes(paste, info, "used_memory"),
    }
    table.insert(tables.group(by_instance, instance_of(info)), process)
    return process
  end),
    by_instance
end

---@param paste cudev.Paste
---@param gpu cudev.Element
---@return number?
local function uncorrected_errors(paste, gpu)
  local counters = find(gpu, "ecc_errors/volatile")
  local total = figure(paste, counters, "", "double_bit/total")
  for _, counter in ipairs(not total and counters or {}) do
    local count = counter.name:find("uncorrectable")
      and figure(paste, { counter, name = "", line = counter.line, text = "" }, "", counter.name)
    total = count and (total or 0) + count or total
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

---@param element cudev.Element
---@return string?
local function ailment_of(element)
  for _, child in ipairs(element) do
    local ailment = AILMENTS[child.text] and child.text or ailment_of(child)
    if ailment then
      return ailment
    end
  end
end

---@param paste cudev.Paste
---@param gpu cudev.Element
---@param index integer
---@return table
local function read_gpu(paste, gpu, index)
  local location, mode = words(gpu, "pci/pci_bus_id") or gpu.id, words(gpu, "compute_mode")
  if location and not core.parse_pci(location) then
    paste.refuse(gpu.line, "%s", select(2, core.parse_pci(location)))
  elseif not words(gpu, "uuid") then
    paste.warn("GPU %d has no UUID, so it gets a made-up one", index)
  end
  local processes, by_instance = processes_of(paste, gpu)
  local slices = tables.map(children(find(gpu, "mig_devices"), "mig_device"), function(slice)
    -- Slices that share a name, or have none, must not each get a copy of a long list.
    local own = by_instance[instance_of(slice)] or {}
    by_instance[instance_of(slice)] = nil
    return tables.merge(memory_of(paste, slice), {
      multiprocessors = figure(paste, slice, "", "device_attributes/shared/multiprocessor_count"),
      processes = processes and own,
    })
  end)
  local power = find(gpu, "gpu_power_readings") or find(gpu, "power_readings")
  return tables.merge(memory_of(paste, gpu), {
    index = index,
    uuid = words(gpu, "uuid"),
    name = words(gpu, "product_name") or "unknown GPU",
    error = ailment_of(gpu),
    pci = location,
    minor = figure(paste, gpu, "", "minor_number"),
    compute_mode = MODES[mode],
    utilization = figure(paste, gpu, "%", "utilization/gpu_util"),
    temperature = figure(paste, gpu, "C", "temperature/gpu_temp"),
    power = figure(paste, power, "W", "power_draw", "average_power_draw", "instant_power_draw"),
    display = FLAGS[words(gpu, "display_active")],
    ecc_errors = uncorrected_errors(paste, gpu),
    remap_pending = FLAGS[words(gpu, "remapped_rows/remapped_row_pending") or words(
      gpu,
      "retired_pages/pending_retirement"
    ) or words(gpu, "retired_pages/pending_blacklist")],
    remap_failed = FLAGS[words(gpu, "remapped_rows/remapped_row_failure")],
    hardware_slowdown = is_slowed(gpu),
    processes = processes,
    mig = (slices[1] or words(gpu, "mig_mode/current_mig") == "Enabled") and slices or nil,
  })
end

---@param paste cudev.Paste
---@return table? machine nil if the paste holds no dump.
return function(paste)
  local root = require("cudev.machine.import.xml").parse(paste)
  if not root then
    return nil
  end
  local elements, gpus = children(root, "gpu"), {}
  if #elements == 0 or #elements > schema.MOST_GPUS then
    paste.refuse(root.line, "the dump has %d GPUs; it must have 1 to %d", #elements, schema.MOST_GPUS)
  end
  for position, gpu in ipairs(elements) do
    gpus[position] = read_gpu(paste, gpu, position - 1)
  end
  local major, minor = (words(root, "cuda_version") or ""):match("^(%d%d?)%.(%d)$")
  return {
    driver_version = words(root, "driver_version"),
    cuda_driver_version = major and 1000 * major + 10 * minor,
    gpus = gpus,
  }
end
