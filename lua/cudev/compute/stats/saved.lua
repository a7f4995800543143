-- Joins what `cudev stats --json` wrote.

local failure = require("cudev.util.failure")
local files = require("cudev.util.files")
local json = require("cudev.util.json")
local merge = require("cudev.compute.stats.merge")

local saved = {}

local WORDS = { nan = 0 / 0, inf = math.huge, ["-inf"] = -math.huge }

---@class cudev.Shard
---@field part integer From 0.
---@field parts integer
---@field input string

---@param shard any
---@return boolean
local function is_shard(shard)
  return type(shard) == "table"
    and math.type(shard.part) == "integer"
    and math.type(shard.parts) == "integer"
    and type(shard.input) == "string"
    and shard.part >= 0
    and shard.part < shard.parts
end

---Turns JSON's nulls and words back into nils and numbers.
---@param part any
---@return string? flaw
local function restore(part)
  if type(part) ~= "table" then
    return merge.flaw(part)
  elseif part[1] then
    return "it is a list, as with --each, which --merge does not take"
  end
  for key, value in pairs(part) do
    if value == json.null then
      part[key] = nil
    elseif WORDS[value] then
      part[key] = WORDS[value]
    end
  end
  local flaw = merge.flaw(part)
  if not flaw and part.shard and not is_shard(part.shard) then
    return "its shard is damaged"
  end
  return flaw
end

---@param paths string[]
---@return table[] parts Each with the `file` that it came from.
local function read(paths)
  local parts = {}
  for _, path in ipairs(paths) do
    for _, part in ipairs(json.read_all(path, true)) do
      local flaw = restore(part)
      if flaw then
        failure.raise("BAD_INPUT", "%s: it is not from cudev stats --json: %s", files.name(path), flaw)
      end
      parts[#parts + 1], part.file = part, files.name(path)
    end
  end
  return parts
end

---@param parts table[]
---@param first table One of them that is a shard.
---@return table[] ordered By part, each there once.
local function complete_set(parts, first)
  local ordered, wanted = {}, first.shard --[[@as cudev.Shard]]
  for _, part in ipairs(parts) do
    local shard = part.shard
    if not shard or shard.input ~= wanted.input or shard.parts ~= wanted.parts then
      failure.raise("BAD_INPUT", "%s and %s are not shards of one run over the same files", first.file, part.file)
    elseif ordered[shard.part + 1] then
      local other = ordered[shard.part + 1].file
      failure.raise("BAD_INPUT", "shard %d/%d is repeated, in %s and %s", shard.part, shard.parts, other, part.file)
    end
    ordered[shard.part + 1] = part
  end
  for part = 0, wanted.parts - 1 do
    if not ordered[part + 1] then
      local count = ("%d of %d are here"):format(#parts, wanted.parts)
      failure.raise(
        "BAD_INPUT",
        "shard %d/%d is missing (%s); make it with --part %d/%d",
        part,
        wanted.parts,
        count,
        part,
        wanted.parts
      )
    end
  end
  return ordered
end

---Shards carry positions in the whole, and may come in any order. Other results follow one another as given.
---@param paths string[]
---@return cudev.Stats
function saved.merge(paths)
  local parts = read(paths)
  for _, part in ipairs(parts) do
    if part.shard then
      local total = merge.empty()
      for _, shard in ipairs(complete_set(parts, part)) do
        merge.add(total, shard, 0)
      end
      return total
    end
  end
  return merge.concatenated(parts)
end

return saved
