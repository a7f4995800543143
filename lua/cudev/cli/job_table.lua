-- How `cudev jobs` shows jobs: as a table, which `top` has too, or at length.

local console = require("cudev.cli.console")
local processes = require("cudev.util.processes")
local programs = require("cudev.jobs.programs")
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
  local indexes, labels, time, memory, load =
    ranges.parse(job.labels or ""), (job.labels or ""):match(".+") or "-", "-", "-", "-"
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
  local row, room = "%" .. digits .. "s %s %s %s  %s", math.max(width - digits - 19 - FIGURES_WIDTH, 9)
  local lines = {
    console.paint(
      "bold",
      row:format("JOB", "STATE    ", "DATE ", FIGURES:format("GPUS  ", "TIME", "MEMORY", "LOAD"), "COMMAND")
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
    local about, date = programs.line_of(job.command), os.date("%m-%d", math.floor(job.submitted))
    if job.note then
      about = ("[%s] %s"):format(job.note, about)
    end
    table.insert(lines, row:format(job.id, state, date, figures, shortened(about, room)))
    if remark and not is_tight then
      table.insert(lines, (" "):rep(digits + 3) .. text.clip(remark, width - digits - 3))
    end
  end
  return lines
end

local TIMES = tables.set({ "submitted", "starts_by", "started", "ended" })

---@param request table As it is stored.
---@return string flags That would ask for the same.
local function flags_of(request)
  return table.concat(
    tables.map(require("cudev.pick.options").of("submit"), function(option)
      local value, flag = request[option.name], "--" .. option.name:gsub("_", "-")
      if not value or value == true then
        return value and flag or nil
      elseif type(value) == "table" then
        value = table.concat(value, ",")
      elseif type(value) == "number" and option.value:find("^TIME") then
        value = units.format_exact_duration(value)
      elseif math.type(value) == "integer" and option.value:find("^SIZE") then
        value = units.format_exact_size(value)
      elseif option.value:find("^SIZE") and math.tointeger(1 / value) then
        value = "1/" .. math.tointeger(1 / value)
      end
      return flag .. " " .. text.shell_word(tostring(value))
    end),
    " "
  )
end

---@param job cudev.Job
---@return string[] lines All that is known of it, a field on each.
function job_table.long(job)
  local shown = tables.merge(job, { command = programs.line_of(job.command) })
  shown.request, shown.gpus = job.request and flags_of(job.request), job.gpus and table.concat(job.gpus, ",")
  shown.peak_memory = job.peak_memory and units.format_size(job.peak_memory)
  shown.mean_utilization, shown.energy =
    job.mean_utilization and job.mean_utilization .. "%", job.energy and job.energy .. " J"
  return tables.map(require("cudev.jobs.listing").FIELDS, function(field)
    local value = TIMES[field] and shown[field] and os.date("%Y-%m-%d %H:%M:%S", shown[field]) or shown[field]
    return value and value ~= "" and ("%-17s%s"):format(field, text.printable(value)) or nil
  end)
end

return job_table
