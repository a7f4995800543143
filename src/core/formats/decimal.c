#include "core/formats/decimal.h"

#include <float.h>
#include <stdlib.h>

/* So many digits, and powers of ten up to this one, are exact in 64 bits. */
enum { MOST_DIGITS = 18, MOST_POWER = 27 };

/* Appends to `number`, which wraps if there are too many; returns how many there were. */
static long take_digits(const char **at, uint64_t *number)
{
    const char *start = *at;
    for (; **at >= '0' && **at <= '9'; ++*at)
        *number = *number * 10 + (uint64_t)(**at - '0');
    return *at - start;
}

static bool take_minus(const char **at)
{
    bool minus = **at == '-';
    *at += minus || **at == '+';
    return minus;
}

bool cudev_decimal_integer(const char *word, int64_t *value)
{
    uint64_t number = 0;
    long digits = take_digits(&word, &number);
    *value = (int64_t)number;
    return digits > 0 && digits <= MOST_DIGITS && !*word;
}

bool cudev_decimal_real(const char *word, double *value)
{
    static const long double powers[MOST_POWER + 1] = {
        1e0L,  1e1L,  1e2L,  1e3L,  1e4L,  1e5L,  1e6L,  1e7L,  1e8L,  1e9L,  1e10L, 1e11L, 1e12L, 1e13L,
        1e14L, 1e15L, 1e16L, 1e17L, 1e18L, 1e19L, 1e20L, 1e21L, 1e22L, 1e23L, 1e24L, 1e25L, 1e26L, 1e27L};
    uint64_t number = 0, exponent = 0;
    bool negative = take_minus(&word);
    long digits = take_digits(&word, &number), power = 0;
    if (*word == '.') {
        word++;
        power = -take_digits(&word, &number);
        digits -= power;
    }
    if (*word == 'e' || *word == 'E') {
        word++;
        bool shrinks = take_minus(&word);
        long length = take_digits(&word, &exponent);
        if (length == 0 || length > 3)
            return false;
        power += shrinks ? -(long)exponent : (long)exponent;
    }
    if (LDBL_MANT_DIG < 64 || *word || digits == 0 || digits > MOST_DIGITS || labs(power) > MOST_POWER)
        return false;

    /* This is rounded once. Rounding it again is right unless it lies next to a tie between two doubles. */
    long double size = power < 0 ? (long double)number / powers[-power] : (long double)number * powers[power];
    *value = (double)(negative ? -size : size);
    return (double)(size * (1 + 0x1p-62L)) == (double)(size * (1 - 0x1p-62L));
}
