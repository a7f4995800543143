-- Reads the output of `nvidia-smi -L`: names and UUIDs, which for MIG slices nothing else gives.

local schema = require("cudev.machine.schema")

local LONGEST_LINE = 1 << 10

---@param line string
---@return string? entry From its "GPU 0:" or "MIG" on, without a prompt or a quotation's mark before that.
local function entry_in(line)
  local short = line:sub(1, LONGEST_LINE):gsub("%s+", " ")
  return short:match("%f[%w]GPU %d+: .*") or short:match("%f[%w]MIG %S+ Device %d+:.*")
end

---@param text string
---@return { line: integer, text: string }[] entries Each with its rest, if that was wrapped onto the next line.
local function entries_in(text)
  local entries, number, unfinished = {}, 0, nil
  for line in text:gmatch("[^\n]*") do
    number = number + 1
    local entry = line ~= "" and entry_in(line)
    if entry then
      table.insert(entries, { line = number, text = entry })
    elseif unfinished and line:find(")", 1, true) then
      entries[#entries].text = entry_in(unfinished .. line)
    end
    unfinished = nil
    if entry and not entry:find("%(UUID:[^()]*%)") then
      unfinished = line
    end
  end
  return entries
end

---@param paste cudev.Paste
---@return table[]? gpus nil if the paste holds no such list.
return function(paste)
  if not paste.text:find("(UUID", 1, true) then
    return nil
  end
  local gpus, seen, number, current = {}, {}, 0, nil
  local function uuid_in(line)
    local uuid = line:match("%(UUID:%s*([%w/-]+)%)")
    if not uuid or seen[uuid] or #uuid > 90 then
      paste.warn("line %d: its UUID is clipped, masked or repeated, and is left unknown", number)
      return nil
    end
    seen[uuid] = true
    return uuid
  end
  for _, found in ipairs(entries_in(paste.text)) do
    local entry = found.text
    number = found.line
    local index, name = entry:match("^GPU (%d%d?%d?%d?): (.-) %(UUID")
    local profile = entry:match("^MIG (%S+) Device %d+:")
    if index and gpus[1] and tonumber(index) <= gpus[#gpus].index then
      paste.warn("line %d: GPU %s is listed again or out of order, and that line is not used", number, index)
      current = nil
    elseif index and #gpus == schema.MOST_GPUS then
      paste.refuse(number, "the list has more than %d GPUs, which is the limit", schema.MOST_GPUS)
    elseif index then
      local expected = (gpus[#gpus] or { index = -1 }).index + 1
      if tonumber(index) > expected then
        paste.warn("line %d: GPU %d is missing before this one", number, expected)
      end
      current = { index = tonumber(index), name = name, uuid = uuid_in(entry) }
      table.insert(gpus, current)
    elseif profile and current then
      current.mig = current.mig or {}
      table.insert(current.mig, { name = profile, uuid = uuid_in(entry) })
    elseif entry:find("^GPU") and current then
      paste.warn("line %d: it names a GPU with no UUID, as if clipped, and is not used", number)
    end
  end
  if gpus[1] then
    return gpus
  end
end
