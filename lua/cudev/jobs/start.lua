-- Starts the jobs that a dispatcher has got GPUs for. Each is marked as running before its shim exists, and its job
-- file tells whether that shim came to start it. So none runs twice, and none is lost with a dispatcher.

local environment = require("cudev.util.environment")
local failure = require("cudev.util.failure")
local job_file = require("cudev.jobs.job_file")
local shim = require("cudev.jobs.shim")
local system = require("cudev.core").system
local tables = require("cudev.util.tables")
local tries = require("cudev.store.tries")

---One job on its way. Closing it takes back all that its shim has not got.
---@class cudev.Starting
---@field row cudev.Row
---@field grant cudev.Grant
---@field launch cudev.Launch?
---@field files file*[]
---@field descriptors table<integer, integer|file*>
---@field is_started boolean?
local Starting = {}
Starting.__index = Starting

function Starting:__close()
  if self.is_started then
    self.grant.entry:leave()
  else
    self.grant.entry:withdraw()
    os.remove(self.launch and self.launch.brief.account or "")
  end
  tables.map(self.files, io.close)
end

---@param file file*?
---@param message string?
---@return file*
function Starting:own(file, message)
  table.insert(self.files, failure.check(file, message))
  return file --[[@as file*]]
end

---@param submitted cudev.Submitted
---@return file* spec As src/shim/shim.c reads it.
function Starting:spec(submitted)
  local own = { PYTHONUNBUFFERED = "1" } -- or its lines would wait in a buffer, and die with it
  local variables = tables.merge(
    own,
    submitted.environment,
    self.launch.variables,
    { CUDEV_JOB = self.row.id, CUDEV_TRY = self.row.tries + 1 }
  )
  local head = { self.row.cwd, submitted.umask, #self.launch.words }
  local strings = tables.joined(tables.joined(head, self.launch.words), environment.entries(variables))
  local file = self:own(system.memory_file("r+"))
  failure.check(system.write_at(file, 0, table.concat(strings, "\0") .. "\0"))
  return file
end

---@param store cudev.Store
---@param submitted cudev.Submitted
---@return boolean is_ready False while the processes of its last try still have its lock, or if the row is out of date.
function Starting:prepare(store, submitted)
  local id, launch = self.row.id, require("cudev.jobs.launch")
  local lock = store:lock(id)
  if not lock then
    return false
  end
  self:own(lock)
  if not tries.may_start(store, self.row) then -- its job file may be all that tells how a try has ended
    return false
  end
  self.launch = launch.prepare(self.grant, store:decode(self.row.command), submitted.environment)
  local brief, path = self.launch.brief, job_file.path(store.folder, id)
  brief.store, brief.job, brief.cwd = store.folder, id, self.row.cwd
  store:subfolder("logs")
  store:subfolder("running")
  os.remove(path)
  failure.check(system.make_private("file", path))
  failure.check(system.make_private("file", store:log_of(id)))
  local file = self:own(job_file.fill(failure.check(io.open(path, "r+")), brief))
  self.descriptors = launch.descriptors(self.grant, file, self:own(io.open(store:log_of(id), "a")))
  self.descriptors[shim.LOCK], self.descriptors[shim.SPEC] = lock, self:spec(submitted)
  return true
end

---@class cudev.Batch
---@field [integer] cudev.Starting
local Batch = {}
Batch.__index = Batch

---@return cudev.Batch
function Batch.new() return setmetatable({}, Batch) end

function Batch:__close()
  while self[1] do
    local _ <close> = table.remove(self)
  end
end

---@param row cudev.Row
---@param grant cudev.Grant It now belongs to the batch.
---@param store cudev.Store
---@param submitted cudev.Submitted
---@return boolean is_added
function Batch:add(row, grant, store, submitted)
  local starting = setmetatable({ row = row, grant = grant, files = {} }, Starting)
  table.insert(self, starting)
  local is_ready, problem = failure.catch(starting.prepare, starting, store, submitted)
  if not is_ready then
    local _ <close> = table.remove(self)
  end
  if problem then
    error(problem, 0)
  end
  return is_ready == true
end

---@param store cudev.Store
---@param bell string The dispatcher's.
---@param may_start fun(): boolean Is asked at the last moment.
function Batch:start(store, bell, may_start)
  local marked = store:transaction(function()
    return tables.filter(self, function(each) return tries.start(store, each.row, each.launch.brief) end)
  end)
  local variables = environment.variables()
  for _, starting in ipairs(marked) do
    if not may_start() then
      break
    elseif starting.row.tries > 0 then
      local line = ("cudev: try %d starts here\n"):format(starting.row.tries + 1)
      system.write_if_ready(starting.descriptors[shim.LOG], line)
    end
    variables.CUDEV_JOB = tostring(starting.row.id)
    local call = { "cudev.jobs.keeper", starting.grant.record.id }
    shim.start({ mode = "start", variables = variables, call = call, descriptors = starting.descriptors, bell = bell })
    starting.is_started = true
  end
end

return Batch
