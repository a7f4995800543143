/* The elements of m:random. Compiled for the host and for the GPU, so that a seed gives the same values
 * on both. Each element is a hash (SplitMix64) of the seed and its position. */
#ifndef CUDEV_BASE_RANDOM_H
#define CUDEV_BASE_RANDOM_H

#include "base/dtype.h"

#ifdef __CUDACC__
#define CUDEV_PORTABLE __device__ inline
#else
#include <string.h>
#define CUDEV_PORTABLE static inline
#endif

CUDEV_PORTABLE uint64_t cudev_random_mix(uint64_t z)
{
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9ULL;
    z = (z ^ (z >> 27)) * 0x94d049bb133111ebULL;
    return z ^ (z >> 31);
}

/* A multiple of 2^-precision in [0, 1), as the bits of a float. */
CUDEV_PORTABLE uint32_t cudev_random_fraction(uint64_t hash, int precision)
{
    float value = (float)(uint32_t)(hash >> (64 - precision)) / (float)(1 << precision);
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* The element's bytes are the low bytes of the result. Reals lie in [0, 1); integers span their type. */
CUDEV_PORTABLE uint64_t cudev_random_bits(cudev_dtype dtype, uint64_t seed, int64_t position)
{
    uint64_t hash =
        cudev_random_mix(cudev_random_mix(seed) + ((uint64_t)position + 1) * 0x9e3779b97f4a7c15ULL);
    switch (dtype) {
    case CUDEV_F16: {
        uint32_t bits = cudev_random_fraction(hash, 11);
        return bits ? (bits >> 13) - ((127 - 15) << 10) : 0;
    }
    case CUDEV_BF16:
        return cudev_random_fraction(hash, 8) >> 16;
    case CUDEV_F32:
        return cudev_random_fraction(hash, 24);
    case CUDEV_F64: {
        double value = (double)(hash >> 11) * 0x1p-53;
        memcpy(&hash, &value, sizeof hash);
        return hash;
    }
    default:
        return hash;
    }
}

#endif
