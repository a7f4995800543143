-- What the specs share: a clean environment, temporary files, child processes and the two backends.

local core = require("cudev.core")
local native = require("support.native")

local system = core.system
local helper = { now = system.steady_clock, sleep = system.sleep }

local function shell(command)
  local pipe <close> = assert(io.popen(command))
  return pipe:read("l")
end

-- ASan's runtime is for Lua alone.
local preload = os.getenv("LD_PRELOAD")
helper.sanitized = (preload or ""):find("libasan") ~= nil
if helper.sanitized then
  system.set_variable("LD_PRELOAD", nil)
end

helper.root = shell("pwd")
helper.build = os.getenv("CUDEV_BUILD") or helper.root .. "/build"
helper.plain_build = helper.build:gsub("/sanitized$", "")
helper.is_root = system.uid() == 0

local scratch = shell("d=$(mktemp -d) && chmod 755 $d && echo $d")
local serial = 0

---A path that does not exist yet.
function helper.path(name)
  serial = serial + 1
  return ("%s/%d-%s"):format(scratch, serial, name or "file")
end

function helper.folder(name)
  local path = helper.path(name or "folder")
  assert(os.execute(("mkdir -m 755 '%s'"):format(path)))
  return path
end

function helper.write_to(path, contents)
  local file <close> = assert(io.open(path, "wb"))
  assert(file:write(contents))
  return path
end

---Writes a new temporary file, and returns its path.
function helper.write(contents, name) return helper.write_to(helper.path(name), contents) end

---nil if there is no such file.
function helper.read(path)
  local file <close> = io.open(path, "rb")
  return file and file:read("a")
end

---What tools/configure found for that build folder. An empty setting is nil.
function helper.settings_of(build)
  local settings = {}
  for name, value in helper.read(build .. "/config.mk"):gmatch("([%u_]+) := ([^\n]+)") do
    settings[name] = value
  end
  return settings
end

function helper.clean_up() os.execute(("rm -rf '%s'"):format(scratch)) end

function helper.has_program(name) return shell("command -v " .. name) ~= nil end

function helper.has_python_module(name)
  return shell(("python3 -c \"import importlib.util as u; print(bool(u.find_spec('%s')))\" 2>&1"):format(name))
    == "True"
end

---The path of a public data file beside the checkout, or nil where there is none.
function helper.shared(name)
  local path = helper.root .. "/../shared/data/" .. name
  return helper.read(path) and path or nil
end

