/* The steps of a call whose memory has a size that is known beforehand. */
#ifndef CUDEV_CAP_CUDA_COSTS_H
#define CUDEV_CAP_CUDA_COSTS_H

#include "cap/cuda/driver.h"
#include "cap/table/allocations.h"

/* Fills in a cost's budget and device; and its context, for the current one. */
CUresult cap_place_on(int device, cap_cost *cost);
CUresult cap_place_here(cap_cost *cost);

/* Charges it, before the driver is asked. What this process's pools keep unused makes way. */
CUresult cap_admit(cap_cost cost);

/* These two take the driver's result, and return it. */

static inline CUresult cap_record_result(CUresult result, cap_cost cost, cap_kind kind, uint64_t key)
{
    cap_record_allocation(result == CUDA_SUCCESS, cost, kind, key);
    return result;
}

static inline CUresult cap_release_result(CUresult result, cap_record *taken)
{
    cap_release(result == CUDA_SUCCESS, taken);
    return result;
}

#endif
