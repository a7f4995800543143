local fake = require("spec.support.fake")
local gres = require("cudev.slurm.gres")
local helper = require("spec.support.helper")
local machines = require("spec.support.machines")

describe("cudev gres", function()
  local function lines(machine, ...) return helper.cudev({ "gres", "--machine", machines.file(machine), ... }) end

  it("writes lines in PCI order, with files by minor number and whole sockets", function()
    local machine = machines.linked(
      machines.idle(
        3,
        { [0] = { pci = "0000:99:00.0", minor = 7, cpus = "5", name = "Tesla T4" }, [1] = { cpus = "0,2" } }
      ),
      function(a, b) return a + b == 1 and "NV2" or "SYS" end
    )
    machine.sockets = { { cpus = "0,2,4,6", cores = 2 }, { cpus = "1,3,5,7", cores = 2 } }
    assert.equal(
      [[
# In slurm.conf, this node has Gres=gpu:nvidia_a100:2,gpu:tesla_t4:1
NodeName=node AutoDetect=off
NodeName=node Name=gpu Type=nvidia_a100 File=/dev/nvidia1 Cores=0-1 Links=-1,0,2 Flags=nvidia_gpu_env
NodeName=node Name=gpu Type=nvidia_a100 File=/dev/nvidia2 Links=0,-1,0 Flags=nvidia_gpu_env
NodeName=node Name=gpu Type=tesla_t4 File=/dev/nvidia7 Cores=2-3 Links=2,0,-1 Flags=nvidia_gpu_env
]],
      lines(machine).stdout
    )
    machine.sockets = nil
    assert.is_nil(lines(machine).stdout:find("Cores"))
  end)

  it(
    "works from NVML",
    function()
      assert.matches("File=/dev/nvidia1 .*Links=%-1,0 .*File=/dev/nvidia0 ", fake.driver(2):cudev({ "gres" }).stdout)
    end
  )

  it("counts cores, not threads, in each socket of the host", function()
    local root = helper.folder()
    helper.write_to(root .. "/online", "0-7\n")
    for cpu = 0, 7 do
      local folder = ("%s/cpu%d/topology"):format(root, cpu)
      helper.run({ "mkdir", "-p", folder })
      helper.write_to(folder .. "/physical_package_id", 1 - cpu % 2 .. "\n")
      helper.write_to(folder .. "/thread_siblings_list", cpu % 4 .. "," .. cpu % 4 + 4 .. "\n")
    end
    assert.same(
      { { cpus = "0,2,4,6", cores = 2 }, { cpus = "1,3,5,7", cores = 2 } },
      require("cudev.machine.cpus").sockets(root)
    )
  end)

  for cause, fields in pairs({
    ["minor number"] = { minor = false },
    MIG = { mig = { {} } },
    interleaved = { name = "T4" },
    ["does not answer"] = { error = "lost" },
  }) do
    it("refuses what it cannot state: " .. cause, function()
      local result = lines(machines.idle(3, { [1] = fields }))
      assert.same({ 2, "" }, { result.status, result.stdout })
      assert.matches(cause, result.stderr)
    end)
  end

  it("keeps any name as text", function()
    local random = helper.random(8)
    for length = 0, 200 do
      assert.matches(
        "^[a-z][a-z0-9_]*$",
        gres.type_of((("x"):rep(length):gsub(".", function() return string.char(random(0, 255)) end)))
      )
    end
    assert.equal(2, lines(machines.idle(1), "--node", "a\nInclude x").status)
  end)
end)

describe("cudev bind", function()
  local allowed = require("cudev.core").system.allowed_cpus()
  local machine = machines.file(machines.idle(4, { [1] = { cpus = allowed[1] .. ",8000" }, [3] = { cpus = "8000" } }))
  local function bind(env, ...) return helper.cudev({ "bind", "--machine", machine, ... }, { env = env }) end

  for _, variable in ipairs({
    "SLURM_LOCALID",
    "OMPI_COMM_WORLD_LOCAL_RANK",
    "MPI_LOCALRANKID",
    "MV2_COMM_WORLD_LOCAL_RANK",
    "MVP_COMM_WORLD_LOCAL_RANK",
    "PALS_LOCAL_RANKID",
    "LOCAL_RANK",
  }) do
    it("spreads the ranks of " .. variable .. " evenly over the grant", function()
      local seen = ""
      for rank = 0, 3 do
        seen = seen
          .. bind(
            { SLURM_LOCALID = "0", [variable] = tostring(rank), CUDA_VISIBLE_DEVICES = "3,1" },
            "printenv",
            "CUDA_VISIBLE_DEVICES"
          ).stdout
      end
      assert.equal("1\n3\n1\n3\n", seen)
    end)
  end

  it("sets LOCAL_RANK to 0 only when it is asked to", function()
    local show = { "printenv", "LOCAL_RANK", "CUDA_VISIBLE_DEVICES" }
    assert.equal("3\n3\n", bind({ LOCAL_RANK = "3" }, show).stdout)
    assert.equal("0\n3\n", bind({ LOCAL_RANK = "3" }, "--virtual-local-rank", show).stdout)
  end)

  it("pins to the CPUs next to the GPU, and never widens the mask", function()
    local mask = { "grep", "Cpus_allowed_list", "/proc/self/status" }
    assert.equal("Cpus_allowed_list:\t" .. allowed[1] .. "\n", bind({ LOCAL_RANK = "1" }, mask).stdout)
    assert.equal(helper.run(mask).stdout, bind({ LOCAL_RANK = "3" }, mask).stdout)
    local narrowed = helper.run(
      { "taskset", "-c", allowed[#allowed], helper.command, "bind", "--machine", machine, mask },
      { env = { LOCAL_RANK = "1" } }
    )
    assert.equal("Cpus_allowed_list:\t" .. allowed[#allowed] .. "\n", narrowed.stdout)
    assert.equal(
      ("rank 1: GPU 1 (%s), CPUs %d\n"):format(machines.uuid(1), allowed[1]),
      bind({ LOCAL_RANK = "1" }, "--dry-run").stdout
    )
  end)

  it("exits 125 and says whether the rank or the GPU is missing", function()
    for cause, env in pairs({
      ["no local rank"] = {},
      ["no rank"] = { LOCAL_RANK = "x" },
      ["no GPU to bind to"] = { LOCAL_RANK = "0", CUDA_VISIBLE_DEVICES = "" },
    }) do
      local result = bind(env, "true")
      assert.equal(125, result.status)
      assert.matches(cause, result.stderr)
    end
    assert.equal(127, bind({ LOCAL_RANK = "0" }, "/no/such-program").status)
  end)
end)
