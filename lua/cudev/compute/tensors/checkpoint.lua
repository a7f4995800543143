-- From a sharded checkpoint's folder or index to the files that hold its tensors.

local core = require("cudev.core")
local failure = require("cudev.util.failure")
local json = require("cudev.util.json")
local tables = require("cudev.util.tables")
local tensors = require("cudev.compute.tensors")
local text = require("cudev.util.text")

local checkpoint = {}

---A shard of another version would otherwise pass for the right one.
---@param index string
---@param path string
---@param names string[] The tensors that the index says are in it.
local function check_shard(index, path, names)
  local opened, message, code = core.open_file(path)
  local file <close> = tensors.check(index .. " names a shard", nil, opened, text.printable(message), code)
  local present = tables.set(tables.pluck(tensors.list(path, file) or {}, "name"))
  for _, name in ipairs(names) do
    if not present[name] then
      failure.raise("BAD_INPUT", "%s: it has no tensor %s, though %s says so", path, text.quote(name), index)
    end
  end
end

---@param index string JSON, whose `weight_map` gives each tensor's file.
---@return string[] paths
local function shards_of(index)
  local contents = json.read_all(index, true)[1]
  if type(contents) ~= "table" or type(contents.weight_map) ~= "table" or not next(contents.weight_map) then
    failure.raise("BAD_INPUT", "%s: it has no weight_map, so it is not a checkpoint's index", index)
  end
  local names_in = {}
  for name, shard in pairs(contents.weight_map) do
    if type(name) ~= "string" or type(shard) ~= "string" or shard ~= text.printable(shard) then
      failure.raise("BAD_INPUT", "%s: its weight_map gives no file name for %s", index, text.quote(name))
    end
    table.insert(tables.group(names_in, shard), name)
  end
  return tables.map(tables.keys(names_in), function(shard)
    local path = (index:match("^.*/") or "") .. shard
    table.sort(names_in[shard])
    check_shard(index, path, names_in[shard])
    return path
  end)
end

---With no index, only a name such as model-00002-of-00003.safetensors shows that a shard is missing.
---@param folder string
---@param names string[]
local function check_complete(folder, names)
  local sets = {}
  for _, name in ipairs(names) do
    local stem, total = name:match("^(.*%-)%d+%-of%-(%d+)%.safetensors$")
    if stem then
      table.insert(tables.group(sets, ("%s*-of-%s"):format(stem, total)), name)
    end
  end
  for _, set in ipairs(tables.keys(sets)) do
    if #sets[set] < tonumber(set:match("%d+$")) then
      local problem = ("it has only %d of the shards %s"):format(#sets[set], text.quote(set))
      failure.raise("BAD_INPUT", "%s: %s; name the files to read just those", folder, problem)
    end
  end
end

---@param folder string
---@param names string[]
---@return string[] paths
local function files_in(folder, names)
  table.sort(names)
  local prefix = folder:gsub("/*$", "/", 1)
  local indexes = tables.filter(names, function(name) return name:find("%.safetensors%.index.*%.json$") ~= nil end)
  if #indexes > 1 then
    local listed = table.concat(tables.map(indexes, text.quote), ", ")
    failure.raise("BAD_INPUT", "%s: it has several indexes, so name one: %s", folder, listed)
  elseif indexes[1] then
    return shards_of(prefix .. indexes[1])
  end
  local found = tables.filter(names, function(name)
    local extension = name:lower():match("%.(%a+)$")
    return extension == "safetensors" or extension == "npy"
  end)
  if not found[1] then
    failure.raise("BAD_INPUT", "%s: it has no .safetensors or .npy file; folders within it are not searched", folder)
  end
  check_complete(folder, found)
  return tables.map(found, function(name) return prefix .. name end)
end

---@param path string
---@return string[] paths In the order of their names; just `path` if that is no folder or index.
function checkpoint.files(path)
  local NOT_A_FOLDER = 20
  local names, message, errno = core.system.list_folder(path)
  if names then
    return files_in(path, names)
  elseif errno ~= NOT_A_FOLDER then
    failure.raise("IO", "%s", message)
  elseif path:lower():find("%.json$") then
    return shards_of(path)
  end
  return { path }
end

return checkpoint
