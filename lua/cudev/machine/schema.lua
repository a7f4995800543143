-- What a machine file may hold. Checking one gives a clean copy: unknown keys and nulls are dropped.

local core = require("cudev.core")
local failure = require("cudev.util.failure")
local links = require("cudev.machine.links")
local ranges = require("cudev.util.ranges")
local tables = require("cudev.util.tables")
local units = require("cudev.util.units")

local schema = { FORMAT = 1, MOST_GPUS = 1024 }

---@alias cudev.Reader fun(value: any, place: string): any

---@param place string
---@param format string
---@param ... any
local function refuse(place, format, ...) failure.raise("BAD_INPUT", "%s " .. format, place, ...) end

---@param value any
---@return boolean
local function is_null(value)
  return value == nil or package.loaded.dkjson ~= nil and value == package.loaded.dkjson.null
end

---@param expected string
---@param convert fun(value: any): any Gives nil for a value that is not as expected.
---@return cudev.Reader
local function reader(expected, convert)
  return function(value, place)
    local converted = convert(value)
    if converted == nil then
      local got = type(value) == "string" and ('"%s"'):format(value:sub(1, 40))
        or type(value) == "table" and (is_null(value) and "null" or value[1] and "a list" or "an object")
      refuse(place, "must be %s, not %s", expected, got or tostring(value))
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
    if type(value) == "number" and value >= low and value <= high then
      return math.tointeger(value) or not whole and value or nil
    end
  end)
end

---@param expected string
---@param convert fun(value: string): any
---@return cudev.Reader
local function spelt(expected, convert)
  return reader(expected, function(value) return type(value) == "string" and convert(value) or nil end)
end

---@param ... string
---@return cudev.Reader
local function one_of(...)
  local allowed = tables.set({ ... })
  return spelt("one of " .. table.concat({ ... }, ", "), function(word) return allowed[word] and word end)
end

local words = spelt("text", function(value) return value end)
local bytes = between(0, 1 << 56, "a whole number of bytes", true)
local count = between(0, (1 << 32) - 1, "a whole number", true)
local flag = reader("true or false", function(value)
  if type(value) == "boolean" then
    return value
  end
end)
local cpus = spelt(
  ('a list of at most %d numbers, such as "0-31,64-95"'):format(ranges.MOST),
  function(value) return ranges.parse(value) and value end
)
local uuid = spelt(
  "up to 95 characters with no space or comma",
  function(value) return #value < 96 and value:match("^[!-+\45-~]+$") end
)
local link = spelt("X, NV<n>, PIX, PXB, PHB, NODE or SYS", function(value) return links.is_word(value) and value end)

local a_list = reader("a list", function(value)
  local meta = getmetatable(value)
  if type(value) == "table" and not is_null(value) and not (meta and meta.__jsontype == "object") then
    return (next(value) == nil or value[1] ~= nil) and value or nil
  end
end)
local an_object = reader(
  "an object",
  function(value) return type(value) == "table" and value[1] == nil and not is_null(value) and value or nil end
)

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
    local object, prefix = {}, place == "" and "" or place .. "."
    for key, item in pairs(an_object(value, place == "" and "the machine" or place)) do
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
      if not raw then
        refuse(place .. "." .. name, "cannot be %s", type(item) == "table" and "a list or object" or item)
      end
      known[name] = item
    end
  end
  return next(known) and known or nil
end

local processes =
  list_of(object_of({ pid = count, type = one_of("compute", "graphics"), name = words, user = words, memory = bytes }))
local utilization = between(0, 100, "a percentage")

local slice = object_of({
  uuid = uuid,
  name = words,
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
  pci = spelt("a PCI location", function(value)
    local location = core.parse_pci(value)
    return location and tostring(location)
  end),
  minor = count,
  compute_capability = spelt('text such as "8.6"', function(value) return value:match("^%d%d?%.%d$") end),
  multiprocessors = between(1, 1 << 20, "a whole number above 0", true),
  compute_mode = one_of("default", "exclusive_process", "prohibited"),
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
  numa_node = between(-1, 1 << 20, "a whole number", true),
  cpus = cpus,
  processes = processes,
  attrs = attributes,
  mig = list_of(slice, 64),
}

---@type cudev.Reader
local function link_or_unknown(value, place) return is_null(value) and "SYS" or link(value, place) end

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
  gpu.sm = gpu.compute_capability and units.capability(gpu.compute_capability)
  gpu.numa_node = gpu.numa_node ~= -1 and gpu.numa_node or nil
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
  if type(format) == "number" and format ~= schema.FORMAT then
    local newer = format > schema.FORMAT and ", which needs a newer cudev" or ""
    refuse("format", "is %s%s; this one reads format %d", format, newer, schema.FORMAT)
  end
  local snapshot, seen = machine(value, ""), {}
  local function once(key, item, place)
    if item and seen[item] then
      refuse(place .. "." .. key, "is repeated: %s has it too (%s)", seen[item], item)
    end
    seen[item or false] = place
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
