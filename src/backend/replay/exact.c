#include "backend/replay/exact.h"

#include <math.h>
#include <string.h>

enum {
    LEAST_EXPONENT = -1074, /* of the last bit of an f64 */
    UNIT = 2 * LEAST_EXPONENT,
    BITS = 32 * CUDEV_EXACT_LIMBS,
};

/* |x| is the result times 2^exponent. */
static uint64_t significand_of(double x, int *exponent)
{
    uint64_t bits;
    memcpy(&bits, &x, sizeof bits);
    int field = (int)(bits >> 52 & 0x7ff);
    uint64_t fraction = bits & ((1ULL << 52) - 1);
    *exponent = LEAST_EXPONENT + (field ? field - 1 : 0);
    return field ? fraction | 1ULL << 52 : fraction;
}

void cudev_exact_add(cudev_exact *sum, double x, double y)
{
    if (!isfinite(x) || !isfinite(y)) {
        sum->not_finite += x * y;
        return;
    }
    int x_exponent, y_exponent;
    unsigned __int128 product = significand_of(x, &x_exponent);
    product *= significand_of(y, &y_exponent);
    int place = x_exponent + y_exponent - UNIT;
    int64_t factor = (x < 0) == (y < 0) ? 1LL << place % 32 : -(1LL << place % 32);
    for (int limb = place / 32; product; limb++, product >>= 32)
        sum->limbs[limb] += (int64_t)(factor * (uint32_t)product);
}

/* Writes `sign` times the sum in two's complement, and returns whether that is negative. */
static bool write_digits(const cudev_exact *sum, int sign, uint32_t *digits)
{
    __int128 carry = 0;
    for (int i = 0; i < CUDEV_EXACT_LIMBS; i++) {
        carry += sign * sum->limbs[i];
        digits[i] = (uint32_t)carry;
        carry >>= 32;
    }
    return carry < 0;
}

double cudev_exact_round(const cudev_exact *sum, int scale)
{
    if (!isfinite(sum->not_finite))
        return sum->not_finite;
    uint32_t digits[CUDEV_EXACT_LIMBS];
    bool is_negative = write_digits(sum, 1, digits);
    if (is_negative)
        write_digits(sum, -1, digits);

    /* From the top, keep bits until there are 53, or f64 has no smaller one. */
    uint64_t kept = 0;
    int place = BITS - 1;
    for (; kept < 1ULL << 52 && place + UNIT + scale >= LEAST_EXPONENT; place--)
        kept = 2 * kept + (digits[place / 32] >> place % 32 & 1);
    bool has_half = digits[place / 32] >> place % 32 & 1, has_more = false;
    for (int lower = 0; lower < place; lower++)
        has_more |= digits[lower / 32] >> lower % 32 & 1;
    if (has_half && (has_more || kept % 2 == 1))
        kept++;
    double size = ldexp((double)kept, place + 1 + UNIT + scale);
    return is_negative ? -size : size;
}
