-- The store: a folder with a user's SQLite database of jobs, their logs, and the locks of the processes that serve
-- them. docs/formats.md describes it.

local environment = require("cudev.util.environment")
local failure = require("cudev.util.failure")
local files = require("cudev.util.files")
local schema = require("cudev.store.schema")
local system = require("cudev.core").system
local tables = require("cudev.util.tables")

---@class cudev.Store
---@field folder string
---@field inode integer
---@field version integer 0 while it is empty.
---@field connection any
---@field locks file*?
local Store = {}
Store.__index = Store

local USUAL_PATIENCE = 30 -- seconds to wait while another process has the database locked
---A file of so many bytes is given up when the disk is full, so that jobs can still be ended, recorded and cleared.
local RESERVE = 192 << 10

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
  message = ("cannot use the job store %s/jobs.db: %s"):format(self.folder, cause)
  -- A quota that is used up comes as an I/O error, and a journal that cannot be made as a file that does not open.
  local is_full = cause:find("is full") or cause:find("I/O error") or cause:find("unable to open")
  failure.throw({ code = "IO", message = message, is_for_want_of_room = is_full ~= nil })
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

function Store:fill_reserve()
  local path = self.folder .. "/reserve"
  local file <close> = system.make_private("file", path) and io.open(path, "a")
  if file then
    file:write(("\0"):rep(RESERVE - file:seek("end")))
  end
end

---A transaction that a full disk does not stop.
---@param work function
---@return any result
function Store:urgent_transaction(work)
  local result, problem = failure.catch(self.transaction, self, work)
  if not problem then
    return result
  elseif not problem.is_for_want_of_room then
    error(problem, 0)
  end
  os.remove(self.folder .. "/reserve")
  local _ <close> = setmetatable({}, { __close = function() self:fill_reserve() end })
  return self:transaction(work)
end

---@return integer version
function Store:read_version()
  local found = self:run([[SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master) AS parts
    FROM pragma_application_id, pragma_user_version]])[1]
  if found.parts > 0 and found.application_id ~= schema.APPLICATION_ID then
    failure.raise("BAD_INPUT", "%s/jobs.db is a database, but no job store of cudev's", self.folder)
  elseif found.user_version > schema.VERSION then
    local message = "the job store %s/jobs.db has version %d, which needs a newer cudev; this one reads version %d"
    failure.raise("BAD_INPUT", message, self.folder, found.user_version, schema.VERSION)
  end
  self.version = found.user_version
  return self.version
end

---@return boolean exists False once it has been deleted or moved, even if there is a new one.
function Store:exists() return system.inode_of(self.folder .. "/jobs.db") == self.inode end

function Store:close()
  if self.locks then
    self.locks:close()
  end
  self.locks = nil
  -- LuaSQL refuses once memory has run out while it made a cursor. That error must not replace the first.
  local _, refusal = pcall(self.connection.close, self.connection)
  failure.pass_on_fatal(refusal)
end

Store.__close = Store.close

---@param folder string
---@param patience number Seconds.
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
  local connection, message = binding.sqlite3():connect(folder .. "/jobs.db", math.floor(1000 * patience), is_read_only)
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

---Makes it if there is none. It may be of an earlier version: jobs/open.lua mends that.
---@param folder string
---@param patience number? Seconds.
---@return cudev.Store
function Store.open(folder, patience)
  refuse_root_in(folder .. "/jobs.db")
  if not environment.get("CUDEV_STATE_DIR") then
    refuse_root_in(environment.get("HOME"))
  end
  make_folder(folder)
  failure.check(system.make_private("file", folder .. "/jobs.db"))
  local self = connect(folder, patience or USUAL_PATIENCE)
  local version = self:read_version()
  self:run("PRAGMA secure_delete = ON") -- environments hold secrets
  self:run("PRAGMA synchronous = EXTRA") -- or a power cut could undo a commit, and a job would run twice
  if version == 0 then
    self:transaction(function()
      if self:read_version() == 0 then
        schema.create(self, system.user_name(system.uid()), system.host_name())
      end
    end)
    self:read_version()
    self:fill_reserve()
  end
  return self
end

---@param folder string
---@return cudev.Store? store nil if it is still empty.
function Store.read_only(folder)
  local _ <close> = failure.check(io.open(folder .. "/jobs.db")) -- SQLite would not say why
  local self = connect(folder, USUAL_PATIENCE, true)
  if self:read_version() > 0 then
    return self
  end
  self:close()
end

---@return cudev.Store? store This user's, if there is one.
function Store.own_read_only()
  local folder = failure.catch(require("cudev.store.folder"))
  if folder and files.exists(folder .. "/jobs.db") then
    return Store.read_only(folder)
  end
end

---@return file*
function Store:open_locks()
  failure.check(system.make_private("file", self.folder .. "/locks"))
  return failure.check(io.open(self.folder .. "/locks", "r+"))
end

---Each running job has the byte whose offset is its number, and each dispatcher one far beyond. Unlike a process id, a
---lock cannot outlast its processes, or a reboot.
---@param number integer
---@return file*? lock It lasts while any process has this open. nil if another has that byte.
function Store:lock(number)
  local file = self:open_locks()
  local is_taken, message = system.lock_byte(file, number)
  if is_taken then
    return file
  end
  file:close()
  failure.check(is_taken, message)
end

---@param number integer
---@return boolean is_locked
---@return integer? pid Only a process of version 1 has its lock for itself.
function Store:is_locked(number)
  self.locks = self.locks or self:open_locks()
  local is_locked, owner = system.is_byte_locked(self.locks, number)
  return failure.check(is_locked, owner), is_locked and owner > 0 and owner or nil
end

---@param name string
---@return string path Of a folder in the store, which is made if it is not there.
function Store:subfolder(name)
  failure.check(system.make_private("folder", self.folder .. "/" .. name))
  return self.folder .. "/" .. name
end

---@param id integer
---@return string
function Store:log_of(id) return ("%s/logs/%d.log"):format(self.folder, id) end

return Store
