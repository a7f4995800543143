// Serves norm.
#pragma once

#include "kernels/run.cuh"

// For the 2-norm of f64, squares that would overflow or underflow are scaled and summed apart (Blue's
// method).
struct ScaledSquares : Reducer {
    static constexpr double SHRINK = 0x1p-538, GROW = 0x1p537;
    double huge = 0, tiny = 0;

    // False for a size whose square needs no scaling.
    __device__ bool take(double size)
    {
        if (size > 0x1p486)
            huge += (size * SHRINK) * (size * SHRINK);
        else if (size < 0x1p-511)
            tiny += (size * GROW) * (size * GROW);
        else
            return false;
        return true;
    }

    __device__ void absorb(const ScaledSquares &other)
    {
        huge += other.huge;
        tiny += other.tiny;
    }

    __device__ double root_with(double total) const
    {
        if (huge > 0)
            return sqrt(huge + total * SHRINK * SHRINK) / SHRINK;
        return tiny > 0 ? hypot(sqrt(total), sqrt(tiny) / GROW) : sqrt(total);
    }
};

// The square of any narrower type fits in f64.
struct PlainSquares : Reducer {
    __device__ bool take(double) { return false; }
    __device__ void absorb(const PlainSquares &) {}
    __device__ double root_with(double total) const { return sqrt(total); }
};

// The 2-norm.
template <class E> struct Squares : Conditional<E::dtype == CUDEV_F64, ScaledSquares, PlainSquares> {
    double total = 0;

    __device__ void add(const Work &, typename E::Value value, int64_t)
    {
        double size = fabs(double(value));
        if (!this->take(size))
            total += size * size;
    }

    template <class AnyRun> __device__ void add(const Work &work, const AnyRun &run)
    {
        typename E::Real part = 0;
#pragma unroll
        for (int i = 0; i < run.count; i++)
            part += run.real(i) * run.real(i);
        if (in_safe_range(part))
            total += part;
        else if (!run.all_equal(0))
            run.add_one_by_one(*this, work);
    }

    __device__ void merge(const Work &, const Squares &other)
    {
        total += other.total;
        this->absorb(other);
    }

    __device__ cudev_scalar finish(const Work &, int64_t) const
    {
        return to_scalar(this->root_with(total));
    }
};

// The 1-norm and the infinity norm.
template <class E> struct Sizes : Reducer {
    double total = 0;

    template <class Real> static __device__ Real combine(const Work &work, Real a, Real b)
    {
        if (work.op == CUDEV_NORM_INF)
            return a > b || a != a ? a : b;
        return a + b;
    }

    __device__ void add(const Work &work, typename E::Value value, int64_t)
    {
        total = combine(work, total, fabs(double(value)));
    }

    template <class AnyRun> __device__ void add(const Work &work, const AnyRun &run)
    {
        typename E::Real part = 0;
#pragma unroll
        for (int i = 0; i < run.count; i++)
            part = combine(work, part, fabs(run.real(i)));
        if (isfinite(part))
            total = combine(work, total, double(part));
        else
            run.add_one_by_one(*this, work);
    }

    __device__ void merge(const Work &work, const Sizes &other)
    {
        total = combine(work, total, other.total);
    }
    __device__ cudev_scalar finish(const Work &, int64_t) const
    {
        return to_scalar(total);
    }
};
