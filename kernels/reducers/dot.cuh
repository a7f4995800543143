// Serves dot.
#pragma once

#include "kernels/reducers/rounded.cuh"
#include "kernels/run.cuh"

template <class E> struct IntegerDot : Reducer {
    uint64_t total = 0;

    __device__ void add_pair(const Work &, typename E::Value x, typename E::Value y)
    {
        total += uint64_t(x) * uint64_t(y);
    }

    template <class AnyRun> __device__ void add(const Work &work, const AnyRun &x)
    {
        auto y = x.second();
#pragma unroll
        for (int i = 0; i < x.count; i++)
            add_pair(work, x[i], y[i]);
    }

    __device__ void merge(const Work &, const IntegerDot &other)
    {
        total += other.total;
    }
    __device__ cudev_scalar finish(const Work &, int64_t) const
    {
        return to_scalar(total);
    }
};

template <class E> constexpr bool takes_second<IntegerDot<E>> = true;

template <class E> using Dot = Conditional<E::is_real, RoundedDot<E>, IntegerDot<E>>;
