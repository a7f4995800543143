-- What a machine file may hold. Checking one gives a clean copy: unknown keys and nulls are dropped.

local core = require("cudev.core")
local failure = require("cudev.util.failure")
local links = require("cudev.machine.links")
local ranges = require("cudev.util.ranges")
local tables = require("cudev.util.tables")
local units = require("cudev.util.units")

local schema = { FORMAT = 1, MOST_GPUS = 1024, MOST_SLICES = 64 }

---@alias cudev.Reader fun(value: any, place: string): any

---@param place string
---@param format string
---@param ... any
local function refuse(place, format, ...) failure.raise("BAD_INPUT", "%s " .. format, place, ...) end

---@param value any
---@return boolean
local function is_null(value)
  local dkjson = package.loaded.dkjson
  return value == nil or (dkjson ~= nil and value == dkjson.null)
end

---@param value any
---@return string
local function shown(value)
  if type(value) == "string" then
    return ('"%s"'):format(value:sub(1, 40))
  elseif type(value) ~= "table" then
    return tostring(value)
  elseif is_null(value) then
    return "null"
  elseif value[1] ~= nil then
    return "a list"
  end
  return "an object"
end

---@param expected string
---@param convert fun(value: any): any Gives nil for a value that is not as expected.
---@return cudev.Reader
local function reader(expected, convert)
  return function(value, place)
    local converted = convert(value)
    if converted == nil then
      refuse(place, "must be %s, not %s", expected, shown(value))
    end
    return converted
  end
end

---@param low number
---@param high number
---@param expected string
---@param whole boolean?
---@return cudev.Reader
local function between(low, high, expected, whole)
  return reader(expected, function(value)
    if type(value) ~= "number" or not (value >= low and value <= high) then -- luacheck: ignore 581 (NaN)
      return nil
    elseif whole then
      return math.tointeger(value)
    end
    return math.tointeger(value) or value
  end)
end

---@param expected string
---@param is_right fun(value: string): any
---@return cudev.Reader
local function spelt(expected, is_right)
  return reader(expected, function(value)
    if type(value) == "string" and is_right(value) then
      return value
    end
  end)
end

---@param ... string
---@return cudev.Reader
local function one_of(...)
  local allowed = tables.set({ ... })
  return spelt("one of " .. table.concat({ ... }, ", "), function(word) return allowed[word] end)
end

local words = spelt("text", function() return true end)
local bytes = between(0, 1 << 56, "a whole number of bytes", true)
local count = between(0, (1 << 32) - 1, "a whole number", true)
local flag = reader("true or false", function(value)
  if type(value) == "boolean" then
    return value
  end
end)
local cpus = spelt(('a list of at most %d numbers, such as "0-31,64-95"'):format(ranges.MOST), ranges.parse)
local uuid = spelt(
  "up to 95 characters with no space or comma",
  function(value) return #value < 96 and value:find("^[!-+\45-~]+$") end
)
local link = spelt("X, NV<n>, PIX, PXB, PHB, NODE or SYS", links.is_word)
local pci = reader("a PCI location", function(value)
  local location = type(value) == "string" and core.parse_pci(value)
  if location then
    return tostring(location)
  end
end)

local a_list = reader("a list", function(value)
  local meta = getmetatable(value) or {}
  if type(value) ~= "table" or is_null(value) or meta.__jsontype == "object" then
    return nil
  elseif next(value) == nil or value[1] ~= nil then
    return value
  end
end)
local an_object = reader("an object", function(value)
  if type(value) == "table" and value[1] == nil and not is_null(value) then
    return value
  end
end)

