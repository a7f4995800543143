// Lets the compiler check the types that m:kernel was given against the kernel's own parameters. This comes
// before a user's source, so it includes nothing, and keeps its names apart from theirs.
struct __half;
struct __half2;
struct __nv_bfloat16;
struct __nv_bfloat162;

namespace cudev_signature {

struct f16 {
    short bits;
};
struct bf16 {
    short bits;
};
using f32 = float;
using f64 = double;
using i32 = int;
using i64 = long long;
using u8 = unsigned char;

// An integer's size; a negative number for each kind of real; 0 for any other type.
template <class T> constexpr int kind = 0;
template <class T> constexpr int kind<const T> = kind<T>;
template <class T> constexpr int kind<volatile T> = kind<T>;
template <class T> constexpr int kind<const volatile T> = kind<T>;
template <> constexpr int kind<f16> = -1;
template <> constexpr int kind<__half> = -1;
template <> constexpr int kind<__half2> = -1;
template <> constexpr int kind<bf16> = -2;
template <> constexpr int kind<__nv_bfloat16> = -2;
template <> constexpr int kind<__nv_bfloat162> = -2;
template <> constexpr int kind<float> = -3;
template <> constexpr int kind<double> = -4;
template <> constexpr int kind<bool> = 1;
template <> constexpr int kind<char> = 1;
template <> constexpr int kind<signed char> = 1;
template <> constexpr int kind<unsigned char> = 1;
template <> constexpr int kind<short> = 2;
template <> constexpr int kind<unsigned short> = 2;
template <> constexpr int kind<int> = 4;
template <> constexpr int kind<unsigned> = 4;
template <> constexpr int kind<long> = 8;
template <> constexpr int kind<unsigned long> = 8;
template <> constexpr int kind<long long> = 8;
template <> constexpr int kind<unsigned long long> = 8;

// A short can hold the bits of either narrow real. Other types, such as float4, are taken on trust.
template <class Real, class Given>
constexpr bool same_kind = kind<Real> == kind<Given> ||
                           (kind<Real> == 2 && sizeof(Given) == 2) || kind<Real> == 0;

template <class Real, class Given>
constexpr bool suits = sizeof(Real) == sizeof(Given) && same_kind<Real, Given>;
template <class Real, class Given> constexpr bool suits<Real *, Given> = false;
template <class Real, class Given> constexpr bool suits<Real, Given *> = false;
template <class Real, class Given> constexpr bool suits<Real *, Given *> = same_kind<Real, Given>;

template <class... Real> __device__ constexpr int count(void (*)(Real...))
{
    return sizeof...(Real);
}

// True for a parameter that the kernel does not have, of which `count` tells.
template <int INDEX, class Given, class... Real> __device__ constexpr bool fits(void (*)(Real...))
{
    bool suited[] = {suits<Real, Given>..., true};
    return INDEX >= sizeof...(Real) || suited[INDEX];
}

} // namespace cudev_signature
