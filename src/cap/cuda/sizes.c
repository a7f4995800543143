/* The GPU's size and free memory, as CUDA gives them. The driver's own figures never reach the program. */
#include "cap/cuda/pools.h"

CUresult hook_cuDeviceTotalMem_v2(size_t *bytes, int device)
{
    size_t total;
    if (!bytes)
        return real.cuDeviceTotalMem_v2(bytes, device);
    CAP_TRY(real.cuDeviceTotalMem_v2(&total, device));
    cap_sizes sizes = {.total = total};
    CAP_TRY(cap_limit_sizes(device, &sizes));
    *bytes = sizes.total;
    return CUDA_SUCCESS;
}

CUresult hook_cuMemGetInfo_v2(size_t *free_bytes, size_t *total_bytes)
{
    int device;
    size_t true_free, true_total;
    CAP_TRY(real.cuMemGetInfo_v2(&true_free, &true_total));
    CAP_TRY(CAP_NEED(cuCtxGetDevice, &device));
    cap_refresh_pools();
    cap_sizes sizes = {true_free, true_total};
    CAP_TRY(cap_limit_sizes(device, &sizes));
    if (free_bytes)
        *free_bytes = sizes.free;
    if (total_bytes)
        *total_bytes = sizes.total;
    return CUDA_SUCCESS;
}
