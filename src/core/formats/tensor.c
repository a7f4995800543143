#include "core/formats/tensor.h"

#include <byteswap.h>
#include <math.h>
#include <string.h>

#include "base/files.h"

/* From the end, so that no element is overwritten before it is read. */
#define WIDEN(name, Narrow, Wide, expression)                              \
    static int64_t name(void *data, int64_t count)                         \
    {                                                                      \
        for (size_t i = (size_t)count; i-- > 0;) {                         \
            Narrow value;                                                  \
            memcpy(&value, (char *)data + i * sizeof value, sizeof value); \
            ((Wide *)data)[i] = (expression);                              \
        }                                                                  \
        return count;                                                      \
    }

WIDEN(from_bool, uint8_t, uint8_t, value != 0)
WIDEN(from_i8, int8_t, int32_t, (int32_t)value)
WIDEN(from_i16, int16_t, int32_t, value)
WIDEN(from_u16, uint16_t, int32_t, value)
WIDEN(from_u32, uint32_t, int64_t, value)

static int64_t from_u64(void *data, int64_t count)
{
    int64_t at = 0;
    while (at < count && ((int64_t *)data)[at] >= 0)
        at++;
    return at;
}

/* An fp8 as a number, were no codes set aside for NaN and infinity. */
static double fp8_value(int code, int fraction_bits, int bias)
{
    int one = 1 << fraction_bits, exponent = (code & 0x7f) >> fraction_bits, fraction = code & (one - 1);
    double size = ldexp(fraction, 1 - bias - fraction_bits);
    if (exponent > 0)
        size = ldexp(one + fraction, exponent - bias - fraction_bits);
    return code & 0x80 ? -size : size;
}

static double e4m3(int code)
{
    return (code & 0x7f) == 0x7f ? NAN : fp8_value(code, 3, 7);
}

static double e4m3_fnuz(int code)
{
    return code == 0x80 ? NAN : fp8_value(code, 3, 8);
}

static double e5m2_fnuz(int code)
{
    return code == 0x80 ? NAN : fp8_value(code, 2, 16);
}

/* A scale: a power of two, up to 2^127. */
static double e8m0(int code)
{
    return code == 0xff ? NAN : ldexp(1, code - 127);
}

static int64_t look_up(void *data, int64_t count, cudev_dtype dtype, double (*decode)(int code))
{
    uint16_t halves[256];
    for (int code = 0; code < 256; code++)
        cudev_dtype_store(dtype, halves, code, (cudev_scalar){.real = decode(code)});
    for (int64_t i = count; i-- > 0;)
        ((uint16_t *)data)[i] = halves[((uint8_t *)data)[i]];
    return count;
}

#define LOOK_UP(decode, dtype)                              \
    static int64_t from_##decode(void *data, int64_t count) \
    {                                                       \
        return look_up(data, count, dtype, decode);         \
    }

LOOK_UP(e4m3, CUDEV_F16)
LOOK_UP(e4m3_fnuz, CUDEV_F16)
LOOK_UP(e5m2_fnuz, CUDEV_F16)
LOOK_UP(e8m0, CUDEV_BF16)
WIDEN(from_e5m2, uint8_t, uint16_t, (uint16_t)(value << 8))

const cudev_stored_type cudev_stored_types[] = {
    [CUDEV_F16] = {"F16", "f2", 2, CUDEV_F16, NULL},
    [CUDEV_BF16] = {"BF16", NULL, 2, CUDEV_BF16, NULL},
    [CUDEV_F32] = {"F32", "f4", 4, CUDEV_F32, NULL},
    [CUDEV_F64] = {"F64", "f8", 8, CUDEV_F64, NULL},
    [CUDEV_I32] = {"I32", "i4", 4, CUDEV_I32, NULL},
    [CUDEV_I64] = {"I64", "i8", 8, CUDEV_I64, NULL},
    [CUDEV_U8] = {"U8", "u1", 1, CUDEV_U8, NULL},
    {"BOOL", "b1", 1, CUDEV_U8, from_bool},
    {"I8", "i1", 1, CUDEV_I32, from_i8},
    {"I16", "i2", 2, CUDEV_I32, from_i16},
    {"U16", "u2", 2, CUDEV_I32, from_u16},
    {"U32", "u4", 4, CUDEV_I64, from_u32},
    {"U64", "u8", 8, CUDEV_I64, from_u64},
    {"F8_E4M3", NULL, 1, CUDEV_F16, from_e4m3},
    {"F8_E5M2", NULL, 1, CUDEV_F16, from_e5m2},
    {"F8_E4M3FNUZ", NULL, 1, CUDEV_F16, from_e4m3_fnuz},
    {"F8_E5M2FNUZ", NULL, 1, CUDEV_F16, from_e5m2_fnuz},
    {"F8_E8M0", NULL, 1, CUDEV_BF16, from_e8m0},
    {0},
};

static void swap_bytes(void *data, int64_t count, size_t size)
{
    for (int64_t i = 0; i < count; i++) {
        if (size == 2)
            ((uint16_t *)data)[i] = bswap_16(((uint16_t *)data)[i]);
        else if (size == 4)
            ((uint32_t *)data)[i] = bswap_32(((uint32_t *)data)[i]);
        else if (size == 8)
            ((uint64_t *)data)[i] = bswap_64(((uint64_t *)data)[i]);
    }
}

cudev_status cudev_tensor_read(int fd, const cudev_tensor *tensor, int64_t first, int64_t count, void *host,
                               cudev_error *err)
{
    size_t size = tensor->type->size;
    CUDEV_TRY(cudev_file_read(fd, host, (size_t)count * size, tensor->offset + first * (int64_t)size, err));
    if (tensor->big_endian)
        swap_bytes(host, count, size);
    int64_t fitting = tensor->type->widen ? tensor->type->widen(host, count) : count;
    if (fitting < count)
        return cudev_error_set(err, CUDEV_BAD_INPUT, "element %lld is %llu, which does not fit i64",
                               (long long)cudev_tensor_row_major(tensor, first + fitting) + 1,
                               (unsigned long long)((uint64_t *)host)[fitting]);
    return CUDEV_OK;
}

int64_t cudev_tensor_row_major(const cudev_tensor *tensor, int64_t position)
{
    if (!tensor->fortran_order)
        return position;
    int64_t result = 0;
    for (int i = 0; i < tensor->shape.ndim; i++) {
        result = result * tensor->shape.dims[i] + position % tensor->shape.dims[i];
        position /= tensor->shape.dims[i];
    }
    return result;
}
