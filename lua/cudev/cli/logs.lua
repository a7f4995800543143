local console = require("cudev.cli.console")
local failure = require("cudev.util.failure")
local history = require("cudev.store.history")
local job_commands = require("cudev.cli.job_commands")
local system = require("cudev.core").system

local POLL, POLLS_FOR_A_TENDING = 0.1, 10

---@param path string
---@param from integer
---@return integer copied_to
local function copy(path, from)
  local file <close>, message = io.open(path, "rb")
  failure.check(file, message):seek("set", from)
  ---@cast file -nil
  for chunk in file:lines(1 << 16) do
    console.write(chunk)
  end
  return (file:seek())
end

---@param path string
---@param count integer
---@return integer offset Where its last so many lines begin.
local function start_of_tail(path, count)
  local CHUNK, file <close> = 1 << 16, failure.check(io.open(path, "rb"))
  local at = file:seek("end") - 1 -- a line feed there only ends the last line
  if count == 0 then
    return at + 1
  end
  while at > 0 do
    local size = math.min(at, CHUNK)
    at = file:seek("set", at - size)
    for back in file:read(size):reverse():gmatch("()\n") do
      count = count - 1
      if count == 0 then
        return at + size - back + 1
      end
    end
  end
  return 0
end

---@param job table One with no log.
local function explain(job)
  if not job.line then
    failure.raise("BAD_INPUT", "job %d is a cudev run, whose output went where its command's did", job.id)
  elseif job.tries > 0 then
    failure.raise("BAD_INPUT", "the log of job %d has been cleared", job.id)
  elseif job.state == "queued" then
    console.note(("job %d has not started yet; -f would wait for it"):format(job.id))
  else
    console.note(("job %d never started: %s"):format(job.id, job.reason or "it was cancelled"))
  end
end

---@type cudev.Command
return {
  summary = "Print a submitted job's output and errors.",
  examples = { "cudev logs 12", "cudev logs -f --tail 20 last" },
  define = function(command)
    command:flag("-f --follow", "Go on until the job has ended.")
    command
      :option("--tail", "Begin with the last N lines.")
      :argname("N")
      :convert(require("cudev.cli.parser").reading("--tail", require("cudev.util.options").whole))
    command:argument("id", "The job's number, or last."):argname("ID")
  end,
  run = function(args)
    local ids = job_commands.ids({ args.id })
    if #ids > 1 then
      failure.raise("USAGE", "logs takes one job at a time")
    end
    local store <close> = job_commands.open()
    local _ <close>, copied = args.follow and store and job_commands.await_as_holder(store, ids) or nil, 0
    for round = 1, math.maxinteger do
      local job = history.find(store, ids)[1]
      ---@cast store -nil
      local is_last = job.ended or not args.follow or not job.line
      if job.has_log == 1 then
        if args.tail and round == 1 then
          copied = start_of_tail(store:log_of(job.id), args.tail)
        end
        copied = copy(store:log_of(job.id), copied)
      elseif is_last then
        explain(job)
      end
      if is_last then
        return
      elseif round % POLLS_FOR_A_TENDING == 0 then
        job_commands.tend(store)
      end
      system.sleep(POLL)
    end
  end,
}
