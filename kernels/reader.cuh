// A reader is where a kernel's input comes from: memory, or anything that can compute an element from its
// index. It is plain data, with:
//   Element                   one of the types of elements.cuh
//   at(index)                 an Element::Stored; indexes count from 0, in row-major order
//   pack_at(index, out)       PACK_BYTES of neighbours, from an index that is head() plus some whole packs
//   head()                    how many elements lie before the first pack
//   advanced(count)           a reader whose index 0 is this one's `count`
#pragma once

#include "kernels/elements.cuh"
#include "kernels/kernels.h"

constexpr int PACK_BYTES = CUDEV_PACK_BYTES;

template <class E> struct MemoryReader {
    using Element = E;
    using Stored = typename E::Stored;

    const Stored *start;

    __device__ Stored at(int64_t index) const { return __ldg(start + index); }

    __device__ void pack_at(int64_t index, Stored *out) const
    {
        uint4 pack = __ldg(reinterpret_cast<const uint4 *>(start + index));
        memcpy(out, &pack, sizeof pack);
    }

    __device__ int64_t head() const { return -uintptr_t(start) % PACK_BYTES / sizeof(Stored); }
    __device__ MemoryReader advanced(int64_t count) const { return {start + count}; }
};

// Reads as `First` does, and brings along the other operand of a reducer that takes two.
template <class First, class Second> struct TwoReaders : First {
    Second second;

    __device__ TwoReaders advanced(int64_t count) const
    {
        return {First::advanced(count), second.advanced(count)};
    }
};