---@param read cudev.Reader
---@param most integer?
---@return cudev.Reader
local function list_of(read, most)
  return function(value, place)
    local items = {}
    if #a_list(value, place) > (most or math.huge) then
      refuse(place, "has %d entries, and the limit is %d", #value, most)
    end
    for i, item in ipairs(value) do
      items[i] = read(item, ("%s[%d]"):format(place, i))
    end
    return items
  end
end

---@param fields table<string, cudev.Reader>
---@param ... string The keys that are required.
---@return cudev.Reader
local function object_of(fields, ...)
  local required = { ... }
  return function(value, place)
    local object, prefix = {}, place .. "."
    if place == "" then
      place, prefix = "the machine", ""
    end
    for key, item in pairs(an_object(value, place)) do
      if fields[key] and not is_null(item) then
        object[key] = fields[key](item, prefix .. key)
      end
    end
    for _, key in ipairs(required) do
      if object[key] == nil then
        refuse(prefix .. key, "is missing")
      end
    end
    return object
  end
end

---@type cudev.Reader
local function attributes(value, place)
  local known = {}
  for name, item in pairs(an_object(value, place)) do
    local number, raw = core.encode_attribute(tostring(name), item)
    if number and not is_null(item) then
      if type(item) == "table" then
        refuse(place .. "." .. name, "cannot be a list or object")
      elseif not raw then
        refuse(place .. "." .. name, "cannot be %s", item)
      end
      known[name] = item
    end
  end
  if next(known) then
    return known
  end
end

---For a key that format 1 did not always have, and so let hold anything.
---@param read cudev.Reader
---@return cudev.Reader
local function if_valid(read)
  return function(value, place)
    local ok, result = pcall(read, value, place)
    if ok then
      return result
    end
    failure.pass_on_fatal(result)
  end
end

local utilization = between(0, 100, "a percentage")
local processes = list_of(object_of({
  pid = count,
  type = one_of("compute", "graphics"),
  graphics = flag,
  name = words,
  user = words,
  memory = bytes,
  utilization = if_valid(utilization),
  lease = if_valid(words),
}))

local slice = object_of({
  uuid = uuid,
  name = words,
  gpu_instance = count,
  compute_instance = count,
  multiprocessors = count,
  memory_total = bytes,
  memory_free = bytes,
  memory_used = bytes,
  utilization = utilization,
  processes = processes,
})

local gpu_fields = {
  index = between(0, 65535, "a whole number up to 65535", true),
  uuid = uuid,
  name = words,
  error = words,
  pci = pci,
  minor = count,
  compute_capability = spelt('text such as "8.6"', function(value) return value:match("^%d%d?%.%d$") end),
  multiprocessors = between(1, 1 << 20, "a whole number above 0", true),
  compute_mode = one_of("default", "exclusive_process", "prohibited"),
  memory_kind = one_of("host", "numa", "windows"),
  memory_total = bytes,
  memory_free = bytes,
  memory_used = bytes,
  utilization = utilization,
  temperature = between(-273, 1000, "degrees Celsius"),
  power = between(0, 1e6, "watts"),
  display = flag,
  ecc_errors = between(0, math.maxinteger, "a whole number", true),
  remap_pending = flag,
  remap_failed = flag,
  hardware_slowdown = flag,
  fabric_unhealthy = flag,
  recovery_action = one_of("none", "reset", "reboot", "drain", "drain_and_reset", "other"),
  numa_node = between(-1, 1 << 20, "a whole number", true),
  cpus = cpus,
  processes = processes,
  attrs = attributes,
  mig = list_of(slice, schema.MOST_SLICES),
}

---@type cudev.Reader
local function link_or_unknown(value, place)
  if is_null(value) then
    return "SYS"
  end
  return link(value, place)
end

local machine = object_of({
  format = count,
  description = words,
  host = words,
  driver_version = words,
  cuda_driver_version = count,
  sockets = list_of(
    object_of({ cpus = cpus, cores = between(1, 65536, "a whole number above 0", true) }, "cpus", "cores"),
    1024
  ),
  gpus = list_of(object_of(gpu_fields, "uuid", "name"), schema.MOST_GPUS),
  links = list_of(list_of(link_or_unknown, schema.MOST_GPUS), schema.MOST_GPUS),
}, "format", "gpus")

local time = between(0, 1 << 40, "seconds since 1970", true)
local holders = list_of(object_of({
  id = words,
  user = words,
  pid = count,
  command = words,
  note = words,
  gpus = list_of(uuid),
  share = bytes,
  cap = flag,
  memory = bytes,
  within = words,
  count = count,
  requests = count,
  job = count,
  priority = between(-(1 << 40), 1 << 40, "a priority", true),
  state = words,
  preempt = words,
  resumes = words,
  borrowing = flag,
  pause_failed = flag,
  lent = time,
  wanted_since = time,
  over_max_idle = flag,
  reason = words,
  starts_by = time,
  since = time,
  ["until"] = time,
  deadline = time,
  idle_since = time,
}, "id", "user", "since", "gpus"))

local drains = list_of(object_of({ gpus = list_of(uuid), from = time, ["until"] = time, note = words }, "gpus", "from"))

---What the output of `list --json` has beside the machine.
---@class cudev.Recorded
---@field leases cudev.Holder[]?
---@field waiters cudev.Holder[]?
---@field drains cudev.ShownDrain[]?
---@field excluded string[]?
---@field flaw string? Why they cannot be read; that does not keep the machine from being.

---@param value any A machine file that has passed schema.check.
---@return cudev.Recorded
function schema.recorded(value)
  local read = object_of({ leases = holders, waiters = holders, drains = drains, excluded = list_of(uuid) })
  local ok, result = pcall(read, value, "")
  if ok then
    return result
  end
  failure.pass_on_fatal(result)
  return { flaw = "in the machine file, " .. tostring(result) }
end

---@param snapshot cudev.Snapshot
local function check_links(snapshot)
  if #snapshot.links ~= #snapshot.gpus then
    refuse("links", "has %d rows for %d GPUs", #snapshot.links, #snapshot.gpus)
  end
  for i, row in ipairs(snapshot.links) do
    if #row ~= #snapshot.gpus then
      refuse(("links[%d]"):format(i), "has %d cells for %d GPUs", #row, #snapshot.gpus)
    end
    for j, word in ipairs(row) do
      if (word == "X") ~= (i == j) then
        refuse(("links[%d][%d]"):format(i, j), "is %s, but X belongs on the diagonal and nowhere else", word)
      end
    end
  end
end

---Fills in what follows from a GPU's other fields.
---@param gpu cudev.Gpu
local function complete(gpu)
  if gpu.compute_capability then
    gpu.sm = units.capability(gpu.compute_capability)
  end
  if gpu.numa_node == -1 then
    gpu.numa_node = nil
  end
  for _, part in ipairs({ gpu, table.unpack(gpu.mig or {}) }) do
    for _, process in ipairs(part.processes or {}) do
      process.type = process.type or "compute"
    end
  end
end

---@param value any
---@return cudev.Snapshot
function schema.check(value)
  local format = type(value) == "table" and value.format
  if type(format) == "number" and format > schema.FORMAT then
    refuse("format", "is %s, which needs a newer cudev; this one reads format %d", format, schema.FORMAT)
  elseif type(format) == "number" and format ~= schema.FORMAT then
    refuse("format", "is %s; this one reads format %d", format, schema.FORMAT)
  end
  local snapshot, seen = machine(value, ""), {}
  local function once(key, item, place)
    if seen[item] then
      refuse(place .. "." .. key, "is repeated: %s has it too (%s)", seen[item], item)
    elseif item then
      seen[item] = place
    end
  end
  for i, gpu in ipairs(snapshot.gpus) do
    local place = ("gpus[%d]"):format(i)
    gpu.index = gpu.index or i - 1
    once("index", gpu.index, place)
    once("uuid", gpu.uuid, place)
    for j, part in ipairs(gpu.mig or {}) do
      once("uuid", part.uuid, ("%s.mig[%d]"):format(place, j))
    end
    complete(gpu)
  end
  if snapshot.links then
    check_links(snapshot)
  end
  return snapshot
end

return schema
