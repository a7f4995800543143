-- CSV as spreadsheets save it: RFC 4180, with commas, semicolons or tabs between the cells, and any line ends.

local failure = require("cudev.util.failure")

---@class cudev.CsvRow
---@field line integer Where it begins.
---@field cells string[] Trimmed.

---@param cell string
---@return string
local function trimmed(cell) return (cell:gsub("\194\160", " "):match("%S.*") or ""):match("^.*%S") or "" end

---@param source string
---@param name string What messages call it.
---@param word string One in its header, whose line shows what is between the cells.
---@return cudev.CsvRow[] rows Without those that are empty.
---@return string separator
return function(source, name, word)
  source = source:gsub("\r\n?", "\n") .. "\n"
  local separator = ","
  for line in source:lower():gmatch("[^\n]+") do
    local found = line:find(word, 1, true) and line:match("[,;\t]")
    if found and (found .. line .. found):find(found .. '[ "]*' .. word .. '[ "]*' .. found) then
      separator = found
      break
    end
  end
  local rows, at, line = {}, 1, 1
  local row = { line = line, cells = {} }
  while at <= #source do
    local cell, after = "", source:match('^ *"()', at)
    if after then
      local from = after
      repeat
        after = source:match('"()', after) or failure.raise("BAD_INPUT", "%s:%d: a quote is not closed", name, line)
        local is_doubled = source:sub(after, after) == '"'
        after = is_doubled and after + 1 or after
      until not is_doubled
      cell, at = source:sub(from, after - 2):gsub('""', '"'), after
      line = line + select(2, cell:gsub("\n", ""))
    end
    local rest, ending, following = source:match("^([^\n" .. separator .. "]*)(.)()", at)
    table.insert(row.cells, trimmed(cell .. rest))
    at = following
    if ending == "\n" then
      rows[#rows + 1] = table.concat(row.cells) ~= "" and row or nil
      line = line + 1
      row = { line = line, cells = {} }
    end
  end
  return rows, separator
end
