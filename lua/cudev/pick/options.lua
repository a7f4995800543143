-- The one table of a request's options. Flags and their help, Lua's options, the configuration and what the job store
-- keeps all come from it. A reader gives a plain value, which it also accepts.

local checks = require("cudev.util.options")
local tables = require("cudev.util.tables")
local units = require("cudev.util.units")

local options = {}

---@param text string Such as "0-3,7" or "GPU-ab12".
---@return cudev.GpuSet?
---@return string? cause
function options.gpu_set(text)
  local set = { indexes = {}, prefixes = {}, text = text }
  for item in text:gmatch("[^,%s]+") do
    local numbers, excess = require("cudev.util.ranges").parse(item)
    if numbers then
      for _, index in ipairs(numbers) do
        set.indexes[index] = true
      end
    elseif item:upper():find("^[GM][PI][UG]%-.") then
      table.insert(set.prefixes, item:lower())
    else
      return nil, ('"%s" %s'):format(item, excess or "is not an index, a range such as 0-3, or a UUID")
    end
  end
  return set
end

---@param value any An index, a UUID or its prefix, a snapshot's GPU, text such as "0-3,7", or a list of these.
---@return string?
---@return string?
local function gpu_list(value)
  local list, items = { value }, {}
  if type(value) == "table" and not value.uuid then
    list = value
  end
  for key, item in pairs(list) do
    if math.type(key) ~= "integer" or key < 1 or key > #list or type(item) == "boolean" then
      return nil, "a table of GPUs must be a list"
    elseif type(item) == "table" and item.uuid then
      items[key] = tostring(item.uuid)
    else
      items[key] = tostring(item)
    end
  end
  local set, cause = options.gpu_set(table.concat(items, ","))
  return set and set.text, cause
end

---@param value any A size, "1/3", or a number between 0 and 1.
---@param needs_unit boolean?
---@return number? share An integer is bytes, and a float a fraction.
---@return string?
local function share(value, needs_unit)
  local above, below = tostring(value):match("^%s*(%d+)%s*/%s*(%d+)%s*$")
  local fraction = tonumber(value)
  if above then
    fraction = tonumber(above) / tonumber(below)
  end
  local is_whole_gpu = math.type(value) == "float" and value == 1 -- as 1 / jobs gives; the integer 1 is a byte
  if above or is_whole_gpu or (fraction and fraction > 0 and fraction < 1) then
    if fraction > 0 and fraction <= 1 then
      return fraction
    end
    return nil, "a fraction must be above 0 and at most 1"
  end
  local bytes, cause = units.size(value, needs_unit)
  if not bytes or bytes == 0 then
    return nil, cause or "a share must be above 0"
  end
  return bytes
end

---@param value any
---@return integer|"all"?
---@return string?
local function count(value)
  if value == "all" then
    return value
  end
  return checks.positive(value), tostring(value) .. ' is neither a whole number above 0 nor "all"'
end

---@param value any
---@return integer|"all"?
---@return string?
local function count_or_none(value)
  if tonumber(value) == 0 then
    return 0
  end
  return count(value)
end

---@param value any
---@return string?
---@return string?
local function shell_line(value)
  if type(value) ~= "string" or value:find("\0", 1, true) or #value > 1 << 16 then
    return nil, "a line of text for the shell was expected, of 64 KiB at most"
  end
  return value
end

---@param value any
---@return string?
---@return string?
local function lease_id(value)
  if type(value) ~= "string" or not value:find("^" .. ("%x"):rep(12) .. "$") then
    return nil, "the id of a reservation was expected: twelve hexadecimal digits, as cudev list shows them"
  end
  return value:lower()
end

---@param value any
---@return number?
---@return string?
local function percentage(value)
  local percent = tonumber(value) or tonumber(tostring(value):match("^(.*)%%$") or "")
  if percent and percent >= 0 and percent <= 100 then
    return percent
  end
  return nil, tostring(value) .. " is not a percentage from 0 to 100"
