-- Finds a policy by name, file or table, and checks its form.

local core = require("cudev.core")
local failure = require("cudev.util.failure")
local files = require("cudev.util.files")
local tables = require("cudev.util.tables")

local policy = {}

policy.BUILT_IN = { "least-busy", "measured", "most-free", "most-multiprocessors", "pack", "topology" }

local MEMBERS = { filter = "function", score = "function", select = "function", describe = "function", needs = "table" }

---@param candidate table
---@return string? flaw
local function flaw_of(candidate)
  for key, kind in pairs(MEMBERS) do
    if candidate[key] ~= nil and type(candidate[key]) ~= kind then
      return ("its %s must be a %s, not a %s"):format(key, kind, type(candidate[key]))
    end
  end
  for key, value in pairs(candidate) do
    if type(value) == "function" and not (candidate.filter or candidate.score or candidate.select) then
      return core.unknown_name("policy function", tostring(key), { "filter", "score", "select" })
    end
  end
end

---@param fields any[]
---@return string? flaw
local function unknown_reading(fields)
  local known = tables.merge(require("cudev.machine.fields").ALL, require("cudev.machine.snapshot").READINGS)
  for _, field in ipairs(fields) do
    if not known[field] then
      return core.unknown_name("reading", tostring(field), tables.keys(known))
    end
  end
end

---@param candidate table
---@return string? flaw
local function check(candidate) return flaw_of(candidate) or unknown_reading(candidate.needs or {}) end

---The reader of the `policy` option.
---@param value any
---@return string|table? value
---@return string? cause
function policy.check_name(value)
  if type(value) == "table" then
    local flaw = check(value)
    if flaw then
      return nil, flaw
    end
    return value
  elseif type(value) ~= "string" then
    return nil, "a name, a file or a table was expected, got " .. type(value)
  elseif tables.set(policy.BUILT_IN)[value] or value:find("[/.]") or files.exists(value) then
    return value
  end
  return nil, core.unknown_name("policy", value, policy.BUILT_IN)
end

---@param value any A request's.
---@return boolean is_plain Whether it is one of those that look at nothing but the GPU's fields.
function policy.is_plain(value) return value == nil or (value ~= "measured" and tables.set(policy.BUILT_IN)[value]) end

---@class cudev.LoadedPolicy
---@field code cudev.Policy
---@field name string

---@param value string|table? What `check_name` passed.
---@return cudev.LoadedPolicy
function policy.load(value)
  value = value or "most-free"
  if type(value) == "table" then
    return { code = value, name = "the policy" }
  elseif tables.set(policy.BUILT_IN)[value] then
    return { code = require("cudev.policies." .. value), name = value }
  end
  local loaded = files.run(value, "the policy")
  local flaw = check(loaded)
  if flaw then
    failure.raise("BAD_INPUT", "%s: %s", value, flaw)
  end
  return { code = loaded, name = value }
end

return policy
