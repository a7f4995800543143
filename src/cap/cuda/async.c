/* Stream-ordered allocations. */
#include "cap/cuda/pools.h"
#include "cap/support/lock.h"
#include "cap/support/say.h"
#include "cap/table/allocations.h"

typedef struct {
    CUdeviceptr *pointer;
    size_t bytes;
    CUmemoryPool handle; /* NULL for the current pool of the stream's GPU */
    CUstream stream;
} request;

/* It need not be the current one. Only a green context is not in the table. */
static CUresult device_of(CUstream stream, int *device)
{
    CUcontext context, current;
    cap_cost cost;
    CAP_TRY(CAP_NEED(cuStreamGetCtx, stream, &context));
    if (cap_find_cost(CAP_CONTEXT, (uintptr_t)context, &cost)) {
        *device = cost.device;
        return CUDA_SUCCESS;
    }
    if (real.cuStreamGetDevice)
        return CAP_NEED(cuStreamGetDevice, stream, device);
    CAP_TRY(CAP_NEED(cuCtxGetCurrent, &current));
    if (context != current)
        return cap_explain("cuStreamGetDevice", CUDA_ERROR_NOT_SUPPORTED);
    return CAP_NEED(cuCtxGetDevice, device);
}

static CUresult find_pool(const request *asked, cap_pool **out)
{
    int device = CAP_ANY_DEVICE;
    CUmemoryPool current;
    if (!asked->handle) {
        CAP_TRY(device_of(asked->stream, &device));
        CAP_TRY(CAP_NEED(cuDeviceGetMemPool, &current, device));
        *out = cap_learn_pool(current, device);
        return *out ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
    }
    *out = cap_find_pool(asked->handle);
    if (!*out) {
        CAP_SAY_ONCE("a pool's memory is refused: the cap cannot count it, since it does not know that pool");
        return CUDA_ERROR_INVALID_VALUE;
    }
    if ((*out)->device == CAP_ANY_DEVICE) {
        CAP_TRY(device_of(asked->stream, &device));
        (*out)->device = device;
    }
    return CUDA_SUCCESS;
}

static CUresult ask_driver(const request *asked)
{
    if (asked->handle)
        return real.cuMemAllocFromPoolAsync(asked->pointer, asked->bytes, asked->handle, asked->stream);
    return real.cuMemAllocAsync(asked->pointer, asked->bytes, asked->stream);
}

/* `refuser` gets the device, if it is the cap and not the driver that refuses. */
static CUresult try_to_allocate(const request *asked, int *refuser)
{
    cap_pool *pool;
    int64_t advance;
    CAP_TRY(find_pool(asked, &pool));
    if (pool->device == CAP_HOST)
        return ask_driver(asked);
    CUresult verdict = cap_pay_advance(pool, asked->bytes, &advance);
    if (verdict == CUDA_SUCCESS) {
        CUresult result = ask_driver(asked);
        if (result != CUDA_SUCCESS) {
            cap_settle_pool(pool, advance, 0);
            return result;
        }
        verdict = cap_settle_pool(pool, advance, asked->bytes);
        if (verdict != CUDA_SUCCESS) {
            (void)CAP_ASK(cuMemFreeAsync, *asked->pointer, asked->stream);
            *asked->pointer = 0;
        }
    }
    if (verdict != CUDA_SUCCESS)
        *refuser = pool->device;
    else if (pool->can_be_destroyed && *asked->pointer)
        cap_add_reference(CAP_POOL, (uintptr_t)pool->handle, CAP_POINTER, *asked->pointer);
    return verdict;
}

/* The lock is held while the driver allocates, or two threads would count on the same room in the pool. */
static CUresult allocate(request asked)
{
    bool is_capturing;
    CAP_TRY(cap_is_capturing(asked.stream, &is_capturing));
    if (is_capturing)
        return ask_driver(&asked);
    for (int tries = 1;; tries++) {
        int refuser = CAP_HOST;
        if (!cap_lock() && !(cap_claim_process() && cap_lock()))
            return CUDA_ERROR_NOT_INITIALIZED;
        CUresult result = try_to_allocate(&asked, &refuser);
        cap_unlock();
        if (refuser == CAP_HOST)
            return result;
        cap_trim_pools_after(asked.stream, refuser);
        if (tries == CAP_POOL_TRIES)
            return result;
    }
}

CUresult hook_cuMemAllocAsync(CUdeviceptr *pointer, size_t bytes, CUstream stream)
{
    return allocate((request){pointer, bytes, NULL, stream});
}

CUresult hook_cuMemAllocFromPoolAsync(CUdeviceptr *pointer, size_t bytes, CUmemoryPool handle,
                                      CUstream stream)
{
    if (!handle)
        return real.cuMemAllocFromPoolAsync(pointer, bytes, handle, stream);
    return allocate((request){pointer, bytes, handle, stream});
}

CUresult hook_cuMemAllocAsync_ptsz(CUdeviceptr *pointer, size_t bytes, CUstream stream)
{
    return hook_cuMemAllocAsync(pointer, bytes, cap_per_thread(stream));
}

CUresult hook_cuMemAllocFromPoolAsync_ptsz(CUdeviceptr *pointer, size_t bytes, CUmemoryPool handle,
                                           CUstream stream)
{
    return hook_cuMemAllocFromPoolAsync(pointer, bytes, handle, cap_per_thread(stream));
}
