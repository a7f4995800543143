-- The commands on this machine's own GPU, beside programs that nobody here wrote.
-- They need it idle, so this folder runs in a process of its own: other specs load cuBLAS, which keeps a context.

local cudev = require("cudev")
local helper = require("spec.support.helper")
local json = require("dkjson")

local env = helper.backends.cuda.env
local has_torch = helper.has_gpu and helper.has_python_module("torch")

describe("on a real GPU #heavy", function()
  local it = helper.needing("gpu", helper.has_gpu)
  local with_torch = helper.needing("pytorch", has_torch, it)
  before_each(function() helper.use(nil) end)

  it("a verified pick names a GPU that CUDA has, whose snapshot agrees with its attributes", function()
    local gpu = json.decode(helper.cudev({ "pick", "--verify", "--format", "json" }, { env = env }).stdout).gpus[1]
    local device = assert(cudev.device(gpu))
    assert.same({ device:attr("multiprocessor_count"), tostring(device:pci()) }, { gpu.multiprocessors, gpu.pci })
  end)

  it("a pick makes no context, and a verified or measured one gives its context back", function()
    local result = helper.lua(
      [[
      local function holds_context()
        for _, gpu in ipairs(cudev.snapshot().gpus) do
          for _, process in ipairs(gpu.processes) do
            if process.pid == require("cudev.core").system.pid() then return true end
          end
        end
        return false
      end
      print(cudev.pick() and holds_context(), cudev.pick{ verify = true } and holds_context())
      local choice = cudev.pick{ policy = "measured" }
      print(holds_context(), cudev.manager(choice.gpus[1]) and holds_context(), choice.verdicts[1].reason)]],
      { env = env }
    )
    assert.matches("^false\tfalse\nfalse\ttrue\t.*%d GB/s", result.stdout .. result.stderr)
  end)

  it("check measures a bandwidth below the peak", function()
    local report = json.decode(helper.cudev({ "check", "--json", "--force" }, { env = env }).stdout)
    local timed = require("cudev.util.tables").filter(report.gpus, function(gpu) return gpu.bandwidth end)[1]
    assert.is_true(report.ok and timed.bandwidth < timed.peak_bandwidth, json.encode(report))
  end)

  it("a process with a context is a job: its GPU is leased only if it is ignored, and check leaves it alone", function()
    local holder <close> = helper.start(
      { "lua5.4", "-l", "cudev", "-e", "io.write(cudev.manager().device:uuid()):flush() os.execute('sleep 60')" },
      { env = env }
    )
    local uuid = helper.await(function() return holder:output():match("^GPU%-.+") end)
    local function run(...) return helper.cudev({ "run", "--gpus", uuid, { ... }, "true" }, { env = env }) end
    assert.matches("in use by lua5.4 .*%-%-ignore lua5.4 or %-%-share", run().stderr)
    assert.equal(0, run("--ignore", "lua5.4").status)
    assert.matches("ok: not tested: in use by lua5.4", helper.cudev({ "check" }, { env = env }).stdout)
  end)

  it("importing nvidia-smi's output agrees with the snapshot", function()
    local pasted =
      helper.run({ "sh", "-c", "nvidia-smi -q -x; nvidia-smi topo -m; nvidia-smi topo -p2p r; nvidia-smi -L" }).stdout
    local result = helper.cudev({ "import", "-" }, { stdin = pasted })
    local imported, taken = assert(json.decode(result.stdout), result.stderr), cudev.snapshot()
    assert.same(
      { taken.driver_version, taken.cuda_driver_version, taken.links },
      { imported.driver_version, imported.cuda_driver_version, imported.links }
    )
    for position, gpu in ipairs(taken.gpus) do
      for _, key in
        ipairs(
          helper.sorted_words([[index uuid name pci minor compute_mode display ecc_errors remap_pending remap_failed
          recovery_action fabric_unhealthy memory_kind cpus numa_node]])
        )
      do
        assert.equal(gpu[key], imported.gpus[position][key], key)
      end
      assert.near(gpu.memory_total, imported.gpus[position].memory_total, 1 << 20)
    end
  end)

  local JOB = [[
import sys, time, torch
data = torch.ones(1 << 28, device="cuda")
print("GPU-%s %d" % (torch.cuda.get_device_properties(0).uuid, torch.cuda.device_count()), flush=True)
open(sys.argv[1], "a").write("in ")
until = time.time() + float(sys.argv[2])
while time.time() < until and open(sys.argv[1]).read().count("in") < 2:
    assert data.sum().item() == len(data)
open(sys.argv[1], "a").write("out ")]]

  with_torch("PyTorch started with the printed value sees that GPU", function()
    local value = helper.cudev({ "pick" }, { env = env }).stdout:match("%S+")
    assert.equal(
      value .. " 1\n",
      helper.run({ "python3", "-c", JOB, helper.path(), 0 }, { env = { CUDA_VISIBLE_DEVICES = value } }).stdout
    )
  end)

  local function two_jobs(flags, patience, is_staggered)
    local log, uuid = helper.write(""), helper.cudev({ "pick" }, { env = env }).stdout:match("%S+")
    local options = { env = { CUDEV_LOCK_DIR = helper.path("ledger") } }
    local command = { helper.command, "run", "--gpus", uuid, flags, "--", "python3", "-c", JOB, log, patience }
    local first <close> = helper.start(command, options)
    helper.await(function() return not is_staggered or first:poll() or helper.read(log) ~= "" end, 90)
    local second <close> = helper.start(command, options)
    assert.same({ 0, 0 }, { first:wait().status, second:wait().status }, first.stderr .. (second.stderr or ""))
    return helper.read(log)
  end

  with_torch(
    "two PyTorch jobs that wait run one after the other",
    function() assert.equal("in out in out ", two_jobs({ "--wait", "40" }, 2)) end
  )

  with_torch(
    "two PyTorch jobs that share run side by side",
    function() assert.equal("in in out out ", two_jobs({ "--share", "1/2" }, 60, true)) end
  )
end)
