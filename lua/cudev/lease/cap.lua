-- Caps: the account that a lease's processes share, and the variables that put a job under it. src/cap/ enforces them.
--
-- The account must stay until the lease ends. Processes that already use CUDA outlive its deletion unharmed, but one
-- that starts CUDA afterwards is refused all device memory, and says why.

local failure = require("cudev.util.failure")
local files = require("cudev.util.files")
local pause_state = require("cudev.lease.pause_state")
local tables = require("cudev.util.tables")

local cap = {}

-- With this much room for thread-local data, few programs must be started twice: see src/cap/loader/static_tls.h. The
-- number is spelt as nobody would, so that this setting can be told from the job's own.
local TUNABLE = "glibc.rtld.optional_static_tls=0x02000"

-- The loader skips a longer entry of LD_AUDIT without a word.
local LONGEST_PATH = 254

---@return cudev.CapBinding
local function binding() return (require("cudev.cap_account")) end

---@param list string? With colons between its items.
---@param is_left_out fun(item: string): boolean
---@return string[]
local function others(list, is_left_out)
  return tables.filter(tables.split(list, ":"), function(item) return not is_left_out(item) end)
end

---That of any installation of cudev: a second copy would count everything twice.
---@param path string
---@return boolean
local function is_library(path) return path:find("/cudev/cap%.so$") ~= nil end

---@param setting string
---@return boolean
local function is_tunable(setting) return setting == TUNABLE end

---An account is deleted when its lease ends.
---@param path string
---@return boolean
local function has_ended(path) return not files.exists(path) end

---@return string? path
---@return string? obstacle
local function find_library()
  local core = package.searchpath("cudev.core", package.cpath)
  local folder = core and package.searchpath("cudev.cap_account", package.cpath) and core:match("^(.*)/")
  if not folder or not files.exists(folder .. "/cap.so") then
    return nil, "cudev's cap.so and cap_account.so are not installed beside its core.so"
  elseif not binding().has_auditing then
    return nil, "the C library is not glibc, so its loader has no LD_AUDIT"
  end
  local path = failure.check(binding().real_path(folder .. "/..")) .. "/cudev/cap.so"
  if path:find("[:$]") or #path > LONGEST_PATH then
    return nil, ("LD_AUDIT cannot hold a path with ':' or '$', or of over %d bytes: %s"):format(LONGEST_PATH, path)
  end
  return path
end

---Why a cap cannot work here, or nil.
---@param program string? The job's first word.
---@return string?
function cap.obstacle(program)
  local library, obstacle = find_library()
  local path = program and files.find_program(program)
  if not library then
    return obstacle
  elseif path and binding().gains_privileges(path) then
    return program .. " runs with privileges of its own (setuid, setgid or capabilities), so it ignores LD_AUDIT"
  end
  for _, outer in ipairs(others(os.getenv("CUDEV_CAP"), has_ended)) do
    local file <close>, problem = binding().open(outer)
    if not file then
      return ("the outer cap's account cannot be opened (%s: %s)"):format(outer, problem)
    end
  end
  return nil
end

---Why a job cannot be made pausable here, or nil.
---@param program string? The job's first word.
---@return string?
function cap.pause_obstacle(program)
  local obstacle = cap.obstacle(program)
  if not obstacle and not binding().has_gate then
    return "a job can be paused only on x86-64 and arm64"
  end
  return obstacle
end

