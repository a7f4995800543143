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

local MOST_TEXT, MOST_SECONDS, MOST_BYTES = 4096, 1, 16 << 20

local CONSTANTS = { KiB = 1 << 10, MiB = 1 << 20, GiB = 1 << 30, TiB = 1 << 40 }
local FUNCTIONS = { "math", "string", "ipairs", "pairs", "tonumber", "tostring", "type" }
local NAMES = tables.merge(fields.ALL, CONSTANTS, tables.set(FUNCTIONS))
local KEYWORDS = tables.set({ "and", "or", "not", "nil", "true", "false" })

---@param name string
---@return string
local function unknown_name(name) return core.unknown_name("name", name, tables.keys(NAMES)) end

---@param expression string
---@return string[]? names Those that it reads; nil where it has functions or tables, whose names may be its own.
local function names_in(expression)
  local bare = expression:gsub("\\.", ""):gsub("([\"']).-%1", " "):gsub("%.%.", " "):gsub("[.:]%s*[%a_][%w_]*", " ")
  local names = {}
  for name in bare:gmatch("%f[%w_][%a_][%w_]*") do
    if not KEYWORDS[name] then
      names[name] = true
    end
  end
  if names["function"] or bare:find("{") or bare:find("%[=*%[") or bare:find("%-%-") then
    return nil
  end
  return tables.keys(names)
end

---@param expression string
---@param cause string
local function stopped(expression, cause)
  if cause:find("attempt to compare") and expression:find("compute_capability") then
    cause = cause .. " (compute_capability is text; compare sm, as in sm >= 86)"
  end
  failure.raise("USAGE", 'where "%s" was stopped: %s', expression:sub(1, 80), cause)
end

---@param expression string
---@param names string[] The fields that it may read.
---@param gpu cudev.Gpu
---@return boolean holds
---@return string? unknown
local function evaluate(expression, names, gpu)
  local values = tables.merge(CONSTANTS)
  for _, name in ipairs(names) do
    values[name] = gpu[name]
  end
  local task = { expression = expression, values = values, functions = FUNCTIONS, optional = fields.OPTIONAL }
  local code = string.dump(require("cudev.pick.expression"))
  local outcome, result, absent = core.run_sandboxed(code, task, MOST_BYTES, MOST_SECONDS)
  if outcome == "time" then
    stopped(expression, ("it ran for more than %d s"):format(MOST_SECONDS))
  elseif outcome == "memory" then
    stopped(expression, ("it used more than %d MiB of memory"):format(MOST_BYTES >> 20))
  elseif absent and not fields.ALL[absent] then
    stopped(expression, unknown_name(absent))
  elseif absent and values[absent] then
    return false, "a part of " .. absent
  elseif absent then
    return false, absent
  elseif type(result) ~= "boolean" then
    stopped(expression, tostring(result))
  end
  return result
end

---A function that trips over a reading that is unknown rejects that GPU, as an expression does.
---@param test function
---@param gpu cudev.Gpu
---@return boolean holds
---@return string? unknown
local function call(test, gpu)
  local unknown
  local watched = setmetatable(tables.merge(gpu), {
    __index = function(_, name)
      if fields.ALL[name] and not fields.OPTIONAL[name] then
        unknown = name
      end
    end,
  })
  local ok, result = pcall(test, watched)
  if ok and result then
    return true
  elseif not ok then
    failure.pass_on_fatal(result)
    if not unknown then
      failure.blame("where", error, result, 0)
    end
  end
  return false, unknown
end

---@param expression string
---@return cudev.Where?
---@return string? cause
local function compile_expression(expression)
  local parsed, problem = load("return " .. expression, "=where", "t", {})
  if not parsed then
    return nil, problem
  end
  local names = names_in(expression)
  local stray = tables.find(names or {}, function(name) return not NAMES[name] end)
  if stray then
    return nil, unknown_name(stray)
  end
  local read = tables.filter(names or tables.keys(fields.ALL), function(name) return fields.ALL[name] end)
  return {
    text = expression,
    needs = names,
    is_fixed = not tables.find(read, function(name) return fields.CHANGING[name] end),
    test = function(gpu) return evaluate(expression, read, gpu) end,
  }
end

---The reader of the `where` option.
---@param value any
---@return cudev.Where?
---@return string? cause
function where.compile(value)
  if type(value) == "function" then
    local function test(gpu) return call(value, gpu) end
    return { text = "the function", is_fixed = false, test = test }
  elseif type(value) ~= "string" or #value > MOST_TEXT or not value:find("%S") then
    return nil, ("a function or an expression of at most %d bytes was expected"):format(MOST_TEXT)
  end
  return compile_expression(value)
end

return where
