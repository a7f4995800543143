-- Reading the files that users hand in.

local failure = require("cudev.util.failure")

local files = {}

local LIMIT = 16 << 20

---@param path string "-" is standard input.
---@return string
function files.name(path)
  if path == "-" then
    return "standard input"
  end
  return path
end

---@param path string
---@return string name What follows its last slash.
function files.last_part(path) return path:match("^.*/(.*)") or path end

---@param path string "-" is standard input.
---@return string contents
function files.read(path)
  local file = io.stdin
  if path ~= "-" then
    file = failure.check(io.open(path, "rb"))
  end
  local chunks, size = {}, 0
  repeat
    local chunk, problem = file:read(1024 + size) -- most files are small, and some commands read thousands
    if problem then
      failure.raise("IO", "%s: %s", files.name(path), problem)
    end
    chunks[#chunks + 1], size = chunk, size + #(chunk or "")
  until not chunk or size > LIMIT
  if path ~= "-" then
    file:close()
  end
  local contents = table.concat(chunks)
  if size > LIMIT then
    failure.raise("BAD_INPUT", "%s: it is larger than 16 MiB, which is the limit", files.name(path))
  elseif contents:find("\0", 1, true) then
    failure.raise("BAD_INPUT", "%s: it is UTF-16 or not text at all; save it as UTF-8", files.name(path))
  end
  return (contents:gsub("^\239\187\191", ""))
end

---@param path string
---@return string? line The first of a small system file, if it is there.
function files.first_line(path)
  local file <close> = io.open(path)
  return file and file:read("l")
end

---@param path string
---@return boolean exists True also for one that is there and cannot be read.
function files.exists(path)
  local ENOENT, ENOTDIR = 2, 20
  local file <close>, _, errno = io.open(path)
  return file ~= nil or (errno ~= ENOENT and errno ~= ENOTDIR)
end

---@param path string
---@return string
function files.absolute(path)
  if path:find("^/") then
    return path
  end
  return failure.check(require("cudev.core").system.folder()) .. "/" .. path
end

---@param name string A path, or a name to look for in PATH as exec does.
---@return string? path
function files.find_program(name)
  local is_program = require("cudev.core").system.is_program
  local folders = (os.getenv("PATH") or "/bin:/usr/bin") .. ":"
  if name:find("/") then
    folders = ":"
  end
  for folder in folders:gmatch("([^:]*):") do
    local path = folder:gsub(".+", "%0/") .. name
    if is_program(path) then
      return path
    end
  end
end

---Runs a trusted Lua file that must return a table.
---@param path string
---@param what string
---@return table result
---@return string source
function files.run(path, what)
  local source = files.read(path):gsub("^#", "--")
  local chunk, problem = load(source, "@" .. path, "t")
  -- Lua shortens a long path in its own messages, so the whole one is given too.
  local result = failure.blame(what .. " " .. path, chunk or function() error(problem, 0) end)
  if type(result) ~= "table" then
    failure.raise("BAD_INPUT", "%s:1: %s must return a table, and this returns %s", path, what, type(result))
  end
  return result, source
end

return files
