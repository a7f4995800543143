-- A job that tells whether it has its GPUs to itself, without reading the ledger. It logs its start, then adds up
-- what the earlier jobs on the same GPU that are still running were promised.
--   usage: witness.lua LOG NAME GIB SECONDS [close]

local system = require("cudev.core").system
local path, name, gibibytes, seconds, closes = table.unpack(arg)
if closes then
  require("support.native").close_inherited()
end

local function log(...)
  local file <close> = assert(io.open(path, "a"))
  file:write(table.concat({ ... }, " ") .. "\n")
end

---Such as "123@456": an id alone is given out again in a long run.
local function running(pid)
  local file <close> = io.open("/proc/" .. pid .. "/stat")
  local pattern = "%) (%S) %S+ %S+ %S+ %S+ %S+ (%d+)" .. (" %S+"):rep(12) .. " (%d+)"
  local state, flags, started = (file and file:read("a") or ""):match(pattern)
  local EXITING = 4
  return state and state ~= "Z" and tonumber(flags) & EXITING == 0 and pid .. "@" .. started
end

for gpu in os.getenv("CUDA_VISIBLE_DEVICES"):gmatch("[^,]+") do
  log("start", gpu, running(system.pid()), gibibytes, name)
  -- The whole log is read first. Otherwise a job could be counted, end, and have its successor counted too.
  local file <close> = assert(io.open(path))
  local promised = 0
  for line in file:read("a"):gmatch("(.-)\n") do
    local process, pid, share = line:match("^start " .. gpu .. " ((%d+)@%d+) (%d+)")
    promised = promised + (pid and running(pid) == process and tonumber(share) or 0)
  end
  if promised > 80 then
    log("OVER", gpu, promised)
  end
end
system.sleep(tonumber(seconds))
