-- The jobs that `simulate` plays: from a CSV file, or from the history of job stores.

local failure = require("cudev.util.failure")
local files = require("cudev.util.files")
local options = require("cudev.pick.options")
local system = require("cudev.core").system
local tables = require("cudev.util.tables")
local text = require("cudev.util.text")
local units = require("cudev.util.units")

local trace = {}

local MOST_SECONDS = 1e12

---@class cudev.TraceJob
---@field place string Where it was read, for messages.
---@field submit number Seconds.
---@field run number
---@field user string
---@field request cudev.Request
---@field command string[]?

---@param value string
---@return number?, string?
local function seconds(value)
  local number = #value <= 64 and value:find("^[%d.]+[eE]?[+-]?%d*$") and tonumber(value) or units.duration(value)
  if not number or number > MOST_SECONDS then
    return nil, text.quote(value) .. " is not a number of seconds, such as 90 or 1.5"
  end
  return number + 0.0
end

local OF_A_RUN = options.readers("run")
local COLUMNS = {
  submit = seconds,
  run = seconds,
  gpus = require("cudev.util.options").positive,
  user = tostring,
  ["for"] = function(value) return OF_A_RUN["for"](seconds(value) or value) end,
  priority = OF_A_RUN.priority,
  share = OF_A_RUN.share,
  preempt = function(value) return options.readers("submit").preempt(value:lower()) end,
}
local REQUIRED = { "submit", "run", "gpus" }

---@param row cudev.CsvRow
---@return string[] names
local function names_in(row)
  return tables.map(row.cells, function(cell) return cell:lower() end)
end

---@param name string The file's.
---@param header cudev.CsvRow
local function check_header(name, header)
  local seen = {}
  for _, column in ipairs(names_in(header)) do
    if seen[column] and COLUMNS[column] then
      failure.raise("BAD_INPUT", "%s:%d: the column %s is there twice", name, header.line, column)
    end
    seen[column] = true
  end
  for _, column in ipairs(REQUIRED) do
    if not seen[column] then
      local rule = "a trace has submit, run and gpus, and perhaps user, for, priority, share and preempt"
      failure.raise("BAD_INPUT", "%s:%d: the header has no column %s; %s", name, header.line, column, rule)
    end
  end
end

---@param place string
---@param row cudev.CsvRow
---@param columns string[]
---@param separator string Where it is a semicolon, a point may be between the thousands.
---@return cudev.TraceJob
local function job_of(place, row, columns, separator)
  local values = {}
  for position, cell in ipairs(row.cells) do
    local column = columns[position]
    local cause
    if cell ~= "" and (column or "") == "" and position > 1 then
      failure.raise(
        "BAD_INPUT",
        "%s: %s is in no column of the header; is there a comma in a number?",
        place,
        text.quote(cell)
      )
    elseif separator == ";" and COLUMNS[column] and column ~= "user" and cell:find("^[1-9]%d?%d?%.%d%d%d$") then
      local message = "%s: %s: %s may have a decimal point, or one between thousands; write %s or %s0"
      failure.raise("BAD_INPUT", message, place, column, cell, cell:gsub("%.", ""), cell)
    elseif cell ~= "" and COLUMNS[column] then
      values[column], cause = COLUMNS[column](cell, column == "share" and (tonumber(cell) or 0) <= 1 << 20)
      if values[column] == nil then
        failure.raise("BAD_INPUT", "%s: %s: %s", place, column, cause)
      end
    end
  end
  for _, column in ipairs(REQUIRED) do
    if not values[column] then
      failure.raise("BAD_INPUT", "%s: %s is empty", place, column)
    end
  end
  local request = { count = values.gpus, ["for"] = values["for"], priority = values.priority, share = values.share }
  if values.preempt == "pause" and values.gpus > 1 then
    failure.raise("BAD_INPUT", "%s: preempt: pause is for a job with one GPU", place)
  end
  request.preempt = values.preempt
  return { place = place, submit = values.submit, run = values.run, user = values.user or "-", request = request }
end

---@param path string
---@return cudev.TraceJob[]
local function read_csv(path)
  local name, jobs, columns = files.name(path), {}, nil
  local rows, separator = require("cudev.util.csv")(files.read(path), name, "submit")
  -- A spreadsheet may have a title above its header.
  local header = tables.find(rows, function(row) return tables.set(names_in(row))["submit"] end) or rows[1]
  if not header then
    failure.raise("BAD_INPUT", "%s: it is empty", name)
  end
  check_header(name, header)
  for _, row in ipairs(rows) do
    if columns then
      table.insert(jobs, job_of(("%s:%d"):format(name, row.line), row, columns, separator))
    elseif row == header then
      columns = names_in(row)
    end
  end
  return jobs
end

---A try has the GPUs that it got, and those of its options that do not depend on which machine it was.
---@param folder string
---@return cudev.TraceJob[]
local function read_history(folder)
  return tables.map(require("cudev.store.report").tries(folder), function(try)
    local asked, count = try.request or {}, math.max(#tables.split(try.gpus), 1)
    local request = { count = count, ["for"] = asked["for"], priority = asked.priority, max_held = asked.max_held }
    request.note, request.cap, request.share, request.preempt = try.note, asked.cap, asked.share, asked.preempt
    if not try.request and try.weight > 0 and try.weight < count then
      request.share = try.weight / count
    end
    local job = {
      place = folder,
      submit = try.queued,
      run = math.max(try.seen - try.started - (try.paused or 0), 0),
      user = try.user,
    }
    job.request, job.command = request, try.command
    return job
  end)
end

---@param path string A CSV file, "-", or a folder.
---@return cudev.TraceJob[] jobs At least one.
function trace.read(path)
  local jobs
  if select(3, system.inode_of(path)) == "directory" then
    jobs = read_history(path)
  else
    jobs = read_csv(path)
  end
  if not jobs[1] then
    failure.raise("BAD_INPUT", "%s: it has no job", files.name(path))
  end
  return jobs
end

return trace
