-- The store: a folder with a user's SQLite database of jobs, their logs, and the locks of the processes that serve
-- them. docs/formats.md describes it.

local environment = require("cudev.util.environment")
local failure = require("cudev.util.failure")
local files = require("cudev.util.files")
local system = require("cudev.core").system
local tables = require("cudev.util.tables")

---@class cudev.Store
---@field folder string
---@field inode integer
---@field connection any
---@field locks file*?
local Store = {}
Store.__index = Store

local VERSION, APPLICATION_ID = 1, 0x43756476 -- "Cudv"
local USUAL_PATIENCE = 30 -- seconds to wait while another process has the database locked

local SCHEMA = [[
CREATE TABLE owner (user TEXT NOT NULL, host TEXT);
CREATE TABLE submissions (
  id INTEGER PRIMARY KEY AUTOINCREMENT, options TEXT NOT NULL, environment TEXT NOT NULL, umask INTEGER NOT NULL,
  machine TEXT, retries INTEGER NOT NULL);
CREATE TABLE needs (submission INTEGER NOT NULL, job INTEGER NOT NULL, PRIMARY KEY (submission, job));
CREATE TABLE jobs (
  id INTEGER PRIMARY KEY AUTOINCREMENT, state TEXT NOT NULL, command TEXT NOT NULL, note TEXT, cwd TEXT,
  submitted REAL NOT NULL, queued REAL NOT NULL, ended REAL, reason TEXT, tries INTEGER NOT NULL DEFAULT 0,
  last_try INTEGER, submission INTEGER, has_log INTEGER NOT NULL DEFAULT 0, retries INTEGER NOT NULL DEFAULT 0,
  line TEXT, position INTEGER, is_blocked INTEGER NOT NULL DEFAULT 0, is_cancelled INTEGER NOT NULL DEFAULT 0,
  awaits TEXT, awaits_behind TEXT);
CREATE TABLE tries (
  id INTEGER PRIMARY KEY, job INTEGER NOT NULL, lease TEXT NOT NULL, record TEXT, gpus TEXT NOT NULL,
  labels TEXT NOT NULL, weight REAL NOT NULL, is_counted INTEGER NOT NULL, queued REAL NOT NULL,
  started REAL NOT NULL, seen REAL NOT NULL, outcome TEXT, exit INTEGER, signal INTEGER, peak_memory INTEGER,
  mean_utilization REAL, idle_seconds REAL, energy REAL);
CREATE INDEX needs_by_job ON needs (job);
CREATE INDEX jobs_by_state ON jobs (state, is_blocked, line, position);
CREATE INDEX jobs_by_end ON jobs (ended) WHERE ended NOT NULL;
CREATE INDEX jobs_by_submission ON jobs (submission) WHERE submission NOT NULL;
]]

---@return string folder This user's on this machine.
function Store.own_folder()
  local named, state = environment.get("CUDEV_STATE_DIR"), environment.get("XDG_STATE_HOME")
  if named then
    return files.absolute(named)
  elseif not state then
    state = failure.check(environment.get("HOME"), "there is no place for the job store: set HOME or CUDEV_STATE_DIR")
    state = state .. "/.local/state"
  end
  return files.absolute(("%s/cudev/%s"):format(state, system.host_name()))
end

---@param value any
---@return string
local function literal(value)
  if value == nil then
    return "NULL"
  elseif type(value) == "string" then
    return "'" .. value:gsub("%z", "?"):gsub("'", "''") .. "'"
  elseif type(value) == "table" then
    return "(" .. table.concat(tables.map(value, literal), ",") .. ")"
  elseif math.type(value) == "float" then
    return ("%.17g"):format(value)
  end
  return tostring(value)
end

---@param message string LuaSQL's.
function Store:fail(message)
  local cause = message:gsub("^LuaSQL: ", "")
  if cause:find("malformed") or cause:find("not a database") or cause:find("^no such") then
    failure.raise(
      "BAD_INPUT",
      "the job store %s/jobs.db is damaged (%s); move its folder away to start anew",
      self.folder,
      cause
    )
  end
  failure.raise("IO", "cannot use the job store %s/jobs.db: %s", self.folder, cause)
end

---LuaSQL has no parameters, so each ? is replaced by a literal: nil, a boolean, a number, text, or a list for IN.
---@param sql string
---@param ... any
---@return table[] rows
function Store:run(sql, ...)
  local values, position, rows = table.pack(...), 0, {}
  local cursor, message = self.connection:execute((sql:gsub("%?", function()
    position = position + 1
    return literal(values[position])
  end)))
  if cursor and not tonumber(cursor) then
    -- After Ctrl-C, an open cursor would keep the store from closing.
    local _ <close> = setmetatable({}, { __close = function() cursor:close() end })
    repeat
      local row
      row, message = cursor:fetch({}, "a")
      rows[#rows + 1] = row
    until not row
  end
  if message then
    self:fail(message)
  end
  return rows
end

---@param sql string
---@param ... any
---@return any value Of its first row's only column.
function Store:value(sql, ...) return (select(2, next(self:run(sql, ...)[1] or {}))) end

---@param column string? One that holds JSON.
---@return any
function Store:decode(column)
  local value = require("dkjson").decode(column or "")
  if value == nil then
    self:fail("malformed JSON")
  end
  return value
end

---@return integer id Of the row that was added last.
function Store:last_id() return self:value("SELECT last_insert_rowid()") end

---@param work function
---@return any result
function Store:transaction(work)
  self:run("BEGIN IMMEDIATE")
  local _ <close> = setmetatable({}, { __close = function() self.connection:execute("ROLLBACK") end })
  local result = work()
  self:run("COMMIT")
  return result
end

---@return boolean is_empty
function Store:check_version()
  local found = self:run([[SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master) AS parts
    FROM pragma_application_id, pragma_user_version]])[1]
  if found.parts > 0 and found.application_id ~= APPLICATION_ID then
    failure.raise("BAD_INPUT", "%s/jobs.db is a database, but no job store of cudev's", self.folder)
  elseif found.user_version > VERSION then
    local message = "the job store %s/jobs.db has version %d, which needs a newer cudev; this one reads version %d"
    failure.raise("BAD_INPUT", message, self.folder, found.user_version, VERSION)
  end
  return found.parts == 0
