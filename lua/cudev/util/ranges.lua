-- Lists of numbers as Linux writes them: "0-31,64-95".

local ranges = { MOST = 1 << 16 }

---@param list string
---@return integer[]? numbers nil if that is no such list, or too long a one.
---@return string? excess The limit, if that is why.
function ranges.parse(list)
  local numbers = {}
  for item in (list .. ","):gmatch("([^,]*),") do
    local from, to = item:match("^(%d+)%-(%d+)$")
    if item:find("^%d+$") then
      from, to = item, item
    end
    local first, last = math.tointeger(tonumber(from or "")), math.tointeger(tonumber(to or ""))
    if not (first and last) or last < first then
      return nil
    elseif last - first >= ranges.MOST - #numbers then
      return nil, ("has more than %d numbers, which is the limit"):format(ranges.MOST)
    end
    for number = first, last do
      numbers[#numbers + 1] = number
    end
  end
  return numbers
end

---@param numbers integer[] Rising.
---@return string
function ranges.format(numbers)
  local items, first = {}, 1
  for i, number in ipairs(numbers) do
    if numbers[i + 1] ~= number + 1 then
      items[#items + 1] = tostring(numbers[first])
      if first < i then
        items[#items] = items[#items] .. "-" .. number
      end
      first = i + 1
    end
  end
  return table.concat(items, ",")
end

return ranges
