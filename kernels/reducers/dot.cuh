// Serves dot.
#pragma once

#include "kernels/reducers/reducer.cuh"

template <class E> struct Dot : Reducer {
    using Total = std::conditional_t<E::is_real, double, uint64_t>;
    Total total = 0;

    static __device__ auto other(const Work &work) { return static_cast<const typename E::Stored *>(work.y); }

    __device__ void add(const Work &work, typename E::Value value, int64_t position)
    {
        total += Total(value) * Total(E::widen(other(work)[position]));
    }

    template <class AnyRun> __device__ void add(const Work &work, const AnyRun &x)
    {
        using Part = std::conditional_t<E::is_real, typename E::Real, Total>;
        AnyRun y = x.beside(other(work));
        Part part = 0;
#pragma unroll
        for (int i = 0; i < x.count; i++)
            part += Part(x[i]) * Part(y[i]);
        if constexpr (std::is_same_v<Part, float>) {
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
