#include "cap/cuda/pools.h"

#include <stdlib.h>

#include "cap/support/lock.h"
#include "cap/support/say.h"
#include "cap/table/allocations.h"

enum { POOL_STEP = 32 << 20 }; /* a pool grows by multiples of this */

static cap_pool *pools;

static cap_pool **link_to(CUmemoryPool handle, int device)
{
    cap_pool **link = &pools;
    while (*link && ((*link)->handle != handle || (!handle && (*link)->device != device)))
        link = &(*link)->next;
    return link;
}

cap_pool *cap_find_pool(CUmemoryPool handle)
{
    return *link_to(handle, CAP_HOST);
}

cap_pool *cap_learn_pool(CUmemoryPool handle, int device)
{
    cap_pool **link = link_to(handle, device);
    if (!*link) {
        *link = malloc(sizeof **link);
        if (*link)
            **link = (cap_pool){.handle = handle, .device = device};
    }
    return *link;
}

void cap_forget_pool(CUmemoryPool handle)
{
    cap_pool **link = link_to(handle, CAP_HOST), *gone = *link;
    if (!gone)
        return;
    if (gone->budget) {
        cudev_budget_add(gone->budget, CAP_POOLED, -gone->charged);
        cap_add_bytes(CAP_POOL, (uintptr_t)handle, gone->charged);
        cap_release(true, cap_take(CAP_POOL, (uintptr_t)handle, NULL));
    }
    *link = gone->next;
    free(gone);
}

/* `attribute` is not for the pool of graphs, which is only asked what it keeps. */
static CUresult measure(const cap_pool *pool, unsigned attribute, int64_t *bytes)
{
    unsigned mode;
    CUresult result;
    CAP_TRY(cap_begin_unsafe_calls(&mode));
    if (pool->handle)
        result = CAP_ASK(cuMemPoolGetAttribute, pool->handle, attribute, bytes);
    else
        result = CAP_ASK(cuDeviceGetGraphMemAttribute, pool->device, CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT,
                         bytes);
    cap_end_unsafe_calls(mode);
    return result;
}

static CUresult refuse_unmeasured(void)
{
    CAP_SAY_ONCE(
        "a pool's memory is refused: the cap cannot count it, since the driver does not give its size");
    return CUDA_ERROR_NOT_SUPPORTED;
}

/* Makes the pool's charge `bytes`, and uses up or refunds the advance. */
static void set_charge(cap_pool *pool, int64_t bytes, int64_t advance)
{
    int64_t growth = bytes - pool->charged;
    if (growth > advance)
        cudev_budget_add(pool->budget, CAP_CHARGED, growth - advance);
    cudev_budget_add(pool->budget, CAP_POOLED, growth);
    if (growth < advance)
        cudev_budget_add(pool->budget, CAP_REFUNDED, advance - growth);
    pool->charged = bytes;
}

static CUresult begin_counting(cap_pool *pool)
{
    CAP_TRY(cap_budget_of(pool->device, &pool->budget));
    if (pool->can_be_destroyed) {
        cap_cost nothing_yet = {.budget = pool->budget, .device = pool->device};
        cap_record_allocation(true, nothing_yet, CAP_POOL, (uintptr_t)pool->handle);
    }
    return CUDA_SUCCESS;
}

/* The advance is what the pool must grow by, at the least. One step is not worth asking about. */
CUresult cap_pay_advance(cap_pool *pool, size_t bytes, int64_t *advance)
{
    int64_t used = 0;
    *advance = 0;
    if (!pool->budget)
        CAP_TRY(begin_counting(pool));
    if (pool->is_overdrawn && !cudev_budget_has_room(pool->budget, 0))
        return CUDA_ERROR_OUT_OF_MEMORY;
    if (bytes <= POOL_STEP)
        return CUDA_SUCCESS;
    if (pool->handle && measure(pool, CU_MEMPOOL_ATTR_USED_MEM_CURRENT, &used) != CUDA_SUCCESS)
        return refuse_unmeasured();
    int64_t lacking = used + cap_round_up(bytes, 1) - pool->charged;
    int64_t growth = lacking > 0 ? cap_round_up((uint64_t)lacking, POOL_STEP) : 0;
    if (!cudev_budget_charge(pool->budget, growth))
        return CUDA_ERROR_OUT_OF_MEMORY;
    *advance = growth;
    return CUDA_SUCCESS;
}

/* Growth past the cap is charged too, since undoing the request may fail. */
CUresult cap_settle_pool(cap_pool *pool, int64_t advance, size_t granted)
{
    int64_t kept, paid = pool->charged + advance;
    if (measure(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, &kept) != CUDA_SUCCESS ||
        (size_t)kept < granted) {
        set_charge(pool, pool->charged, advance);
        return refuse_unmeasured();
    }
    set_charge(pool, kept, advance);
    pool->is_overdrawn = kept > paid && !cudev_budget_has_room(pool->budget, 0);
    return pool->is_overdrawn ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_SUCCESS;
}

/* Growth is left to the thread that caused it, which has the advance. */
static void refund_shrinkage(cap_pool *pool)
{
    int64_t kept;
    if (pool->charged > 0 && measure(pool, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, &kept) == CUDA_SUCCESS &&
        kept < pool->charged)
        set_charge(pool, kept, 0);
}

void cap_refresh_pools(void)
{
    if (!cap_lock())
        return;
    for (cap_pool *each = pools; each; each = each->next)
        refund_shrinkage(each);
    cap_unlock();
}

static void trim(cap_pool *pool)
{
    unsigned mode;
    if (cap_begin_unsafe_calls(&mode) != CUDA_SUCCESS)
        return;
    if (pool->handle)
        (void)CAP_ASK(cuMemPoolTrimTo, pool->handle, 0);
    else
        (void)CAP_ASK(cuDeviceGraphMemTrim, pool->device);
    cap_end_unsafe_calls(mode);
    refund_shrinkage(pool);
}

void cap_trim_pools(int device)
{
    if (!cap_lock())
        return;
    for (cap_pool *each = pools; each; each = each->next)
        if (each->budget && each->device == device)
            trim(each);
    cap_unlock();
}

/* A pool lets go of what was freed only once the host has seen the stream get that far. */
void cap_trim_pools_after(CUstream stream, int device)
{
    unsigned mode;
    if (cap_begin_unsafe_calls(&mode) == CUDA_SUCCESS) {
        (void)CAP_ASK(cuStreamSynchronize, stream);
        cap_end_unsafe_calls(mode);
    }
    cap_trim_pools(device);
}
