-- Prints the README's picture: what `cudev top` draws after two minutes of a made-up server, as SVG.

package.path = "./?.lua;" .. package.path
local busy = require("spec.watch.busy")
local cudev = require("cudev")
local system = require("cudev.core").system

local WIDTH, HEIGHT, COLUMN, LINE = 80, 24, 9, 20
local STYLES = {
  ["1"] = 'font-weight="bold" fill="#fff"',
  ["2"] = 'fill="#888"',
  ["31"] = 'fill="#f77"',
  ["32"] = 'fill="#7d7"',
  ["33"] = 'fill="#ec6"',
}
local ENTITIES = { ["<"] = "&lt;", [">"] = "&gt;", ["&"] = "&amp;" }

-- As in a terminal with colour, of a user with no ledger and no jobs.
for name, value in pairs({
  LC_ALL = "C.UTF-8",
  TERM = "xterm",
  NO_COLOR = "",
  CUDEV_LOCK_DIR = "",
  CUDEV_STATE_DIR = "/none",
}) do
  system.set_variable(name, value)
end
rawset(system, "terminal_width", function() return WIDTH, HEIGHT end)

---Gives the charts a past: a checkpoint on the first four GPUs, a sweep on the fifth, and a start on the seventh.
---@param gpus cudev.Gpu[]
---@param step integer
local function earlier(gpus, step)
  if step == 5 then
    for position = 1, 4 do
      gpus[position].utilization = 10
    end
  end
  gpus[5].utilization = 25 + step * 5 % 7 * 10
  local started = math.min(math.max(step - 4, 0), 4)
  gpus[7].utilization, gpus[7].memory_used = 16 * started, (9 << 30) * started
end

---@return string[] lines
local function draw()
  local watcher, scene = require("cudev.cli.top.watcher").new(1, 1), nil
  for step = 1, 11 do
    local machine = busy("node1", os.time())
    if step < 11 then
      earlier(machine.gpus, step)
    end
    assert(cudev.replay(machine))
    scene = watcher:look(step * 12)
  end
  scene.hint = "q quits"
  return require("cudev.cli.top.view")(scene, WIDTH, HEIGHT)
end

---Each word is placed by its column, since a browser's font for the charts may have another width.
---@param line string
---@param row integer
---@return string
local function to_svg(line, row)
  local parts, column = {}, 0
  for code, run in ("\27[0m" .. line):gmatch("\27%[(%d+)m([^\27]*)") do
    for gap, word in run:gmatch("( *)([^ ]*)") do
      local length = assert(utf8.len(word))
      column = column + #gap
      if length > 0 then
        local place = ('x="%d" y="%d" textLength="%d"'):format((column + 1) * COLUMN, row * LINE + 4, length * COLUMN)
        table.insert(parts, ("<text %s %s>%s</text>"):format(place, STYLES[code] or "", word:gsub("[<>&]", ENTITIES)))
      end
      column = column + length
    end
  end
  return table.concat(parts)
end

local lines = draw()
local size = ('width="%d" height="%d"'):format((WIDTH + 2) * COLUMN, (#lines + 1) * LINE)
print(('<svg xmlns="http://www.w3.org/2000/svg" %s font-family="monospace" font-size="15" fill="#ccc">'):format(size))
print(('<rect %s rx="6" fill="#1b1d21"/>'):format(size))
for row, line in ipairs(lines) do
  print(to_svg(line, row))
end
print("</svg>")
