#include "base/dtype.h"

#include <math.h>
#include <string.h>

#include "base/traps.h"

const char *const cudev_dtype_names[] = {"f16", "bf16", "f32", "f64", "i32", "i64", "u8", NULL};

/* f16 and bf16 differ only in how their 15 unsigned bits are split. */
typedef struct {
    int fraction_bits, bias;
} half_format;

static const half_format half_formats[] = {[CUDEV_F16] = {10, 15}, [CUDEV_BF16] = {7, 127}};

static double half_decode(half_format format, uint16_t bits)
{
    int one = 1 << format.fraction_bits;
    int exponent = (bits & 0x7fff) >> format.fraction_bits, fraction = bits & (one - 1);
    double size;
    if (exponent == 2 * format.bias + 1)
        size = fraction ? NAN : INFINITY;
    else if (exponent == 0)
        size = ldexp(fraction, 1 - format.bias - format.fraction_bits);
    else
        size = ldexp(one + fraction, exponent - format.bias - format.fraction_bits);
    return bits & 0x8000 ? -size : size;
}

/* Rounds once, from the double: going through float would round twice. */
static uint16_t half_encode(half_format format, double value)
{
    int infinity = (2 * format.bias + 1) << format.fraction_bits;
    int bits = infinity;
    double size = fabs(value);
    if (isnan(value)) {
        bits |= 1 << (format.fraction_bits - 1);
    } else if (size < ldexp(1, format.bias + 1)) {
        int exponent = size < ldexp(1, 1 - format.bias) ? 1 - format.bias : ilogb(size);
        /* The significand's leading one, or its carry, adds into the exponent field. */
        bits = ((exponent + format.bias - 1) << format.fraction_bits) +
               (int)nearbyint(ldexp(size, format.fraction_bits - exponent));
    }
    return (uint16_t)(signbit(value) ? bits | 0x8000 : bits);
}

/* Converting a signalling NaN would trap, so it is first made quiet, as the conversion would make it. */
static double float_decode(const float *value)
{
    enum { SIZE = 0x7fffffff, INFINITE = 0x7f800000, QUIET = 0x00400000 };
    uint32_t bits;
    float quiet;
    memcpy(&bits, value, sizeof bits);
    if ((bits & SIZE) > INFINITE)
        bits |= QUIET;
    memcpy(&quiet, &bits, sizeof quiet);
    return quiet;
}

cudev_scalar cudev_dtype_load(cudev_dtype dtype, const void *data, int64_t at)
{
    switch (dtype) {
    case CUDEV_F16:
    case CUDEV_BF16:
        return (cudev_scalar){.real = half_decode(half_formats[dtype], ((const uint16_t *)data)[at])};
    case CUDEV_F32:
        return (cudev_scalar){.real = float_decode((const float *)data + at)};
    case CUDEV_F64:
        return (cudev_scalar){.real = ((const double *)data)[at]};
    case CUDEV_I32:
        return (cudev_scalar){.integer = ((const int32_t *)data)[at]};
    case CUDEV_I64:
        return (cudev_scalar){.integer = ((const int64_t *)data)[at]};
    default:
        return (cudev_scalar){.integer = ((const uint8_t *)data)[at]};
    }
}

/* To f16, bf16 or f32. False if it overflows. */
static bool store_rounded(cudev_dtype dtype, void *data, int64_t at, double value)
{
    if (dtype == CUDEV_F32)
        ((float *)data)[at] = (float)value;
    else
        ((uint16_t *)data)[at] = half_encode(half_formats[dtype], value);
    return !isinf(cudev_dtype_load(dtype, data, at).real) || isinf(value);
}

/* Zero, or well within the range of f32. Comparing could itself trap, so this goes by the bits. */
static bool is_rounded_with_no_trap(cudev_scalar value)
{
    uint64_t size = (uint64_t)value.integer << 1;
    int exponent = (int)(size >> 53) - 1023;
    return size == 0 || (exponent >= -126 && exponent <= 126);
}

static bool store_any_rounded(cudev_dtype dtype, void *data, int64_t at, cudev_scalar value)
{
    if (is_rounded_with_no_trap(value))
        return store_rounded(dtype, data, at, value.real);
    volatile double real = value.real;
    cudev_traps_suspend();
    volatile bool fits = store_rounded(dtype, data, at, real);
    cudev_traps_resume();
    return fits;
}

bool cudev_dtype_store(cudev_dtype dtype, void *data, int64_t at, cudev_scalar value)
{
    switch (dtype) {
    case CUDEV_F16:
    case CUDEV_BF16:
    case CUDEV_F32:
        return store_any_rounded(dtype, data, at, value);
    case CUDEV_F64:
        ((double *)data)[at] = value.real;
        return true;
    case CUDEV_I32:
        ((int32_t *)data)[at] = (int32_t)value.integer;
        break;
    case CUDEV_I64:
        ((int64_t *)data)[at] = value.integer;
        break;
    case CUDEV_U8:
        ((uint8_t *)data)[at] = (uint8_t)value.integer;
        break;
    }
    return cudev_dtype_load(dtype, data, at).integer == value.integer;
}
