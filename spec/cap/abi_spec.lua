-- The cap declares by hand what it uses of the CUDA driver.

local helper = require("spec.support.helper")

local toolkit = helper.settings_of(helper.build).TOOLKIT_HOME
local CC = { "cc", "-std=gnu11", "-w", "-fsyntax-only", toolkit and { "-idirafter", toolkit .. "/include" } or {} }

local function compile(flags) return helper.run({ CC, "-DCHECK_CAP", flags, "-I.", "-Isrc", "spec/cap/abi.c" }) end

describe("src/cap/cuda/api.h", function()
  local probe = helper.write("#include <cuda.h>\n#if CUDA_VERSION < 13000\n#error\n#endif\n", "probe.c")
  local it = helper.needing("nvidia-headers", helper.run({ CC, probe }).status == 0)

  it("agrees with cuda.h", function()
    local result = compile({})
    assert.equal(0, result.status, result.stderr)
  end)

  for blamed, mistake in pairs({
    CU_GRAPH_NODE_TYPE_MEM_ALLOC = { "MEM_ALLOC, 10", "MEM_ALLOC, 11" },
    cuMemAllocAsync_ptsz = {
      "cuMemAllocAsync_ptsz, %(CUdeviceptr %*, size_t",
      "cuMemAllocAsync_ptsz, (CUdeviceptr *, int",
    },
    ["CUDA_ARRAY3D_DESCRIPTOR.Depth"] = { "Height, Depth", "Depth, Height" },
  }) do
    it("would be caught with a wrong " .. blamed, function()
      local folder = helper.folder()
      helper.run({ "mkdir", "-p", folder .. "/cap/cuda" })
      helper.write_to(folder .. "/cap/cuda/api.h", (helper.read("src/cap/cuda/api.h"):gsub(table.unpack(mistake))))
      assert.matches(blamed .. " differs", compile({ "-I", folder }).stderr, 1, true)
    end)
  end
end)
