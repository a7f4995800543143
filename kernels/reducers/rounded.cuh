// Serve the correctly rounded sum, mean and dot of reals, for which kernels/whole.cuh makes up to two passes.
// spec/core/native_rounding.cu compiles this file for the CPU too.
#pragma once

#include "kernels/enclosure.cuh"
#include "kernels/long_sum.cuh"
#include "kernels/reducers/reducer.cuh"

// Every NaN gets the same bits.
__device__ inline cudev_scalar rounded_answer(const Work &work, double sum, int64_t length)
{
    cudev_scalar answer;
    answer.real = work.op == CUDEV_WHOLE_MEAN ? sum / double(length) : sum;
    if (isnan(answer.real))
        answer.integer = NAN_BITS;
    return answer;
}

// The sizes of a run's terms, zeros aside.
struct Spread {
    float least = 0x1p127F, greatest = 0;

    __device__ void add(float term, bool is_zero)
    {
        greatest = fmaxf(greatest, fabsf(term));
        if (!is_zero)
            least = fminf(least, fabsf(term));
    }

    // Whether the last bit of the least and the first bit of any sum of COUNT terms fit in one f64.
    template <int PRECISION, int COUNT> __device__ bool adds_exactly() const
    {
        constexpr float WIDEST = float(1LL << (53 - PRECISION)) / COUNT;
        return greatest <= least * WIDEST;
    }
};

template <class E> constexpr int precision_of = E::dtype == CUDEV_F16 ? 11 : E::dtype == CUDEV_BF16 ? 8 : 24;

// The second pass. Its state is the block's LongSum, so there is nothing to merge.
template <class E, int FACTORS> struct Exact : Reducer {
    using Value = typename E::Value;
    using Sum = LongSum<Value, FACTORS>;
    Sum *sum;
    int copy;

    __device__ void add(const Work &, Value value, int64_t) { sum->add(copy, value); }
    __device__ void add_pair(const Work &, Value x, Value y) { sum->add_product(copy, x, y); }

    template <class AnyRun> __device__ void add(const Work &, const AnyRun &x)
    {
        if constexpr (FACTORS == 2) {
            auto y = x.second();
#pragma unroll
            for (int i = 0; i < x.count; i++)
                sum->add_product(copy, x[i], y[i]);
        } else {
#pragma unroll
            for (int i = 0; i < x.count; i++)
                sum->add(copy, x[i]);
        }
    }

    static __device__ cudev_scalar finish(const Work &work, int64_t *totals, int64_t length)
    {
        LongTotal<Sum> total(totals);
        double sum = total.nearest(0);
        if (E::dtype == CUDEV_F64 && isinf(sum) && work.op == CUDEV_WHOLE_MEAN)
            return rounded_answer(work, total.nearest(-64) / double(length) * 0x1p64, 1);
        return rounded_answer(work, sum, length);
    }
};

// What the first passes share.
template <class E, int FACTORS> struct Rounded : Reducer {
    using SecondPass = Exact<E, FACTORS>;
    static constexpr bool IS_NARROW = E::dtype != CUDEV_F64;
    Enclosure total;

    __device__ void merge(const Work &, const Rounded &other) { total.add(other.total); }

    // Narrow elements cannot overflow an f64, so there an infinity or a NaN is the answer.
    __device__ bool is_settled() const { return total.is_settled() || (IS_NARROW && !isfinite(total.high)); }

    __device__ cudev_scalar finish(const Work &work, int64_t length) const
    {
        return rounded_answer(work, isfinite(total.high) ? total.nearest() : total.high, length);
    }
};

// An addition to the Enclosure takes 8 operations in f64. So a run of narrow elements is first added up in
// one f64, wherever that is exact. For f16 it always is.
template <class E> struct RoundedSum : Rounded<E, 1> {
    __device__ void add(const Work &, typename E::Value value, int64_t) { this->total.add(value); }

    template <class AnyRun> static __device__ bool adds_exactly(const AnyRun &x)
    {
        if constexpr (E::dtype == CUDEV_F64 || E::dtype == CUDEV_F16) {
            return E::dtype == CUDEV_F16;
        } else {
            Spread spread;
#pragma unroll
            for (int i = 0; i < x.count; i++)
                spread.add(x[i], x[i] == 0);
            return spread.adds_exactly<precision_of<E>, AnyRun::count>();
        }
    }

    template <class AnyRun> __device__ void add(const Work &, const AnyRun &x)
    {
        if (adds_exactly(x)) {
            double sum = x[0];
#pragma unroll
            for (int i = 1; i < x.count; i++)
                sum += x[i];
            this->total.add(sum);
        } else {
#pragma unroll
            for (int i = 0; i < x.count; i++)
                this->total.add(x[i]);
        }
    }
};

// Likewise. Well within its range, an f32 holds a product of f16 or bf16. One of f32 leaves a remainder, and
// the remainders add exactly wherever the products do.
template <class E> struct RoundedDot : Rounded<E, 2> {
    __device__ void add_pair(const Work &, typename E::Value x, typename E::Value y)
    {
        if constexpr (RoundedDot::IS_NARROW)
            this->total.add(double(x) * double(y));
        else
            this->total.add_product(x, y);
    }

    template <class AnyRun> __device__ void add(const Work &work, const AnyRun &x)
    {
        auto y = x.second();
        if constexpr (RoundedDot::IS_NARROW) {
            constexpr bool HAS_REMAINDER = E::dtype == CUDEV_F32;
            constexpr int PRECISION = HAS_REMAINDER ? 24 : 2 * precision_of<E>;
            Spread spread;
            double sum = 0, remainders = 0;
#pragma unroll
            for (int i = 0; i < x.count; i++) {
                float product = x[i] * y[i];
                spread.add(product, x[i] == 0 || y[i] == 0);
                sum += product;
                if constexpr (HAS_REMAINDER)
                    remainders += fmaf(x[i], y[i], -product);
            }
            bool is_in_range = spread.least >= 0x1p-100F && isfinite(spread.greatest);
            if (!is_in_range || !spread.adds_exactly<PRECISION, AnyRun::count>())
                return x.add_one_by_one(*this, work);
            this->total.add(sum);
            if constexpr (HAS_REMAINDER)
                this->total.add(remainders);
        } else {
#pragma unroll
            for (int i = 0; i < x.count; i++)
                add_pair(work, x[i], y[i]);
        }
    }
};

template <class E> constexpr bool takes_second<RoundedDot<E>> = true;
template <class E> constexpr bool takes_second<Exact<E, 2>> = true;
template <class E> constexpr bool has_second_pass<RoundedSum<E>> = true;
template <class E> constexpr bool has_second_pass<RoundedDot<E>> = true;
