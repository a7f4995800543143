// Serves dot.
#pragma once

#include "kernels/run.cuh"

template <class E> struct Dot : Reducer {
    using Total = Conditional<E::is_real, double, uint64_t>;
    Total total = 0;

    __device__ void add_pair(const Work &, typename E::Value x, typename E::Value y)
    {
        total += Total(x) * Total(y);
    }

    template <class AnyRun> __device__ void add(const Work &work, const AnyRun &x)
    {
        using Part = Conditional<E::is_real, typename E::Real, Total>;
        auto y = x.second();
        Part part = 0;
#pragma unroll
        for (int i = 0; i < x.count; i++)
            part += Part(x[i]) * Part(y[i]);
        if constexpr (is_same<Part, float>) {
            if (!in_safe_range(fabs(part)))
                return x.add_one_by_one(*this, work);
        }
        total += part;
    }

    __device__ void merge(const Work &, const Dot &other)
    {
        total += other.total;
    }
    __device__ cudev_scalar finish(const Work &, int64_t) const
    {
        return to_scalar(total);
    }
};

template <class E> constexpr bool takes_second<Dot<E>> = true;
