-- The table of `cudev stats --each`.

local console = require("cudev.cli.console")
local tables = require("cudev.util.tables")
local text = require("cudev.util.text")

local HEADINGS = { "name", "type", "shape", "nans", "infs", "min", "max", "mean", "var" }
local LEFT_ALIGNED, WIDEST = 3, 80

---@param value number?
---@return string
local function number(value)
  if value == nil or value ~= value then
    return "-"
  elseif math.type(value) == "integer" then
    return tostring(value)
  end
  return ("%.4g"):format(value)
end

---Zeros would hide the counts that matter.
---@param count integer
---@return string
local function faults(count)
  if count == 0 then
    return "."
  end
  return tostring(count)
end

---@param row cudev.StatsRow
---@return string[]
local function cells_of(row)
  local stats, shape = row.stats, table.concat(row.tensor.shape, "x")
  if shape == "" then
    shape = "scalar"
  end
  -- stylua: ignore
  return {
    text.printable(row.name), row.tensor.type:lower(), shape, faults(stats.nans), faults(stats.infs),
    number(stats.min), number(stats.max), number(stats.mean), number(stats.var),
  }
end

---@param grid string[][]
---@return string[] lines A cell that is very wide pushes only its own line out.
local function align(grid)
  local widths = {}
  for _, cells in ipairs(grid) do
    for column, cell in ipairs(cells) do
      widths[column] = math.max(widths[column] or 0, math.min(text.width(cell), WIDEST))
    end
  end
  return tables.map(grid, function(cells)
    local padded = {}
    for column, cell in ipairs(cells) do
      local padding = (" "):rep(widths[column] - text.width(cell))
      if column <= LEFT_ALIGNED then
        padded[column] = cell .. padding
      else
        padded[column] = padding .. cell
      end
    end
    return table.concat(padded, "  ")
  end)
end

---@param rows cudev.StatsRow[]
---@return string[] lines
return function(rows)
  local aligned = align(tables.joined({ HEADINGS }, tables.map(rows, cells_of)))
  local lines, marked = { console.paint("bold", "  " .. aligned[1]) }, {}
  for i, row in ipairs(rows) do
    if row.stats.nans + row.stats.infs > 0 then
      table.insert(lines, console.paint("red", "! " .. aligned[i + 1]))
      table.insert(marked, row.name)
    else
      table.insert(lines, "  " .. aligned[i + 1])
    end
  end
  local verdict = ("NaN or infinity in %d of %d"):format(#marked, #rows)
  if marked[1] then
    verdict = console.paint("red", ("%s, first in %s"):format(verdict, text.printable(marked[1])))
  end
  table.insert(lines, verdict)
  return lines
end
