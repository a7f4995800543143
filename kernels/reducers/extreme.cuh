// Serves min, max, argmin and argmax.
#pragma once

#include "kernels/run.cuh"

// The first greatest key, where a NaN is greater than any number. For a minimum the keys run the other way.
template <class E> struct Extreme : Reducer {
    using Value = typename E::Value;
    static constexpr int64_t NOWHERE = INT64_MAX;

    int64_t at = NOWHERE;
    Value best = 0;

    static __device__ bool is_minimum(const Work &work)
    {
        return work.op == CUDEV_MIN || work.op == CUDEV_ARGMIN;
    }

    static __device__ bool wants_element(const Work &work)
    {
        return work.op == CUDEV_MIN || work.op == CUDEV_MAX;
    }

    // Its own inverse.
    static __device__ Value key(const Work &work, Value value)
    {
        if constexpr (E::is_real)
            return value * (is_minimum(work) ? Value(-1) : Value(1));
        else
            return value ^ (is_minimum(work) ? Value(-1) : Value(0));
    }

    static __device__ bool beats(Value a, Value b) { return !(a <= b) & (b == b); }

    __device__ void offer(Value other, int64_t other_at)
    {
        bool wins = beats(other, best) | (!beats(best, other) & (other_at < at));
        if ((at == NOWHERE) | (wins & (other_at != NOWHERE))) {
            best = other;
            at = other_at;
        }
    }

    __device__ void add(const Work &work, Value value, int64_t position)
    {
        offer(key(work, value), position);
    }

    __device__ void add_later(const Work &work, Value value, int64_t position)
    {
        if (beats(key(work, value), best)) {
            best = key(work, value);
            at = position;
        }
    }

    template <class AnyRun> __device__ void add(const Work &work, const AnyRun &run)
    {
        if (at == NOWHERE)
            add(work, run[0], run.position(0));
        // Most runs hold nothing new, and cost one comparison an element.
        bool improves = false;
#pragma unroll
        for (int i = 0; i < run.count; i++)
            improves |= !(key(work, run[i]) <= best);
        if (!improves || best != best)
            return;
        int winner = 0;
#pragma unroll
        for (int i = 0; i < run.count; i++) {
            if (beats(key(work, run[i]), best)) {
                best = key(work, run[i]);
                winner = i;
            }
        }
        at = run.position(winner);
    }

    __device__ void merge(const Work &, const Extreme &other)
    {
        offer(other.best, other.at);
    }

#if __CUDA_ARCH__ >= 800
    // As unsigned bits in the order of `beats`: NaNs highest, and both zeros alike.
    __device__ auto rank() const
    {
        using Bits = Conditional<sizeof(Value) == 8, uint64_t, uint32_t>;
        constexpr Bits SIGN = Bits(1) << (8 * sizeof(Bits) - 1);
        Bits bits;
        memcpy(&bits, &best, sizeof bits);
        if constexpr (E::is_real)
            return best != best ? ~Bits(0) : bits & SIGN ? SIGN - (bits ^ SIGN) : SIGN + bits;
        else
            return bits ^ SIGN;
    }

    // Merges a whole warp by elimination, 32 bits a round: quicker than five rounds of shuffles.
    __device__ void merge_warp()
    {
        bool is_candidate = at != NOWHERE;
        auto keep_greatest = [&](uint32_t bits) {
            is_candidate &= bits == __reduce_max_sync(~0U, is_candidate ? bits : 0);
        };
        if constexpr (sizeof(Value) == 8)
            keep_greatest(uint32_t(rank() >> 32));
        keep_greatest(uint32_t(rank()));
        unsigned winners = __ballot_sync(~0U, is_candidate);
        if (winners & (winners - 1)) {
            keep_greatest(~uint32_t(at >> 32));
            keep_greatest(~uint32_t(at));
            winners = __ballot_sync(~0U, is_candidate);
        }
        int winner = winners ? __ffs(winners) - 1 : 0;
        best = __shfl_sync(~0U, best, winner);
        at = __shfl_sync(~0U, at, winner);
    }
#endif

    __device__ cudev_scalar finish(const Work &work, int64_t) const
    {
        bool wants_position = work.op == CUDEV_ARGMIN || work.op == CUDEV_ARGMAX;
        return wants_position ? to_scalar(at + 1) : to_scalar(key(work, best));
    }
};

template <class E> constexpr bool finds_element<Extreme<E>> = true;
#if __CUDA_ARCH__ >= 800
template <class E> constexpr bool merges_by_warp<Extreme<E>> = true;
#endif
