-- Which tensors a file holds, and m:load. A file's first bytes tell its format, whatever it is called.

local core = require("cudev.core")
local failure = require("cudev.util.failure")
local tables = require("cudev.util.tables")
local text = require("cudev.util.text")

local tensors = {}

local START_BYTES, MOST_SUGGESTED, LONGEST_NAME = 256, 3, 200
local NPY_MAGIC = "\x93NUMPY"

-- A checkpoint is loaded a tensor at a time, and its header would be parsed again for each.
local last_parsed = {}

---@param path string
---@param tensor cudev.Tensor?
---@return string
local function describe(path, tensor)
  if tensor and tensor.name then
    return ("%s: tensor %s"):format(path, text.quote(tensor.name))
  elseif tensor and tensor.position then
    return ("%s: array %d"):format(path, tensor.position)
  end
  return path
end

---Like failure.check, for a File's methods.
---@generic T
---@param path string
---@param tensor cudev.Tensor?
---@param value T?
---@param message string?
---@param code string?
---@return T
function tensors.check(path, tensor, value, message, code)
  if not value then
    failure.raise(code or "IO", "%s: %s", describe(path, tensor), message)
  end
  return value
end

---@param path string
---@param tensor cudev.Tensor
---@return string? problem
function tensors.unreadable(path, tensor)
  if not core.stored_types[tensor.type] then
    return ("%s: its type is %s, which cudev does not read"):format(describe(path, tensor), text.clip(tensor.type, 20))
  end
end

---@param path string
---@param file cudev.File
---@param start string
---@return cudev.Tensor[]
local function list_safetensors(path, file, start)
  local safetensors = require("cudev.compute.tensors.safetensors")
  local header = tensors.check(path, nil, file:read(safetensors.find_header(path, start, file.size)))
  if last_parsed.header ~= header or last_parsed.size ~= file.size then
    last_parsed = { header = header, size = file.size, list = safetensors.parse(path, header, file.size) }
  end
  return last_parsed.list
end

---@param path string
---@param file cudev.File
---@return cudev.Tensor[]? list Not to be changed. nil for Matrix Market, which is text.
function tensors.list(path, file)
  local start = tensors.check(path, nil, file:read(0, math.min(file.size, START_BYTES)))
  -- The JSON follows 8 bytes of length, which may be damaged.
  if start:find("^....\0\0\0\0%s*{") or (start:find('^........{"') and not start:find("^.NUMPY")) then
    return list_safetensors(path, file, start)
  elseif start:gsub("[\0\128-\255]", ""):lower():find("^[%s%%]*matrixmarket") then -- also after a BOM, or in UTF-16
    return nil
  end
  return { tensors.check(path, nil, file:npy_header()) }
end

---Each call of np.save on an open file adds a whole .npy file to it.
---@param path string
---@param file cudev.File
---@param first cudev.Tensor
---@param leave_out fun(problem: string)
---@return cudev.Tensor[]
local function follow_npy(path, file, first, leave_out)
  local list = { first }
  while true do
    local last = list[#list]
    local offset = last.offset + last.count * core.stored_types[last.type].size
    if offset == file.size then
      return list
    end
    local start = tensors.check(path, nil, file:read(offset, math.min(file.size - offset, #NPY_MAGIC)))
    if start ~= NPY_MAGIC:sub(1, #start) then
      leave_out(("%s: what follows array %d (%d bytes) is no array"):format(path, #list, file.size - offset))
      return list
    end
    local tensor = tensors.check(("%s: array %d"):format(path, #list + 1), nil, file:npy_header(offset))
    first.position, tensor.position = 1, #list + 1
    table.insert(list, tensor)
  end
end

---Like `list`, which stops at the first array of an .npy file, as np.load does.
---@param path string
---@param file cudev.File
---@param leave_out fun(problem: string) Is called for bytes that belong to no array.
---@return cudev.Tensor[]?
function tensors.list_all(path, file, leave_out)
  local list = tensors.list(path, file)
  if list and list[1] and not list[1].name then
    return follow_npy(path, file, list[1], leave_out)
  end
  return list
end

---@param list cudev.Tensor[]
---@param name string?
---@return string cause
local function why_not_found(list, name)
  if #list == 0 then
    return "it has no tensors"
  end
  if name then
    local names = tables.map(list, function(tensor) return text.clip(tensor.name, LONGEST_NAME) end)
    return core.unknown_name("tensor", text.clip(name, LONGEST_NAME), names) .. "; cudev stats --each lists them all"
  end
  local first = tables.pluck(tables.slice(list, 1, MOST_SUGGESTED), "name")
  return ("it has %d tensors, so name one, such as %s"):format(#list, table.concat(tables.map(first, text.quote), ", "))
end

---@param path string
---@param list cudev.Tensor[]
---@param name string?
---@return cudev.Tensor
local function choose(path, list, name)
  if not name and #list == 1 then
    return list[1]
  end
  local tensor = tables.find(list, function(each) return each.name == name end)
  return tensor or tensors.check(path, nil, nil, why_not_found(list, name), "BAD_INPUT")
end

---@param manager cudev.Manager
---@param path string
---@param name string?
---@return cudev.Array
function tensors.load(manager, path, name)
  local file <close> = failure.check(core.open_file(path))
  local list = tensors.list(path, file)
  if name and (not list or (list[1] and not list[1].name)) then
    failure.raise("BAD_INPUT", "%s: it is not safetensors, so it has no tensor %s", path, text.quote(name))
  end
  if not list then
    return failure.check(core.load_matrix_market(manager, path))
  end
  local tensor = choose(path, list, name)
  local problem = tensors.unreadable(path, tensor)
  if problem then
    failure.raise("BAD_INPUT", "%s", problem)
  end
  return tensors.check(path, tensor, file:load(manager, tensor))
end

return tensors
