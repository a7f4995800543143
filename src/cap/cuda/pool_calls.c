/* The calls in which a program gets a pool, and those in which a pool gives memory back. */
#include "cap/cuda/pools.h"
#include "cap/support/lock.h"

static CUresult learn(const CUmemoryPool *handle, int device, bool is_created)
{
    if (!cap_claim_process() || !cap_lock())
        return CUDA_ERROR_NOT_INITIALIZED;
    cap_pool *pool = cap_learn_pool(*handle, device);
    if (pool && is_created)
        pool->can_be_destroyed = true;
    cap_unlock();
    return pool ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

static int device_of(CUmemLocation location, unsigned type)
{
    if (location.type == CU_MEM_LOCATION_TYPE_DEVICE)
        return location.id;
    return type == CU_MEM_ALLOCATION_TYPE_PINNED ? CAP_HOST : CAP_ANY_DEVICE;
}

CUresult hook_cuDeviceGetMemPool(CUmemoryPool *handle, int device)
{
    CAP_TRY(real.cuDeviceGetMemPool(handle, device));
    return learn(handle, device, false);
}

CUresult hook_cuDeviceGetDefaultMemPool(CUmemoryPool *handle, int device)
{
    CAP_TRY(real.cuDeviceGetDefaultMemPool(handle, device));
    return learn(handle, device, false);
}

CUresult hook_cuMemGetMemPool(CUmemoryPool *handle, CUmemLocation *location, unsigned type)
{
    CAP_TRY(real.cuMemGetMemPool(handle, location, type));
    return learn(handle, device_of(*location, type), false);
}

CUresult hook_cuMemGetDefaultMemPool(CUmemoryPool *handle, CUmemLocation *location, unsigned type)
{
    CAP_TRY(real.cuMemGetDefaultMemPool(handle, location, type));
    return learn(handle, device_of(*location, type), false);
}

CUresult hook_cuMemPoolCreate(CUmemoryPool *handle, const CUmemPoolProps *properties)
{
    CAP_TRY(real.cuMemPoolCreate(handle, properties));
    return learn(handle, device_of(properties->location, properties->allocType), true);
}

/* Under the lock, so that no other thread measures a pool that has gone. */
CUresult hook_cuMemPoolDestroy(CUmemoryPool handle)
{
    if (!handle || !cap_lock())
        return real.cuMemPoolDestroy(handle);
    CUresult result = real.cuMemPoolDestroy(handle);
    if (result == CUDA_SUCCESS)
        cap_forget_pool(handle);
    cap_unlock();
    return result;
}

static CUresult refreshed(CUresult result)
{
    if (result == CUDA_SUCCESS)
        cap_refresh_pools();
    return result;
}

CUresult hook_cuMemPoolTrimTo(CUmemoryPool handle, size_t kept)
{
    return refreshed(real.cuMemPoolTrimTo(handle, kept));
}
CUresult hook_cuDeviceGraphMemTrim(int device)
{
    return refreshed(real.cuDeviceGraphMemTrim(device));
}
CUresult hook_cuStreamSynchronize(CUstream stream)
{
    return refreshed(real.cuStreamSynchronize(stream));
}
CUresult hook_cuStreamSynchronize_ptsz(CUstream stream)
{
    return refreshed(real.cuStreamSynchronize_ptsz(stream));
}
CUresult hook_cuEventSynchronize(CUevent event)
{
    return refreshed(real.cuEventSynchronize(event));
}
CUresult hook_cuCtxSynchronize(void)
{
    return refreshed(real.cuCtxSynchronize());
}
CUresult hook_cuCtxSynchronize_v2(CUcontext context)
{
    return refreshed(real.cuCtxSynchronize_v2(context));
}
