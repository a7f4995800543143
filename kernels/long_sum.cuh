// A long accumulator: a sum of Reals, or of products of two, as one integer that is wide enough for all of
// them. Its digits are signed, in base 2^32. Any threads may add at once; there are several copies, to be
// added up at the end, so that the lanes of a warp do not wait for one another.
#pragma once

#include "base/integers.h"
#include "kernels/traits.cuh"

constexpr uint64_t INFINITY_BITS = 0x7ffULL << 52, NAN_BITS = 0xfffULL << 51;

// A finite value is significand * 2^(LEAST_EXPONENT + place).
template <class Real> struct Parts {
    static constexpr bool IS_F64 = is_same<Real, double>;
    static constexpr int PRECISION = IS_F64 ? 53 : 24, LEAST_EXPONENT = IS_F64 ? -1074 : -149,
                         FIELDS = IS_F64 ? 2048 : 256;
    using Bits = Conditional<IS_F64, int64_t, int32_t>;

    Bits significand;
    unsigned place;

    __device__ explicit Parts(Real value)
    {
        constexpr Bits HIDDEN = Bits(1) << (PRECISION - 1);
        Bits bits;
        memcpy(&bits, &value, sizeof bits);
        significand = bits & (HIDDEN - 1);
        place = bits >> (PRECISION - 1) & (FIELDS - 1);
        if (place > 0) {
            significand |= HIDDEN;
            place--;
        }
        if (bits < 0)
            significand = -significand;
    }
};

template <class Real, int FACTORS> struct LongSum {
    using Factor = Parts<Real>;
    static constexpr int UNIT = FACTORS * Factor::LEAST_EXPONENT;

    // There is room for 2^64 terms. Two more words say whether there was an infinity of each sign; a NaN
    // counts as both.
    static constexpr int DIGITS = (FACTORS * (Factor::FIELDS + Factor::PRECISION) + 64) / 32 + 1;
    static constexpr int PLUS_INFINITY = DIGITS, MINUS_INFINITY = DIGITS + 1, WORDS = DIGITS + 2;
    static constexpr int COPIES = Factor::IS_F64 ? 16 : 32; // under 9 KiB

    int32_t words[WORDS][COPIES];

    // Adds as much of the amount as that digit holds, and returns what is left for the next.
    __device__ int64_t put(int copy, unsigned digit, int64_t amount)
    {
        int32_t before = atomicAdd(&words[digit][copy], int32_t(amount));
        int32_t after = int32_t(uint32_t(before) + uint32_t(amount));
        return (amount + before - after) >> 32;
    }

    __device__ void add_integer(int copy, int64_t value, unsigned place)
    {
        unsigned digit = place / 32, shift = place % 32;
        int64_t left = put(copy, digit, uint32_t(value) << shift) + (value >> (32 - shift));
#pragma unroll 1
        while (left != 0)
            left = put(copy, ++digit, left);
    }

    __device__ void add_not_finite(int copy, Real value)
    {
        if (!(value < 0))
            atomicOr(&words[PLUS_INFINITY][copy], 1);
        if (!(value > 0))
            atomicOr(&words[MINUS_INFINITY][copy], 1);
    }

    __device__ void add(int copy, Real value)
    {
        if (!isfinite(value))
            return add_not_finite(copy, value);
        Factor parts(value);
        add_integer(copy, parts.significand, parts.place);
    }

    __device__ void add_product(int copy, Real x, Real y)
    {
        if (!isfinite(x) || !isfinite(y))
            return add_not_finite(copy, x * y);
        Factor a(x), b(y);
        if constexpr (Factor::IS_F64) {
            __int128 product = __int128(a.significand) * b.significand;
            add_integer(copy, int64_t(product) & ((1LL << 53) - 1), a.place + b.place);
            add_integer(copy, int64_t(product >> 53), a.place + b.place + 53);
        } else {
            add_integer(copy, int64_t(a.significand) * b.significand, a.place + b.place);
        }
    }

    // Neighbouring words start at different copies, which lie in different banks.
    __device__ int64_t total_of(int word) const
    {
        int64_t total = 0;
#pragma unroll 8
        for (int i = 0; i < COPIES; i++)
            total += words[word][(word + i) % COPIES];
        return total;
    }
};

// A LongSum's totals, one for each word, as a sign and digits from 0 to 2^32 - 1. It works in place.
template <class Sum> struct LongTotal {
    int64_t *words;
    bool is_negative;

    __device__ explicit LongTotal(int64_t *totals) : words(totals), is_negative(carry(1) < 0)
    {
        if (is_negative)
            carry(-1);
    }

    __device__ int64_t carry(int sign)
    {
        int64_t carried = 0;
#pragma unroll 4
        for (int i = 0; i < Sum::DIGITS; i++) {
            carried += sign * words[i];
            words[i] = uint32_t(carried);
            carried >>= 32;
        }
        return carried;
    }

    // The bits of the f64 nearest to the size times 2^scale.
    __device__ uint64_t rounded_size(int scale) const
    {
        // The leading 63 bits, of which the last also stands for all that follow: leading * 2^exponent.
        uint64_t leading = 0;
        int exponent = Sum::UNIT + scale + 32 * Sum::DIGITS;
        bool has_more = false;
#pragma unroll 1
        for (int i = Sum::DIGITS - 1; i >= -2; i--) {
            uint64_t digit = i >= 0 ? words[i] : 0;
            int taken = min(32, __clzll(leading) - 1);
            leading = leading << taken | digit >> (32 - taken);
            exponent -= taken;
            has_more |= uint32_t(digit << taken) != 0;
        }
        leading |= has_more;

        int dropped = max(63 - 53, -1074 - exponent), field = exponent + dropped + 1074;
        if (leading == 0 || dropped > 63)
            return 0;
        if (field > 2045)
            return INFINITY_BITS;
        uint64_t half = 1ULL << (dropped - 1), odd = leading >> dropped & 1;
        // The significand's first bit, and a carry out of it, each add 1 to the exponent's field.
        return (uint64_t(field) << 52) + ((leading + half - 1 + odd) >> dropped);
    }

    __device__ double nearest(int scale) const
    {
        bool plus = words[Sum::PLUS_INFINITY], minus = words[Sum::MINUS_INFINITY];
        if (plus && minus)
            return __longlong_as_double(NAN_BITS);
        if (plus || minus)
            return __longlong_as_double(uint64_t(minus) << 63 | INFINITY_BITS);
        return __longlong_as_double(uint64_t(is_negative) << 63 | rounded_size(scale));
    }
};