end

---@return boolean exists False once it has been deleted or moved, even if there is a new one.
function Store:exists() return system.inode_of(self.folder .. "/jobs.db") == self.inode end

function Store:close()
  self:unlock()
  -- LuaSQL refuses once memory has run out while it made a cursor. That error must not replace the first.
  local _, refusal = pcall(self.connection.close, self.connection)
  failure.pass_on_fatal(refusal)
end

Store.__close = Store.close

---@param folder string
---@param patience integer Seconds.
---@param is_read_only boolean?
---@return cudev.Store
local function connect(folder, patience, is_read_only)
  local has_binding, binding = pcall(require, "luasql.sqlite3")
  if not has_binding then
    failure.pass_on_fatal(binding)
    failure.raise(
      "UNSUPPORTED",
      "jobs need LuaSQL's SQLite driver (Debian's lua-sql-sqlite3, or the rock luasql-sqlite3)"
    )
  end
  local self = setmetatable({ folder = folder, inode = system.inode_of(folder .. "/jobs.db") }, Store)
  local connection, message = binding.sqlite3():connect(folder .. "/jobs.db", 1000 * patience, is_read_only)
  if not connection then
    self:fail(message)
  end
  self.connection = connection
  return self
end

---@param folder string
local function make_folder(folder)
  for ending in (folder .. "/"):gmatch("[^/]()/") do
    if not files.exists(folder:sub(1, ending - 1)) then
      failure.check(system.make_private("folder", folder:sub(1, ending - 1)))
    end
  end
end

---sudo may keep its user's HOME. Root would then run that user's jobs, or make a store that they cannot open.
---@param path string?
local function refuse_root_in(path)
  local _, owner = system.inode_of(path or "/")
  if system.uid() == 0 and owner and owner ~= 0 then
    failure.raise(
      "IO",
      "%s belongs to %s, so root keeps no jobs there; set CUDEV_STATE_DIR",
      path,
      system.user_name(owner)
    )
  end
end

---Makes it if there is none.
---@param folder string?
---@param patience integer? Seconds.
---@return cudev.Store
function Store.open(folder, patience)
  folder = folder or Store.own_folder()
  refuse_root_in(folder .. "/jobs.db")
  if not environment.get("CUDEV_STATE_DIR") then
    refuse_root_in(environment.get("HOME"))
  end
  make_folder(folder)
  failure.check(system.make_private("file", folder .. "/jobs.db"))
  local self = connect(folder, patience or USUAL_PATIENCE)
  if self:check_version() then
    self:transaction(function()
      if self:check_version() then
        for statement in SCHEMA:gmatch("[^;]+;") do
          self:run(statement)
        end
        self:run("INSERT INTO owner VALUES (?, ?)", system.user_name(system.uid()), system.host_name())
        self:run("PRAGMA application_id = ?", APPLICATION_ID)
        self:run("PRAGMA user_version = ?", VERSION)
      end
    end)
  end
  self:run("PRAGMA secure_delete = ON") -- environments hold secrets
  return self
end

---@param patience integer? Seconds.
---@return cudev.Store? store This user's, if there is one.
function Store.find(patience)
  if files.exists(Store.own_folder() .. "/jobs.db") then
    return Store.open(nil, patience)
  end
end

---@param folder string
---@return cudev.Store? store nil if it is still empty.
function Store.read_only(folder)
  local self = connect(folder, USUAL_PATIENCE, true)
  if not self:check_version() then
    return self
  end
  self:close()
end

---A keeper locks the byte whose offset is its job's number, and the dispatcher byte 0. Unlike a process id, a lock
---cannot outlast its process, or a reboot.
---@return file*
function Store:lock_file()
  if not self.locks then
    failure.check(system.make_private("file", self.folder .. "/locks"))
    self.locks = failure.check(io.open(self.folder .. "/locks", "r+"))
  end
  return self.locks
end

---@param number integer
---@return boolean is_taken
function Store:lock(number) return failure.check(system.lock_byte(self:lock_file(), number)) end

function Store:unlock()
  if self.locks then
    self.locks:close()
  end
  self.locks = nil
end

---@param number integer
---@return boolean is_locked By another process.
function Store:is_locked(number) return failure.check(system.is_byte_locked(self:lock_file(), number)) end

---@param id integer
---@return string
function Store:log_of(id) return ("%s/logs/%d.log"):format(self.folder, id) end

return Store
