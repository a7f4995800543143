-- Timing whole processes.

local measure = require("bench.measure")
local native = require("support.native")
local proc = require("cudev.util.processes")
local system = require("cudev.core").system
local tables = require("cudev.util.tables")

local processes = {}

processes.folder = assert(assert(io.popen("mktemp -d -p /dev/shm")):read("l"))

system.set_variable("XDG_CACHE_HOME", processes.folder .. "/cache")

---Job stores are on a disk, since writing them safely is part of their cost.
processes.stores = assert(assert(io.popen("d=$(mktemp -d -p /var/tmp) && chmod 1777 $d && echo $d")):read("l"))

local ledgers, stores = 0, 0

---From now on, this process and its children use an empty job store.
function processes.new_store()
  stores = stores + 1
  system.set_variable("CUDEV_STATE_DIR", processes.stores .. "/" .. stores)
end

processes.new_store()

---From now on, this process and its children use an empty ledger.
function processes.new_ledger()
  ledgers = ledgers + 1
  system.set_variable("CUDEV_LOCK_DIR", processes.folder .. "/ledger" .. ledgers)
end

function processes.clean_up() os.execute("rm -rf " .. processes.folder .. " " .. processes.stores) end

---@param name string
---@param contents string
---@return string path
function processes.write(name, contents)
  local file <close> = assert(io.open(processes.folder .. "/" .. name, "wb"))
  assert(file:write(contents))
  return processes.folder .. "/" .. name
end

---@return string machine A file, since no bundled machine has eight idle GPUs.
function processes.idle_machine()
  local gpus = {}
  for index = 1, 8 do
    gpus[index] = ('{"uuid":"GPU-%d","name":"a","memory_free":85899345920,"memory_used":0}'):format(index)
  end
  return processes.write("idle.json", ('{"format":1,"gpus":[%s]}'):format(table.concat(gpus, ",")))
end

---@param line string Words with spaces between them; "cudev" is the checkout's.
---@param output string?
---@return integer pid
function processes.start(line, output)
  local words = {}
  for word in line:gsub("^cudev ", "lua5.4 scripts/cudev "):gmatch("%S+") do
    words[#words + 1] = word
  end
  return native.spawn(words, nil, "/dev/null", output or "/dev/null", "/dev/null")
end

---@param line string
---@return number seconds
---@return integer peak_bytes
function processes.run(line)
  local start = measure.now()
  local status, peak = native.wait(processes.start(line), true)
  assert(status == 0, ("%s gave %s"):format(line, status))
  return measure.now() - start, peak
end

---@param line string
---@return fun(): number
function processes.timed(line)
  return function()
    processes.new_ledger()
    return (processes.run(line))
  end
end

---@param pids integer[]
---@return number seconds With those of their threads that have ended.
function processes.processor_time(pids)
  local total = 0
  for _, pid in ipairs(pids) do
    total = total + native.processor_time(pid)
  end
  return total
end

---@param pid integer
---@return string? name If it is one that stays, and uses the present job store.
local function server_name(pid)
  local words = proc.read(pid, "cmdline") or ""
  if proc.variable(pid, "CUDEV_STATE_DIR") ~= os.getenv("CUDEV_STATE_DIR") then
    return nil
  elseif words:find("^cudev%-dispatcher") then
    return "the dispatcher"
  elseif words:find("^cudev%-keeper") then
    return "the costliest keeper"
  elseif words:find("^cudev%-shim") then
    return "the costliest shim"
  elseif words:find("^lua5.4%z.*%ztop%z$") then
    return "`top`, for each GPU"
  end
end

---@param seconds number
---@param gpu_count integer?
---@return string[][] rows A name, and the most memory and processor time that one of that name has used.
function processes.costs_of_servers(seconds, gpu_count)
  local pids, before, memory, load = tables.filter(proc.ids(), server_name), {}, {}, {}
  for _, pid in ipairs(pids) do
    before[pid] = native.processor_time(pid)
  end
  system.sleep(seconds)
  for _, pid in ipairs(pids) do
    local name, percent = assert(server_name(pid)), (native.processor_time(pid) - before[pid]) / seconds * 100
    if name:find("top") then
      percent = percent / gpu_count
    end
    load[name] = math.max(load[name] or 0, percent)
    memory[name] = math.max(memory[name] or 0, assert(proc.read(pid, "status")):match("VmRSS:%s*(%d+)") / 1024)
  end
  return tables.map(
    tables.keys(load),
    function(name)
      return {
        name,
        measure.judge(memory[name] < 30 and load[name] < 1, "%.1f MiB, %.2f%% of a core", memory[name], load[name]),
      }
    end
  )
end

---@param seconds number
---@return string
function processes.millis(seconds) return ("%.1f"):format(seconds * 1e3) end

return processes
