-- Statistics of .npy files taken as one array, or of one shard of it.

local core = require("cudev.core")
local failure = require("cudev.util.failure")
local merge = require("cudev.compute.stats.merge")
local text = require("cudev.util.text")

local scan = {}

---@class cudev.Input
---@field [integer] { path: string, count: integer }
---@field count integer
---@field fingerprint string The same on every node that is given the same files, wherever they are mounted.

---Checks every header, so that a bad file is found before any work.
---@param paths string[]
---@return cudev.Input
function scan.open(paths)
  local input, descriptions = { count = 0 }, {}
  for i, path in ipairs(paths) do
    local header = failure.check(core.describe_npy(path))
    input[i], input.count = { path = path, count = header.count }, input.count + header.count
    descriptions[i] = ("%s/%s/%d/"):format(path:match("[^/]*$"), header.dtype, header.count)
  end
  input.fingerprint = text.digest(table.concat(descriptions))
  return input
end

---@param count integer
---@param part integer From 0; `parts` gives the end.
---@param parts integer
---@return integer first From 0.
function scan.shard_start(count, part, parts) return count // parts * part + math.min(part, count % parts) end

---@param manager cudev.Manager
---@param input cudev.Input
---@param first integer From 0, in the files' own order.
---@param limit integer One past the last.
---@param progress fun(fraction: number)
---@return cudev.Stats stats With positions in the whole input.
function scan.run(manager, input, first, limit, progress)
  local reader <close> = failure.check(core.open_scan(manager))
  local total, before = merge.empty(), 0
  for _, file in ipairs(input) do
    local from, to = math.max(first - before, 0), math.min(limit - before, file.count)
    if from < to then
      failure.check(reader:start(file.path, from, to - from))
    end
    while from < to do
      local chunk = failure.check(reader:step())
      merge.add(total, chunk, before)
      from = from + chunk.count + chunk.nans
      progress((total.count + total.nans) / (limit - first))
    end
    before = before + file.count
  end
  return total
end

return scan
