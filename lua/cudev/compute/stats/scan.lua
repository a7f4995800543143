-- Statistics of the tensors in files: of each, or of all taken as one array, or of one shard of that.

local checkpoint = require("cudev.compute.tensors.checkpoint")
local core = require("cudev.core")
local failure = require("cudev.util.failure")
local merge = require("cudev.compute.stats.merge")
local tables = require("cudev.util.tables")
local tensors = require("cudev.compute.tensors")
local text = require("cudev.util.text")

local scan = {}

---A tensor and its file, which is not kept open, since there may be thousands.
---@class cudev.Source
---@field path string
---@field version string
---@field tensor cudev.Tensor

---@param sources cudev.Source[] Is added to.
---@param path string
---@param leave_out fun(problem: string)
local function add_sources(sources, path, leave_out)
  local file <close> = failure.check(core.open_file(path))
  local list = tensors.list_all(path, file, leave_out)
  if not list then
    failure.raise("BAD_INPUT", "%s: it is Matrix Market, and stats reads .npy and safetensors", path)
  end
  for _, tensor in ipairs(list or {}) do
    sources[#sources + 1] = { path = path, version = file.version, tensor = tensor }
  end
end

---Checks every header, so that a bad file is found before any work.
---@param paths string[] Files, or checkpoints' folders or indexes.
---@param leave_out fun(problem: string) Is called for bytes that belong to no array.
---@return cudev.Source[]
function scan.sources(paths, leave_out)
  local sources = {}
  for _, given in ipairs(paths) do
    for _, path in ipairs(checkpoint.files(given)) do
      add_sources(sources, path, leave_out)
    end
  end
  return sources
end

---@param sources cudev.Source[]
---@return integer
function scan.count(sources)
  local count = 0
  for _, source in ipairs(sources) do
    count = count + source.tensor.count
  end
  return count
end

---Raises unless they make sense as one array. A checkpoint's weights, steps and masks do not; .npy files may differ.
---@param sources cudev.Source[]
function scan.check_joinable(sources)
  local types, has_names = {}, false
  for _, source in ipairs(sources) do
    local problem = tensors.unreadable(source.path, source.tensor)
    if problem then
      failure.raise("BAD_INPUT", "%s; --each leaves it out", problem)
    end
    types[source.tensor.type:lower()] = true
    has_names = has_names or source.tensor.name ~= nil
  end
  if has_names and tables.count_keys(types) > 1 then
    local listed = table.concat(tables.keys(types), ", ")
    failure.raise("USAGE", "the tensors have several types (%s); give --each, for a row for each", listed)
  end
end

---@param sources cudev.Source[]
---@return string fingerprint The same on every node that is given the same files, wherever they are mounted.
function scan.fingerprint(sources)
  return text.digest(table.concat(tables.map(sources, function(source)
    local tensor = source.tensor
    local name = source.path:match("[^/]*$") .. (tensor.name or "")
    return ("%s/%s/%d/"):format(name, core.stored_types[tensor.type].dtype, tensor.count)
  end)))
end

---@param count integer
---@param part integer From 0; `parts` gives the end.
---@param parts integer
---@return integer first From 0.
function scan.shard_start(count, part, parts) return count // parts * part + math.min(part, count % parts) end

---@param manager cudev.Manager
---@param source cudev.Source
---@param first integer From 0.
---@param limit integer One past the last.
---@param take fun(chunk: cudev.Stats)
local function scan_source(manager, source, first, limit, take)
  local file <close> = failure.check(core.open_file(source.path))
  if file.version ~= source.version then
    failure.raise("IO", "%s: it changed while it was read", source.path)
  end
  while first < limit do
    local chunks = tensors.check(source.path, source.tensor, file:scan(manager, source.tensor, first, limit - first))
    for _, chunk in ipairs(chunks) do
      first = first + chunk.count + chunk.nans
      take(chunk)
    end
  end
end

---@param manager cudev.Manager
---@param sources cudev.Source[]
---@param first integer From 0, in the files' own order.
---@param limit integer One past the last.
---@param advance fun(elements: integer) Is called as elements are read.
---@return cudev.Stats stats With positions in the whole of the sources.
function scan.run(manager, sources, first, limit, advance)
  local total, before = merge.empty(), 0
  local function take(chunk)
    merge.add(total, chunk, before)
    advance(chunk.count + chunk.nans)
  end
  for _, source in ipairs(sources) do
    local from, to = math.max(first - before, 0), math.min(limit - before, source.tensor.count)
    if from < to then
      scan_source(manager, source, from, to, take)
    end
    before = before + source.tensor.count
  end
  return total
end

---@class cudev.StatsRow
---@field name string The tensor's; FILE:NAME where several files have that name; FILE or FILE:POSITION for .npy.
---@field tensor cudev.Tensor
---@field stats cudev.Stats

---@param manager cudev.Manager
---@param sources cudev.Source[]
---@param advance fun(elements: integer)
---@param leave_out fun(problem: string) Is called for a tensor with a value that cudev cannot hold.
---@return cudev.StatsRow[]
function scan.each(manager, sources, advance, leave_out)
  local uses = {}
  for _, source in ipairs(sources) do
    local name = source.tensor.name or source.path
    uses[name] = (uses[name] or 0) + 1
  end
  local rows = {}
  for _, source in ipairs(sources) do
    local tensor = source.tensor
    local name = tensor.name or source.path
    if tensor.name and uses[name] > 1 then
      name = source.path .. ":" .. name
    elseif tensor.position then
      name = source.path .. ":" .. tensor.position
    end
    local ok, result = pcall(scan.run, manager, { source }, 0, tensor.count, advance)
    if ok then
      table.insert(rows, { name = name, tensor = tensor, stats = result })
    elseif failure.is(result, "BAD_INPUT") then
      leave_out(tostring(result))
    else
      error(result, 0)
    end
  end
  return rows
end

return scan
