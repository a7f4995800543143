local compute = require("spec.support.compute")
local grid = require("support.native_grid")
local helper = require("spec.support.helper")

-- A reader with no memory behind it: the elements of m:random(n, "f32", 7).
local COMPUTED = [[
#include "base/random.h"
#include "kernels/columns.cuh"
#include "kernels/whole.cuh"
#define REDUCER_SOURCES
#include "kernels/reductions.def"

struct Computed {
    using Element = f32;
    int64_t offset;

    __device__ float at(int64_t index) const
    {
        return __uint_as_float(cudev_random_bits(CUDEV_F32, 7, offset + index));
    }
    __device__ void pack_at(int64_t index, float *out) const
    {
        for (int i = 0; i < 4; i++)
            out[i] = at(index + i);
    }
    __device__ int64_t head() const { return -offset & 3; }
    __device__ Computed advanced(int64_t count) const { return {offset + count}; }
};
]]

local function kernel(shape, reducer, reader)
  local text = "KERNEL %s_%s(const cudev_launch launch) { reduce_%s<%s<f32>>(launch, %s); }\n"
  return text:format(shape == "whole" and "rows" or shape, reducer, shape, reducer, reader or "Computed{}")
end

local function compile(source, sm)
  local ptx, log = require("support.native_nvrtc").compile(source, sm)
  assert.equal("", log)
  return ptx
end

describe("under NVRTC, with no standard headers, the kernels", function()
  local it = helper.needing("nvrtc", helper.has_nvrtc)

  it("compile as they are shipped", function()
    local ptx = compile('#define ELEMENT_TYPE i64\n#include "kernels/kernels.cu"', 75)
    for _, op in pairs(grid.OPS) do
      assert.is_truthy(ptx:find(".entry rows_" .. op.reducer, 1, true))
      for _, shape in ipairs({ "ragged_rows_", "short_rows_", "columns_", "wide_columns_" }) do
        assert.equal(op.takes_axis, ptx:find(".entry " .. shape .. op.reducer, 1, true) ~= nil)
      end
    end
  end)

  it("take a reader that is no pointer, for every reducer", function()
    local source, seen = COMPUTED, { Dot = true }
    for _, op in pairs(grid.OPS) do
      if not seen[op.reducer] then
        seen[op.reducer] = true
        source = source .. kernel(op.takes_axis and "rows" or "whole", op.reducer)
      end
    end
    source = source
      .. kernel("columns", "Extreme")
      .. kernel("whole", "Dot", "TwoReaders<Computed, Computed>{{0}, {1}}")
    local ptx = compile(source, 80)
    assert.is_truthy(ptx:find(".entry rows_Dot", 1, true))
    assert.is_nil(ptx:find("ld%.global%S*%.[fv]"), "a kernel loads its input from memory")
  end)
end)

describe("a kernel from NVRTC", function()
  local it = helper.needing("nvrtc", helper.has_nvrtc, helper.needing("gpu", helper.has_gpu))
  teardown(compute.finish)

  -- GPUs tend to start blocks in rising order, so this makes the last split of every row or tile start first.
  local REVERSED = [[
    __device__ uint3 reversed_block() { return {blockIdx.x, gridDim.y - 1 - blockIdx.y, 0}; }
    #define blockIdx reversed_block()
  ]]

  it("gives an array's bits from a computed reader, with its blocks started in reverse #heavy", function()
    local m = helper.backends.cuda.open()
    local blocks = m.device:attr("multiprocessor_count") * grid.RESIDENT_BLOCKS
    local ptx = compile(REVERSED .. COMPUTED .. kernel("rows", "Sum") .. kernel("columns", "Sum"), 75)
    local bytes, tickets = grid.room(blocks)
    local partials <close>, counters = assert(m:zeros(bytes, "u8")), assert(m:zeros(tickets, "i32"))

    -- The first has more rows than any GPU has room for blocks, so blocks that spun from the start would fill it.
    local long_row = 2 * grid.RUNS_PER_WAVE * grid.BLOCK_THREADS * grid.row_run("f32") + 3
    for sequence, case in ipairs({ { 3 * blocks, long_row, 2 }, { 5, long_row, 2 }, { 100003, 70, 1 } }) do
      local rows, cols, axis = table.unpack(case)
      local matrix <close> = assert(m:random({ rows, cols }, "f32", 7))
      local expected = matrix:sum({ axis = axis }):bytes()
      local out <close> = assert(m:zeros(#expected // 8))
      m:sync()
      local launch = grid.plan(blocks, "SUM", "f32", rows, cols, axis)
      assert.is_true(launch.groups > 1 and launch.splits > 1)
      launch.op, launch.axis, launch.rows, launch.cols = grid.OPS.SUM.number, axis, rows, cols
      launch.ordinal, launch.sequence, launch.out = m.device.ordinal, sequence, compute.address(out)
      launch.partials, launch.tickets = compute.address(partials), compute.address(counters)
      require("support.native_nvrtc").launch(ptx, ({ "columns_Sum", "rows_Sum" })[axis], launch)
      assert.is_true(expected == out:bytes(), table.concat(case, " "))
      assert.equal(0, counters:count_nonzero())
    end
  end)
end)
