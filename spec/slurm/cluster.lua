-- A munged, a slurmctld and two slurmd on loopback, each node with a replayed machine of its own.

local helper = require("spec.support.helper")
local json = require("dkjson")
local machines = require("spec.support.machines")

local NODES = { "n1", "n2" }
local folder, daemons = helper.folder("slurm"), {}
local CUDEV = folder .. "/bin/cudev"
local environment = { SLURM_CONF = folder .. "/slurm.conf" }

local function run(argv) return helper.run(argv, { env = environment, seconds = 60 }) end

local function output(argv)
  local result = run(argv)
  assert(result.status == 0, result.stderr)
  return result.stdout
end

local function sorted_lines(text)
  local lines = {}
  for line in text:gmatch("[^\n]+") do
    lines[#lines + 1] = line
  end
  table.sort(lines)
  return lines
end

local function script(path, body)
  helper.write_to(path, "#!/bin/sh\n" .. body .. "\n")
  output({ "chmod", "755", path })
end

---Minor numbers run against PCI order, so that a mix-up of the two shows.
local function set_machine(node, ecc_errors)
  local changes = {}
  for index = 0, 3 do
    changes[index] = { minor = 3 - index, cpus = ({ "0-1", "2-3" })[index // 2 + 1] }
  end
  changes[2].ecc_errors = ecc_errors
  local machine = machines.linked(
    machines.idle(4, changes),
    function(a, b) return a // 2 == b // 2 and "NV4" or "SYS" end
  )
  machine.host, machine.sockets = node, { { cpus = "0-1", cores = 2 }, { cpus = "2-3", cores = 2 } }
  assert(os.rename(helper.write_to(folder .. "/next.json", json.encode(machine)), ("%s/%s.json"):format(folder, node)))
end

local function configure()
  output({ "mkdir", folder .. "/bin", folder .. "/dev", folder .. "/state" })
  script(
    CUDEV,
    ('export CUDEV_LOCK_DIR=%s/ledger-$SLURMD_NODENAME CUDEV_MACHINE=%s/$SLURMD_NODENAME.json \z
      CUDEV_BUILD=%s\nexec lua5.4 "%s/scripts/cudev" "$@"'):format(folder, folder, helper.build, helper.root)
  )
  script(
    folder .. "/health",
    ('export SLURM_CONF=%s CUDEV_HEALTH_PATH="%s/bin:%s"\nexec "%s/examples/slurm-health" --expect 4'):format(
      environment.SLURM_CONF,
      folder,
      os.getenv("PATH"),
      helper.root
    )
  )
  local gres, port = "", 20000 + require("cudev.core").system.pid() % 3000 * 3
  for _, node in ipairs(NODES) do
    set_machine(node, 0)
    gres = gres
      .. output({
        helper.command,
        "gres",
        "--machine",
        ("%s/%s.json"):format(folder, node),
        "--device-dir",
        folder .. "/dev",
      })
  end
  for minor = 0, 3 do
    output({ "ln", "-s", "/dev/null", folder .. "/dev/nvidia" .. minor })
  end
  helper.write_to(folder .. "/gres.conf", gres)
  local values = { D = folder, CONTROL = port, PORT1 = port + 1, PORT2 = port + 2, GRES = gres:match("Gres=%S+") }
  helper.write_to(environment.SLURM_CONF, (helper.read("spec/slurm/slurm.conf.in"):gsub("@(%w+)@", values)))
end

local function start(argv) daemons[#daemons + 1] = helper.start(argv, { env = environment }) end

local function state_of(node) return output({ "sinfo", "-h", "-N", "-n", node, "-o", "%t %E" }) end

local function await_state(node, pattern)
  local ok = pcall(helper.await, function() return helper.sleep(0.1) or state_of(node):find(pattern) end)
  assert(ok, ("%s is %s"):format(node, state_of(node)))
end

describe("on a Slurm cluster", function()
  setup(function()
    configure()
    output({ "sh", "-c", 'umask 077; head -c 128 /dev/urandom >"$0"/munge.key', folder })
    local files = {}
    for option, name in pairs({
      socket = "m.sock",
      ["key-file"] = "munge.key",
      ["pid-file"] = "m.pid",
      ["seed-file"] = "m.seed",
      ["log-file"] = "m.log",
    }) do
      files[#files + 1] = ("--%s=%s/%s"):format(option, folder, name)
    end
    start({ "munged", "--foreground", "--origin=127.0.0.1", files })
    helper.await(function() return run({ "test", "-S", folder .. "/m.sock" }).status == 0 end)
    start({ "slurmctld", "-D" })
    for _, node in ipairs(NODES) do
      start({ "slurmd", "-D", "-N", node })
    end
    for _, node in ipairs(NODES) do
      await_state(node, "^idle ")
    end
  end)

  teardown(function()
    for i = #daemons, 1, -1 do
      local daemon <close> = daemons[i]
      daemon:kill("TERM")
      pcall(daemon.wait, daemon, 5)
    end
  end)

  it("slurmd accepts the generated gres.conf", function()
    assert.matches("Gres=gpu:nvidia_a100:4%(S:0%-1%)", output({ "scontrol", "show", "node", "n1" }))
    local parsed = run({ "slurmd", "-G", "-N", "n1" })
    assert.matches("nvidia3 Cores=0%-1 .*Links=%-1,4,0,0", parsed.stdout .. parsed.stderr)
  end)

  -- Debian's slurmd has no NVML plugin, so it says so when it tries to detect GPUs.
  it("slurmd keeps every GPU though gres.conf has AutoDetect=nvml", function()
    local own = helper.folder("autodetect")
    local ours = helper.read(folder .. "/gres.conf")
    helper.write_to(own .. "/slurm.conf", helper.read(environment.SLURM_CONF))
    local function detected(lines)
      helper.write_to(own .. "/gres.conf", "AutoDetect=nvml\n" .. lines)
      local result = helper.run({ "slurmd", "-G", "-N", "n1" }, { env = { SLURM_CONF = own .. "/slurm.conf" } })
      return result.stdout .. result.stderr
    end
    local without_our_line = ours:gsub("[^\n]*AutoDetect=off\n", "")
    assert.matches("nvml", detected(without_our_line):lower())
    assert.is_nil(detected(ours):lower():gsub("has_file[%u%l_,]*", ""):find("nvml"))
    assert.equal(4, select(2, detected(ours):gsub("Name=gpu Type=nvidia_a100 Count=1", "")))
  end)

  local function in_batch(flags, body)
    local path = helper.path("batch")
    script(path, body)
    output({ "sbatch", "--wait", "-w", "n1", "-D", folder, "-o", path .. ".out", flags, path })
    return helper.read(path .. ".out")
  end

  it("bind gives each of MPICH's ranks its own GPU, though all inherit the script's SLURM_LOCALID", function()
    local rank = ("%s bind -- sh -c 'echo rank $MPI_LOCALRANKID $SLURM_LOCALID $CUDA_VISIBLE_DEVICES'"):format(CUDEV)
    for _, launcher in ipairs({ "", "-launcher fork" }) do
      local printed = in_batch({ "-n4", "--gres=gpu:4" }, ("mpiexec.hydra %s -n 4 %s"):format(launcher, rank))
      assert.same(
        { "rank 0 0 0", "rank 1 0 1", "rank 2 0 2", "rank 3 0 3" },
        sorted_lines((printed:gsub("cudev: replaying[^\n]*", "")))
      )
    end
  end)

  it("a step with --gres=none gets no GPU, though its job has some", function()
    local pick = CUDEV .. " pick -n all --format index"
    local body = "env -u CUDA_VISIBLE_DEVICES %s; srun --gres=none printenv SLURM_JOB_GPUS; srun --gres=none %s; true"
    assert.matches("\n0,1\n0,1\n.*Slurm step, which has no GPU", in_batch("--gres=gpu:2", body:format(pick, pick)))
  end)

  it("bind gives each task its own GPU of the grant, and picks stay within it", function()
    local other <close> = helper.start(
      { "srun", "-w", "n1", "--gres=gpu:2", "sh", "-c", "echo $CUDA_VISIBLE_DEVICES; sleep 60" },
      { env = environment }
    )
    local taken = helper.await(function() return other:output():match("%d,%d") end)
    local job, rest = { "srun", "-N1", "-w", "n1", "--gres=gpu:2" }, taken == "0,1" and "2,3" or "0,1"
    assert.equal(
      rest,
      table.concat(sorted_lines(output({ job, "-n2", CUDEV, "bind", "--", "printenv", "CUDA_VISIBLE_DEVICES" })), ",")
    )
    assert.equal(rest .. "\n", output({ job, CUDEV, "pick", "-n", "all", "--format", "index" }))
    assert.equal(125, run({ job, CUDEV, "run", "--machine", folder .. "/n1.json", "-n3", "true" }).status)
    assert.matches("Slurm job, which has no GPU", run({ "srun", "-w", "n2", CUDEV, "pick" }).stderr)
    other:kill("TERM")
    await_state("n1", "^idle ")
  end)

  it("a failing check drains the node, and only that drain is ended again", function()
    output({ "scontrol", "update", "NodeName=n1", "State=DRAIN", "Reason=maintenance" })
    set_machine("n2", 3)
    await_state("n2", "^drain cudev check: GPU 2: 3 uncorrected ECC errors")
    set_machine("n2", 0)
    await_state("n2", "^idle ")
    output({ "env", "SLURMD_NODENAME=n1", folder .. "/health" })
    assert.matches("^drain maintenance", state_of("n1"))
    output({ "scontrol", "update", "NodeName=n1", "State=UNDRAIN" })
    await_state("n1", "^idle ")
  end)

  it("shards give one machine's result, also after a task was killed and run again", function()
    local data, path = helper.backends.replay.open():random(1000003, "f64", 8), folder .. "/data.npy"
    data[900001], data[300007], data[700000] = 2, 2, -1
    data:save(path)
    local job, whole = { "srun", "-N2", "-n4", "--gres=gpu:2" }, data:stats()
    local function check(shards)
      local joined = json.decode(output({ helper.command, "stats", "--merge", "--json", helper.write(shards) }))
      for key, value in pairs(whole) do
        assert.near(value, joined[key], math.type(value) == "float" and 1e-12 * math.abs(value) or 0, key)
      end
    end
    check(output({ job, CUDEV, "stats", "--shard", path }))

    -- srun ends the whole step if a task dies before the others have started.
    local task = [[if [ $SLURM_PROCID != 1 ]; then "$@" && echo >>"$0"; exit; fi
      until [ $(wc -l <"$0") = 3 ]; do sleep 0.05; done; kill -9 $$]]
    local survivors = run({ job, "sh", "-c", task, helper.write(""), CUDEV, "stats", "--shard", path }).stdout
    assert.matches("shard 1/4 is missing", run({ helper.command, "stats", "--merge", helper.write(survivors) }).stderr)
    check(survivors .. output({ "srun", "--gres=gpu:1", CUDEV, "stats", "--part", "1/4", path }))
  end)
end)
