-- The table of `cudev jobs`, which `top` shows too.

local console = require("cudev.cli.console")
local processes = require("cudev.util.processes")
local ranges = require("cudev.util.ranges")
local system = require("cudev.core").system
local tables = require("cudev.util.tables")
local text = require("cudev.util.text")
local units = require("cudev.util.units")
local wording = require("cudev.cli.wording")

local job_table = {}

local COLOURS = { running = "green", failed = "red", lost = "red", cancelled = "yellow", queued = "faint" }
COLOURS.held, COLOURS.paused, COLOURS.asleep = "faint", "yellow", "yellow"
local FIGURES, FIGURES_WIDTH = "%s %5s %9s %4s", 27

---@param words string[]
---@return string
local function command_line(words)
  if #words == 3 and words[1]:find("^/.*sh$") and words[2] == "-c" then
    return words[3]
  end
  return table.concat(tables.map(words, text.shell_word), " ")
end

---The jobs of a sweep differ at their end, so the middle is what goes.
---@param line string
---@param width integer
---@return string
local function shortened(line, width)
  line = text.printable(line)
  if text.width(line) <= width then
    return line
  end
  local head, tail = text.clip(line, width // 3), ""
  while true do
    local longer = line:sub(utf8.offset(line, -1, #line - #tail + 1))
    if text.width(head) + text.width(longer) > width then
      return head .. tail
    end
    tail = longer
  end
end

---@param job table
---@return string
local function figures_of(job)
  local indexes, labels, time, memory, load = ranges.parse(job.labels or ""), job.labels or "-", "-", "-", "-"
  if indexes and #indexes > 2 then
    labels = ranges.format(tables.keys(tables.set(indexes)))
  end
  if #labels > 6 then
    labels = text.count(#job.gpus, "GPU")
  end
  if job.state == "running" then
    time = units.format_duration((system.wall_clock() - job.started - (job.paused or 0)) // 1)
  elseif job.started then
    time = units.format_duration((job.seen - job.started - (job.paused or 0)) * 10 // 1 / 10)
  end
  if job.peak_memory then
    memory = units.format_size(job.peak_memory)
  end
  if job.mean_utilization then
    load = ("%.0f%%"):format(job.mean_utilization)
  end
  return FIGURES:format(text.cell(labels, 6), time, memory, load)
end

---@param job table
---@return string? remark Why it waits, or why it did not succeed.
local function remark_on(job)
  local remark = job.reason
  if job.starts_by then
    return ("%s; %s"):format(wording.start(job.starts_by), remark)
  end
  if job.state == "failed" and not remark and job.signal then
    local name = tables.find(
      tables.keys(processes.SIGNALS),
      function(key) return processes.SIGNALS[key] == job.signal end
    )
    remark = "killed by signal " .. job.signal
    if name then
      remark = ("%s (SIG%s)"):format(remark, name)
    end
  elseif job.state == "failed" and not remark then
    remark = "exit status " .. tostring(job.exit)
  end
  if job.tries > 1 and job.state ~= "queued" then
    return table.concat({ "try " .. job.tries, remark }, ": ")
  end
  return remark
end

---@param jobs table[] As a Listing gives them.
---@param width integer
---@param is_tight boolean? Gives each job one line only.
---@param digits integer? Of the longest number, where there are more jobs than these.
---@return string[] lines
function job_table.lines(jobs, width, is_tight, digits)
  digits = math.max(digits or 0, 3)
  for _, job in ipairs(jobs) do
    digits = math.max(digits, #tostring(job.id))
  end
  local row, room = "%" .. digits .. "s %s %s  %s", math.max(width - digits - 13 - FIGURES_WIDTH, 9)
  local lines = {
    console.paint(
      "bold",
      row:format("JOB", "STATE    ", FIGURES:format("GPUS  ", "TIME", "MEMORY", "LOAD"), "COMMAND")
    ),
  }
  for _, job in ipairs(jobs) do
    local state, figures, remark = text.cell(job.state, 9), figures_of(job), remark_on(job)
    if job.state == "queued" and (is_tight or text.width(text.printable(remark)) <= FIGURES_WIDTH) then
      figures, remark = text.cell(remark, FIGURES_WIDTH), nil
    end
    if COLOURS[job.state] then
      state = console.paint(COLOURS[job.state], state)
    end
    table.insert(lines, row:format(job.id, state, figures, shortened(command_line(job.command), room)))
    if remark and not is_tight then
      table.insert(lines, (" "):rep(digits + 3) .. text.clip(remark, width - digits - 3))
    end
  end
  return lines
end

return job_table
