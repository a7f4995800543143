// Serves var and std.
#pragma once

#include "kernels/run.cuh"

// Variance from deviations around `shift`, the thread's first element, so that a large mean cancels nothing.
// While adding, `offset` and `squares` sum the deviations and their squares. Once sealed they are the mean's
// distance from the shift and the squared deviations around the mean, which merge by Chan's formula.
template <class E> struct Moments {
    double count = 0, shift = 0, offset = 0, squares = 0;

    // `n` elements around `centre`, whose deviations from it sum to `sum` and their squares to `square_sum`.
    __device__ void add_group(double n, double centre, double sum, double square_sum)
    {
        if (count == 0)
            shift = centre;
        double distance = centre - shift;
        count += n;
        offset += n * distance + sum;
        squares += square_sum + distance * (n * distance + 2 * sum);
    }

    __device__ void add(const Work &, typename E::Value value, int64_t) { add_group(1, double(value), 0, 0); }

    template <class AnyRun> __device__ void add(const Work &work, const AnyRun &run)
    {
        using Real = typename E::Real;
        constexpr bool narrow = is_same<Real, float>;
        RunSum<Real> sum(run);
        Real centre = narrow ? sum.high / run.count : run.real(0), deviations = sum.low, square_sum = 0;
#pragma unroll
        for (int i = 0; i < run.count; i++) {
            Real deviation = run.real(i) - centre;
            square_sum += deviation * deviation;
            if constexpr (!narrow)
                deviations += deviation;
        }
        if (!narrow || in_safe_range(square_sum) || (sum.finite() && run.all_equal(centre)))
            add_group(run.count, centre, deviations, square_sum);
        else
            run.add_one_by_one(*this, work);
    }

    __device__ void seal()
    {
        if (count == 0)
            return;
        double sum = offset;
        offset = sum / count;
        // Squares that overflowed stay infinite; an infinite element makes them NaN.
        if (isfinite(squares) || !isfinite(sum))
            squares -= sum * offset;
        if (squares < 0)
            squares = 0;
    }

    __device__ void merge(const Work &, const Moments &other)
    {
        if (count == 0) {
            *this = other;
        } else if (other.count > 0) {
            double distance = (other.shift - shift) + (other.offset - offset);
            double weight = other.count / (count + other.count);
            squares += other.squares + distance * distance * count * weight;
            offset += distance * weight;
            count += other.count;
        }
    }

    __device__ double variance(double ddof) const
    {
        return squares / fmax(count - ddof, 0.0);
    }

    __device__ cudev_scalar finish(const Work &work, int64_t) const
    {
        return to_scalar(work.op == CUDEV_STD ? sqrt(variance(work.ddof)) : variance(work.ddof));
    }
};
