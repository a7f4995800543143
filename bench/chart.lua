-- The picture of docs/performance.md: how many times as fast as its peer each reduction of f32 is, by size.

local tables = require("cudev.util.tables")

local chart = {}

local WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM = 860, 380, 50, 270, 50, 50
local LEAST, MOST, FIRST_POWER, LAST_POWER = 0.9, 2.3, 10, 30
local COLOURS = { "#1769aa", "#d1495b", "#4c9f70", "#c98a12", "#7b5ea7", "#2a9d9d", "#777" }

---@type table<string, table<integer, number>> By name, and then by power.
local ratios = {}

---@param name string
---@param dtype string
---@param power integer
---@param ratio number
function chart.add(name, dtype, power, ratio)
  if dtype == "f32" then
    local line = tables.group(ratios, name)
    line[power] = line[power] or ratio -- the first data are uniform
  end
end

---@param power integer
---@return number
local function x(power) return LEFT + (power - FIRST_POWER) / (LAST_POWER - FIRST_POWER) * (WIDTH - LEFT - RIGHT) end

---@param ratio number
---@return number
local function y(ratio) return HEIGHT - BOTTOM - (ratio - LEAST) / (MOST - LEAST) * (HEIGHT - TOP - BOTTOM) end

---@param gpu string
---@return string svg
function chart.draw(gpu)
  local parts = {}
  local function add(format, ...) parts[#parts + 1] = format:format(...) end
  local head = '<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="12">'
  add(head, WIDTH, HEIGHT)
  add('<rect width="100%%" height="100%%" fill="white"/>')
  add('<text x="%d" y="26" font-size="15">f32 from Lua: times as fast, on %s</text>', LEFT, (gpu:gsub("[^%w -]", "")))
  for ratio = 1, 2.25, 0.25 do
    add('<path d="M%d %.1fH%d" stroke="%s"/>', LEFT, y(ratio), WIDTH - RIGHT, ratio == 1 and "#555" or "#ddd")
    add('<text x="%d" y="%.1f" text-anchor="end">%g</text>', LEFT - 8, y(ratio) + 4, ratio)
  end
  for power = FIRST_POWER, LAST_POWER, 2 do
    add('<text x="%.1f" y="%d" text-anchor="middle">2^%d</text>', x(power), HEIGHT - BOTTOM + 18, power)
  end
  for position, name in ipairs(tables.keys(ratios)) do
    local colour, line = COLOURS[(position - 1) % #COLOURS + 1], ratios[name]
    local points = tables.map(
      tables.keys(line),
      function(power) return ("%.1f,%.1f"):format(x(power), y(line[power])) end
    )
    add('<polyline points="%s" fill="none" stroke="%s" stroke-width="2"/>', table.concat(points, " "), colour)
    add('<text x="%d" y="%d" fill="%s">%s</text>', WIDTH - RIGHT + 20, TOP + 22 * position, colour, name)
  end
  add('<text x="%.1f" y="%d" text-anchor="middle">elements</text></svg>\n', x(20), HEIGHT - 10)
  return table.concat(parts, "\n")
end

return chart
