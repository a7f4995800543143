-- Makes a machine file from what nvidia-smi prints, as people paste it.

local failure = require("cudev.util.failure")
local machine = require("cudev.machine")

local import = {}

---@class cudev.Paste
---@field name string
---@field text string
---@field warn fun(format: string, ...: any)
---@field refuse fun(line: integer, format: string, ...: any)

---@param index integer
---@return string
local function made_up_uuid(index) return ("GPU-%08x-0000-4000-8000-000000000000"):format(0xfa4e0000 + index) end

---@param source { name: string, text: string }
---@param warnings string[]
---@return cudev.Paste
local function paste_of(source, warnings)
  return {
    name = source.name,
    text = source.text,
    warn = function(format, ...) table.insert(warnings, source.name .. ": " .. format:format(...)) end,
    refuse = function(line, format, ...) failure.raise("BAD_INPUT", "%s:%d: " .. format, source.name, line, ...) end,
  }
end

---@param text string
---@return string text Without what terminals, browsers and Windows add.
local function cleaned(text)
  return (text:gsub("\r\n?", "\n"):gsub("\27?%[[%d;]+m", ""):gsub("\194\160", " "):gsub("\239\187\191", ""))
end

---@param result table What the dump gave, or an empty machine.
---@param matrix cudev.LinkMatrix
local function add_matrix(result, matrix)
  result.links = matrix.links
  for position in ipairs(matrix.links) do
    local gpu = result.gpus[position] or { index = position - 1, name = "unknown GPU" }
    result.gpus[position], gpu.cpus, gpu.numa_node = gpu, matrix.cpus[position], matrix.numa_nodes[position]
  end
end

---@param sources { name: string, text: string }[] A dump, a link matrix, or one of each; a text may hold both.
---@return cudev.Snapshot
---@return string[] warnings
function import.from_texts(sources)
  local warnings, found, origins = {}, {}, {}
  for _, source in ipairs(sources) do
    local paste = paste_of(source, warnings)
    require("cudev.machine.import.xml").check_limits(paste)
    paste.text = cleaned(paste.text)
    local parts = {
      dump = require("cudev.machine.import.dump")(paste),
      ["link matrix"] = require("cudev.machine.import.matrix")(paste),
    }
    if not next(parts) then
      failure.raise(
        "BAD_INPUT",
        "%s: it holds the output of neither nvidia-smi -q -x nor nvidia-smi topo -m",
        source.name
      )
    end
    for kind, part in pairs(parts) do
      if found[kind] then
        failure.raise("BAD_INPUT", "%s and %s each hold a %s, and a machine has one", origins[kind], source.name, kind)
      end
      found[kind], origins[kind] = part, source.name
    end
  end

  local result, matrix = found.dump or { gpus = {} }, found["link matrix"]
  if found.dump and matrix and #matrix.links ~= #result.gpus then
    local counts = "the files disagree on the number of GPUs: %s has %d, and %s has %d"
    failure.raise("BAD_INPUT", counts, origins.dump, #result.gpus, origins["link matrix"], #matrix.links)
  elseif matrix then
    add_matrix(result, matrix)
  end
  for _, gpu in ipairs(result.gpus) do
    result.description = not gpu.uuid and "Imported; UUIDs that start with GPU-fa4e are made up." or result.description
    gpu.uuid = gpu.uuid or made_up_uuid(gpu.index)
  end
  result.format = 1
  return machine.check(result, origins.dump or origins["link matrix"]), warnings
end

return import
