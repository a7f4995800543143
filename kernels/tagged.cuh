// How a block hands a value to another block, or to the host. kernels.h describes the format.
#pragma once

#include "base/integers.h"

template <class T> struct alignas(16) Tagged {
    static constexpr int WORDS = sizeof(T) / 4;
    uint64_t word[WORDS];

    // Done while the block reads its input, this takes 0.1 us off a small reduction.
    __device__ void prefetch() const
    {
        asm volatile("prefetch.global.L2 [%0];" ::"l"(__cvta_generic_to_global(word)));
    }

    __device__ void store(const T &value, unsigned sequence)
    {
        uint32_t halves[WORDS];
        memcpy(halves, &value, sizeof value);
        uint64_t tag = uint64_t(sequence) << 32;
#pragma unroll
        for (int i = 0; i < WORDS; i += 2)
            asm volatile(
                "st.volatile.global.v2.u64 [%0], {%1, %2};" ::"l"(__cvta_generic_to_global(word + i)),
                "l"(tag | halves[i]), "l"(tag | halves[i + 1]));
    }

    // False until all of it has arrived.
    __device__ bool try_load(T &value, unsigned sequence) const
    {
        uint32_t halves[WORDS];
        bool arrived = true;
#pragma unroll
        for (int i = 0; i < WORDS; i += 2) {
            uint64_t first, second;
            asm volatile("ld.volatile.global.v2.u64 {%0, %1}, [%2];"
                         : "=l"(first), "=l"(second)
                         : "l"(__cvta_generic_to_global(word + i)));
            halves[i] = uint32_t(first);
            halves[i + 1] = uint32_t(second);
            arrived &= (first >> 32 == sequence) & (second >> 32 == sequence);
        }
        memcpy(&value, halves, sizeof value);
        return arrived;
    }
};
