-- Makes a machine file from what nvidia-smi prints, as people paste it.

local failure = require("cudev.util.failure")
local gpus = require("cudev.machine.gpus")
local machine = require("cudev.machine")
local tables = require("cudev.util.tables")

local import = {}

---@class cudev.Paste
---@field name string
---@field text string
---@field warn fun(format: string, ...: any)
---@field refuse fun(line: integer, format: string, ...: any)
---@field pass_over fun(what: string, command: string) Notes output that cannot be read, and what to run instead.
---@field passed_over table<string, string>

local DUMP, MATRIX, LIST = "dump", "link matrix", "list of GPUs"
local READERS = {
  { kind = DUMP, read = require("cudev.machine.import.dump") },
  { kind = MATRIX, read = require("cudev.machine.import.matrix") },
  { kind = LIST, read = require("cudev.machine.import.list") },
}

---nvidia-smi's other forms, whose layout changes from driver to driver, each with the words that give it away.
local OTHER_FORMS = {
  ["nvidia-smi's plain table"] = { "| NVIDIA-SMI ", "Persistence-M" },
  ["the text of nvidia-smi -q"] = { "=NVSMI LOG=", "Attached GPUs " },
  ["CSV from nvidia-smi --query-gpu"] = { " [MiB]", " [%]", " MiB, ", " %, ", "index, ", "name, ", ", GPU-" },
}

---@param source { name: string, text: string }
---@param warnings string[]
---@return cudev.Paste
local function paste_of(source, warnings)
  local passed_over = {}
  return {
    name = source.name,
    text = source.text,
    warn = function(format, ...) table.insert(warnings, source.name .. ": " .. format:format(...)) end,
    refuse = function(line, format, ...) failure.raise("BAD_INPUT", "%s:%d: " .. format, source.name, line, ...) end,
    pass_over = function(what, command) passed_over[what] = command end,
    passed_over = passed_over,
  }
end

---@param text string
---@return string text Without what terminals, browsers and Windows add.
local function cleaned(text)
  return (text:gsub("\r\n?", "\n"):gsub("\27?%[[%d;]+m", ""):gsub("\194\160", " "):gsub("\239\187\191", ""))
end

---@param paste cudev.Paste
---@return table<string, any> parts By kind; at least one.
local function read_parts(paste)
  local parts = {}
  for _, reader in ipairs(READERS) do
    parts[reader.kind] = reader.read(paste)
  end
  local outside_dump = require("cudev.machine.import.xml").outside(paste)
  for what, signs in pairs(OTHER_FORMS) do
    if tables.find(signs, function(sign) return outside_dump:find(sign, 1, true) end) then
      paste.pass_over(what, "nvidia-smi -q -x")
    end
  end
  local unread = tables.map(
    tables.keys(paste.passed_over),
    function(what) return ("it holds %s, which cannot be read; run %s"):format(what, paste.passed_over[what]) end
  )
  if not next(parts) then
    local nothing = "it holds the output of neither nvidia-smi -q -x, nvidia-smi topo -m nor nvidia-smi -L"
    failure.raise("BAD_INPUT", "%s: %s", paste.name, unread[1] or nothing)
  end
  for _, remark in ipairs(unread) do
    paste.warn("%s", remark)
  end
  return parts
end

---@param list table[] GPUs as nvidia-smi -L or a dump gives them.
---@return table[] list Without the devices that are no GPUs, and with the prefix that Jetson's UUID lacks.
local function gpus_only(list)
  return tables.filter(list, function(gpu)
    if gpu.uuid and gpu.uuid:find("^%x%x%x%x%x%x%x%x%-") then
      gpu.uuid = "GPU-" .. gpu.uuid
    end
    local kind = (gpu.uuid or ""):match("^(%u%u%u)%-")
    return kind == nil or kind == "GPU"
  end)
end

