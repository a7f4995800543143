-- How much of a job's GPU memory the host can take.

local pause_room = {}

-- The files of each version of control groups. The kernel drops a group's cache of files before it kills anything.
local V1 = { limits = { "memory.limit_in_bytes" }, used = "memory.usage_in_bytes", cache = "total_inactive_file" }
local V2 = { limits = { "memory.max", "memory.high" }, used = "memory.current", cache = "inactive_file" }

---@param path string
---@return string contents Empty if it cannot be read.
local function read(path)
  local file <close> = io.open(path, "rb")
  return file and file:read("a") or ""
end

---@param path string
---@param pattern string Of a line's start, up to the number.
---@return integer?
local function number_in(path, pattern)
  local digits = ("\n" .. read(path)):match("\n" .. pattern .. "(%d+)")
  return digits and math.tointeger(tonumber(digits))
end

---@param folder string
---@param version table
---@return integer
local function room_in_group(folder, version)
  local room = math.maxinteger
  for _, name in ipairs(version.limits) do
    local limit = number_in(folder .. "/" .. name, "")
    if limit then
      local used = number_in(folder .. "/" .. version.used, "") or 0
      local cache = number_in(folder .. "/memory.stat", version.cache .. " ") or 0
      room = math.min(room, limit - limit // 10 - math.max(0, used - cache))
    end
  end
  return room
end

---@param list string With commas between its items.
---@return boolean
local function has_memory(list) return ("," .. list .. ","):find(",memory,", 1, true) ~= nil end

---A group's limit holds for those below it too. A container may be shown only its own part of the tree.
---@param root string
---@param group string
---@param version table
---@return integer
local function room_in_groups(root, group, version)
  local room = math.maxinteger
  local mounts = read(root .. "/proc/self/mountinfo")
  for top, place, kind, options in mounts:gmatch("%S+ %S+ %S+ (%S+) (%S+) [^\n]- %- (%S+) %S+ (%S+)\n") do
    local is_wanted = kind == "cgroup2"
    if version == V1 then
      is_wanted = kind == "cgroup" and has_memory(options)
    end
    local prefix = top:gsub("/$", "")
    if is_wanted and (group .. "/"):sub(1, #prefix + 1) == prefix .. "/" then
      local below = group:sub(#prefix + 1) ---@type string?
      while below do
        room = math.min(room, room_in_group(root .. place .. below, version))
        below = below:match("^(.*)/")
      end
    end
  end
  return room
end

---What is not known is no room.
---@param pid integer? By default, this process.
---@param root string? In place of "/".
---@return integer bytes
function pause_room.of(pid, root)
  root = root or ""
  local total = number_in(root .. "/proc/meminfo", "MemTotal: +")
  local available = number_in(root .. "/proc/meminfo", "MemAvailable: +")
  if not total or not available then
    return 0
  end
  local room = (available - total // 10) * 1024
  local groups = read(("%s/proc/%s/cgroup"):format(root, pid or "self"))
  for controllers, group in groups:gmatch("%d+:([^:\n]*):([^\n]*)") do
    if controllers == "" then
      room = math.min(room, room_in_groups(root, group, V2))
    elseif has_memory(controllers) then
      room = math.min(room, room_in_groups(root, group, V1))
    end
  end
  return math.max(0, room)
end

return pause_room
