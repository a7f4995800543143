// A sum that knows how wrong it may be: the exact one lies between high + below and high + above. What
// rounding takes from `high` is added to both, rounding down in one and up in the other. They stay equal
// while nothing is lost, so even a tie is settled.
#pragma once

struct Enclosure {
    double high = 0, below = 0, above = 0;

    __device__ void add_low(double at_least, double at_most)
    {
        below = __dadd_rd(below, at_least);
        above = __dadd_ru(above, at_most);
    }

    // Knuth's two-sum.
    __device__ void add(double value)
    {
        double sum = high + value, from_value = sum - high;
        double lost = (high - (sum - from_value)) + (value - from_value);
        high = sum;
        add_low(lost, lost);
    }

    // The two remainders differ only where they underflow.
    __device__ void add_product(double x, double y)
    {
        double product = __dmul_rn(x, y); // which the compiler may not fuse with an addition
        add_low(__fma_rd(x, y, -product), __fma_ru(x, y, -product));
        add(product);
    }

    __device__ void add(const Enclosure &other)
    {
        add_low(other.below, other.above);
        add(other.high);
    }

    __device__ double nearest() const { return high + above; }

    // Whether nearest() is the exact sum, rounded. It is not after an overflow, an infinity or a NaN.
    __device__ bool is_settled() const { return high + below == nearest() && isfinite(nearest()); }
};
