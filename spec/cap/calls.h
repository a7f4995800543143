/* What the fake driver and its client share. */
#ifndef CUDEV_SPEC_CAP_CALLS_H
#define CUDEV_SPEC_CAP_CALLS_H

#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "cap/driver_api.h"

#define MIB ((size_t)1 << 20)

enum { INVALID_VALUE = 1, NOT_INITIALIZED = 3, INVALID_CONTEXT = 201, NOT_FOUND = 500, NOT_SUPPORTED = 801 };
enum { PINNED = 1, HOST_NUMA = 3, RELEASE_THRESHOLD = 4, FLOAT_FORMAT = 0x20, PER_THREAD_FLAG = 2 };

/* A version of CUDA whose cuMemAlloc the cap has never heard of. */
enum { FUTURE = 99000 };

/* Those that the cap neither replaces nor makes. */
#define OTHER_CALLS(X)                                         \
    X(cuInit, (unsigned))                                      \
    X(cuCtxSetCurrent, (CUcontext))                            \
    X(cuStreamCreate, (CUstream *, unsigned))                  \
    X(cuStreamBeginCapture_v2, (CUstream, unsigned))           \
    X(cuStreamEndCapture, (CUstream, CUgraph *))               \
    X(cuMemPoolSetAttribute, (CUmemoryPool, unsigned, void *)) \
    X(cuMemAddressReserve, (CUdeviceptr *, size_t, size_t, CUdeviceptr, unsigned long long))

#define ALL_CALLS(X) CAP_CALLS(X) OTHER_CALLS(X)

/* NOLINTNEXTLINE(bugprone-macro-parentheses): `parameters` is part of a declarator */
#define PROTOTYPE(name, parameters) CUresult name parameters;
ALL_CALLS(PROTOTYPE)

/* How cuGetProcAddress is asked for a symbol. */
typedef struct {
    char name[64];
    int version;
    uint64_t flags;
} query;

static inline query query_for(const char *symbol)
{
    static const struct {
        const char *symbol;
        int version;
    } VERSIONS[] = {{"cuGetProcAddress", 11030},      {"cuCtxCreate_v2", 3020},
                    {"cuCtxCreate_v3", 11040},        {"cuCtxCreate_v4", 12050},
                    {"cuCtxSynchronize_v2", 13000},   {"cuGraphInstantiate", 10000},
                    {"cuGraphInstantiate_v2", 11000}, {"cuDevicePrimaryCtxRelease", 7000},
                    {"cuDevicePrimaryCtxReset", 7000}};
    query asked = {.version = 12000, .flags = strstr(symbol, "_ptsz") ? PER_THREAD_FLAG : 0};
    snprintf(asked.name, sizeof asked.name, "%.*s", (int)strcspn(symbol, "_"), symbol);
    for (size_t i = 0; i < sizeof VERSIONS / sizeof *VERSIONS; i++)
        if (strcmp(symbol, VERSIONS[i].symbol) == 0)
            asked.version = VERSIONS[i].version;
    return asked;
}

#endif
