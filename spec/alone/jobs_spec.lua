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
end)
