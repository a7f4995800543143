// Serves count_nonzero.
#pragma once

#include "kernels/run.cuh"

template <class E> struct Nonzero : Reducer {
    int64_t count = 0;

    __device__ void add(const Work &, typename E::Value value, int64_t) { count += value != 0; }

    template <class AnyRun> __device__ void add(const Work &, const AnyRun &run)
    {
        int part = 0;
#pragma unroll
        for (int i = 0; i < run.count; i++)
            part += run[i] != 0;
        count += part;
    }

    __device__ void merge(const Work &, const Nonzero &other)
    {
        count += other.count;
    }
    __device__ cudev_scalar finish(const Work &, int64_t) const
    {
        return to_scalar(count);
    }
};
