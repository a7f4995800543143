-- The few operations on lists and tables that the rest of cudev shares.

local tables = {}

---@generic T, U
---@param list T[]
---@param convert fun(item: T): U?
---@return U[] results Without the nils.
function tables.map(list, convert)
  local results = {}
  for _, item in ipairs(list) do
    results[#results + 1] = convert(item)
  end
  return results
end

---@generic T
---@param list T[]
---@param keep fun(item: T): any
---@return T[]
function tables.filter(list, keep)
  local kept = {}
  for _, item in ipairs(list) do
    if keep(item) then
      kept[#kept + 1] = item
    end
  end
  return kept
end

---@generic T
---@param list T[]
---@param is_wanted fun(item: T): any
---@return T? first
function tables.find(list, is_wanted)
  for _, item in ipairs(list) do
    if is_wanted(item) then
      return item
    end
  end
end

---@generic T
---@param list T[]
---@param first integer
---@param last integer
---@return T[]
function tables.slice(list, first, last) return table.move(list, first, last, 1, {}) end

---@param list table[]
---@param key string|integer
---@return any[]
function tables.pluck(list, key)
  return tables.map(list, function(item) return item[key] end)
end

---@param list string?
---@param separator string? The character between its items; by default, a comma.
---@return string[] items Without the empty ones.
function tables.split(list, separator)
  local items = {}
  for item in (list or ""):gmatch("[^" .. (separator or ",") .. "]+") do
    items[#items + 1] = item
  end
  return items
end

---@generic T
---@param list T[]
---@return table<T, true>
function tables.set(list)
  local members = {}
  for _, item in ipairs(list) do
    members[item] = true
  end
  return members
end

---@generic K
---@param map table<K, any>
---@return K[] keys Sorted.
function tables.keys(map)
  local keys = {}
  for key in pairs(map) do
    keys[#keys + 1] = key
  end
  table.sort(keys)
  return keys
end

---@param map table
---@return integer
function tables.count_keys(map)
  local count = 0
  for _ in pairs(map) do
    count = count + 1
  end
  return count
end

---For grouping.
---@param map table
---@param key any
---@return table group The table under that key, which is made if there is none.
function tables.group(map, key)
  map[key] = map[key] or {}
  return map[key]
end

---@param ... table
---@return any merged A new table with the fields of all; later ones win.
function tables.merge(...)
  local merged = {}
  for _, source in ipairs({ ... }) do
    for key, value in pairs(source) do
      merged[key] = value
    end
  end
  return merged
end

---@generic T
---@param first T[]
---@param second T[]
---@return T[] joined A new list with the items of `first`, then those of `second`.
function tables.joined(first, second) return table.move(second, 1, #second, #first + 1, tables.merge(first)) end

---@generic T
---@param value T Plain data with no cycle.
---@return T
function tables.deep_copy(value)
  if type(value) ~= "table" then
    return value
  end
  local copy = {}
  for key, item in pairs(value) do
    copy[key] = tables.deep_copy(item)
  end
  return copy
end

return tables
