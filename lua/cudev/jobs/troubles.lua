-- The store's own log, of what went wrong in a keeper or a dispatcher. Those have nowhere else to say it.

local system = require("cudev.core").system
local text = require("cudev.util.text")

local troubles = {}

local MOST_BYTES, LONGEST = 64 << 10, 2000

---@type string?
local last

---@param folder string The store's.
---@return string
function troubles.path(folder) return folder .. "/troubles.log" end

---One that repeats is noted once. A full log becomes troubles.log.1.
---@param folder string?
---@param who string
---@param problem any
function troubles.note(folder, who, problem)
  local message = text.clip(tostring(problem):gsub("%s*\n%s*", "; "), LONGEST)
  local path = folder and message ~= last and troubles.path(folder)
  local file <close> = path and system.make_private("file", path) and io.open(path, "a")
  if path and file then
    last = message
    file:write(("%s %s: %s\n"):format(os.date("%Y-%m-%d %H:%M:%S"), who, message))
    local size = file:seek("end") -- nil on a full disk
    if size and size > MOST_BYTES and os.rename(path, path .. ".1") then
      last = nil
      troubles.note(folder, who, problem)
    end
  end
end

---@param folder string
---@return boolean has Whether anything was noted in the last day.
function troubles.are_recent(folder)
  return (select(4, system.inode_of(troubles.path(folder))) or 0) / 1e6 > system.wall_clock() - 86400
end

return troubles
