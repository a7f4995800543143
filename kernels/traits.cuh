// The little of <type_traits> that the kernels use, since NVRTC has no standard headers.
#pragma once

template <class A, class B> constexpr bool is_same = false;
template <class A> constexpr bool is_same<A, A> = true;

template <class T> constexpr bool is_floating = is_same<T, float> || is_same<T, double>;

template <bool CONDITION, class Then, class Else> struct Choice {
    using Type = Then;
};
template <class Then, class Else> struct Choice<false, Then, Else> {
    using Type = Else;
};
template <bool CONDITION, class Then, class Else>
using Conditional = typename Choice<CONDITION, Then, Else>::Type;
