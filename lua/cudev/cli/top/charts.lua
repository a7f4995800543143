-- Each GPU's load and memory over the last minutes, and the small charts of them.

local gpus = require("cudev.machine.gpus")
local wording = require("cudev.cli.wording")

local Charts = { MOST_CELLS = 60 }
Charts.__index = Charts

local BLOCKS = { "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█" }
local ASCII = { "_", ".", ",", "-", "=", "+", "*", "#" }

---@class cudev.Cell
---@field load number[] A sum and a count, as is the next.
---@field memory number[]

---@class cudev.Charts
---@field seconds number What one cell stands for.
---@field marks string[] From the lowest to the highest.
---@field cells table<string, table<integer, cudev.Cell>> By UUID, then by the cell's number.
---@field last integer The number of the present cell.
---@field add fun(self: cudev.Charts, machine: cudev.Snapshot, now: number)
---@field draw fun(self: cudev.Charts, uuid: string, what: "load"|"memory", width: integer): string

---@param every number Seconds between two readings.
---@return cudev.Charts
function Charts.new(every)
  local get, marks = require("cudev.util.environment").get, ASCII
  if (get("LC_ALL") or get("LC_CTYPE") or get("LANG") or ""):lower():find("utf%-?8") then
    marks = BLOCKS
  end
  return setmetatable({ seconds = math.max(12, 2 * every), marks = marks, cells = {}, last = 0 }, Charts)
end

---@param sum number[]
---@param share number?
local function count(sum, share)
  if share then
    sum[1], sum[2] = sum[1] + share, sum[2] + 1
  end
end

---@param machine cudev.Snapshot
---@param now number
function Charts:add(machine, now)
  local kept = {}
  self.last = math.floor(now / self.seconds)
  for _, gpu in ipairs(gpus.with_slices(machine)) do
    local cells = self.cells[gpu.uuid] or {}
    if not cells[self.last] then
      cells[self.last] = { load = { 0, 0 }, memory = { 0, 0 } }
      for number in pairs(cells) do
        if number <= self.last - Charts.MOST_CELLS then
          cells[number] = nil
        end
      end
    end
    count(cells[self.last].load, gpu.utilization and gpu.utilization / 100)
    count(cells[self.last].memory, wording.fullness(gpu))
    kept[gpu.uuid or ""] = cells
  end
  self.cells = kept
end

---@param uuid string
---@param what "load"|"memory"
---@param width integer
---@return string chart The present is at its right; a time with no reading is blank.
function Charts:draw(uuid, what, width)
  local cells, marks = self.cells[uuid] or {}, {}
  for number = self.last - width + 1, self.last do
    local sum = cells[number] and cells[number][what]
    if sum and sum[2] > 0 then
      table.insert(marks, self.marks[1 + math.floor(sum[1] / sum[2] * (#self.marks - 1) + 0.5)])
    else
      table.insert(marks, " ")
    end
  end
  return table.concat(marks)
end

return Charts
