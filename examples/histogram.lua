#!/usr/bin/env lua5.4
-- Counts a histogram with kernels of its own. The bins are scratch memory, and one number comes back through the
-- return buffer.
--   lua5.4 examples/histogram.lua

local cudev = require("cudev")

local SOURCE = [[
// The bins divide [0, 1), and one more takes the rest. A block counts in shared memory first.
__global__ void histogram(const float *x, long long n, int *bins, int last)
{
    extern __shared__ int counts[];
    for (int bin = threadIdx.x; bin <= last; bin += blockDim.x)
        counts[bin] = 0;
    __syncthreads();
    for (long long i = blockIdx.x * blockDim.x + threadIdx.x; i < n; i += gridDim.x * blockDim.x)
        atomicAdd(&counts[x[i] >= 0 && x[i] < 1 ? int(x[i] * last) : last], 1);
    __syncthreads();
    for (int bin = threadIdx.x; bin <= last; bin += blockDim.x)
        atomicAdd(&bins[bin], counts[bin]);
}

__global__ void report(const int *bins, int last, int *outside)
{
    *outside = bins[last];
}
]]

local N, BINS = 1 << 24, 16

local parser = require("argparse")("histogram.lua", "Counts a histogram of random numbers.")
parser:option("--machine", "Replay this machine, which checks the kernels' arguments but cannot run them.")
local args = parser:parse()
if args.machine then
  assert(cudev.replay(args.machine))
end

local lease <close> = assert(cudev.acquire({ note = "histogram" }))
local m <close> = assert(cudev.manager(lease.gpus[1]))
local histogram = assert(m:kernel(SOURCE, "histogram", { "f32*", "i64", "i32*", "i32" }))
local report = assert(m:kernel(SOURCE, "report", { "i32*", "i32", "i32*" }))

local x <close> = assert(m:random(N, "f32", 1))
x:copy((x + assert(m:random(N, "f32", 2))) * 0.6 - 0.1)
local bins <close> = assert(m:scratch(BINS + 1, "i32")):fill(0)
local outside = assert(m:return_buffer("i32"))

local launch = { blocks = 4 * m.device:attr("multiprocessor_count"), threads = 256, shared = 4 * #bins }
local seconds = m:time(function() histogram(launch, x, #x, bins, BINS) end)
report({ blocks = 1, threads = 1 }, bins, BINS, outside)

for bin, count in pairs(bins:slice(1, BINS)) do
  print(("%.4f %8d %s"):format((bin - 1) / BINS, count, ("#"):rep(count * 400 // N)))
end
print(("counted in %.0f microseconds"):format(seconds * 1e6))
print(("%d of %d lie outside"):format(outside[1], N))
