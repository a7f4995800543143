-- cudev declares by hand what it uses of NVIDIA's libraries and of DLPack. The real headers are looked for in the
-- toolkit and on the compiler's path, to which CPATH adds.

local helper = require("spec.support.helper")

local toolkit = helper.settings_of(helper.build).TOOLKIT_HOME
local CC = { "cc", "-std=gnu11", "-w", "-fsyntax-only", toolkit and { "-idirafter", toolkit .. "/include" } or {} }

-- Each mistake is the text to replace in cudev's header, its replacement, and the name that the compiler must blame.
local INTERFACES = {
  {
    check = "CHECK_DRIVER",
    real = { "cuda.h" },
    recent = "CUDA_VERSION >= 12000",
    own = "backend/cuda/driver_api.h",
    mistakes = {
      { "X(CUDA_ERROR_NO_DEVICE, 100)", "X(CUDA_ERROR_NO_DEVICE, 10)", "CUDA_ERROR_NO_DEVICE" },
      { "X(cuMemAlloc_v2, (CUdeviceptr *, size_t))", "X(cuMemAlloc_v2, (CUdeviceptr *, int))", "cuMemAlloc_v2" },
      { "allocType, handleTypes", "handleTypes, allocType", "CUmemPoolProps.allocType" },
    },
  },
  {
    check = "CHECK_ATTRIBUTES",
    real = { "cuda_runtime_api.h" },
    recent = "CUDART_VERSION >= 13000",
    own = "base/attributes.def",
    mistakes = { { "(10, warp_size", "(11, warp_size", "cudaDevAttrWarpSize" } },
  },
  {
    check = "CHECK_LIBRARIES",
    real = { "cublas_v2.h", "cusparse.h", "nvrtc.h" },
    recent = "CUSPARSE_VERSION >= 12000",
    own = "backend/cuda/library_api.h",
    mistakes = { { "const double *, double *, int64_t))", "const double *, double *, int))", "cublasDscal_v2_64" } },
  },
  {
    check = "CHECK_NVML",
    real = { "nvml.h" },
    recent = "defined nvmlTemperature_v1",
    own = "backend/nvml/nvml_api.h",
    mistakes = { { "unsigned gpu, memory;", "unsigned memory, gpu;", "nvmlUtilization_t.gpu" } },
  },
  {
    check = "CHECK_DLPACK",
    real = { "dlpack/dlpack.h" },
    recent = "DLPACK_MAJOR_VERSION == 1",
    own = "core/memory/dlpack_api.h",
    mistakes = { { "uint8_t code, bits;", "uint8_t bits, code;", "DLTensor.dtype.code" } },
  },
}

local function is_found(interface)
  local probe = ("#include <%s>\n#if !(%s)\n#error\n#endif\n"):format(
    table.concat(interface.real, ">\n#include <"),
    interface.recent
  )
  return helper.run({ CC, "-E", "-o", "/dev/null", helper.write(probe, "probe.c") }).status == 0
end

local function compile(interface, flags)
  local source = helper.root .. "/spec/support/abi.c"
  return helper.run({ CC, "-D" .. interface.check, flags, "-I", helper.root .. "/src", source })
end

---A folder of headers in which cudev's own has the mistake.
local function folder_with(interface, right, wrong)
  local folder, text = helper.folder(), helper.read(helper.root .. "/src/" .. interface.own)
  local first, last = text:find(right, 1, true)
  assert(first, right)
  assert(os.execute(("mkdir -p '%s/%s'"):format(folder, interface.own:match(".*/"))))
  helper.write_to(folder .. "/" .. interface.own, text:sub(1, first - 1) .. wrong .. text:sub(last + 1))
  return folder
end

for _, interface in ipairs(INTERFACES) do
  describe("src/" .. interface.own, function()
    local it = helper.needing("nvidia-headers", is_found(interface))

    it("agrees with " .. table.concat(interface.real, " and "), function()
      local result = compile(interface, {})
      assert.equal(0, result.status, result.stderr)
    end)

    for _, mistake in ipairs(interface.mistakes) do
      local right, wrong, blamed = table.unpack(mistake)
      it("would be caught with a wrong " .. blamed, function()
        local result = compile(interface, { "-I", folder_with(interface, right, wrong) })
        assert.not_equal(0, result.status)
        assert.matches(blamed .. " differs", result.stderr, 1, true)
      end)
    end
  end)
end
