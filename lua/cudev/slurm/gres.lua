-- A node's lines for Slurm's gres.conf.

local failure = require("cudev.util.failure")
local gpus = require("cudev.machine.gpus")
local links = require("cudev.machine.links")
local ranges = require("cudev.util.ranges")
local tables = require("cudev.util.tables")

local gres = {}

---@param format string
---@param ... any
local function refuse(format, ...) failure.raise("UNSUPPORTED", "cannot write gres.conf: " .. format, ...) end

---Slurm reads a Type that starts with a digit as a count.
---@param name string
---@return string type Lower-case letters, digits and underscores.
function gres.type_of(name)
  local safe = name:lower():gsub("[^a-z0-9]+", "_"):gsub("^_", ""):sub(1, 60):gsub("_$", "")
  if safe:find("^[a-z]") and safe ~= "no_consume" then
    return safe
  end
  return (("gpu_" .. safe):gsub("_$", ""))
end

---Slurm numbers cores, not threads, socket after socket, and wants whole sockets.
---@param gpu cudev.Gpu
---@param sockets { cpus: string, cores: integer }[]?
---@return string?
local function cores_of(gpu, sockets)
  local near, cores, first = tables.set(ranges.parse(gpu.cpus or "") or {}), {}, 0
  for _, socket in ipairs(sockets or {}) do
    if tables.find(ranges.parse(socket.cpus) or {}, function(cpu) return near[cpu] end) then
      for core = first, first + socket.cores - 1 do
        cores[#cores + 1] = core
      end
    end
    first = first + socket.cores
  end
  if cores[1] then
    return ranges.format(cores)
  end
end

---@param ordered cudev.Gpu[]
---@return string[] types Each once, in order.
---@return table<string, integer> counts
local function check_statable(ordered)
  local types, counts, minors = {}, {}, {}
  for _, gpu in ipairs(ordered) do
    local kind = gres.type_of(gpu.name)
    if gpu.error then
      refuse("GPU %d does not answer (%s)", gpu.index, gpu.error)
    elseif gpu.mig then
      refuse("GPU %d is in MIG mode; use AutoDetect=nvml for such a node", gpu.index)
    elseif not gpu.minor then
      refuse("the minor number of GPU %d, which names its device file, is unknown", gpu.index)
    elseif minors[gpu.minor] then
      refuse("the minor number of GPU %d, which names its device file, is repeated", gpu.index)
    elseif not gpu.pci and #ordered > 1 then
      refuse("the PCI location of GPU %d, which sets the order of the lines, is unknown", gpu.index)
    elseif counts[kind] and types[#types] ~= kind then
      refuse(
        "the models are interleaved (%s comes again at GPU %d), and Slurm would regroup them by Type",
        kind,
        gpu.index
      )
    end
    if not counts[kind] then
      table.insert(types, kind)
    end
    counts[kind], minors[gpu.minor] = (counts[kind] or 0) + 1, true
  end
  return types, counts
end

---@param word string
---@param what string
---@param pattern string
---@return string word
local function plain(word, what, pattern)
  if not word:find(pattern) then
    refuse('the %s "%s" has characters that gres.conf would take for syntax', what, word)
  end
  return word
end

---@param gpu cudev.Gpu
---@param ordered cudev.Gpu[]
---@param between fun(a: cudev.Gpu, b: cudev.Gpu): integer, string
---@return string
local function links_of(gpu, ordered, between)
  local lanes = tables.map(ordered, function(other)
    if other == gpu then
      return -1
    end
    return links.nvlinks(select(2, between(gpu, other)))
  end)
  return table.concat(lanes, ",")
end

---Slurm numbers GPUs by line, and reads Links by line, so the lines are in PCI order. With AutoDetect it drops each
---GPU for which it finds another Type, Cores or Links, as it does behind an NVSwitch, so that is turned off.
---@param snapshot cudev.Snapshot
---@param node string?
---@param device_folder string
---@return string[] lines
function gres.lines(snapshot, node, device_folder)
  local ordered, between = gpus.in_pci_order(snapshot), links.between(snapshot)
  gpus.expect_any(snapshot)
  local types, counts = check_statable(ordered)
  local summary = tables.map(types, function(kind) return ("gpu:%s:%d"):format(kind, counts[kind]) end)
  local lines, prefix = { "# In slurm.conf, this node has Gres=" .. table.concat(summary, ",") }, ""
  node = node or (snapshot.host or ""):match("^[^.]+")
  if node then
    prefix = ("NodeName=%s "):format(plain(node, "node name (set it with --node)", "^[%w_.%-%[%],]+$"))
    table.insert(lines, prefix .. "AutoDetect=off")
  else
    table.insert(lines, "# If this file sets AutoDetect, make these lines again with --node, which turns it off.")
  end
  for _, gpu in ipairs(ordered) do
    local file = plain(("%s/nvidia%d"):format(device_folder, gpu.minor), "device file", "^/[%w_./%-]+$")
    local fields = { ("%sName=gpu Type=%s File=%s"):format(prefix, gres.type_of(gpu.name), file) }
    local cores = cores_of(gpu, snapshot.sockets)
    if cores then
      table.insert(fields, "Cores=" .. cores)
    end
    if snapshot.links then
      table.insert(fields, "Links=" .. links_of(gpu, ordered, between))
    end
    table.insert(lines, table.concat(fields, " ") .. " Flags=nvidia_gpu_env")
  end
  return lines
end

return gres
