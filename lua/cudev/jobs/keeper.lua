-- The keeper of a `cudev run`: a program that holds the lease until the job has ended, since some jobs close the
-- descriptors that they inherit. It also puts back the record that a logout deletes.
--   usage: keeper.lua RECORD PID watched|polled MAIN_FOLDER [DURABLE_FOLDER], with the descriptors below

local core = require("cudev.core")
local ledger = require("cudev.lease.ledger")
local processes = require("cudev.util.processes")

local process = core.process

---The first is readable once the job has ended, unless Linux is too old for that. The others hold the lease.
local JOB_DESCRIPTOR, LEASE_DESCRIPTORS = 3, { 4, 5 }
local TICK, POLL = 0.5, 0.02

local name, pid, has_job_descriptor = arg[1], assert(math.tointeger(arg[2])), arg[3] == "watched"
local job = processes.find(pid)

---@return boolean has_ended
local function await_job()
  if has_job_descriptor then
    return process.await_readable(JOB_DESCRIPTOR, TICK)
  end
  for _ = 1, TICK / POLL do
    local now = processes.find(pid)
    if not (job and now and now.started == job.started) then
      return true
    end
    core.system.sleep(POLL)
  end
  return false
end

---@type cudev.LedgerFile?
local copy

---@return boolean is_held Whether some process has one of the lease's first descriptors.
local function look_after_record()
  local _, durable = ledger.folders()
  local record, original = ledger.find(name), durable and ledger.find(name, durable)
  if original and not record then
    if copy then
      copy:leave()
    end
    copy = ledger.restore(original)
  end
  if copy then
    return original ~= nil
  end
  return (record or original) ~= nil
end

process.set_name("cudev-keeper")
ledger.use(arg[4], arg[5])
process.enter_folder("/")
while not await_job() do
  look_after_record()
end
for _, descriptor in ipairs(LEASE_DESCRIPTORS) do
  process.close(descriptor)
end
-- The job's children may still hold it. Reading a dead record removes it.
while look_after_record() do
  core.system.sleep(TICK)
end
if copy then
  copy:withdraw()
end
