// The entry points of one image. The build compiles this file once for each -DELEMENT_TYPE=f16, f32 and so
// on.
#include "base/random.h"
#include "kernels/short_rows.cuh"
#include "kernels/whole.cuh"
#include "kernels/wide_columns.cuh"

#define REDUCER_SOURCES
#include "kernels/reductions.def"

using Type = ELEMENT_TYPE;
using Stored = Type::Stored;

__device__ TwoReaders<MemoryReader<Type>, MemoryReader<Type>> operands(const Work &work)
{
    return {{static_cast<const Stored *>(work.x)}, {static_cast<const Stored *>(work.y)}};
}

#define REDUCTION_KERNEL(kernel, reduce, Name)             \
    KERNEL kernel##_##Name(const cudev_launch launch)      \
    {                                                      \
        reduce<Name<Type>>(launch, operands(launch.work)); \
    }
#define WHOLE_ONLY(Name, most_waves) REDUCTION_KERNEL(rows, reduce_whole, Name)
#define WHOLE_OR_AXIS(Name, most_waves)                                                \
    static_assert(most_waves == 1 || sizeof(Name<Type>) <= CUDEV_CHEAP_PARTIAL_BYTES); \
    REDUCTION_KERNEL(rows, reduce_rows, Name)                                          \
    REDUCTION_KERNEL(ragged_rows, reduce_ragged_rows, Name)                            \
    REDUCTION_KERNEL(short_rows, reduce_short_rows, Name)                              \
    REDUCTION_KERNEL(columns, reduce_columns, Name)                                    \
    REDUCTION_KERNEL(wide_columns, reduce_wide_columns, Name)

#define REDUCER(Name, reduces, most_waves) reduces(Name, most_waves)
#include "kernels/reductions.def"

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
