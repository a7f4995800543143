-- Values as the prompt shows them: tables as Lua would spell them, on one line where that fits.

local text = require("cudev.util.text")

local WIDTH, DEEPEST, MOST_ITEMS = 80, 8, 200

---@param value table
---@return any[] keys The list part in order, then the rest sorted.
local function keys_of(value)
  local keys, length = {}, rawlen(value)
  for key in next, value do
    keys[#keys + 1] = not (math.type(key) == "integer" and key >= 1 and key <= length) and { key } or nil
  end
  table.sort(keys, function(a, b) return tostring(a[1]) < tostring(b[1]) end)
  for i, boxed in ipairs(keys) do
    keys[i] = boxed[1]
  end
  return keys
end

---@param value any
---@param depth integer
---@param open table<table, true?> The tables that are being shown around it.
---@return string
local function show(value, depth, open)
  if type(value) == "string" then
    return text.printable((("%q"):format(value):gsub("\\\n", "\\n")))
  elseif type(value) ~= "table" or type(getmetatable(value)) == "table" and getmetatable(value).__tostring then
    return text.printable(value)
  elseif open[value] or depth >= DEEPEST then
    return "{...}"
  end
  open[value] = true
  local items, keys, length = {}, keys_of(value), rawlen(value)
  for i = 1, math.min(length + #keys, MOST_ITEMS) do
    local key = i <= length and i or keys[i - length]
    local label = type(key) == "string" and key:match("^[%a_][%w_]*$")
      or i > length and "[" .. show(key, depth + 1, open) .. "]"
    items[i] = (label and label .. " = " or "") .. show(rawget(value, key), depth + 1, open)
  end
  items[#items + 1] = length + #keys > MOST_ITEMS and ("... %d more"):format(length + #keys - MOST_ITEMS) or nil
  open[value] = nil
  local line, indent = items[1] and "{ " .. table.concat(items, ", ") .. " }" or "{}", ("  "):rep(depth)
  if #line + #indent <= WIDTH - 12 and not line:find("\n") then
    return line
  end
  return "{\n  " .. indent .. table.concat(items, ",\n  " .. indent) .. "\n" .. indent .. "}"
end

---A string by itself keeps its lines, since it is often a message.
---@param value any
---@return string
return function(value)
  if type(value) == "string" then
    return (value:gsub("[^\n]+", text.printable))
  end
  return show(value, 0, {})
end
