#include "cap/cuda/costs.h"

#include "cap/cuda/pools.h"
#include "cap/support/lock.h"

CUresult cap_place_on(int device, cap_cost *cost)
{
    cost->device = device;
    return cap_budget_of(device, &cost->budget);
}

CUresult cap_place_here(cap_cost *cost)
{
    int device;
    CUcontext context;
    CAP_TRY(CAP_NEED(cuCtxGetDevice, &device));
    CAP_TRY(CAP_NEED(cuCtxGetCurrent, &context));
    cost->context = context;
    return cap_place_on(device, cost);
}

CUresult cap_admit(cap_cost cost)
{
    if (!cost.budget)
        return CUDA_SUCCESS;
    if (!cap_lock())
        return CUDA_ERROR_NOT_INITIALIZED;
    bool fits = cudev_budget_charge(cost.budget, cost.bytes);
    if (!fits) {
        cap_trim_pools(cost.device);
        fits = cudev_budget_charge(cost.budget, cost.bytes);
    }
    cap_unlock();
    return fits ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}