end

---@param value any A name, names with commas between, or a list of these.
---@return string[]?
---@return string?
local function process_names(value)
  local list, names = value, {}
  if type(value) ~= "table" then
    list = { value }
  end
  for key, item in pairs(list) do
    if math.type(key) ~= "integer" or type(item) ~= "string" or not item:find("[^,%s]") then
      return nil, "the name of a process, or a list of them, was expected"
    end
    for name in item:gmatch("[^,%s][^,]*") do
      table.insert(names, name:match("^.*%S"))
    end
  end
  return names
end

---@param value any
---@return string|function?
---@return string?
local function condition(value)
  local compiled, cause = require("cudev.pick.where").compile(value)
  return compiled and value, cause
end

---@param value any
---@return integer?
---@return string?
local function priority(value)
  local MOST = 1000000000
  local number = math.tointeger(tonumber(value))
  if not number or number < -MOST or number > MOST then
    return nil, ("%s is not a whole number from -%d to %d"):format(tostring(value), MOST, MOST)
  end
  return number
end

---@param value any
---@return string?
---@return string?
local function format(value)
  if value == "index" or value == "uuid" then
    return value
  end
  return nil, '"index" or "uuid" was expected'
end

---@param value any
---@return string?
---@return string?
local function preemption(value)
  if value == "pause" or value == "requeue" then
    return value
  end
  return nil, ("%s is neither pause nor requeue"):format(tostring(value))
end

---@param value any A number, text such as "3-9,12" or "last", or a list of these.
---@return integer[]? ids Rising, and each once.
---@return string? cause
function options.job_numbers(value)
  local spelt = tostring(value)
  if type(value) == "table" then
    spelt = table.concat(tables.map(value, tostring), ",")
  end
  local last = spelt:find("last", 1, true) and require("cudev.store.history").own_latest_id()
  if last == 0 then
    return nil, "there is no job yet, so none is the last"
  end
  local list = table.concat(tables.split((spelt:gsub("%s", ","))), ","):gsub("%f[%w]last%f[%W]", tostring(last))
  local ids, excess = require("cudev.util.ranges").parse(list)
  if not ids and not (type(value) == "table" and next(value) == nil) then
    return nil, ('"%s" %s'):format(spelt:sub(1, 40), excess or "is not a job's number, or a range such as 3-9")
  end
  return tables.keys(tables.set(ids or {}))
end

---@alias cudev.Kind "pick"|"acquire"|"reserve"|"run"|"submit"

-- Who takes an option: kinds of request, and the files of configuration.
local ALL = tables.set({ "pick", "acquire", "reserve", "run", "submit", "config" })
local LEASES = tables.set({ "acquire", "reserve", "run", "submit", "config" })
local COMMANDS = tables.set({ "reserve", "run", "submit" })
local JOBS = tables.set({ "run", "submit" })
local QUEUED, DEFAULTS = tables.set({ "submit" }), tables.set({ "submit", "config" })
local UNQUEUED = tables.set({ "pick", "acquire", "reserve", "run", "config" })

---@class cudev.Option
---@field name string Its flag has hyphens for the underscores.
---@field takers table<string, true>
---@field read fun(value: any, needs_unit: boolean?): any, string?
---@field value string? What help calls the flag's value; nil if it takes none.
---@field help string? nil where every command has the flag.
---@field short string?
---@field joined string? How a flag that is given again adds to itself. Of any other, the last counts.

---@param name string
---@param takers table<string, true>
---@param read function
---@param value string?
---@param help string?
---@param more table?
---@return cudev.Option
local function option(name, takers, read, value, help, more)
  return tables.merge({ name = name, takers = takers, read = read, value = value, help = help }, more or {})
end

