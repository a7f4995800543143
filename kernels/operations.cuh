// What the steps of a formula compute: changes of type, and the functions that operations.def names.
#pragma once

#include "kernels/elements.cuh"

// An element while it is computed with. That of f16 or bf16 is a float which the type can hold.
template <class E> using Number = Conditional<E::is_real, typename E::Value, typename E::Stored>;
using Mask = uint8_t;

// An inexact result gets an odd last bit, so that rounding it again to fewer bits is as good as rounding
// once.
__device__ inline float round_to_odd(double x)
{
    float cut = __double2float_rz(x);
    return __uint_as_float(__float_as_uint(cut) | (double(cut) != x));
}

// Reals round to nearest even. To an integer type a real is cut and clamped, with NaN as 0; an integer wraps.
template <class E, class T> __device__ typename E::Stored to_stored(T x)
{
    using Stored = typename E::Stored;
    if constexpr (E::is_real && sizeof(Stored) == 2 && !is_same<T, float>) {
        return to_stored<E>(round_to_odd(double(x)));
    } else if constexpr (E::dtype == CUDEV_F16) {
        Stored bits;
        asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
        return bits;
    } else if constexpr (E::dtype == CUDEV_BF16) {
        uint32_t bits = __float_as_uint(x);
        return x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    } else if constexpr (E::is_real || !is_floating<T>) {
        return Stored(x);
    } else {
        constexpr Stored MOST = E::dtype == CUDEV_U8 ? 255 : INT64_MAX >> (64 - 8 * sizeof(Stored)),
                         LEAST = ~MOST;
        if (x != x)
            return 0;
        if (x >= T(MOST))
            return MOST;
        return x <= T(LEAST) ? LEAST : Stored(x);
    }
}

template <class E, class T> __device__ Number<E> convert(T x)
{
    return E::widen(to_stored<E>(x));
}

namespace op {

// Integers are computed unsigned, which wraps. The intrinsics keep reals from being fused into multiply-adds.
#define ARITHMETIC(name, sign, for_f32, for_f64)    \
    template <class T> __device__ T name(T a, T b)  \
    {                                               \
        if constexpr (is_same<T, float>)            \
            return for_f32(a, b);                   \
        else if constexpr (is_same<T, double>)      \
            return for_f64(a, b);                   \
        else                                        \
            return T(uint64_t(a) sign uint64_t(b)); \
    }
ARITHMETIC(add, +, __fadd_rn, __dadd_rn)
ARITHMETIC(subtract, -, __fsub_rn, __dsub_rn)
ARITHMETIC(multiply, *, __fmul_rn, __dmul_rn)

// Those that are APART are long, and a copy for each element of a run would take seconds to compile.
#define APART __noinline__
#define UNARY(name, value)                       \
    template <class T> __device__ auto name(T a) \
    {                                            \
        return value;                            \
    }
#define BINARY(name, value)                           \
    template <class T> __device__ auto name(T a, T b) \
    {                                                 \
        return value;                                 \
    }

BINARY(divide, a / b)
UNARY(square, multiply(a, a))
BINARY(both, Mask(a &&b))
BINARY(either, Mask(a || b))
BINARY(one_of, Mask(!a != !b))
UNARY(invert, Mask(!a))
UNARY(sqrt, ::sqrt(a))
UNARY(exp, ::exp(a))
UNARY(log, ::log(a))
UNARY(tanh, ::tanh(a))
UNARY(APART sin, ::sin(a))
UNARY(APART cos, ::cos(a))
BINARY(APART power, ::pow(a, b))
BINARY(lt, Mask(a < b))
BINARY(le, Mask(a <= b))
BINARY(gt, Mask(a > b))
BINARY(ge, Mask(a >= b))
BINARY(eq, Mask(a == b))
BINARY(ne, Mask(a != b))
UNARY(isnan, Mask(a != a))
UNARY(isfinite, Mask(subtract(a, a) == 0))
UNARY(astype, a)
BINARY(minimum, a < b || a != a ? a : b)
BINARY(maximum, a > b || a != a ? a : b)

#define BY_KIND(name, for_reals, for_integers) \
    template <class T> __device__ T name(T a)  \
    {                                          \
        if constexpr (is_floating<T>)          \
            return for_reals;                  \
        else                                   \
            return for_integers;               \
    }
BY_KIND(negate, -a, subtract(T(0), a))
BY_KIND(abs, ::fabs(a), a < 0 ? negate(a) : a)
BY_KIND(floor, ::floor(a), a)
BY_KIND(ceil, ::ceil(a), a)

template <class T> __device__ T where(Mask mask, T a, T b)
{
    return mask ? a : b;
}

// The quotient rounded down, and the remainder with the divisor's sign, as NumPy's divmod gives them.
template <class T> struct Division {
    T quotient, remainder;
};

template <class T> __device__ APART Division<T> divide_down(T a, T b)
{
    Division<T> result;
    if constexpr (is_floating<T>) {
        result.remainder = ::fmod(a, b);
        if (b == 0)
            return {a / b, result.remainder};
        result.quotient = subtract(a, result.remainder) / b;
    } else if (b == 0) {
        return {0, 0};
    } else if (int64_t(b) == -1) {
        return {negate(a), 0};
    } else {
        result = {T(a / b), T(a % b)};
    }
    if (result.remainder != 0 && (result.remainder < 0) != (b < 0))
        result = {subtract(result.quotient, T(1)), add(result.remainder, b)};
    if constexpr (is_floating<T>) {
        T whole = ::floor(result.quotient);
        if (result.quotient == 0)
            whole = ::copysign(T(0), a / b);
        else if (subtract(result.quotient, whole) > T(0.5))
            whole = add(whole, T(1));
        result = {whole, result.remainder == 0 ? ::copysign(T(0), b) : result.remainder};
    }
    return result;
}

BINARY(floor_divide, divide_down(a, b).quotient)
BINARY(modulo, divide_down(a, b).remainder)

} // namespace op
