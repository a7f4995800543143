/* A context's limits: its threads' stacks, and the buffers of printf and malloc in kernels. What is asked for
 * beyond their usual sizes is charged until the context ends. */
#include "cap/cuda/costs.h"
#include "cap/cuda/devices.h"
#include "cap/support/lock.h"

enum { USUAL_STACK = 1024, USUAL_BUFFER = 8 << 20 };

/* The stacks are allocated at once, and a buffer when a kernel needs it. */
static CUresult cost_of(unsigned limit, size_t value, cap_cost *cost)
{
    int64_t count = 1, usual = USUAL_BUFFER;
    *cost = (cap_cost){.resident = limit == CU_LIMIT_STACK_SIZE};
    CAP_TRY(cap_place_here(cost));
    if (limit == CU_LIMIT_STACK_SIZE) {
        usual = USUAL_STACK;
        CAP_TRY(cap_count_threads(cost->device, &count));
    }
    int64_t excess = cap_round_up(value, 1) - usual;
    if (excess > 0)
        cost->bytes = excess < CAP_HUGE / count ? excess * count : CAP_HUGE;
    return CUDA_SUCCESS;
}

/* Only the growth must fit. The rest of the new record's charge takes the place of the old one's. */
static CUresult set_limit(unsigned limit, size_t value, cap_cost cost)
{
    uint64_t key = (uintptr_t)cost.context + limit;
    cap_cost before = {0}, growth = cost;
    cap_find_cost(CAP_LIMIT, key, &before);
    growth.bytes = cost.bytes > before.bytes ? cost.bytes - before.bytes : 0;
    CAP_TRY(cap_admit(growth));
    CUresult result = real.cuCtxSetLimit(limit, value);
    if (result != CUDA_SUCCESS)
        return cap_record_result(result, growth, CAP_LIMIT, key);
    cudev_budget_add(cost.budget, CAP_CHARGED, cost.bytes - growth.bytes);
    cap_release(true, cap_take(CAP_LIMIT, key, NULL));
    return cap_record_result(result, cost, CAP_LIMIT, key);
}

/* The mutex keeps two threads from both replacing one record. */
CUresult hook_cuCtxSetLimit(unsigned limit, size_t value)
{
    static cap_mutex mutex;
    cap_cost cost;
    if (limit != CU_LIMIT_STACK_SIZE && limit != CU_LIMIT_PRINTF_FIFO_SIZE &&
        limit != CU_LIMIT_MALLOC_HEAP_SIZE)
        return real.cuCtxSetLimit(limit, value);
    CAP_TRY(cost_of(limit, value, &cost));
    cap_mutex_lock(&mutex);
    CUresult result = set_limit(limit, value, cost);
    cap_mutex_unlock(&mutex);
    return result;
}
