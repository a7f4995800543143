-- Whether a job's GPUs are named by number or by UUID.

local gpus = require("cudev.machine.gpus")
local helper = require("spec.support.helper")
local machines = require("spec.support.machines")
local tables = require("cudev.util.tables")
local visible = require("cudev.machine.visible")

local function named(changes, indexes, environment)
  local machine = machines.idle(4, changes)
  for position, gpu in ipairs(machine.gpus) do
    gpu.index = position - 1
  end
  local chosen = tables.map(indexes, function(index) return machine.gpus[index + 1] end)
  local names = visible.variables(chosen, machine, false, environment).CUDA_VISIBLE_DEVICES
  return names:find("GPU") and "UUIDs" or names
end

describe("a job's GPUs", function()
  before_each(function() helper.use(nil) end)

  for what, fields in pairs({ ["split by MIG"] = { mig = { {} } }, lost = { error = "lost", pci = false } }) do
    it("have numbers before a GPU that is " .. what .. ", and UUIDs after it", function()
      local changes = { [2] = fields }
      assert.same(
        { "1,0", "UUIDs", "UUIDs" },
        { named(changes, { 1, 0 }), named(changes, { 3 }), named(changes, { 0, 3 }) }
      )
    end)
  end

  it("have UUIDs if they are slices", function()
    helper.use("mig-a100")
    local machine = require("cudev").snapshot()
    local slice = gpus.with_slices(machine)[2]
    assert.same({ CUDA_VISIBLE_DEVICES = slice.uuid }, visible.variables({ slice }, machine))
  end)

  describe("beside MPS", function()
    local client, stranger =
      { CUDA_MPS_PIPE_DIRECTORY = helper.folder() }, { CUDA_MPS_PIPE_DIRECTORY = helper.folder() }
    helper.write_to(client.CUDA_MPS_PIPE_DIRECTORY .. "/control", "")

    local function server(env)
      local child = helper.start({ "sh", "-c", "echo; sleep 100" }, { env = env })
      helper.await(function() return child:output() ~= "" end)
      return child, { processes = { { name = "nvidia-cuda-mps", pid = child.pid } } }
    end

    it("have numbers unless the job would work through a server that has only some of the GPUs", function()
      local _ <close>, served = server({ CUDA_VISIBLE_DEVICES = "3" })
      assert.equal("1", named({ [3] = served }, { 1 }, stranger))
      assert.equal("UUIDs", named({ [3] = served }, { 1 }, client))
      assert.equal("UUIDs", named({ [3] = served }, { 3 }, stranger))
    end)

    it("have numbers under a server that has them all in their order", function()
      for shown, expected in pairs({ [false] = "2", ["0,1,2,3"] = "2", ["3,2,1,0"] = "UUIDs" }) do
        local _ <close>, served = server({ CUDA_VISIBLE_DEVICES = shown })
        assert.equal(expected, named({ [0] = served, served, served, served }, { 2 }, client))
      end
    end)

    it("have UUIDs under a server whose variables cannot be read", function()
      local served = { processes = { { name = "nvidia-cuda-mps", pid = 1 << 23 } } }
      assert.equal("UUIDs", named({ [0] = served, served, served, served }, { 2 }, client))
    end)
  end)
end)
