// Serves sum and mean, but for those of a whole array of reals.
#pragma once

#include "kernels/reducers/rounded.cuh"
#include "kernels/run.cuh"

template <class E> struct Sum : Reducer {
    // An integer sum wraps only in the answer: the mean needs all of it.
    Conditional<E::is_real, double, __int128> total = 0;

    __device__ void add(const Work &, typename E::Value value, int64_t) { total += value; }

    template <class AnyRun> __device__ void add(const Work &work, const AnyRun &run)
    {
        if constexpr (E::is_real) {
            RunSum<typename E::Real> sum(run);
            if (E::dtype == CUDEV_F64 || sum.finite())
                total += double(sum.high) + double(sum.low);
            else
                run.add_one_by_one(*this, work);
        } else {
            Conditional<E::dtype == CUDEV_I64, __int128, int64_t> sum = 0;
#pragma unroll
            for (int i = 0; i < run.count; i++)
                sum += run[i];
            total += sum;
        }
    }

    __device__ void merge(const Work &, const Sum &other)
    {
        total += other.total;
    }
    __device__ double mean(int64_t length) const
    {
        return double(total) / double(length);
    }

    __device__ cudev_scalar finish(const Work &work, int64_t length) const
    {
        bool is_mean = work.op == CUDEV_MEAN || work.op == CUDEV_WHOLE_MEAN;
        return is_mean ? to_scalar(mean(length)) : to_scalar(total);
    }
};

template <class E> using WholeSum = Conditional<E::is_real, RoundedSum<E>, Sum<E>>;
