// The element types as the kernels see them.
#pragma once

#include "base/dtype.h"
#include "kernels/traits.cuh"

// Stored: as it lies in memory. Value: holds any element exactly. Real: the cheapest float that does
// (for i64, the nearest).
template <cudev_dtype DTYPE, class S, class V, class R> struct Element {
    using Stored = S;
    using Value = V;
    using Real = R;
    static constexpr cudev_dtype dtype = DTYPE;
    static constexpr bool is_real = is_floating<V>;

    static __device__ Value widen(Stored bits)
    {
        if constexpr (DTYPE == CUDEV_F16) {
            float value;
            asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
            return value;
        } else if constexpr (DTYPE == CUDEV_BF16) {
            return __uint_as_float(unsigned(bits) << 16);
        } else {
            return bits;
        }
    }
};

using f16 = Element<CUDEV_F16, uint16_t, float, float>;
using bf16 = Element<CUDEV_BF16, uint16_t, float, float>;
using f32 = Element<CUDEV_F32, float, float, float>;
using f64 = Element<CUDEV_F64, double, double, double>;
using i32 = Element<CUDEV_I32, int32_t, int32_t, double>;
using i64 = Element<CUDEV_I64, int64_t, int64_t, double>;
using u8 = Element<CUDEV_U8, uint8_t, int32_t, float>;

template <class Number> __device__ cudev_scalar to_scalar(Number number)
{
    cudev_scalar scalar;
    if constexpr (is_floating<Number>)
        scalar.real = number;
    else
        scalar.integer = int64_t(number);
    return scalar;
}