---The rows of a tab-separated file, keyed by its header; lines that start with # are comments.
function helper.tsv(path)
  local rows, header = {}, nil
  for line in io.lines(path) do
    if not line:find("^#") then
      local cells = {}
      for cell in (line .. "\t"):gmatch("([^\t]*)\t") do
        cells[header and header[#cells + 1] or #cells + 1], cells[#cells + 1] = cell, cell
      end
      rows[#rows + 1], header = header and cells, header or cells
    end
  end
  return rows
end

-- CUDA reads the visible set once, so the real GPU stays the one that the user allowed, and replay sees none.
helper.visible_devices = os.getenv("CUDA_VISIBLE_DEVICES")
helper.has_gpu = core.max_multiprocessor_device() ~= nil
helper.has_nvrtc = package.searchpath("support.native_nvrtc", package.cpath) ~= nil
helper.has_driver = core.driver_version() > 0
for _, variable in ipairs(native.environment()) do
  local name = variable:match("^[^=]*")
  if
    name:find("^CUDEV_[MLSJC]")
    or name:find("^SLURM_")
    or name:find("LOCAL_RANK$")
    or name:find("^CUDA_[VD]")
    or name == "NO_COLOR"
  then
    system.set_variable(name, nil)
  end
end
system.set_variable("HOME", scratch)
system.set_variable("XDG_STATE_HOME", nil)
system.set_variable("XDG_CACHE_HOME", scratch .. "/cache")
system.set_variable("CUDEV_SITE_CONFIG", scratch .. "/no-site.lua")
system.set_variable("CUDEV_LOCK_DIR", scratch .. "/ledger")

local cudev = require("cudev")

---Closes everything, then sees `machine` (nil is the real one).
function helper.use(machine)
  cudev.shutdown()
  assert(cudev.replay(machine))
end

---For `for _, backend in ipairs(helper.backends)`. `open` gives a fresh manager; `flags` and `env` are for commands.
helper.backends = {}
for _, backend in ipairs({
  {
    name = "replay",
    available = true,
    machine = "dgx-a100",
    ordinal = 2,
    flags = { "--machine", "dgx-a100" },
    env = {},
  },
  { name = "cuda", available = helper.has_gpu, flags = {}, env = { CUDA_VISIBLE_DEVICES = helper.visible_devices } },
}) do
  function backend.open()
    helper.use(backend.machine)
    return assert(cudev.manager(backend.ordinal))
  end
  helper.backends[#helper.backends + 1], helper.backends[backend.name] = backend, backend
end

---Sets variables (false removes one) until the result is closed.
function helper.with_env(variables)
  local before = {}
  for name, value in pairs(variables) do
    before[name] = os.getenv(name) or false
    system.set_variable(name, value or nil)
  end
  return setmetatable({}, { __close = function() helper.with_env(before) end })
end

---The different words of a text, sorted.
function helper.sorted_words(text)
  local words = {}
  for word in text:gmatch("%S+") do
    words[word] = true
  end
  return require("cudev.util.tables").keys(words)
end

---Gives `it` (busted's, or the one that is passed) where what a spec needs is there. Otherwise it gives a function that
---skips the spec and says why; `what` is a word or a few joined by hyphens, as EXPECTED_SKIPS lists them.
function helper.needing(what, is_there, it)
  local busted = require("busted")
  if is_there then
    return it or busted.it
  end
  return function(name) busted.pending(name .. " needs " .. what) end
end

---Waits until the function gives something, and returns that. A long wait asks less often, to spare the cores.
function helper.await(condition, seconds)
  local start = helper.now()
  while true do
    local result = condition()
    if result then
      return result
    end
    local waited = helper.now() - start
    if waited >= (seconds or 30) then
      error(debug.traceback("gave up waiting", 2), 0)
    end
    helper.sleep(math.min(0.003 + waited / 20, 0.05))
  end
end

local Child = {}
Child.__index = Child

function Child:poll()
  if not self.status then
    self.status, self.peak_bytes = native.wait(self.pid)
  end
  return self.status
end

function Child:kill(signal) native.kill(self.pid, signal) end

---What it has written so far.
function Child:output() return helper.read(self.out) or "", helper.read(self.err) or "" end

---Gives the child itself, now with `status`, `stdout`, `stderr` and `peak_bytes`.
function Child:wait(seconds)
  helper.await(function() return self:poll() end, seconds or 120)
  self.stdout, self.stderr = self:output()
  return self
end

function Child:__close()
  native.kill(-self.pid, "KILL")
  self.status = self.status or native.wait(self.pid, true)
end

local function flatten(list, words)
  for _, item in ipairs(list) do
    if type(item) == "table" then
      flatten(item, words)
    else
      words[#words + 1] = tostring(item)
    end
  end
  return words
end

---Starts a program; `argv` may hold lists. Options: env (false removes a variable), stdin (text).
---Each child has an empty ledger of its own unless `env` names one.
function helper.start(argv, options)
  options = options or {}
  local words = flatten(argv, {})
  local is_lua = words[1] == "lua5.4" and helper.sanitized
  local _ <close> = helper.with_env({
    CUDEV_LOCK_DIR = helper.path("ledger"),
    LD_PRELOAD = is_lua and preload or nil,
    CUDEV_BUILD = helper.sanitized and not is_lua and helper.build .. "/.." or nil,
  })
  local _ <close> = helper.with_env(options.env or {})
  local child = setmetatable({ out = helper.path("stdout"), err = helper.path("stderr") }, Child)
  child.pid =
    native.spawn(words, nil, options.stdin and helper.write(options.stdin) or "/dev/null", child.out, child.err)
  return child
end

function helper.run(argv, options)
  local child <close> = helper.start(argv, options)
  return child:wait(options and options.seconds)
end

helper.command = { "lua5.4", helper.root .. "/scripts/cudev" }

---Runs `cudev ARGS`.
function helper.cudev(args, options) return helper.run({ helper.command, args }, options) end

---Runs Lua code in a new process, with `cudev` loaded.
function helper.lua(code, options)
  return helper.run({ "lua5.4", "-l", "cudev", helper.write(code, "script.lua") }, options)
end

---The process id of that lease's "keeper" or "shim", while there is one.
function helper.serving(lease, role)
  local processes = require("cudev.util.processes")
  for _, pid in ipairs(processes.ids()) do
    local words = processes.read(pid, "cmdline") or ""
    if words:find("^cudev%-" .. role .. "%z") and words:find(lease, 1, true) then
      return pid
    end
  end
end

---The same for the keeper of a `cudev run` that is running.
function helper.keeper_of(pid)
  local lease = require("cudev.util.processes").variable(pid, "CUDEV_LEASE")
  return lease and helper.serving(lease, "keeper")
end

---A seeded generator with math.random's interface (SplitMix64), which leaves math.random alone.
function helper.random(seed)
  return function(low, high)
    seed = seed + 0x9e3779b97f4a7c15
    local z = (seed ~ seed >> 30) * 0xbf58476d1ce4e5b9
    z = (z ~ z >> 27) * 0x94d049bb133111eb
    z = (z ~ z >> 31) >> 11
    if not low then
      return z / (1 << 53)
    end
    return high and low + z % (high - low + 1) or 1 + z % low
  end
end

return helper
