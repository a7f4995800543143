/* The element types of an array, and their values on the host. */
#ifndef CUDEV_BASE_DTYPE_H
#define CUDEV_BASE_DTYPE_H

#include "base/integers.h"

typedef enum { CUDEV_F16, CUDEV_BF16, CUDEV_F32, CUDEV_F64, CUDEV_I32, CUDEV_I64, CUDEV_U8 } cudev_dtype;
enum { CUDEV_DTYPE_COUNT = CUDEV_U8 + 1 };

/* One value, widened. Whoever holds it knows from the type or the operation which member is set. */
typedef union {
    double real;
    int64_t integer;
} cudev_scalar;

#ifndef __CUDACC__

/* Indexed by cudev_dtype; ends with NULL. */
extern const char *const cudev_dtype_names[CUDEV_DTYPE_COUNT + 1];

static inline size_t cudev_dtype_size(cudev_dtype dtype)
{
    static const unsigned char sizes[CUDEV_DTYPE_COUNT] = {2, 2, 4, 8, 4, 8, 1};
    return sizes[dtype];
}

static inline bool cudev_dtype_is_real(cudev_dtype dtype)
{
    return dtype <= CUDEV_F64;
}

/* Reads element `at` of host memory. */
cudev_scalar cudev_dtype_load(cudev_dtype dtype, const void *data, int64_t at);

/* Writes element `at`, rounding to nearest even. False if the value is finite and too large for the type. */
bool cudev_dtype_store(cudev_dtype dtype, void *data, int64_t at, cudev_scalar value);

#endif
#endif
