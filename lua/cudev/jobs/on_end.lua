-- A dispatcher's --on-end lines. All that a line may want to know of its job is in variables, so none of it is code.
-- Each line gets a ticket, an empty file, and runs only in the process that deletes that. So a dispatcher that cannot
-- tell whether the one before it started a line starts it again, and it still runs once.

local environment = require("cudev.util.environment")
local failure = require("cudev.util.failure")
local programs = require("cudev.jobs.programs")
local system = require("cudev.core").system
local tables = require("cudev.util.tables")
local waiting = require("cudev.store.waiting")

local AT_ONCE, SECONDS, TIMED_OUT = 4, 60, 124
---Linux starts no program with a much longer variable.
local LONGEST_VARIABLE = 1 << 16
local WITH_TICKET = 'command rm -- "$1" 2>/dev/null || exit 0; shift; exec "$@"'

---@class cudev.OnEnd
---@field store cudev.Store
---@field context string
---@field running { pid: integer, job: integer }[]
local OnEnd = {}
OnEnd.__index = OnEnd

---@param store cudev.Store
---@param context string
---@return cudev.OnEnd
function OnEnd.new(store, context) return setmetatable({ store = store, context = context, running = {} }, OnEnd) end

---@param id integer
---@return file*?
function OnEnd:open_log(id)
  self.store:subfolder("logs")
  system.make_private("file", self.store:log_of(id))
  return (io.open(self.store:log_of(id), "a"))
end

---@param id integer
---@return string path
function OnEnd:ticket_of(id) return ("%s/%d.on-end"):format(self.store:subfolder("logs"), id) end

---@param id integer
---@param what string
function OnEnd:say(id, what)
  local log <close> = self:open_log(id)
  if log then
    log:write(("cudev: the --on-end line %s\n"):format(what))
  end
end

---@param row table
---@return string[] entries
function OnEnd:variables_for(row)
  return environment.entries(tables.merge(row.submitted.environment, {
    CUDEV_JOB = row.id,
    CUDEV_STATE = row.state,
    CUDEV_EXIT = row.exit or (row.signal and 128 + row.signal) or "",
    CUDEV_LOG = self.store:log_of(row.id),
    CUDEV_NOTE = (row.note or ""):sub(1, LONGEST_VARIABLE),
    CUDEV_COMMAND = programs.line_of(self.store:decode(row.command)):sub(1, LONGEST_VARIABLE),
  }))
end

---`timeout` keeps the limit, so that holds though this process is killed.
---@param row table
function OnEnd:start(row)
  local log <close>, variables = self:open_log(row.id), self:variables_for(row)
  local _ <close>, no_folder = environment.enter(row.submitted.environment, row.cwd)
  if no_folder then -- the line must not take another folder for its job's
    system.enter_folder(self.store:subfolder("empty"))
  end
  local shell, ticket = programs.users_shell(), self:ticket_of(row.id)
  local line = { shell, "-c", WITH_TICKET, shell, ticket, shell, "-c", row.on_end }
  local words = tables.joined({ "timeout", "-k", "5", tostring(SECONDS) }, line)
  local own_umask = system.set_umask(row.submitted.umask)
  local pid, problem = system.spawn("session", words[1], words, variables, { -1, log or -1, log or -1 })
  system.set_umask(own_umask)
  if pid then
    table.insert(self.running, { pid = pid, job = row.id })
  else
    os.remove(ticket)
    self:say(row.id, "could not be started: " .. tostring(problem))
  end
end

---It is for a transaction.
---@param most integer
---@return table[] rows
function OnEnd:take(most)
  local rows = waiting.take_on_end(self.store, self.context, most)
  for _, row in ipairs(rows) do
    if not row.was_taken then
      failure.check(system.make_private("file", self:ticket_of(row.id)))
    end
  end
  return rows
end

function OnEnd:start_due()
  local store, room = self.store, AT_ONCE - #self.running
  if room > 0 and waiting.has_on_end(store, self.context) then
    local rows = store:urgent_transaction(function() return self:take(room) end)
    for _, row in ipairs(rows) do
      self:start(row)
    end
    store:urgent_transaction(function() waiting.finish_on_end(store, tables.pluck(rows, "id")) end)
  end
end

---@return boolean has_any_ended
function OnEnd:reap()
  local count = #self.running
  self.running = tables.filter(self.running, function(line)
    local ended, status = system.reap(line.pid)
    if ended and ended > 0 and status == TIMED_OUT then
      self:say(line.job, "was ended after its minute")
    elseif ended and ended > 0 and status ~= 0 then
      self:say(line.job, "failed, with status " .. (status < 0 and 128 - status or status))
    end
    return ended == 0
  end)
  return #self.running < count
end

return OnEnd
