-- What Tab offers. It follows names and fields, and never calls anything.

local core = require("cudev.core")
local tables = require("cudev.util.tables")

local FIELDS = {
  ["cudev.Device"] = { "ordinal" },
  ["cudev.PciLocation"] = { "domain", "bus", "device", "func" },
  ["cudev.Manager"] = { "device", "max_threads_per_block" },
  ["cudev.Array"] = { "dtype", "shape" },
  ["cudev.Matrix"] = { "rows", "cols", "nonzeros", "dtype" },
}

---@param value any
---@param separator string
---@return string[]
local function members_of(value, separator)
  local meta = type(getmetatable(value)) == "table" and getmetatable(value) or {}
  local methods = meta.methods or type(meta.__index) == "table" and meta.__index or {}
  local names = separator == "." and tables.merge(FIELDS[meta.__name] or {}) or {}
  for _, source in ipairs({
    type(value) == "table" and value or {},
    (separator == ":" or type(value) == "table") and methods or nil,
  }) do
    for name, member in pairs(source) do
      local is_offered = type(name) == "string"
        and not name:find("^__")
        and (separator ~= ":" or type(member) == "function")
      names[#names + 1] = is_offered and name or nil
    end
  end
  return names
end

---@param path string
---@return any
local function follow(path)
  ---@type any
  local value = _G
  for name in path:gmatch("[%w_]+") do
    local ok, member = pcall(function() return value[name] end)
    value = ok and member or nil
  end
  return value
end

---@param before string The line up to the word.
---@param word string
---@return string[] completions Each can stand for the word.
return function(before, word)
  local line = before .. word
  local typed = line:match("[%w_]*$")
  local head = line:sub(1, #line - #typed)
  local path, separator = head:match("([%a_][%w_.]*)([.:])$")
  local names = head:find(":attr%s*%(?%s*[\"']$") and core.attribute_names()
    or path and members_of(follow(path), separator)
    or not head:find("[.:\"']$") and members_of(_G, ".")
  local completions = tables.map(
    names or {},
    function(name) return name:sub(1, #typed) == typed and word:sub(1, #word - #typed) .. name or nil end
  )
  table.sort(completions)
  return completions
end
