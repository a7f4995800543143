-- Prints a picture of eight GPUs through the first day of a trace, as SVG: without its limits and pausing, and with.
--   usage: lua5.4 tools/day-picture.lua TRACE

local tables = require("cudev.util.tables")

local DAY, LEFT, WIDTH, ROW, PANEL = 86400, 56, 720, 16, 190
local COLOURS = { "#1769aa", "#d1495b", "#4c9f70", "#edae49" }

local machine = require("cudev.machine").load("pcie-8")

local function add(format, ...) print(format:format(...)) end

---@param time number
---@return number
local function x(time) return LEFT + math.min(time / DAY, 1) * WIDTH end

---@param is_plain boolean
---@return cudev.Played[]
local function play(is_plain)
  local jobs = require("cudev.simulate.trace").read(arg[1]) --[=[@as cudev.Played[]]=]
  for _, job in ipairs(is_plain and jobs or {}) do
    job.request = { count = job.request.count }
  end
  require("cudev.simulate")(jobs, machine, { config = {} })
  return jobs
end

---@param top integer
---@param title string
---@param jobs cudev.Played[]
---@param colours table<string, string> By user.
local function draw(top, title, jobs, colours)
  local rows, used, hours = {}, 0, require("cudev.simulate.summary")(jobs, #machine.gpus).mean_turnaround / 3600
  for position, gpu in ipairs(machine.gpus) do
    rows[gpu.uuid] = top + 10 + (position - 1) * ROW
    add('<rect x="%d" y="%d" width="%d" height="%d" fill="#eee"/>', LEFT, rows[gpu.uuid], WIDTH, ROW - 2)
    add('<text x="12" y="%d">GPU %d</text>', rows[gpu.uuid] + 11, gpu.index)
  end
  for _, job in ipairs(jobs) do
    for _, span in ipairs(tables.filter(job.spans, function(each) return each.from < DAY end)) do
      local box = '<rect x="%.1f" y="%d" width="%.1f" height="%d" fill="%s" stroke="white"/>'
      for _, uuid in ipairs(span.gpus) do
        add(box, x(span.from), rows[uuid], x(span.to) - x(span.from), ROW - 2, colours[job.user])
        used = used + math.min(span.to, DAY) - span.from
      end
    end
  end
  for hour = 0, 24, 4 do
    add('<text x="%.1f" y="%d" text-anchor="middle">%d h</text>', x(hour * 3600), top + 24 + #machine.gpus * ROW, hour)
  end
  local heading = '<text x="%d" y="%d" font-size="14">%s: %.0f%% in use; a job takes %.1f h on average</text>'
  add(heading, LEFT, top, title, 100 * used / #machine.gpus / DAY, hours)
end

local plain, colours = play(true), {}
local size = ('width="%d" height="%d"'):format(LEFT + WIDTH + 24, 2 * PANEL + 40)
add('<svg xmlns="http://www.w3.org/2000/svg" %s font-family="sans-serif" font-size="11">', size)
add('<rect %s fill="white"/>', size)
for position, user in ipairs(tables.keys(tables.set(tables.pluck(plain, "user")))) do
  local left, top = LEFT + (position - 1) * 60, 2 * PANEL + 14
  colours[user] = COLOURS[(position - 1) % #COLOURS + 1]
  add('<rect x="%d" y="%d" width="14" height="14" fill="%s"/>', left, top, colours[user])
  add('<text x="%d" y="%d">%s</text>', left + 20, top + 11, (user:gsub("%W", "")))
end
draw(26, "In order alone", plain, colours)
draw(26 + PANEL, "With backfill and pausing", play(false), colours)
print("</svg>")
