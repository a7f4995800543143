-- How fast a job leaves the GPU and comes back, beside the driver's own checkpoint; and what being pausable costs.

local cap = require("cudev.lease.cap")
local files = require("cudev.util.files")
local measure = require("bench.measure")
local processes = require("bench.processes")
local system = require("cudev.core").system
local tables = require("cudev.util.tables")
local workers = require("bench.cap_workers")

local GIB, TIMES_AS_FAST = 20, 8

---@param account cudev.CapAccount
---@param state "paused"|"running"
---@return number seconds
local function move(account, state)
  local start = measure.now()
  if state == "paused" then
    account:request_pause(60)
  else
    account:request_resume()
  end
  while account:movement().state ~= state do
    assert(measure.now() < start + 60 and not account:movement().problem, account:movement().problem)
    system.sleep(0.002)
  end
  return measure.now() - start
end

---The medians of three rounds. The data is checked after each.
---@param account cudev.CapAccount
---@param check fun(): number
---@return number out
---@return number back
local function round_trips(account, check)
  local outs, backs = {}, {}
  check()
  for round = 1, 3 do
    outs[round], backs[round] = move(account, "paused"), move(account, "running")
    check()
    system.sleep(0.5) -- it is giving back the host's memory
  end
  return measure.median(outs), measure.median(backs)
end

---@param program string
---@param outside table<string, string>
---@return number? out nil if the driver has no checkpoints.
---@return number? back
local function checkpoint(program, outside)
  local holder <close> = workers.start(("%s hold %d"):format(program, GIB), outside, true)
  local output <close> = assert(io.popen(("%s checkpoint %d"):format(program, holder.timing("")())))
  local out, back = output:read("n", "n")
  if not back then
    return nil, nil
  end
  holder.timing("")()
  return out, back
end

---@param name string
---@param own number
---@param peer number?
---@param target integer?
local function moving_row(name, own, peer, target)
  local ratio = peer and measure.judge(peer / own >= (target or 0), "%.1f", peer / own)
  measure.row(name, ("%.2f"):format(own), peer and ("%.2f"):format(peer) or "", ratio or "", tostring(target or ""))
end

---@param program string
---@param account cudev.CapAccount
---@param outside table<string, string>
---@param inside table<string, string>
local function moving(program, account, outside, inside)
  local peer_out, peer_back = checkpoint(program, outside)
  local holder <close> = workers.start(("%s hold %d"):format(program, GIB), inside, true)
  local out, back = round_trips(account, holder.timing(""))
  measure.table(("Pausing %d GiB"):format(GIB), "", "cudev, s", "the driver's checkpoint, s", "times as fast", "target")
  moving_row("out", out, peer_out)
  moving_row("back", back, peer_back)
  moving_row("both", out + back, peer_out and peer_out + peer_back, TIMES_AS_FAST)
end

---@param build string
---@param gpu cudev.Gpu?
return function(build, gpu)
  if not gpu or not files.exists(build .. "/bench/pause") then
    return
  end
  local path, outside = processes.folder .. "/movable", { CUDA_VISIBLE_DEVICES = gpu.uuid }
  cap.create(path, { gpu.uuid }, nil, true)
  local account <close> = cap.open(path)
  local inside = tables.merge(outside, cap.variables(path))
  moving(build .. "/bench/pause", account, outside, inside)
  measure.table(
    "A job that can be paused, while it is not",
    "work",
    "without, µs",
    "with, µs",
    "difference",
    "target"
  )
  do
    local plain <close> = workers.start(build .. "/bench/cap", outside)
    local gated <close> = workers.start(build .. "/bench/cap", inside)
    workers.relative_row("a kernel launch", 3, measure.race(300, plain.timing(0), gated.timing(0)))
  end
  workers.training(outside, inside)
end
