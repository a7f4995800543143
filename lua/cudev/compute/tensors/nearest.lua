-- Sorts names by how like they are to one that was asked for. A tensor's name is long, and a wrong one often lacks a
-- whole part, as "layers.0.weight" does for "model.layers.0.weight". So they are compared by the triples of letters
-- that they share.

local tables = require("cudev.util.tables")

local LONGEST = 200

---@param name string
---@return table<string, true> triples
---@return integer count
local function triples_of(name)
  local padded, triples = "  " .. name:sub(-LONGEST):lower() .. " ", {}
  for at = 1, #padded - 2 do
    triples[padded:sub(at, at + 2)] = true
  end
  return triples, tables.count_keys(triples)
end

---@param wanted string
---@param names string[]
---@return string[] sorted The nearest first.
return function(wanted, names)
  local wanted_triples, wanted_count = triples_of(wanted)
  local likeness = {}
  for _, name in ipairs(names) do
    local shared, triples, count = 0, triples_of(name)
    for triple in pairs(triples) do
      if wanted_triples[triple] then
        shared = shared + 1
      end
    end
    likeness[name] = shared / (count + wanted_count)
  end
  local sorted = tables.merge(names)
  table.sort(sorted, function(a, b)
    if likeness[a] ~= likeness[b] then
      return likeness[a] > likeness[b]
    end
    return a < b
  end)
  return sorted
end
