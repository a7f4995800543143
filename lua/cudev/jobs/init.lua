-- cudev.submit and cudev.jobs.

local Store = require("cudev.jobs.store")
local failure = require("cudev.util.failure")
local history = require("cudev.jobs.history")
local options = require("cudev.util.options")
local submit = require("cudev.jobs.submit")
local system = require("cudev.core").system
local tables = require("cudev.util.tables")

local jobs = {}

---What cudev.submit takes, beside the options of a lease.
---@class cudev.SubmitOptions: cudev.Options
---@field command (string|number)[]
---@field for number|string?
---@field format "index"|"uuid"?
---@field after integer|string|integer[]?
---@field retries integer?
---@field first boolean?

---@param value any
---@return string[]?
---@return string?
local function command(value)
  if type(value) ~= "table" or #value == 0 or tables.count_keys(value) ~= #value then
    return nil, 'a list of words was expected, such as { "python", "train.py" }'
  end
  for position, word in ipairs(value) do
    if type(word) ~= "string" and type(word) ~= "number" then
      return nil, ("word %d is a %s"):format(position, type(word))
    elseif tostring(word):find("\0", 1, true) or #tostring(word) > submit.LONGEST_WORD then
      return nil, ("word %d has a zero byte or is 128 KiB long, and no program can be given that"):format(position)
    end
  end
  return tables.map(value, tostring)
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

local READERS = tables.merge(require("cudev.pick.request").READERS, {
  command = command,
  ["for"] = require("cudev.util.units").term,
  format = format,
  after = history.parse_ids,
  retries = submit.retries,
  first = options.typed("boolean"),
})

---@param given table
---@return table stored Those of `run`, as the store can hold them.
local function options_of_run(given)
  local stored = tables.merge(given)
  stored.command, stored.after, stored.retries, stored.first = nil, nil, nil, nil
  for name, value in pairs(stored) do
    if type(value) == "function" or (name == "policy" and type(value) == "table") then
      failure.raise(
        "USAGE",
        "the option %s must be text: the job starts in another process, where no function can go",
        name
      )
    elseif value == math.huge then
      stored[name] = "forever"
    end
  end
  return stored
end

---This process may be no Lua interpreter, so it has the command start the dispatcher, as each job command does.
---@param program string
---@param id integer
local function start_dispatcher(program, id)
  local variables = require("cudev.jobs.launch").outside_variables()
  variables.CUDEV_MACHINE = nil
  local words = { program, "jobs", tostring(id) }
  local child <close> = require("cudev.util.child").start({ path = program, words = words, variables = variables })
  if not child:wait(system.steady_clock() + 60) or (child.status or 0) ~= 0 then
    failure.raise(
      "UNSUPPORTED",
      "job %d is queued, but %s cannot start it: %s",
      id,
      program,
      child:output():match("[^\n]*")
    )
  end
end

---@param given cudev.SubmitOptions
---@return integer id
function jobs.submit(given)
  local read = options.read(given, READERS)
  if not read.command then
    failure.raise("USAGE", 'a command is needed, as in cudev.submit{ command = { "python", "train.py" } }')
  end
  local stored, program = options_of_run(given), require("cudev.util.files").find_program("cudev")
  if not program then
    failure.raise("UNSUPPORTED", "jobs need the cudev command, which is not on the PATH")
  end
  local ids, opened = submit.all({ read.command }, stored, read)
  local store <close> = opened
  if require("cudev.jobs.dispatch").ring_or_miss(store) then
    start_dispatcher(program --[[@as string]], ids[1])
  end
  return ids[1]
end

---@return cudev.Job[] all By number.
function jobs.list()
  local store <close> = Store.find()
  if not store then
    return {}
  end
  require("cudev.jobs.tries").mark_lost(store)
  return tables.map(history.complete(store, history.select(store, "true")), history.job_of)
end

return jobs
