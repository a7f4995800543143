// The entry points of one image. The build compiles this file once for each -DELEMENT_TYPE=f16, f32 and so
// on.
#include "base/random.h"
#include "kernels/reduce.cuh"
#include "kernels/reducers/dot.cuh"
#include "kernels/reducers/extreme.cuh"
#include "kernels/reducers/moments.cuh"
#include "kernels/reducers/nonzero.cuh"
#include "kernels/reducers/norms.cuh"
#include "kernels/reducers/stats.cuh"
#include "kernels/reducers/sum.cuh"

using Type = ELEMENT_TYPE;
using Stored = Type::Stored;

#define KERNEL extern "C" __global__ __launch_bounds__(THREADS, CUDEV_RESIDENT_BLOCKS) void

#define ROWS_KERNEL(Reducer)                         \
    KERNEL rows_##Reducer(const cudev_launch launch) \
    {                                                \
        reduce_rows<Type, Reducer<Type>>(launch);    \
    }
#define COLUMNS_KERNEL(Reducer)                         \
    KERNEL columns_##Reducer(const cudev_launch launch) \
    {                                                   \
        reduce_columns<Type, Reducer<Type>>(launch);    \
    }

CUDEV_AXIS_REDUCERS(ROWS_KERNEL)
CUDEV_AXIS_REDUCERS(COLUMNS_KERNEL)
CUDEV_WHOLE_REDUCERS(ROWS_KERNEL)

template <class Compute> __device__ void assign_each(Stored *out, int64_t count, Compute compute)
{
    for (int64_t i = int64_t(blockIdx.x) * THREADS + threadIdx.x; i < count;
         i += int64_t(gridDim.x) * THREADS)
        out[i] = compute(i);
}

__device__ Stored from_low_bytes(uint64_t bits)
{
    Stored element;
    memcpy(&element, &bits, sizeof element);
    return element;
}

KERNEL each_fill(Stored *out, int64_t count, uint64_t bits)
{
    assign_each(out, count, [&](int64_t) { return from_low_bytes(bits); });
}

KERNEL each_random(Stored *out, int64_t count, uint64_t seed)
{
    assign_each(out, count,
                [&](int64_t i) { return from_low_bytes(cudev_random_bits(Type::dtype, seed, i)); });
}

// Launched for f32 and f64 only.
KERNEL each_multiply(Stored *y, int64_t count, const Stored *x)
{
    assign_each(y, count, [&](int64_t i) { return Stored(y[i] * x[i]); });
}
