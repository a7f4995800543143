-- What Tab offers. It follows names and fields, and never calls anything.

local core = require("cudev.core")
local tables = require("cudev.util.tables")

local FIELDS = {
  ["cudev.Device"] = { "ordinal" },
  ["cudev.PciLocation"] = { "domain", "bus", "device", "func" },
  ["cudev.Manager"] = { "device", "max_threads_per_block" },
  ["cudev.Array"] = { "dtype", "shape", "manager" },
  ["cudev.Expression"] = { "dtype", "shape" },
  ["cudev.Matrix"] = { "rows", "cols", "nonzeros", "dtype" },
}

---@param value any
---@param separator string
---@return string[]
local function members_of(value, separator)
  local meta, members = getmetatable(value), {}
  if type(meta) ~= "table" then
    meta = {}
  end
  local methods = meta.methods or meta.__index
  if type(methods) == "table" and (separator == ":" or type(value) == "table") then
    members = tables.merge(methods)
  end
  if type(value) == "table" then
    members = tables.merge(members, value)
  end
  local names = {}
  if separator == "." then
    names = tables.merge(FIELDS[meta.__name] or {})
  end
  for name, member in pairs(members) do
    if type(name) == "string" and not name:find("^__") and (separator == "." or type(member) == "function") then
      names[#names + 1] = name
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
    if not ok then
      return nil
    end
    value = member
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
  local names, completions = {}, {}
  if head:find(":attr%s*%(?%s*[\"']$") then
    names = core.attribute_names()
  elseif path then
    names = members_of(follow(path), separator)
  elseif not head:find("[.:\"']$") then
    names = members_of(_G, ".")
  end
  for _, name in ipairs(names) do
    if name:sub(1, #typed) == typed then
      completions[#completions + 1] = word:sub(1, #word - #typed) .. name
    end
  end
  table.sort(completions)
  return completions
end
