// Serves var and std.
#pragma once

#include "kernels/run.cuh"

// The square of an f64 may overflow or underflow. So its elements are first multiplied by one of three powers
// of two, which the largest so far decides. The square of any other type fits in f64.
struct Scaled {
    static constexpr double GROW = 0x1p600, SHRINK = 0x1p-600;
    double scale = GROW;

    // The upper word of an f64's size. Sizes compare as these do, and integers are quicker to compare.
    static __device__ int upper_word(double value) { return __double2hiint(fabs(value)); }

    static __device__ double scale_for(int upper)
    {
        if (upper > upper_word(0x1p400))
            return SHRINK;
        return upper < upper_word(0x1p-400) ? GROW : 1;
    }

    __device__ double unscaled(double value) const
    {
        if (scale == 1)
            return value;
        return value * (scale == GROW ? SHRINK : GROW);
    }
};

struct Unscaled {
    static constexpr double scale = 1;
    static __device__ double unscaled(double value) { return value; }
};

// a - b. An i64 may have more digits than an f64, so its two halves are subtracted apart.
__device__ inline double difference(double a, double b)
{
    return a - b;
}
__device__ inline double difference(int64_t a, int64_t b)
{
    return fma(double(int(a >> 32)) - double(int(b >> 32)), 0x1p32,
               double(unsigned(a)) - double(unsigned(b)));
}
__device__ inline double difference(int64_t a, double b)
{
    return fma(double(int(a >> 32)), 0x1p32, -b) + double(unsigned(a));
}

// Variance from deviations around `shift`, the thread's first element, so that a large mean cancels nothing.
// While adding, `offset` and `squares` sum the deviations and their squares. Once sealed they are the mean's
// distance from the shift and the squared deviations around the mean, which merge by Chan's formula.
template <class E> struct Moments : Conditional<E::dtype == CUDEV_F64, Scaled, Unscaled> {
    static constexpr bool is_scaled = E::dtype == CUDEV_F64;
    using Centre = Conditional<E::dtype == CUDEV_I64, int64_t, double>;

    Centre shift = 0;
    double count = 0, offset = 0, squares = 0;

    __device__ void lower_scale(double wanted)
    {
        if constexpr (is_scaled) {
            if (wanted >= this->scale)
                return;
            double ratio = this->scale == Scaled::GROW ? wanted * Scaled::SHRINK : wanted;
            shift *= ratio;
            offset *= ratio;
            squares = squares * ratio * ratio;
            this->scale = wanted;
        }
    }

    __device__ Centre scaled(typename E::Value value) const
    {
        if constexpr (is_scaled)
            value *= this->scale;
        return value;
    }

    // `n` elements around `centre`, whose deviations from it sum to `sum` and their squares to `square_sum`.
    __device__ void add_group(double n, Centre centre, double sum, double square_sum)
    {
        if (count == 0)
            shift = centre;
        double distance = difference(centre, shift);
        count += n;
        offset += n * distance + sum;
        squares += square_sum + distance * (n * distance + 2 * sum);
    }

    __device__ void add(const Work &, typename E::Value value, int64_t)
    {
        lower_scale(Scaled::scale_for(Scaled::upper_word(double(value))));
        add_group(1, scaled(value), 0, 0);
    }

    template <class AnyRun> __device__ void add_narrow(const Work &work, const AnyRun &run)
    {
        RunSum<float> sum(run);
        float centre = sum.high / run.count, square_sum = 0;
#pragma unroll
        for (int i = 0; i < run.count; i++) {
            float deviation = run.real(i) - centre;
            square_sum += deviation * deviation;
        }
        if (in_safe_range(square_sum) || (sum.finite() && run.all_equal(centre)))
            add_group(run.count, centre, sum.low, square_sum);
        else
            run.add_one_by_one(*this, work);
    }

    template <class AnyRun> __device__ void add_wide(const AnyRun &run)
    {
        int largest = 0;
        double deviations = 0, square_sum = 0;
#pragma unroll
        for (int i = 0; i < run.count; i++)
            largest = max(largest, Scaled::upper_word(run.real(i)));
        lower_scale(Scaled::scale_for(largest));

        Centre centre = scaled(run[0]);
#pragma unroll
        for (int i = 1; i < run.count; i++) {
            double deviation = difference(scaled(run[i]), centre);
            deviations += deviation;
            square_sum += deviation * deviation;
        }
        add_group(run.count, centre, deviations, square_sum);
    }

    template <class AnyRun> __device__ void add(const Work &work, const AnyRun &run)
    {
        if constexpr (is_same<typename E::Real, float>)
            add_narrow(work, run);
        else
            add_wide(run);
    }

    __device__ void seal()
    {
        if (count == 0)
            return;
        double sum = offset;
        offset = sum / count;
        squares -= sum * offset;
        if (squares < 0)
            squares = 0;
    }

    __device__ void merge(const Work &, Moments other)
    {
        if (count == 0) {
            *this = other;
        } else if (other.count > 0) {
            if (__builtin_expect(other.scale != this->scale, false)) {
                lower_scale(other.scale);
                other.lower_scale(this->scale);
            }
            double distance = difference(other.shift, shift) + (other.offset - offset);
            double weight = other.count / (count + other.count);
            squares += other.squares + distance * distance * count * weight;
            offset += distance * weight;
            count += other.count;
        }
    }

    // How far the mean lies above `value`.
    __device__ double mean_less(double value) const
    {
        return this->unscaled(difference(shift, value * this->scale) + offset);
    }

    __device__ double scaled_variance(double ddof) const
    {
        return squares / fmax(count - ddof, 0.0);
    }
    __device__ double variance(double ddof) const
    {
        return this->unscaled(this->unscaled(scaled_variance(ddof)));
    }

    __device__ cudev_scalar finish(const Work &work, int64_t) const
    {
        if (work.op == CUDEV_STD)
            return to_scalar(this->unscaled(sqrt(scaled_variance(work.ddof))));
        return to_scalar(variance(work.ddof));
    }
};
