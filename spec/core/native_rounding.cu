// The arithmetic of kernels/reducers/rounded.cuh, compiled for the CPU: require "support.native_rounding".
#include <algorithm>
#include <cfenv>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <lua.hpp>
#include <memory>
#include <vector>

// What CUDA would provide.

#define __CUDACC__
#define __device__
using std::isfinite, std::isinf, std::isnan, std::max, std::min;

static double fma_towards(int direction, volatile double x, volatile double y, volatile double z)
{
    fesetround(direction);
    volatile double result = std::fma(x, y, z);
    fesetround(FE_TONEAREST);
    return result;
}

#define __fma_rd(x, y, z) fma_towards(FE_DOWNWARD, x, y, z)
#define __fma_ru(x, y, z) fma_towards(FE_UPWARD, x, y, z)
#define __dadd_rd(x, y) __fma_rd(x, 1, y)
#define __dadd_ru(x, y) __fma_ru(x, 1, y)
#define __dmul_rn(x, y) ((x) * (y))
#define __clzll(bits) ((bits) ? __builtin_clzll(bits) : 64)
#define __longlong_as_double(bits) __builtin_bit_cast(double, uint64_t(bits))
#define atomicAdd(word, amount) __atomic_fetch_add(word, amount, __ATOMIC_RELAXED)
#define atomicOr(word, bits) __atomic_fetch_or(word, bits, __ATOMIC_RELAXED)

#include "kernels/reducers/rounded.cuh"

template <cudev_dtype DTYPE> struct Element {
    using Value = Conditional<DTYPE == CUDEV_F64, double, float>;
    static constexpr cudev_dtype dtype = DTYPE;
};

template <class E> struct Run {
    static constexpr int count = CUDEV_ROW_RUN(E::dtype == CUDEV_F64 ? 8 : E::dtype == CUDEV_F32 ? 4 : 2);
    const double *x, *y;

    typename E::Value operator[](int i) const { return x[i]; }
    Run second() const { return {y, x}; }

    template <class R> void add_one_by_one(R &state, const Work &work, int length = count) const
    {
        for (int i = 0; i < length; i++) {
            if constexpr (takes_second<R>)
                state.add_pair(work, x[i], y[i]);
            else
                state.add(work, x[i], i);
        }
    }
};

// Deals the runs out among the threads.
template <class E, class R> void deal(const Work &work, std::vector<R> &threads)
{
    auto *x = static_cast<const double *>(work.x), *y = static_cast<const double *>(work.y);
    int64_t at = 0;
    for (size_t turn = 0; at + Run<E>::count <= work.cols; at += Run<E>::count, turn++)
        threads[turn % threads.size()].add(work, Run<E>{x + at, y + at});
    Run<E>{x + at, y + at}.add_one_by_one(threads.back(), work, work.cols - at);
}

template <class E, class R> void push_first_pass(lua_State *L, const Work &work, size_t thread_count)
{
    std::vector<R> threads(thread_count);
    deal<E>(work, threads);
    for (size_t distance = 1; distance < thread_count; distance *= 2)
        for (size_t i = 0; i + distance < thread_count; i += 2 * distance)
            threads[i].merge(work, threads[i + distance]);
    if (threads[0].is_settled())
        lua_pushnumber(L, threads[0].finish(work, work.cols).real);
    else
        lua_pushnil(L);
}

template <class E, class R> void push_second_pass(lua_State *L, const Work &work, size_t thread_count)
{
    using Sum = typename R::Sum;
    auto sum = std::make_unique<Sum>();
    std::vector<R> threads;
    for (size_t i = 0; i < thread_count; i++)
        threads.push_back({{}, sum.get(), int(i % Sum::COPIES)});
    deal<E>(work, threads);
    int64_t totals[Sum::WORDS];
    for (int i = 0; i < Sum::WORDS; i++)
        totals[i] = sum->total_of(i);
    lua_pushnumber(L, R::finish(work, totals, work.cols).real);
}

template <class E, class R> void push_passes(lua_State *L, const Work &work, size_t threads)
{
    push_first_pass<E, R>(L, work, threads);
    push_second_pass<E, typename R::SecondPass>(L, work, threads);
}

template <cudev_dtype DTYPE> void push_for_type(lua_State *L, const Work &work, size_t threads)
{
    using E = Element<DTYPE>;
    if (work.op == CUDEV_DOT)
        push_passes<E, RoundedDot<E>>(L, work, threads);
    else
        push_passes<E, RoundedSum<E>>(L, work, threads);
}

static std::vector<double> read_list(lua_State *L, int index)
{
    std::vector<double> values(lua_rawlen(L, index));
    for (size_t i = 0; i < values.size(); i++) {
        lua_rawgeti(L, index, i + 1);
        values[i] = lua_tonumber(L, -1);
        lua_pop(L, 1);
    }
    return values;
}

// passes(op, dtype, threads, x, y) gives the first pass's answer, or nil if it is open; and the second's.
static int passes(lua_State *L)
{
    static const char *const op_names[] = {"sum", "mean", "dot", nullptr};
    static const char *const dtype_names[] = {"f16", "bf16", "f32", "f64", nullptr};
    static const cudev_op ops[] = {CUDEV_WHOLE_SUM, CUDEV_WHOLE_MEAN, CUDEV_DOT};
    static const auto typed = {push_for_type<CUDEV_F16>, push_for_type<CUDEV_BF16>, push_for_type<CUDEV_F32>,
                               push_for_type<CUDEV_F64>};
    Work work = {};
    work.op = ops[luaL_checkoption(L, 1, nullptr, op_names)];
    int dtype = luaL_checkoption(L, 2, nullptr, dtype_names);
    size_t threads = luaL_checkinteger(L, 3);
    std::vector<double> x = read_list(L, 4), y = read_list(L, work.op == CUDEV_DOT ? 5 : 4);
    work.x = x.data();
    work.y = y.data();
    work.cols = x.size();
    typed.begin()[dtype](L, work, threads);
    return 2;
}

extern "C" int luaopen_support_native_rounding(lua_State *L)
{
    static const luaL_Reg functions[] = {{"passes", passes}, {nullptr, nullptr}};
    luaL_newlib(L, functions);
    return 1;
}
