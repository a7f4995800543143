-- Reading the queue of a store, as a dispatcher does. Jobs of one line ask for the same and look the same to others, so
-- their number costs little. A line's name begins with its shape, which is only what they ask for.

local tables = require("cudev.util.tables")

local waiting = {}

---So many jobs at the front are read one by one.
local EXACT = 32
---Behind those, the jobs of more lines than this are taken together by shape.
local MOST_LINES = 100
local SHAPE = 16
---`is_on_end_due`, while a dispatcher is starting the line.
local TAKEN = 2

local COLUMNS = "id, line, awaited_by, position, queued, note, command, cwd, request, submission, tries"
local READY = "WHERE state = 'queued' AND is_blocked = 0 AND context = ?"

---@class cudev.Row
---@field id integer
---@field line string
---@field awaited_by string?
---@field position integer
---@field queued number
---@field note string?
---@field command string JSON, as is the next.
---@field request string
---@field cwd string
---@field submission integer
---@field tries integer
---@field count integer How many jobs it is the first of.
---@field is_mixed boolean? Whether they are of several lines, so that `line` is only their shape.

---@param line string
---@return string
function waiting.shape_of(line) return line:sub(1, SHAPE) end

---@param store cudev.Store
---@param context string
---@return cudev.Row[] rows In order, of the jobs that wait for nothing but GPUs: the first ones, then the rest by line.
function waiting.rows(store, context)
  local sql = "SELECT %s, 1 AS count FROM jobs INDEXED BY queue_in_order %s ORDER BY position LIMIT ?"
  local rows = store:run(sql:format(COLUMNS, READY), context, EXACT)
  if #rows < EXACT then
    return rows
  end
  sql = [[SELECT %s, count FROM (SELECT id AS first, min(position), count(*) AS count FROM jobs INDEXED BY queue_by_line
    %s AND position > ? GROUP BY %s, awaited_by LIMIT ?) JOIN jobs ON id = first ORDER BY +position]]
  local rest = store:run(sql:format(COLUMNS, READY, "line"), context, rows[#rows].position, MOST_LINES + 1)
  if #rest > MOST_LINES then
    rest = store:run(sql:format(COLUMNS, READY, "substr(line, 1, ?)"), context, rows[#rows].position, SHAPE, -1)
    for _, row in ipairs(rest) do
      row.line, row.is_mixed = waiting.shape_of(row.line), row.count > 1
    end
  end
  return tables.joined(rows, rest)
end

---@param store cudev.Store
---@param context string
---@param row { line: string, awaited_by: string?, position: integer, count: integer }
---@return cudev.Row[] rows One for each of the jobs that it is the first of.
function waiting.each_of(store, context, row)
  local sql = [[SELECT %s, 1 AS count FROM jobs INDEXED BY queue_by_line %s AND line BETWEEN ? AND ?
    AND awaited_by IS ? AND position >= ? ORDER BY position LIMIT ?]]
  return store:run(
    sql:format(COLUMNS, READY),
    context,
    row.line,
    row.line .. "g",
    row.awaited_by,
    row.position,
    row.count
  )
end

---@param store cudev.Store
---@param context string
---@param now number
---@return { id: integer, line: string }[] jobs Those whose patience is at an end.
---@return number next When that of another will be.
function waiting.impatient(store, context, now)
  local from = " FROM jobs INDEXED BY queue_by_patience " .. READY .. " AND gives_up "
  local jobs = store:run("SELECT id, line" .. from .. "<= ?", context, now)
  return jobs, store:value("SELECT min(gives_up)" .. from .. "> ?", context, now) or math.huge
end

---@param store cudev.Store
---@return string[] contexts Those that have queued jobs, or --on-end lines to run.
function waiting.contexts(store)
  -- It steps through the index from one to the next.
  local sql = [[WITH RECURSIVE contexts (name) AS (SELECT min(context) FROM jobs WHERE state = 'queued'
    UNION ALL SELECT (SELECT min(context) FROM jobs WHERE state = 'queued' AND context > name) FROM contexts
    WHERE name NOT NULL) SELECT name FROM contexts WHERE name NOT NULL
    UNION SELECT context FROM jobs INDEXED BY jobs_to_tell WHERE is_on_end_due]]
  return tables.pluck(store:run(sql), "name")
end

---@class cudev.Submitted
---@field environment table<string, string>
---@field umask integer
---@field machine string|table?
---@field machine_json string?
---@field context table

---@param store cudev.Store
---@param id integer?
---@return cudev.Submitted?
function waiting.submission(store, id)
  local row = store:run(
    "SELECT environment, umask, machine, machine AS machine_json, context FROM submissions WHERE id = ?",
    id
  )[1]
  for _, column in ipairs(row and { "environment", "machine", "context" } or {}) do
    row[column] = row[column] and store:decode(row[column])
  end
  return row
end

---@param store cudev.Store
---@param context string
---@return { submission: integer?, request: string? } job One that its dispatcher has work with; empty if there is none.
function waiting.any_job(store, context)
  local sql = [[SELECT submission, request FROM jobs WHERE state = 'queued' AND context = ?
    UNION ALL SELECT submission, request FROM jobs INDEXED BY jobs_to_tell WHERE is_on_end_due AND context = ? LIMIT 1]]
  return store:run(sql, context, context)[1] or {}
end

---Takes the jobs that ended first among those whose --on-end line is due. It is for a transaction.
---@param store cudev.Store
---@param context string
---@param most integer
---@return table[] rows Each with its `submitted`, and whether it `was_taken` before.
function waiting.take_on_end(store, context, most)
  local sql = [[SELECT jobs.id, state, command, note, cwd, on_end, is_on_end_due, submission, exit, signal
    FROM jobs INDEXED BY jobs_to_tell LEFT JOIN tries ON tries.id = last_try
    WHERE is_on_end_due AND context = ? ORDER BY ended LIMIT ?]]
  local rows = store:run(sql, context, most)
  for _, row in ipairs(rows) do
    row.submitted, row.was_taken = waiting.submission(store, row.submission), row.is_on_end_due == TAKEN
  end
  store:run("UPDATE jobs SET is_on_end_due = ?, has_log = 1 WHERE id IN ?", TAKEN, tables.pluck(rows, "id"))
  return rows
end

---Records that these lines have been started. It is for a transaction.
---@param store cudev.Store
---@param ids integer[]
function waiting.finish_on_end(store, ids)
  store:run("UPDATE jobs SET is_on_end_due = 0 WHERE id IN ? AND is_on_end_due = ?", ids, TAKEN)
  require("cudev.store.queue").forget_done(store, ids)
end

---@param store cudev.Store
---@param context string
---@return boolean
function waiting.has_on_end(store, context)
  local sql = "SELECT id FROM jobs INDEXED BY jobs_to_tell WHERE is_on_end_due AND context = ? LIMIT 1"
  return store:value(sql, context) ~= nil
end

---@param store cudev.Store
---@param context string? By default, of all.
---@return integer[] ids Of the queued jobs.
function waiting.all_ids(store, context)
  local sql = "SELECT id FROM jobs WHERE state = 'queued'" .. (context and " AND context = ?" or "")
  return tables.pluck(store:run(sql, context), "id")
end

return waiting
