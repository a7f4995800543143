-- dkjson, with every digit of a number kept.

local dkjson = require("dkjson")
local failure = require("cudev.util.failure")
local files = require("cudev.util.files")
local tables = require("cudev.util.tables")
local text = require("cudev.util.text")

local json = { null = dkjson.null }

local Exact = { __tojson = function(number) return number.digits end }

---@param number number A float.
---@return table|string
local function exact(number)
  if number ~= number then
    return "nan"
  elseif math.abs(number) == math.huge then
    return ("%g"):format(number)
  end
  local digits = ("%.15g"):format(number)
  if tonumber(digits) ~= number then
    digits = ("%.17g"):format(number)
  end
  if not digits:find("[.e]") then
    digits = digits .. ".0"
  end
  return setmetatable({ digits = digits }, Exact)
end

---@param value any
---@param ranks table<string, integer>
---@return any
local function prepare(value, ranks)
  if math.type(value) == "float" then
    return exact(value)
  elseif type(value) == "string" then
    return text.valid(value)
  elseif type(value) ~= "table" or value == json.null then
    return value
  end
  local prepared, keys = {}, {}
  for key, item in pairs(value) do
    prepared[key] = prepare(item, ranks)
    if type(key) == "string" then
      keys[#keys + 1] = key
    end
  end
  table.sort(keys, function(a, b)
    if ranks[a] ~= ranks[b] then
      return (ranks[a] or math.huge) < (ranks[b] or math.huge)
    end
    return a < b
  end)
  return setmetatable(prepared, { __jsonorder = keys })
end

---@param value table
---@param key_order string[] Other keys follow these, sorted.
---@param one_line boolean?
---@return string
function json.encode(value, key_order, one_line)
  local ranks = {}
  for rank, key in ipairs(key_order) do
    ranks[key] = rank
  end
  return dkjson.encode(prepare(value, ranks), { indent = not one_line })
end

---dkjson lets a key repeat and a value go without one. In a file that was typed, either means that something is lost.
---@param source string
---@param at integer
---@param null table
---@return any value
---@return integer after
---@return string? problem
local function decode_typed(source, at, null)
  local fields, flaw = {}, nil
  local Object = { __jsontype = "object" }
  function Object.__newindex(object, key, value)
    local own = tables.group(fields, object)
    if type(key) ~= "string" then
      local shown = "a value"
      if type(value) ~= "table" then
        shown = text.clip(value, 40)
      end
      flaw = flaw or shown .. " has no key (is a colon missing, or is there a comma in a number?)"
    elseif own[key] ~= nil then
      flaw = flaw or ('an object has "%s" twice (are the braces between two missing?)'):format(text.clip(key, 40))
    end
    own[key] = value
  end
  local result, after, problem = dkjson.decode(source, at, null, Object, { __jsontype = "array" })
  for object, own in pairs(fields) do
    for key, value in pairs(own) do
      rawset(object, key, value)
    end
  end
  Object.__newindex = nil
  return result, after, problem or flaw
end

---@param source string
---@param at integer
---@param name string What messages call the source.
---@param is_generated boolean? A program wrote it, so the slips of typing need not be looked for.
---@return any value The next one; null is `json.null`.
---@return integer? following Where more text follows it, if any does.
function json.decode(source, at, name, is_generated)
  local decode = decode_typed
  if is_generated then
    decode = dkjson.decode
  end
  local parsed, value, after, problem = pcall(decode, source, at, json.null)
  if not parsed or problem then
    failure.pass_on_fatal(value)
    failure.raise("BAD_INPUT", "%s: it is not JSON: %s", name, problem or "it is nested too deeply")
  end
  return value, (source:find("%S", after))
end

---@param path string
---@param is_generated boolean?
---@return any[] values Every value in the file, one after another.
function json.read_all(path, is_generated)
  local source, values = files.read(path), {}
  local at = 1 ---@type integer?
  while at do
    values[#values + 1], at = json.decode(source, at, files.name(path), is_generated)
  end
  return values
end

return json
