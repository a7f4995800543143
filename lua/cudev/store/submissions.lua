-- What was asked for: adding jobs to the queue of a store, and changing what they ask.

local dkjson = require("dkjson")
local failure = require("cudev.util.failure")
local history = require("cudev.store.history")
local queue = require("cudev.store.queue")
local system = require("cudev.core").system
local tables = require("cudev.util.tables")

local submissions = {}

---Jobs that were submitted together.
---@class cudev.Submission
---@field commands string[][]
---@field request string JSON.
---@field note string?
---@field after integer[]
---@field after_any integer[]
---@field on_end string?
---@field retries integer
---@field is_first boolean?
---@field patience number? The seconds after which one that still has to wait fails.
---@field environment table<string, string>
---@field umask integer
---@field cwd string
---@field machine string? A bundled one's name, or a machine file, as JSON.
---@field context { id: string, description: string }
---@field line_of fun(command: string[]): string
---@field session string?

---@param store cudev.Store
---@param submission integer
---@param new { after: integer[], after_any: integer[] }
local function add_needs(store, submission, new)
  local run = tables.find(history.find(store, new.after), function(job) return not job.line end)
  if run then
    failure.raise("BAD_INPUT", "job %d is a cudev run, so nobody sees whether it succeeds", run.id)
  end
  history.find(store, new.after_any)
  local sql = "INSERT INTO needs SELECT ?, id, id NOT IN ? FROM jobs WHERE id IN ?"
  store:run(sql, submission, new.after, tables.joined(new.after, new.after_any))
end

local ADD = [[INSERT INTO jobs (state, command, position, note, cwd, submitted, queued, submission, retries, line,
    request, context, patience, gives_up, session, on_end)
  SELECT 'queued', column1, ? + column2, ?, ?, ?, ?, ?, ?, column3, ?, ?, ?, ?, ?, ? FROM (VALUES %s)]]

---It is for a transaction, as are the others.
---@param store cudev.Store
---@param new cudev.Submission
---@return integer[] ids
function submissions.add(store, new)
  local rows = {}
  for position, command in ipairs(new.commands) do
    rows[position] = { dkjson.encode(command), position - 1, new.line_of(command) }
  end
  local sql = "INSERT INTO submissions VALUES (NULL, ?, ?, ?, ?)"
  store:run(sql, dkjson.encode(new.environment), new.umask, new.machine, new.context.description)
  local submission, now = store:last_id(), system.wall_clock()
  add_needs(store, submission, new)
  local first, gives_up = queue.next_position(store, #rows, new.is_first), new.patience and now + new.patience
  -- stylua: ignore
  store:run(ADD:format(("?"):rep(#rows, ",")), first, new.note, new.cwd, now, now, submission, new.retries,
    new.request, new.context.id, new.patience, gives_up, new.session, new.on_end, table.unpack(rows))
  if new.after[1] or new.after_any[1] then
    queue.review(store, { submission })
  end
  return tables.pluck(store:run("SELECT id FROM jobs WHERE submission = ? ORDER BY id", submission), "id")
end

---What jobs are after is their submission's, so these get a copy of theirs.
---@param store cudev.Store
---@param rows table[]
---@param new cudev.Submission
local function change_needs(store, rows, new)
  local by_submission, ids = {}, tables.pluck(rows, "id")
  for _, row in ipairs(rows) do
    table.insert(tables.group(by_submission, row.submission), row.id)
  end
  local copies = tables.map(tables.keys(by_submission), function(old)
    store:run(
      "INSERT INTO submissions SELECT NULL, environment, umask, machine, context FROM submissions WHERE id = ?",
      old
    )
    local copy = store:last_id()
    store:run("UPDATE jobs SET submission = ? WHERE id IN ?", copy, by_submission[old])
    add_needs(store, copy, new)
    return copy
  end)
  local sql = [[WITH RECURSIVE earlier (id) AS (SELECT job FROM needs WHERE submission IN ?
    UNION SELECT job FROM earlier JOIN jobs USING (id) JOIN needs USING (submission))
    SELECT min(id) FROM earlier WHERE id IN ?]]
  local circular = store:value(sql, copies, ids)
  if circular then
    failure.raise("BAD_INPUT", "job %d would wait for itself", circular)
  end
  queue.drop_unused(store, tables.keys(by_submission))
  queue.review(store, copies)
end

---Some jobs that asked for the same, and what they are to ask for now.
---@class cudev.Revision
---@field rows table[] As they were read.
---@field new cudev.Submission It has a command for each.
---@field given table The options that change.

---@param store cudev.Store
---@param revision cudev.Revision
function submissions.revise(store, revision)
  local rows, new, given = revision.rows, revision.new, revision.given
  local ids = tables.pluck(rows, "id")
  store:run("UPDATE jobs SET request = ?, note = ? WHERE id IN ?", new.request, new.note, ids)
  if not rows[1].line then -- a run
    return
  end
  store:run("UPDATE jobs SET context = ?, on_end = ? WHERE id IN ?", new.context.id, new.on_end, ids)
  for position, command in ipairs(new.commands) do
    local sql = "UPDATE jobs SET command = ?, line = ? WHERE id = ?"
    store:run(sql, dkjson.encode(command), new.line_of(command), ids[position])
  end
  if given.retries ~= nil then
    store:run("UPDATE jobs SET retries = ? WHERE id IN ?", new.retries, ids)
  end
  if given.wait ~= nil then
    store:run(
      "UPDATE jobs SET patience = ?, gives_up = ? + ? WHERE id IN ?",
      new.patience,
      system.wall_clock(),
      new.patience,
      ids
    )
  end
  if given.after ~= nil or given.after_any ~= nil then
    change_needs(store, rows, new)
  end
end

---@param store cudev.Store
---@param rows table[] Queued jobs. They keep their order.
function submissions.move_to_front(store, rows)
  local first = queue.next_position(store, #rows, true)
  table.sort(rows, function(a, b) return a.position < b.position end)
  for offset, row in ipairs(rows) do
    store:run("UPDATE jobs SET position = ? WHERE id = ?", first + offset - 1, row.id)
  end
end

return submissions