---@param known table[] From a dump.
---@param listed table[]
---@return string? difference
local function difference(known, listed)
  if #known ~= #listed then
    return ("it has %d GPUs, not %d"):format(#listed, #known)
  end
  for position, gpu in ipairs(known) do
    local other = listed[position]
    if gpu.uuid and other.uuid and gpu.uuid ~= other.uuid then
      return ("its GPU %d has another UUID"):format(other.index)
    elseif gpu.mig and gpu.mig[1] and #gpu.mig ~= #(other.mig or {}) then
      return ("its GPU %d has %d MIG slices, not %d"):format(other.index, #(other.mig or {}), #gpu.mig)
    end
  end
end

---@param known table[]
---@param listed table[]
local function add_list(known, listed)
  for position, other in ipairs(listed) do
    local gpu = known[position]
    gpu.uuid, gpu.name = gpu.uuid or other.uuid, gpu.name or other.name
    for slot, slice in ipairs(other.mig or {}) do
      gpu.mig = gpu.mig or {}
      gpu.mig[slot] = tables.merge(gpu.mig[slot] or {}, slice)
    end
  end
end

---@param found table<string, any>
---@param pastes table<string, cudev.Paste> Where each was found.
---@return table machine
local function join(found, pastes)
  local result, matrix, listed = found[DUMP] or { gpus = {} }, found[MATRIX], gpus_only(found[LIST] or {})
  result.gpus = gpus_only(result.gpus)
  if found[DUMP] and matrix and #matrix.links ~= #result.gpus then
    local counts = "the files disagree on the number of GPUs: %s has %d, and %s has %d"
    failure.raise("BAD_INPUT", counts, pastes[DUMP].name, #result.gpus, pastes[MATRIX].name, #matrix.links)
  elseif matrix then
    result.links = matrix.links
    for position, fields in ipairs(matrix.gpus) do
      result.gpus[position] = tables.merge(result.gpus[position] or { index = position - 1 }, fields)
    end
  end
  if not found[DUMP] and not matrix then
    result.gpus = listed
  elseif found[LIST] and difference(result.gpus, listed) then
    pastes[LIST].warn("the list from nvidia-smi -L does not fit, and is not used: %s", difference(result.gpus, listed))
  else
    add_list(result.gpus, listed)
  end
  return result
end

---Gives a GPU what a machine file needs, and warns of what will hamper its use.
---@param gpu table
---@param result table
---@param dump cudev.Paste?
local function complete(gpu, result, dump)
  gpu.name = gpu.name or "unknown GPU"
  if gpus.is_integrated(gpu) then
    gpu.memory_kind = "host"
  end
  if dump and not gpu.uuid then
    dump.warn("GPU %d has no UUID, so it gets a made-up one", gpu.index)
  end
  if dump and tables.find(gpu.mig or {}, function(slice) return not slice.uuid end) then
    dump.warn("GPU %d has MIG slices with no UUID, which cannot be chosen; add the output of nvidia-smi -L", gpu.index)
  end
  if dump and gpu.memory_kind == "host" then
    dump.warn("the memory of GPU %d is the host's, whose size is not in a dump; cudev snapshot records it", gpu.index)
  end
  if not gpu.uuid then
    gpu.uuid = ("GPU-%08x-0000-4000-8000-000000000000"):format(0xfa4e0000 + gpu.index)
    result.description = "Imported; UUIDs that start with GPU-fa4e are made up."
  end
end

---@param sources { name: string, text: string }[] At most one each of a dump, a link matrix and a list, in any texts.
---@return cudev.Snapshot
---@return string[] warnings
function import.from_texts(sources)
  local warnings, found, pastes = {}, {}, {}
  local all = tables.map(sources, function(source) return paste_of(source, warnings) end)
  for _, paste in ipairs(all) do
    require("cudev.machine.import.xml").check_limits(paste)
  end
  for _, paste in ipairs(all) do
    paste.text = cleaned(paste.text)
    for kind, part in pairs(read_parts(paste)) do
      if found[kind] then
        local twice = "%s and %s each hold a %s, and a machine has one"
        failure.raise("BAD_INPUT", twice, pastes[kind].name, paste.name, kind)
      end
      found[kind], pastes[kind] = part, paste
    end
  end
  local result = join(found, pastes)
  for _, gpu in ipairs(result.gpus) do
    complete(gpu, result, pastes[DUMP])
  end
  result.format = 1
  return machine.check(result, (pastes[DUMP] or pastes[MATRIX] or pastes[LIST]).name), warnings
end

return import
