-- Timing whole processes.

local measure = require("bench.measure")
local native = require("support.native")
local system = require("cudev.core").system

local processes = {}

processes.folder = assert(assert(io.popen("mktemp -d -p /dev/shm")):read("l"))

system.set_variable("XDG_CACHE_HOME", processes.folder .. "/cache")

local ledgers = 0

---From now on, this process and its children use an empty ledger.
function processes.new_ledger()
  ledgers = ledgers + 1
  system.set_variable("CUDEV_LOCK_DIR", processes.folder .. "/ledger" .. ledgers)
end

function processes.clean_up() os.execute("rm -rf " .. processes.folder) end

---@param name string
---@param contents string
---@return string path
function processes.write(name, contents)
  local file <close> = assert(io.open(processes.folder .. "/" .. name, "wb"))
  assert(file:write(contents))
  return processes.folder .. "/" .. name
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
---@return number seconds
function processes.processor_time(pids)
  local total = 0
  for _, pid in ipairs(pids) do
    total = total + tonumber(assert(require("cudev.util.processes").read(pid, "schedstat")):match("%d+")) / 1e9
  end
  return total
end

---@param seconds number
---@return string
function processes.millis(seconds) return ("%.1f"):format(seconds * 1e3) end

return processes
