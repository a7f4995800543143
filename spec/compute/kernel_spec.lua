-- m:kernel. What the compiler says of a source is in compiler_spec.lua.

local compute = require("spec.support.compute")
local cudev = require("cudev")
local helper = require("spec.support.helper")

local raises, ONE = compute.raises, { blocks = 1, threads = 1 }

local SOURCE = [[
__global__ void describe(double *out, float a, double b, int c, long long d, unsigned char e)
{
    extern __shared__ double room[];
    if (threadIdx.x == 0)
        room[0] = a;
    __syncthreads();
    double values[] = {room[0], b, double(c), double(d), double(e), double(gridDim.x), double(blockDim.x)};
    if (blockIdx.x == 0 && threadIdx.x < 7)
        out[threadIdx.x] = values[threadIdx.x];
}
]]
local PARAMETERS = { "f64*", "f32", "f64", "i32", "i64", "u8" }

for _, backend in ipairs(helper.backends) do
  describe("a user's kernel on the " .. backend.name .. " backend", function()
    local it = helper.needing("gpu", backend.available)
    local m, k, out
    before_each(function()
      m = backend.available and backend.open()
      k, out = m and assert(m:kernel(SOURCE, "describe", PARAMETERS)), m and m:zeros(7)
    end)
    teardown(compute.finish)

    it("raises for an argument of the wrong type or number, and names it", function()
      local closed = assert(m:zeros(7))
      closed:close()
      raises("describe takes 6 arguments, got 5", k, ONE, out, 1, 2, 3, 4)
      raises("describe takes 6 arguments, got 7", k, ONE, out, 1, 2, 3, 4, 5, 6)
      raises("argument 1 of describe: an array of f64 was expected, got number", k, ONE, 0, 1, 2, 3, 4, 5)
      raises("an array of f64 was expected, got one of f32", k, ONE, m:zeros(7, "f32"), 1, 2, 3, 4, 5)
      raises("an array of f64 was expected, got an expression", k, ONE, out + 1, 1, 2, 3, 4, 5)
      raises("argument 1 of describe: the array is closed", k, ONE, closed, 1, 2, 3, 4, 5)
      raises("argument 2 of describe: a number was expected, got userdata", k, ONE, out, out, 2, 3, 4, 5)
      raises("argument 4 of describe: 0.5 does not fit i32", k, ONE, out, 1, 2, 0.5, 4, 5)
      raises("argument 6 of describe: 256 does not fit u8", k, ONE, out, 1, 2, 3, 4, 256)
    end)

    it("raises for a bad launch or a bad list of parameters", function()
      local function launch(options) k(options, out, 1, 2, 3, 4, 5) end
      raises("a launch starts with a table", k, out, 1, 2, 3, 4, 5)
      raises('did you mean "threads"', launch, { blocks = 1, thread = 1 })
      raises("blocks must be a whole number from 1 to 2147483647, got nil", launch, { threads = 1 })
      raises("threads must be a whole number from 1 to 1024, got 1025", launch, { blocks = 1, threads = 1025 })
      raises("shared must be a whole number", launch, { blocks = 1, threads = 1, shared = -1 })
      raises('parameter 2 is "float*"', m.kernel, m, SOURCE, "describe", { "f32", "float*" })
      raises("the parameters must be a list", m.kernel, m, SOURCE, "describe", { x = "f32" })
      raises("table expected", m.kernel, m, SOURCE, "describe")
      raises("it holds a NUL", m.kernel, m, "\0", "describe", {})
      m:close()
      raises("the kernel's manager is closed", launch, ONE)
      assert.equal("Kernel describe", tostring(k))
    end)
  end)
end

describe("a user's kernel on replay", function()
  teardown(compute.finish)

  it("takes no array of another GPU, and cannot run", function()
    local m = helper.backends.replay.open()
    local k = assert(m:kernel("", "k", { "f64*" }))
    raises("the array is on GPU 5, and the kernel on GPU 2", k, ONE, assert(cudev.manager(5)):zeros(1))
    raises("cannot run CUDA C++ (UNSUPPORTED)", k, ONE, m:zeros(1))
    local child = compute.run_example(helper.backends.replay, "examples/histogram.lua")
    assert.equal(1, child.status)
    assert.matches("cannot run CUDA C++ (UNSUPPORTED)", child.stderr, 1, true)
  end)
end)

describe("a user's kernel on a GPU", function()
  local it = helper.needing("gpu", helper.has_gpu)
  teardown(compute.finish)

  it("gets its grid, its arguments and more than 48 KiB of shared memory", function()
    local m = helper.backends.cuda.open()
    local k, out = assert(m:kernel(SOURCE, "describe", PARAMETERS)), assert(m:zeros(7))
    raises(
      "cannot have 16777216 bytes of shared memory",
      k,
      { blocks = 1, threads = 1, shared = 1 << 24 },
      out,
      0,
      0,
      0,
      0,
      0
    )
    k({ blocks = 3, threads = 32, shared = 60 << 10 }, out, 0.5, 0.1, -3, 1 << 40, 255)
    assert.same({ 0.5, 0.1, -3, 1 << 40, 255, 3, 32 }, out:table())
  end)

  it("that faults ends the wait for a later reduction", function()
    local output = compute.in_child(
      helper.backends.cuda,
      [[
      local source = "__global__ void stray(long long at) { __nanosleep(1000000); *(int *)at = 1; }"
      local k = assert(m:kernel(source, "stray", { "i64" }))
      local a = assert(m:zeros(8))
      a:sum({ async = true }):wait()
      print(pcall(function()
        k({ blocks = 1, threads = 1 }, 8)
        a:sum({ async = true }):wait()
      end))
    ]]
    )
    assert.matches("^false.*%(DEVICE_FAULT%)\n$", output)
  end)

  it("counts a histogram in examples/histogram.lua", function()
    local child = compute.run_example(helper.backends.cuda, "examples/histogram.lua")
    assert.equal(0, child.status, child.stderr)
    assert.matches("\n%d+ of 16777216 lie outside\n$", child.stdout)
  end)
end)
