-- Submitted jobs on this machine's own GPU, with nvidia-smi as the judge.

local Desk = require("spec.support.desk")
local helper = require("spec.support.helper")
local tables = require("cudev.util.tables")

local JOB = [[
import os, subprocess, time, torch
held = torch.ones(int(os.environ["CUDEV_JOB"]) << 30, dtype=torch.uint8, device="cuda")
x, start = torch.randn(4096, 4096, device="cuda"), time.time()
while time.time() < start + 6:
    (x @ x).sum().item()
query = ["nvidia-smi", "--query-compute-apps=pid,used_memory", "--format=csv,noheader,nounits"]
used = dict(line.split(", ") for line in subprocess.check_output(query, text=True).splitlines())
print("MiB", used[str(os.getpid())])
]]

-- Types the lines of its argument into a shell in a terminal, and then closes that terminal.
local IN_A_TERMINAL = [[
import os, pty, sys
pid, terminal = pty.fork()
if pid == 0:
    os.execvp("bash", ["bash", "--norc", "-i"])
os.write(terminal, (sys.argv[1] + "; echo all $((1 + 1))\n").encode())
shown = b""
while b"all 2" not in shown:
    shown += os.read(terminal, 4096)
os.close(terminal)
os.waitpid(pid, 0)
]]

-- Trains with DataLoader workers until it is ended, or crashes when it is told to.
local LOADER = [[
import ctypes, os, torch
data = torch.utils.data.TensorDataset(torch.randn(4096, 512))
loader = torch.utils.data.DataLoader(data, 64, num_workers=3, pin_memory=True, persistent_workers=True)
weights = torch.randn(512, 512, device="cuda")
while True:
    for (batch,) in loader:
        (batch.cuda() @ weights).sum().item()
    open("ready" + os.environ["CUDEV_JOB"], "w").write("\n")
    if os.path.exists("crash" + os.environ["CUDEV_JOB"]):
        ctypes.string_at(0)
]]

-- Fills 60% of the GPU, and counts up in all of it until it is told to stop.
local COUNTER = [[
import os, torch
job, steps = os.environ["CUDEV_JOB"], 0
counts = torch.zeros(int(torch.cuda.mem_get_info()[1] * 0.6) // 4, dtype=torch.int32, device="cuda")
while not os.path.exists("stop" + job):
    steps += 1
    counts.add_(1)[0].item()
    open("steps" + job, "a").write("\n")
print("whole" if counts.min().item() == counts.max().item() == steps else "wrong")
]]

local function processes_on_gpus()
  return helper.run({ "nvidia-smi", "--query-compute-apps=pid", "--format=csv,noheader" }).stdout
end

describe("on a real GPU #heavy", function()
  local has_torch = helper.has_gpu and helper.has_python_module("torch")
  local it = helper.needing("pytorch", has_torch, helper.needing("gpu", helper.has_gpu))

  it("six PyTorch jobs at --cap 1/3 run three at a time with their terminal closed", function()
    local d <close> = Desk.new(helper.backends.cuda)
    local uuid = d:cudev({ "pick", "--dry-run" }).stdout:match("%S+")
    local line = ("for i in 1 2 3 4 5 6; do cudev submit --gpus %s --cap 1/3 -- python3 %s; done"):format(
      uuid,
      d:write("job.py", JOB)
    )
    assert.equal(0, helper.run({ "python3", "-c", IN_A_TERMINAL, line }, { env = d.env }).status)
    helper.await(function() return d:states() == "running running running queued queued queued" end)
    helper.await(function()
      local status = d:json({ "list", "--json" })
      return #tables.filter(status.leases, function(lease) return (lease.memory or 0) > 1 << 30 end) == 3
    end, 90)
    helper.await(function() return d:cudev({ "top" }).stdout:find("GiB +[1-9]%d*%%  cap") end)

    local most = 0
    helper.await(function()
      local running = select(2, d:states():gsub("running", ""))
      most = math.max(most, running)
      helper.sleep(0.2)
      return not d:states():find("running") and not d:states():find("queued")
    end, 120)
    assert.same({ 3, ("done "):rep(6) }, { most, d:states() .. " " })
    for _, job in ipairs(d:jobs()) do
      local ratio = job.peak_memory / (tonumber(helper.read(job.log):match("MiB (%d+)")) << 20)
      print(
        ("  job %d: %.4f of nvidia-smi's memory, %s%% load, %s J"):format(
          job.id,
          ratio,
          job.mean_utilization,
          job.energy
        )
      )
      assert.is_true(math.abs(ratio - 1) < 0.05 and job.mean_utilization > 0 and job.energy > 0)
    end
    d:await_quiet()
  end)

  it("a job with DataLoader workers leaves nothing when it is cancelled, times out or crashes", function()
    local d <close> = Desk.new(helper.backends.cuda)
    local before, script = processes_on_gpus(), d:write("loader.py", LOADER)
    for id, limit in ipairs({ "1h", "25s", "1h" }) do
      assert.equal(id, d:submit({ "--share", "1/4", "--for", limit, "--", "python3", script }))
    end
    helper.await(function() return d:read("ready1") and d:read("ready2") and d:read("ready3") end, 60)
    assert.is_true(#d:processes("python3") >= 12 and processes_on_gpus() ~= before)
    d:write("crash3")
    assert.equal(0, d:cudev({ "cancel", 1 }).status)
    helper.await(function() return d:states() == "cancelled failed failed" end, 60)
    assert.same({ {}, before }, { d:processes("python3"), processes_on_gpus() })
    assert.same({ "it has reached its time limit of 25s", 11 }, { d:job(2).reason, d:job(3).signal })
    assert.same({}, d:json({ "list", "--json" }).leases)
    d:await_quiet()
  end)

  it("two jobs that each need most of the GPU take turns, for a user who is not root", function()
    local d <close> = Desk.new(helper.backends.cuda)
    if helper.is_root then
      d.prefix = { "setpriv", "--reuid=65534", "--regid=65534", "--clear-groups" }
      d.env.HOME, d.env.CUDEV_STATE_DIR, d.env.CUDEV_LOCK_DIR = d.folder, d.folder .. "/store", d.folder .. "/ledger"
      helper.run({ "chown", "65534", d.folder })
    end
    local uuid = d:cudev({ "pick", "--dry-run" }).stdout:match("%S+")
    local script = d:write("counter.py", COUNTER)
    local function await_steps(id)
      local before = #(d:read("steps" .. id) or "")
      helper.await(function() return #(d:read("steps" .. id) or "") > before + 5 end, 60)
    end
    local function start(priority)
      local id = d:submit({ "--gpus", uuid, "--preempt", "pause", "--priority", priority, "--", "python3", script })
      await_steps(id)
      return id
    end
    local function finish(id)
      d:write("stop" .. id)
      assert.matches("whole\n$", helper.read(d:await(id, "done").log))
    end
    local long = start(0)
    for _ = 1, 3 do
      local urgent = start(1)
      assert.equal("paused", d:job(long).state)
      finish(urgent)
      await_steps(long)
    end
    assert.same({ 0, "paused" }, { d:cudev({ "pause", long }).status, d:job(long).state })
    assert.equal(0, d:cudev({ "resume", long }).status)
    await_steps(long)
    finish(long)
    assert.same({ 4 }, tables.pluck(d:jobs(), "preemptions"))
    d:await_quiet()
  end)
end)
