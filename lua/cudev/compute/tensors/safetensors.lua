-- The header of a safetensors file: 8 bytes of its length, then JSON that says where each tensor lies in the rest.

local failure = require("cudev.util.failure")
local json = require("cudev.util.json")
local stored_types = require("cudev.core").stored_types
local text = require("cudev.util.text")

local safetensors = {}

local LENGTH_BYTES, HEADER_LIMIT, MOST_DIMENSIONS = 8, 16 << 20, 64
---Decoding takes time for each value, and only then can anything be checked. A matrix's entry has five commas.
local MOST_COMMAS = 300000

---@param value any
---@param kind "object"|"array"
---@return boolean
local function is_json(value, kind) return type(value) == "table" and (getmetatable(value) or {}).__jsontype == kind end

---@param value any
---@return boolean
local function is_list_of_sizes(value)
  if not is_json(value, "array") then
    return false
  end
  for key, item in pairs(value) do
    if type(key) ~= "number" or math.type(item) ~= "integer" or item < 0 then
      return false
    end
  end
  return true
end

---@param shape integer[]
---@return integer? count nil if 8 bytes an element would overflow, even were a length of 0 left out.
local function count_of(shape)
  local count, room = 1, math.maxinteger // 8
  for _, length in ipairs(shape) do
    count, room = count * length, room // math.max(length, 1)
  end
  if room > 0 then
    return count
  end
end

---@param entry any
---@return string? flaw
local function flaw_of(entry)
  if not is_json(entry, "object") or type(entry.dtype) ~= "string" then
    return "it has no dtype"
  elseif not is_list_of_sizes(entry.shape) then
    return "its shape is not a list of lengths"
  elseif #entry.shape > MOST_DIMENSIONS then
    return ("it has more than %d dimensions, which is the limit"):format(MOST_DIMENSIONS)
  end
  local offsets, count, stored = entry.data_offsets, count_of(entry.shape), stored_types[entry.dtype]
  if not is_list_of_sizes(offsets) or #offsets ~= 2 or offsets[1] > offsets[2] then
    return "its data_offsets are not a start and an end"
  elseif not count then
    return "its shape has more elements than a file can hold"
  elseif stored and count * stored.size ~= offsets[2] - offsets[1] then
    local span = offsets[2] - offsets[1]
    return ("its shape and type need %d bytes, and its data_offsets span %d"):format(count * stored.size, span)
  end
end

---@param a { name: string, first: integer, limit: integer }
---@param b { name: string, first: integer, limit: integer }
---@return boolean
local function lies_before(a, b)
  if a.first ~= b.first then
    return a.first < b.first
  elseif a.limit ~= b.limit then
    return a.limit < b.limit
  end
  return a.name < b.name
end

---The format has every byte of the data belong to exactly one tensor.
---@param spans { name: string, first: integer, limit: integer }[] In order.
---@param data_bytes integer
---@return string? flaw
local function flaw_of_layout(spans, data_bytes)
  local covered = 0
  for i, span in ipairs(spans) do
    if span.first < covered then
      return ("tensors %s and %s overlap"):format(text.quote(spans[i - 1].name), text.quote(span.name))
    elseif span.first > covered then
      return ("no tensor has the %d bytes before %s"):format(span.first - covered, text.quote(span.name))
    end
    covered = span.limit
  end
  if covered > data_bytes then
    return ("it is truncated: the header promises %d bytes of data, and it holds %d"):format(covered, data_bytes)
  elseif covered < data_bytes then
    return ("no tensor has its last %d bytes"):format(data_bytes - covered)
  end
end

---@param path string
---@param start string The file's first bytes, at least 8.
---@param size integer
---@return integer offset Of the header's JSON.
---@return integer bytes
function safetensors.find_header(path, start, size)
  local bytes = string.unpack("<i8", start)
  if math.ult(size - LENGTH_BYTES, bytes) then
    failure.raise("BAD_INPUT", "%s: it is truncated within its header, or the header's length is wrong", path)
  elseif bytes > HEADER_LIMIT then
    failure.raise("BAD_INPUT", "%s: its header is longer than 16 MiB, which is the limit", path)
  end
  return LENGTH_BYTES, bytes
end

---@param path string
---@param header string The JSON.
---@param size integer Of the whole file.
---@return cudev.Tensor[] tensors In the order of their data. Their types may be ones that cudev does not read.
function safetensors.parse(path, header, size)
  if select(2, header:gsub(",", ",", MOST_COMMAS + 1)) > MOST_COMMAS then
    failure.raise("BAD_INPUT", "%s: its header has more than %d commas, which is the limit", path, MOST_COMMAS)
  end
  local entries, following = json.decode(header, 1, path .. ": its header")
  local data_offset, spans = LENGTH_BYTES + #header, {}
  if following or not is_json(entries, "object") then
    failure.raise("BAD_INPUT", "%s: its header is not one JSON object", path)
  end
  entries.__metadata__ = nil
  for name, entry in pairs(entries) do
    local flaw = flaw_of(entry)
    if flaw then
      failure.raise("BAD_INPUT", "%s: tensor %s: %s", path, text.quote(name), flaw)
    end
    spans[#spans + 1] = { name = name, first = entry.data_offsets[1], limit = entry.data_offsets[2] }
  end
  table.sort(spans, lies_before)
  local flaw = flaw_of_layout(spans, size - data_offset)
  if flaw then
    failure.raise("BAD_INPUT", "%s: %s", path, flaw)
  end

  local tensors = {}
  for i, span in ipairs(spans) do
    local entry = entries[span.name]
    local count, offset = count_of(entry.shape), data_offset + span.first
    tensors[i] = { name = span.name, type = entry.dtype, shape = entry.shape, count = count, offset = offset }
  end
  return tensors
end

return safetensors
