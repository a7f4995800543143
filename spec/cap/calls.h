/* What the fake driver and its client share. */
#ifndef CUDEV_SPEC_CAP_CALLS_H
#define CUDEV_SPEC_CAP_CALLS_H

#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "cap/cuda/api.h"

#define MIB ((size_t)1 << 20)

enum {
    NOT_FOUND = 500,
    CAPTURE_UNSUPPORTED = 900,
    CAPTURE_INVALIDATED = 901,
    CAPTURE_WRONG_THREAD = 908,
    UNKNOWN_ERROR = 999
};
enum { PINNED = 1, MANAGED = 2, NOWHERE = 0, HOST_NUMA = 3, RELEASE_THRESHOLD = 4, FLOAT_FORMAT = 0x20 };
enum { PER_THREAD_FLAG = 2, NON_BLOCKING = 1, GLOBAL_MODE = 0 };

/* A version of CUDA whose calls, here named _v9, the cap has never heard of. */
enum { FUTURE = 99000 };

/* The fake's own. The first gives the most MiB that a GPU has held for this process. */
size_t fake_peak(void);
void fake_program_calls(const char *call);

/* Those that the cap neither replaces nor makes. */
#define OTHER_CALLS(X)                                                                               \
    X(cuInit, (unsigned))                                                                            \
    X(cuMemAlloc_v9, (void))                                                                         \
    X(cuMemFree_v9, (void))                                                                          \
    X(cuDeviceGetDevResource, (int, void *, unsigned))                                               \
    X(cuDevResourceGenerateDesc, (CUdevResourceDesc *, void *, unsigned))                            \
    X(cuCtxFromGreenCtx, (CUcontext *, CUgreenCtx))                                                  \
    X(cuMemPoolSetAttribute, (CUmemoryPool, unsigned, void *))                                       \
    X(cuModuleLoadData, (void **, const void *))                                                     \
    X(cuModuleGetFunction, (void **, void *, const char *))                                          \
    X(cuModuleUnload, (void *))                                                                      \
    X(cuLaunchKernel, (void *, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, \
                       CUstream, void **, void **))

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
    } VERSIONS[] = {{"cuGetProcAddress", 11030},
                    {"cuCtxCreate_v2", 3020},
                    {"cuCtxCreate_v3", 11040},
                    {"cuCtxCreate_v4", 12050},
                    {"cuCtxSynchronize_v2", 13000},
                    {"cuGraphInstantiate", 10000},
                    {"cuGraphInstantiate_v2", 11000},
                    {"cuDevicePrimaryCtxRelease", 7000},
                    {"cuDevicePrimaryCtxReset", 7000},
                    {"cuCtxCreate", 2000},
                    {"cuCtxDestroy", 2000},
                    {"cuMemAlloc_v9", FUTURE},
                    {"cuMemFree_v9", FUTURE},
                    {"cuGreenCtxCreate", 12040},
                    {"cuGreenCtxDestroy", 12040},
                    {"cuCtxFromGreenCtx", 12040},
                    {"cuDeviceGetDevResource", 12040},
                    {"cuDevResourceGenerateDesc", 12040},
                    {"cuStreamGetDevice", 12080},
                    {"cuMulticastBindMem", 12010},
                    {"cuStreamBeginCaptureToGraph", 12030},
                    {"cuStreamBeginCaptureToGraph_ptsz", 12030},
                    {"cuMemGetMemPool", 13000},
                    {"cuMemGetDefaultMemPool", 13000}};
    query asked = {.version = 12000, .flags = strstr(symbol, "_ptsz") ? PER_THREAD_FLAG : 0};
    snprintf(asked.name, sizeof asked.name, "%.*s", (int)strcspn(symbol, "_"), symbol);
    for (size_t i = 0; i < sizeof VERSIONS / sizeof *VERSIONS; i++)
        if (strcmp(symbol, VERSIONS[i].symbol) == 0)
            asked.version = VERSIONS[i].version;
    return asked;
}

#endif
