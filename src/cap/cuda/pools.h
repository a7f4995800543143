/* Pools: those of stream-ordered allocations, and the one that each GPU has for graphs.
 *
 * A pool is charged what it keeps, in use or not. Only the driver knows whether a request will make it grow.
 * So the growth that can be foreseen is paid in advance, the pool is measured afterwards, and a request that
 * made it outgrow the cap is undone before the program sees it. */
#ifndef CUDEV_CAP_CUDA_POOLS_H
#define CUDEV_CAP_CUDA_POOLS_H

#include "cap/cuda/devices.h"

/* In place of a device. Managed memory that prefers no GPU can still move to any. */
enum { CAP_HOST = -1, CAP_ANY_DEVICE = -2 };

typedef struct cap_pool {
    struct cap_pool *next;
    CUmemoryPool handle; /* NULL for a GPU's graphs */
    int device;
    bool can_be_destroyed;
    bool is_overdrawn;  /* it has outgrown the cap, and may not have shrunk since */
    cap_budget *budget; /* NULL until it is first used */
    int64_t charged;
} cap_pool;

/* These five are called under cap_lock. */

/* NULL if the program has not been seen to get it. */
cap_pool *cap_find_pool(CUmemoryPool handle);

/* Finds or adds it. NULL if there is no memory. */
cap_pool *cap_learn_pool(CUmemoryPool handle, int device);

/* After it has been destroyed. What it kept stays charged until the last pointer from it is freed. */
void cap_forget_pool(CUmemoryPool handle);

/* Before a request for so many bytes. */
CUresult cap_pay_advance(cap_pool *pool, size_t bytes, int64_t *advance);

/* After it, whether or not it was granted: charges what the pool now keeps, which cannot be less than
 * `granted`. If this fails, the request must be undone. */
CUresult cap_settle_pool(cap_pool *pool, int64_t advance, size_t granted);

/* Refunds what the pools have given back. */
void cap_refresh_pools(void);

/* Makes a GPU's pools give back what they are not using. */
void cap_trim_pools(int device);

/* The same, with what has been freed in that stream. */
void cap_trim_pools_after(CUstream stream, int device);

/* A refusal is tried once more, after the pools have given back what they can. */
enum { CAP_POOL_TRIES = 2 };

#endif
