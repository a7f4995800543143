-- cudev.submit and cudev.jobs.

local dispatch = require("cudev.jobs.dispatch")
local failure = require("cudev.util.failure")
local open = require("cudev.jobs.open")
local requests = require("cudev.pick.request")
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
---@field after_any integer|string|integer[]?
---@field on_end string?
---@field within string?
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
    elseif tostring(word):find("\0", 1, true) or #tostring(word) > require("cudev.jobs.programs").LONGEST_WORD then
      return nil, ("word %d has a zero byte or is 128 KiB long, and no program can be given that"):format(position)
    end
  end
  return tables.map(value, tostring)
end

local READERS = { command = command }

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
---@return string[] command
---@return cudev.Request
local function read_options(given)
  if type(given) ~= "table" or given.command == nil then
    requests.make("submit", given)
    failure.raise("USAGE", 'a command is needed, as in cudev.submit{ command = { "python", "train.py" } }')
  end
  local own, words =
    tables.merge(given), require("cudev.util.options").read({ command = given.command }, READERS).command
  own.command = nil
  for name, value in pairs(own) do
    if requests.is_code(name, value) then
      local cause = "the job starts in another process, where no function can go"
      failure.raise("USAGE", "the option %s must be text: %s", name, cause)
    end
  end
  return words, requests.make("submit", own, words)
end

---@param given cudev.SubmitOptions
---@return integer id
function jobs.submit(given)
  local words, request = read_options(given)
  local program = require("cudev.util.files").find_program("cudev")
  if not program then
    failure.raise("UNSUPPORTED", "jobs need the cudev command, which is not on the PATH")
  end
  local new = submit.check({ words }, request)
  local store <close> = open.store()
  local id = store:transaction(function() return require("cudev.store.submissions").add(store, new) end)[1]
  local now = system.steady_clock()
  dispatch.ring(store, new.context.id)
  dispatch.await_round(store, new.context.id, now, function()
    start_dispatcher(program --[[@as string]], id)
  end)
  return id
end

---@param value any
---@return number?, string?
local function since(value)
  if type(value) == "number" then
    return math.tointeger(value // 1), "it is too large a number"
  end
  return require("cudev.util.times").past(value)
end

---@param given { since: number|string? }? A number is seconds since 1970, as a job's times are.
---@return cudev.Job[] all By number.
function jobs.list(given)
  local selection = require("cudev.util.options").read(given, { since = since })
  local store <close>, all = open.existing(), {}
  if not store then
    return all
  end
  require("cudev.jobs.settle").all(store)
  local listing = require("cudev.jobs.listing").new(store)
  for page in require("cudev.store.history").pages(store, selection) do
    table.move(tables.map(listing:complete(page), listing.job_of), 1, #page, #all + 1, all)
  end
  return all
end

return jobs
