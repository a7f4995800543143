-- Values as the prompt shows them: tables as Lua would spell them, on one line where that fits.

local text = require("cudev.util.text")

local WIDTH, DEEPEST, MOST_ITEMS = 80, 8, 200

---@param value table
---@return any[] keys The list part in order, then the rest sorted.
local function keys_of(value)
  local keys, others, length = {}, {}, rawlen(value)
  for position = 1, length do
    keys[position] = position
  end
  for key in next, value do
    if keys[key] == nil then
      others[#others + 1] = key
    end
  end
  table.sort(others, function(a, b) return tostring(a) < tostring(b) end)
  return table.move(others, 1, #others, length + 1, keys)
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
  local items, keys = {}, keys_of(value)
  for i = 1, math.min(#keys, MOST_ITEMS) do
    local key, label = keys[i], ""
    if type(key) == "string" and key:find("^[%a_][%w_]*$") then
      label = key .. " = "
    elseif i > rawlen(value) then
      label = "[" .. show(key, depth + 1, open) .. "] = "
    end
    items[i] = label .. show(rawget(value, key), depth + 1, open)
  end
  if #keys > MOST_ITEMS then
    items[#items + 1] = ("... %d more"):format(#keys - MOST_ITEMS)
  end
  open[value] = nil
  if #items == 0 then
    return "{}"
  end
  local line, indent = "{ " .. table.concat(items, ", ") .. " }", ("  "):rep(depth)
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
