-- The `where` option: a function of a GPU, or a Lua expression over its fields that can reach nothing else.

local core = require("cudev.core")
local failure = require("cudev.util.failure")
local fields = require("cudev.machine.fields")
local tables = require("cudev.util.tables")

local where = {}

---@class cudev.Where
---@field text string
---@field needs string[]? The fields that it reads; nil if that cannot be told.
---@field is_fixed boolean Whether its answer for a GPU can never change.
---@field test fun(gpu: cudev.Gpu): any, string? Whether it holds; and the field that was unknown, if any.

local MOST_TEXT, MOST_SECONDS, MOST_BYTES, MOST_PATTERN_STEPS = 4096, 1, 16 << 20, 1e10

local KEYWORDS = "and or not nil true false"

---@param words string
---@return table<string, true>
local function set_of(words)
  local set = {}
  for word in words:gmatch("%S+") do
    set[word] = true
  end
  return set
end

---A C function cannot be interrupted, so a pattern that could backtrack for ever is refused beforehand.
---@param search function
---@return function
local function bounded(search)
  return function(subject, pattern, start, plain)
    local _, repeats = string.gsub(string.gsub(tostring(pattern), "%%.", "x"), "[*+?-]", "")
    if (#tostring(subject) + 1) ^ (1 + (plain == true and 0 or repeats)) * #tostring(pattern) > MOST_PATTERN_STEPS then
      error("the pattern could take too long", 0)
    end
    return search(subject, pattern, start, plain)
  end
end

local function refused() error("an expression cannot use rep or gsub", 0) end

local safe_string =
  tables.merge(string, { find = bounded(string.find), match = bounded(string.match), gmatch = bounded(string.gmatch) })
safe_string.rep, safe_string.gsub, safe_string.dump = refused, refused, nil

---@return table<string, any>
local function constants()
  local safe_math = tables.merge(math)
  safe_math.random, safe_math.randomseed = nil, nil
  return {
    KiB = 1 << 10,
    MiB = 1 << 20,
    GiB = 1 << 30,
    TiB = 1 << 40,
    math = safe_math,
    string = tables.merge(safe_string),
    ipairs = ipairs,
    pairs = pairs,
    tonumber = tonumber,
    tostring = tostring,
    type = type,
  }
end

---@param name any
---@return string
local function unknown_name(name)
  return core.unknown_name("name", tostring(name), tables.keys(tables.merge(fields.ALL, constants())))
end

---The names that an expression reads. Where it has functions or tables of its own, some may be its own too.
---@param expression string
---@return table<string, true> names
---@return boolean are_all_free
local function names_in(expression)
  local bare = expression:gsub("\\.", ""):gsub("([\"']).-%1", " "):gsub("%.%.", " "):gsub("[.:]%s*[%a_][%w_]*", " ")
  local names, keywords = {}, set_of(KEYWORDS)
  for name in bare:gmatch("%f[%w_][%a_][%w_]*") do
    names[name] = not keywords[name] or nil
  end
  return names, not names["function"] and not bare:find("{") and not bare:find("%[=*%[") and not bare:find("%-%-")
end

---Runs a chunk for a bounded time and memory.
---@param chunk function
---@return boolean ok
---@return any result
local function run_bounded(chunk)
  local thread, deadline = coroutine.create(chunk), os.clock() + MOST_SECONDS
  debug.sethook(thread, function()
    if os.clock() > deadline then
      error(("it ran for more than %d s"):format(MOST_SECONDS), 0)
    end
  end, "c", 100)
  local strings = getmetatable("")
  local methods = strings.__index
  strings.__index = safe_string
  local called, ok, result = core.pcall_within(MOST_BYTES, coroutine.resume, thread)
  strings.__index = methods
  if not called or result == "not enough memory" then
    return false, ("it used more than %d MiB of memory"):format(MOST_BYTES >> 20)
  end
  return ok, result
end

---@param expression string
---@param gpu cudev.Gpu
---@return any holds
---@return string? unknown
local function evaluate(expression, gpu)
  local unknown, missing
  local scope = setmetatable(constants(), {
    __index = function(_, name)
      if gpu[name] == nil and not fields.OPTIONAL[name] or not fields.ALL[name] then
        unknown = fields.ALL[name] and name or nil
        error(unknown or unknown_name(name), 0)
      end
      -- A part of a table may be absent too; that matters only if the expression trips over it.
      missing = type(gpu[name]) == "table" and "a part of " .. name or missing
      return tables.deep_copy(gpu[name])
    end,
  })
  local ok, result = run_bounded(assert(load("return " .. expression, "=where", "t", scope)))
  unknown = unknown or not ok and tostring(result):find("attempt to .*nil") and missing or nil
  if not ok and not unknown then
    local is_text = tostring(result):find("attempt to compare") and expression:find("compute_capability")
    local hint = is_text and " (compute_capability is text; compare sm, as in sm >= 86)" or ""
    failure.raise("USAGE", 'where "%s" was stopped: %s%s', expression:sub(1, 80), tostring(result), hint)
  end
  return ok and result, unknown
end

---A function that trips over a reading that is unknown rejects that GPU, as an expression does.
---@param test function
---@param gpu cudev.Gpu
---@return any holds
---@return string? unknown
local function call(test, gpu)
  local unknown
  local watched = setmetatable(tables.merge(gpu), {
    __index = function(_, name) unknown = fields.ALL[name] and not fields.OPTIONAL[name] and name or unknown end,
  })
  local ok, result = pcall(test, watched)
  if not ok and not unknown then
    failure.blame("where", error, result, 0)
  end
  return ok and result, not (ok and result) and unknown or nil
end

---The reader of the `where` option.
---@param value any
---@return cudev.Where?
---@return string? cause
function where.compile(value)
  if type(value) == "function" then
    return { text = "the function", is_fixed = false, test = function(gpu) return call(value, gpu) end }
  elseif type(value) ~= "string" or #value > MOST_TEXT or not value:find("%S") then
    return nil, ("a function or an expression of at most %d bytes was expected"):format(MOST_TEXT)
  end
  local parsed, problem = load("return " .. value, "=where", "t", {})
  if not parsed then
    return nil, problem
  end
  local names, are_all_free = names_in(value)
  local known = constants()
  local needs, is_fixed = {}, are_all_free
  for _, name in ipairs(tables.keys(names)) do
    if are_all_free and not fields.ALL[name] and not known[name] then
      return nil, unknown_name(name)
    end
    needs[#needs + 1], is_fixed = name, is_fixed and not fields.CHANGING[name]
  end
  return {
    text = value,
    needs = are_all_free and needs or nil,
    is_fixed = is_fixed,
    test = function(gpu) return evaluate(value, gpu) end,
  }
end

return where
