// Serves stats.
#pragma once

#include "kernels/reducers/extreme.cuh"
#include "kernels/reducers/moments.cuh"
#include "kernels/reducers/sum.cuh"

// Everything at once, with NaNs left out.
template <class E> struct Stats {
    Sum<E> sum;
    Moments<E> moments;
    Extreme<E> least, greatest;
    int64_t infs = 0;

    static __device__ Work as(cudev_op op) { return Work{op}; }

    template <class... Input> __device__ void add_to_each(const Input &...input)
    {
        sum.add(as(CUDEV_SUM), input...);
        moments.add(as(CUDEV_VAR), input...);
        least.add(as(CUDEV_MIN), input...);
        greatest.add(as(CUDEV_MAX), input...);
    }

    __device__ void add(const Work &, typename E::Value value, int64_t position)
    {
        if constexpr (E::is_real) {
            if (isnan(value))
                return;
            infs += isinf(value);
        }
        add_to_each(value, position);
    }

    template <class AnyRun> __device__ void add(const Work &work, const AnyRun &run)
    {
        if (!E::is_real || RunSum<typename E::Real>(run).finite())
            add_to_each(run);
        else
            run.add_one_by_one(*this, work);
    }

    __device__ void seal() { moments.seal(); }

    __device__ void merge(const Work &work, const Stats &other)
    {
        sum.merge(work, other.sum);
        moments.merge(work, other.moments);
        least.merge(work, other.least);
        greatest.merge(work, other.greatest);
        infs += other.infs;
    }

    __device__ cudev_stats finish(const Work &, int64_t length) const
    {
        cudev_stats stats;
        stats.count = int64_t(moments.count);
        stats.nans = length - stats.count;
        stats.infs = infs;
        stats.argmin = stats.count ? least.at + 1 : 0;
        stats.argmax = stats.count ? greatest.at + 1 : 0;
        stats.sum = to_scalar(sum.total);
        stats.min = least.finish(as(CUDEV_MIN), length);
        stats.max = greatest.finish(as(CUDEV_MAX), length);
        stats.mean = sum.mean(stats.count);
        if (!isfinite(stats.mean) && stats.count > 0 && infs == 0) // only the sum has overflowed
            stats.mean = moments.mean_less(0);
        stats.mean_low = moments.mean_less(stats.mean);
        stats.var = moments.variance(0);
        stats.std = moments.unscaled(sqrt(moments.scaled_variance(0)));
        return stats;
    }
};
