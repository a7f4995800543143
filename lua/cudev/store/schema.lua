-- The tables of a job store, and how one of version 1 comes to have them. docs/formats.md describes them.

local schema = { VERSION = 2, APPLICATION_ID = 0x43756476 } -- "Cudv"

local NEW_TABLES = [[
CREATE TABLE submissions (
  id INTEGER PRIMARY KEY AUTOINCREMENT, environment TEXT NOT NULL, umask INTEGER NOT NULL, machine TEXT,
  context TEXT NOT NULL);
CREATE TABLE reservations (
  lease TEXT PRIMARY KEY, weight REAL NOT NULL, queued REAL NOT NULL, started REAL NOT NULL, ends REAL NOT NULL);
]]

local INDEXES = [[
CREATE INDEX jobs_by_state ON jobs (state, context);
CREATE INDEX queue_in_order ON jobs (context, position) WHERE state = 'queued' AND is_blocked = 0;
CREATE INDEX queue_by_line ON jobs (context, line, awaited_by, position, state, is_blocked)
  WHERE state = 'queued' AND is_blocked = 0;
CREATE INDEX queue_by_patience ON jobs (context, gives_up) WHERE state = 'queued' AND gives_up NOT NULL;
CREATE INDEX jobs_by_session ON jobs (session) WHERE session NOT NULL;
CREATE INDEX jobs_to_tell ON jobs (context, ended) WHERE is_on_end_due;
CREATE INDEX tries_by_job ON tries (job);
CREATE INDEX tries_by_end ON tries (seen);
]]

local TABLES = [[
CREATE TABLE owner (user TEXT NOT NULL, host TEXT);
CREATE TABLE needs (
  submission INTEGER NOT NULL, job INTEGER NOT NULL, is_any INTEGER NOT NULL DEFAULT 0, PRIMARY KEY (submission, job));
CREATE TABLE jobs (
  id INTEGER PRIMARY KEY AUTOINCREMENT, state TEXT NOT NULL, command TEXT NOT NULL, note TEXT, cwd TEXT,
  submitted REAL NOT NULL, queued REAL NOT NULL, ended REAL, reason TEXT, tries INTEGER NOT NULL DEFAULT 0,
  last_try INTEGER, submission INTEGER, has_log INTEGER NOT NULL DEFAULT 0, retries INTEGER NOT NULL DEFAULT 0,
  line TEXT, position INTEGER, is_blocked INTEGER NOT NULL DEFAULT 0, is_cancelled INTEGER NOT NULL DEFAULT 0,
  request TEXT, context TEXT, patience REAL, gives_up REAL, awaited_by TEXT, session TEXT,
  is_held INTEGER NOT NULL DEFAULT 0, on_end TEXT, is_on_end_due INTEGER NOT NULL DEFAULT 0);
CREATE TABLE tries (
  id INTEGER PRIMARY KEY, job INTEGER NOT NULL, lease TEXT NOT NULL, record TEXT, gpus TEXT NOT NULL,
  labels TEXT NOT NULL, weight REAL NOT NULL, is_counted INTEGER NOT NULL, queued REAL NOT NULL,
  started REAL NOT NULL, seen REAL NOT NULL, outcome TEXT, exit INTEGER, signal INTEGER, peak_memory INTEGER,
  mean_utilization REAL, idle_seconds REAL, energy REAL, paused REAL, pauses INTEGER, lent REAL, within TEXT);
CREATE INDEX needs_by_job ON needs (job);
CREATE INDEX jobs_by_end ON jobs (ended) WHERE ended NOT NULL;
CREATE INDEX jobs_by_submission ON jobs (submission) WHERE submission NOT NULL;
]]

-- No column of `jobs` goes, so a keeper of version 1 can still record the end of its job.
local FROM_1 = [[
ALTER TABLE jobs ADD request TEXT;
ALTER TABLE jobs ADD context TEXT;
ALTER TABLE jobs ADD patience REAL;
ALTER TABLE jobs ADD gives_up REAL;
ALTER TABLE jobs ADD awaited_by TEXT;
ALTER TABLE jobs ADD session TEXT;
ALTER TABLE jobs ADD is_held INTEGER NOT NULL DEFAULT 0;
ALTER TABLE jobs ADD on_end TEXT;
ALTER TABLE jobs ADD is_on_end_due INTEGER NOT NULL DEFAULT 0;
ALTER TABLE needs ADD is_any INTEGER NOT NULL DEFAULT 0;
ALTER TABLE tries ADD paused REAL;
ALTER TABLE tries ADD pauses INTEGER;
ALTER TABLE tries ADD lent REAL;
ALTER TABLE tries ADD within TEXT;
DROP INDEX jobs_by_state;
DROP TABLE submissions;
]]

---@param store cudev.Store
---@param script string
local function run_all(store, script)
  for statement in script:gmatch("[^;]+;") do
    store:run(statement)
  end
  store:run("PRAGMA user_version = ?", schema.VERSION)
end

---It is for a transaction, as is the next.
---@param store cudev.Store
---@param user string
---@param host string?
function schema.create(store, user, host)
  run_all(store, TABLES .. NEW_TABLES .. INDEXES)
  store:run("INSERT INTO owner VALUES (?, ?)", user, host)
  store:run("PRAGMA application_id = ?", schema.APPLICATION_ID)
end

---@param store cudev.Store
---@param describe fun(old: table): cudev.Submission Is given the columns of a submission, and its `cwd` and `command`.
function schema.migrate(store, describe)
  local olds = store:run([[SELECT submissions.*, cwd, command FROM submissions
    JOIN jobs ON jobs.id = (SELECT min(id) FROM jobs WHERE submission = submissions.id)]])
  run_all(store, FROM_1 .. NEW_TABLES .. INDEXES)
  for _, old in ipairs(olds) do
    local new = describe(old)
    local sql = "INSERT INTO submissions VALUES (?, ?, ?, ?, ?)"
    store:run(sql, old.id, old.environment, old.umask, old.machine, new.context.description)
    sql = "UPDATE jobs SET request = ?, context = ?, line = ?, patience = ?, gives_up = queued + ? WHERE submission = ?"
    store:run(
      sql,
      new.request,
      new.context.id,
      new.line_of(store:decode(old.command)),
      new.patience,
      new.patience,
      old.id
    )
  end
end

return schema