---Makes a lease's account, which only its owner can read. Deleting it is the caller's job.
---@param path string It must not exist.
---@param uuids string[]
---@param bytes integer? The cap on each of those GPUs, if there is one.
---@param is_movable boolean? Whether the job can be paused. It must then have one GPU.
function cap.create(path, uuids, bytes, is_movable)
  assert(not is_movable or #uuids == 1, "a job that can be paused has one GPU")
  local made, problem = binding().create(path, uuids, bytes, is_movable)
  if not made then
    failure.raise("IO", "cannot make the cap's account %s: %s", path, problem)
  end
end

---The variables to set for a job, on top of those that it would have had.
---@param path string Its account.
---@param environment table<string, string>? Those that it would have had; by default, this process's.
---@return table<string, string>
function cap.variables(path, environment)
  environment = environment or require("cudev.util.environment").variables()
  local library, obstacle = find_library()
  if not library then
    failure.raise("UNSUPPORTED", "a cap cannot work here: %s", obstacle)
  end
  local account, problem = binding().real_path(path)
  if not account then
    failure.raise("IO", "cannot open the cap's account %s: %s", path, problem)
  elseif account:find(":") then
    failure.raise("UNSUPPORTED", "CUDEV_CAP cannot hold a path with ':': %s", account)
  end
  local outer = others(environment.CUDEV_CAP, function(each) return each == account or has_ended(each) end)
  return {
    CUDEV_CAP = table.concat(tables.joined(outer, { account }), ":"),
    LD_AUDIT = table.concat(tables.joined(others(environment.LD_AUDIT, is_library), { library }), ":"),
    -- The last setting wins, and that should be the job's own.
    GLIBC_TUNABLES = table.concat(tables.joined({ TUNABLE }, others(environment.GLIBC_TUNABLES, is_tunable)), ":"),
  }
end

---A copy of the environment, less all that cudev's caps added.
---@param environment table<string, string>
---@return table<string, string>
function cap.without(environment)
  local result = tables.merge(environment)
  result.CUDEV_CAP = nil
  for name, is_ours in pairs({ LD_AUDIT = is_library, GLIBC_TUNABLES = is_tunable }) do
    if tables.find(tables.split(result[name], ":"), is_ours) then
      local kept = others(result[name], is_ours)
      result[name] = kept[1] and table.concat(kept, ":")
    end
  end
  return result
end

---A copy of the environment, less the caps whose leases have ended.
---@param environment table<string, string>
---@return table<string, string>
function cap.without_ended(environment)
  local living = others(environment.CUDEV_CAP, has_ended)
  if not living[1] then
    return cap.without(environment)
  end
  return tables.merge(environment, { CUDEV_CAP = table.concat(living, ":") })
end

---@class cudev.CapAccount
---@field package file cudev.CapFile
local Account = {}
Account.__index = Account

---What the lease's living processes hold, as the cap counts it. That includes what a pause has moved to the host.
---@return table<string, integer> bytes By UUID.
function Account:counted() return self.file:counted() end

---Keeps systemd-tmpfiles from taking the account for an old file. It is made so that on most file systems it lasts a
---year without this.
function Account:keep() self.file:keep() end

---NVML saw `held` at some moment between the two readings. The correction moves only as far as that proves it wrong,
---whatever the process was allocating or freeing meanwhile.
---@param before cudev.CapEntry
---@param held integer
---@param after cudev.CapEntry
---@return integer
local function corrected(before, held, after)
  local at_least = held - (after.charged - before.refunded)
  local at_most = held - math.max(0, before.confirmed - after.withdrawn)
  -- A pool may have shrunk unseen, so its size is no reason to go below the estimate.
  at_most = math.min(at_most, math.max(0, at_most - math.min(before.pooled, after.pooled)))
  return math.max(at_least, math.min(before.correction, at_most))
end

---@param parts cudev.Gpu[]
---@param entry cudev.CapEntry
---@return integer? bytes
local function held_in(parts, entry)
  local gpu = tables.find(parts, function(each) return each.uuid == entry.uuid end)
  for _, process in ipairs((gpu or {}).processes or {}) do
    -- In a container the driver's pids may be the host's. Only a process that has that pid here has a name.
    if process.pid == entry.pid and process.name and process.memory ~= 0 then
      return process.memory
    end
  end
  return nil
end

---Corrects each process's count by what NVML says that it holds. One that NVML does not list keeps its count.
---@param sample fun(): cudev.Gpu[] Reads the GPUs with their processes. That must be fresh, so this calls it.
---@return cudev.Gpu[] parts What it gave.
function Account:correct(sample)
  local earlier = self.file:entries()
  local parts = sample()
  local later = self.file:entries()
  for key, before in pairs(earlier) do
    local held = held_in(parts, before)
    if held then
      self.file:correct(key, before.seen, corrected(before, held, later[key]))
    end
  end
  return parts
end

---Asks the job's processes, present and future, to shut the gate and move to the host. Asking again tries again.
---@param seconds number After which one that has not done so gives up, and goes on.
function Account:request_pause(seconds) self.file:order(assert(seconds)) end

---Asks them to move back and open the gate. One that finds no room tries again by itself.
function Account:request_resume() self.file:order(nil) end

---While the job is borrowing, a call that would make it unmovable waits.
---@param is_borrowing boolean
function Account:set_borrowing(is_borrowing) self.file:set_borrowing(is_borrowing) end

---Each process that has a call waiting writes the line once, on its own standard error.
---@param line string? nil takes it away.
function Account:announce(line) self.file:announce(line) end

---@return cudev.Movement
function Account:movement()
  local held = 0
  for _, bytes in pairs(self:counted()) do
    held = held + bytes
  end
  return pause_state.movement(self.file:movement(), held)
end

function Account:close() self.file:close() end
Account.__close = Account.close

---@param path string
---@return cudev.CapAccount
function cap.open(path)
  local file, problem = binding().open(path)
  if not file then
    failure.raise("IO", "cannot open the cap's account %s: %s", path, problem)
  end
  ---@cast file -nil
  return setmetatable({ file = file }, Account)
end

return cap