local boolean, text, LIST = checks.typed("boolean"), checks.typed("string"), { joined = "%s,%s" }
local POLICIES = "most-free (the default), least-busy, most-multiprocessors, pack, topology, measured, or a Lua file."
local PREEMPT = "Let it be paused to host memory, or ended and queued again; in return it may use kept GPUs."
local IDLE_UNDER = "Less used memory than this, with no process to explain it, is no job (1G)."

options.TABLE = {
  option("count", UNQUEUED, count, "N|all", "How many GPUs, all or nothing (1).", { short = "-n" }),
  option("count", QUEUED, count_or_none, "N|all", "How many GPUs (1); 0 for a step that needs none.", { short = "-n" }),
  option("share", LEASES, share, "SIZE|1/N", "Share the GPU, with this much memory promised."),
  option("cap", LEASES, share, "SIZE|1/N", "Share the GPU, and keep the job to this much memory."),
  option("for", COMMANDS, units.term, "TIME", "End it after this long. A limit lets it use GPUs that others wait for."),
  option("wait", ALL, units.duration, "TIME|forever", "Wait this long for a fit."),
  option("priority", LEASES, priority, "N", "Its place among your own requests, higher first (0)."),
  option("preempt", JOBS, preemption, "pause|requeue", PREEMPT),
  option(
    "lend_after",
    JOBS,
    units.term,
    "TIME",
    "Once idle for so long, lend the GPU to jobs that can yield it again."
  ),
  option("max_held", LEASES, checks.positive, "N", "Wait until you would hold at most this many GPUs."),
  option("note", LEASES, text, "TEXT", "A remark that list shows to everyone."),
  option("after", QUEUED, options.job_numbers, "ID,...", "Wait for these jobs to succeed.", LIST),
  option("after_any", QUEUED, options.job_numbers, "ID,...", "Wait for these jobs to end, however they do.", LIST),
  option("on_end", DEFAULTS, shell_line, "LINE", "A shell line to run once the job has ended for good."),
  option("within", QUEUED, lease_id, "ID", "Run it on this reservation of yours."),
  option("retries", QUEUED, checks.whole, "N", "Run it again so many times if it fails."),
  option("first", QUEUED, boolean, nil, "Put it at the front of your queue."),
  option("min_free", ALL, units.size, "SIZE", "At least this much free memory, such as 20G."),
  option("max_util", ALL, percentage, "PERCENT", "At most this utilization."),
  option("min_cc", ALL, units.capability, "X.Y", "At least this compute capability."),
  option("name", ALL, text, "TEXT", "Its name has this, in any case."),
  option("gpus", ALL, gpu_list, "LIST", "Only these: indexes, ranges or UUIDs. For how many, use -n."),
  option("exclude", ALL, gpu_list, "LIST", "Not these.", LIST),
  option("idle", ALL, boolean, nil, "No job and no lease."),
  option("idle_for", ALL, units.duration, "TIME", "Seen idle for this long."),
  option("idle_under", ALL, units.size, "SIZE", IDLE_UNDER),
  option("ignore", ALL, process_names, "NAME", "A process with this name is no job.", LIST),
  option("where", ALL, condition, "EXPR", "A Lua expression over the GPU's fields.", { joined = "(%s) and (%s)" }),
  option("policy", ALL, require("cudev.pick.policy").check_name, "NAME|FILE", POLICIES),
  option("verify", ALL, boolean, nil, "Run reductions with known answers on each chosen GPU."),
  option("format", JOBS, format, "index|uuid", "How the job's GPUs are named (index)."),
  option("timeout", ALL, units.duration, "TIME"),
}

---@param taker cudev.Kind|"config"
---@return cudev.Option[]
function options.of(taker)
  return tables.filter(options.TABLE, function(each) return each.takers[taker] end)
end

---@param taker cudev.Kind|"config"
---@return cudev.OptionReaders
function options.readers(taker)
  local readers = {}
  for _, each in ipairs(options.of(taker)) do
    readers[each.name] = each.read
  end
  return readers
end

return options
