-- Draws the f32 sums as SVG: how many times as fast as CUB, by size.

local WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM, MOST = 720, 340, 56, 30, 50, 50, 2.2

---@param points { power: integer, ours: number, theirs: number }[]
---@param gpu string
---@return string svg
return function(points, gpu)
  local parts, line = {}, {}
  local function add(format, ...) parts[#parts + 1] = format:format(...) end
  local function x(power)
    return LEFT
      + 20
      + (power - points[1].power) / (points[#points].power - points[1].power) * (WIDTH - LEFT - RIGHT - 20)
  end
  local function y(ratio) return HEIGHT - BOTTOM - ratio / MOST * (HEIGHT - TOP - BOTTOM) end
  add(
    '<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="12" \z
      text-anchor="middle">',
    WIDTH,
    HEIGHT
  )
  add('<rect width="100%%" height="100%%" fill="white"/>')
  add(
    '<text x="%d" y="26" font-size="15">a:sum() of f32 from Lua: times as fast as CUB, on %s</text>',
    WIDTH // 2,
    (gpu:gsub("[^%w -]", ""))
  )
  for ratio = 0, 2, 0.5 do
    local colour, label = "#ddd", tostring(ratio)
    if ratio == 1 then
      colour, label = "#555", "CUB"
    end
    add('<path d="M%d %.1fH%d" stroke="%s"/>', LEFT, y(ratio), WIDTH - RIGHT, colour)
    add('<text x="%d" y="%.1f">%s</text>', LEFT - 22, y(ratio) + 4, label)
  end
  for i, point in ipairs(points) do
    local ratio = point.theirs / point.ours
    line[i] = ("%.1f,%.1f"):format(x(point.power), y(ratio))
    add('<circle cx="%.1f" cy="%.1f" r="3.5" fill="#1769aa"/>', x(point.power), y(ratio))
    if point.power % 2 == 0 then
      add('<text x="%.1f" y="%.1f" fill="#1769aa">%.2f</text>', x(point.power), y(ratio) - 10, ratio)
      add('<text x="%.1f" y="%d">2^%d</text>', x(point.power), HEIGHT - BOTTOM + 18, point.power)
    end
  end
  add('<polyline points="%s" fill="none" stroke="#1769aa" stroke-width="2"/>', table.concat(line, " "))
  add('<text x="%d" y="%d">elements</text></svg>\n', WIDTH // 2, HEIGHT - 10)
  return table.concat(parts, "\n")
end
