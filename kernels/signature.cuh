// Lets the compiler check the types that m:kernel was given against the kernel's own parameters. This comes
// before a user's source, so it includes nothing, and keeps its names apart from theirs.
namespace cudev_signature {

// A number's size, which is negative for a real; 0 for any other type.
template <class T> constexpr int kind = 0;
template <class T> constexpr int kind<const T> = kind<T>;
template <class T> constexpr int kind<volatile T> = kind<T>;
template <class T> constexpr int kind<const volatile T> = kind<T>;
template <> constexpr int kind<float> = -4;
template <> constexpr int kind<double> = -8;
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

using f16 = short;
using bf16 = short;
using f32 = float;
using f64 = double;
using i32 = int;
using i64 = long long;
using u8 = unsigned char;

// Types that are no plain numbers, such as __half and float4, are taken on trust.
template <class Real, class Given>
constexpr bool suits = sizeof(Real) == sizeof(Given) && (kind<Real> == 0 || kind<Real> == kind<Given>);
template <class Real, class Given> constexpr bool suits<Real *, Given> = false;
template <class Real, class Given> constexpr bool suits<Real, Given *> = false;
template <class Real, class Given>
constexpr bool suits<Real *, Given *> = kind<Real> == 0 || kind<Real> == kind<Given>;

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
