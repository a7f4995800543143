/* A libcuda.so.1 with three GPUs of 16 GiB, whose contexts take 256 MiB. Their UUIDs are a0 sixteen times, a1
 * and a2; FAKE_FIRST_GPU shifts the ordinals, as CUDA_VISIBLE_DEVICES would. Like the real one it hands a
 * freed address out again at once, and refuses to work in a forked child.
 *
 * Plain memory and mappings are the host's own pages, so that work on what is not mapped faults. Other memory
 * is only counted. Each process has the GPUs to itself, but for the MiB that the file FAKE_STRANGER names. It
 * keeps the MiB that it holds of the first in the file FAKE_HELD. */
#ifndef CUDEV_SPEC_CAP_FAKE_FAKE_H
#define CUDEV_SPEC_CAP_FAKE_FAKE_H

#include <stdlib.h>

#include "spec/cap/calls.h"

#pragma GCC visibility push(hidden)

enum { GPUS = 3, THINGS = 1 << 14, HOST = -1 };
#define GPU_BYTES (16384 * MIB)

/* Whatever a handle or an address stands for. */
typedef struct thing {
    int references, device;
    size_t bytes;           /* that it holds on its GPU */
    size_t size;            /* that it asked for */
    size_t used, threshold; /* of a pool */
    struct thing *context, *pool;
    struct thing *next;    /* a graph's nodes */
    char *memory;          /* NULL if it is only counted */
    int descriptor;        /* of a handle's pages */
    CUdeviceptr mapped_at; /* of a mapping, whose `pool` is its handle */
    bool is_managed;       /* a pool */

    /* Of a stream, and of its capture. */
    bool is_blocking, is_invalidated;
    unsigned mode;
    struct thing *graph;
    const void *thread;
} thing;

/* things.c */

extern thing things[THINGS];
extern int things_used;
extern size_t held[GPUS];
extern _Thread_local thing *current;

size_t free_on(int device);
bool resize(thing *of, size_t bytes);

/* `out` is a handle of any type. */
CUresult make(void *out, thing wanted, size_t bytes);
CUresult make_here(void *out, size_t bytes, size_t size);
CUresult drop(uintptr_t handle);

static inline size_t round_up(size_t bytes, size_t unit)
{
    return (bytes + unit - 1) / unit * unit;
}

static inline int device_at(CUmemLocation place)
{
    return place.type == CU_MEM_LOCATION_TYPE_DEVICE ? place.id : HOST;
}

/* calls.c */

CUresult enter(const char *call);
void leave(const CUresult *entered);

/* Whether a request of the host's is one of the cap's own, and is to fail. */
bool fails_on_host(const char *call);

#define TRY(expression)                \
    do {                               \
        CUresult tried = (expression); \
        if (tried != CUDA_SUCCESS)     \
            return tried;              \
    } while (0)

#define ENTER                                                           \
    __attribute__((cleanup(leave))) CUresult entered = enter(__func__); \
    TRY(entered)

#define ENTER_CONTEXT \
    ENTER;            \
    TRY(current ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CONTEXT)

/* streams.c */

/* For a call that a capture would not see. It fails, and spoils the captures that forbid it. */
CUresult unsafe_call(void);

thing *context_of(CUstream stream);
thing *capture_of(CUstream stream);

/* kernels.c */

/* Runs the kernels that have been launched in that stream, or with NULL in any. */
void finish_kernels(CUstream stream);

/* Waits, with the driver unlocked, for a kernel that has not ended. */
void await_endless_kernel(void);

/* pools.c */

extern thing graph_pools[GPUS];

bool grow(thing *pool, size_t bytes);
void trim(thing *pool, size_t kept);
void trim_default_pools(void);

#pragma GCC visibility pop

#endif
