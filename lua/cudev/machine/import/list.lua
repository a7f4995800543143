-- Reads the output of `nvidia-smi -L`: names and UUIDs, which for MIG slices nothing else gives.

local schema = require("cudev.machine.schema")

local LONGEST_LINE = 1 << 10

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
  for line in paste.text:gmatch("[^\n]*") do
    number = number + 1
    local short = line:sub(1, LONGEST_LINE):gsub("%s+", " ")
    local index, name = short:match("^ ?GPU (%d%d?%d?%d?): (.-) %(UUID")
    local profile = short:match("^ ?MIG (%S+) Device %d+:")
    if index and gpus[1] and tonumber(index) <= gpus[#gpus].index then
      paste.warn("line %d: GPU %s is listed again or out of order, and that line is not used", number, index)
      current = nil
    elseif index and #gpus == schema.MOST_GPUS then
      paste.refuse(number, "the list has more than %d GPUs, which is the limit", schema.MOST_GPUS)
    elseif index then
      current = { index = tonumber(index), name = name, uuid = uuid_in(short) }
      table.insert(gpus, current)
    elseif profile and current then
      current.mig = current.mig or {}
      table.insert(current.mig, { name = profile, uuid = uuid_in(short) })
    end
  end
  if gpus[1] then
    return gpus
  end
end
