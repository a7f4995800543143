/* Pools. With FAKE_MANAGED_IS_EMPTY, a managed one says that it holds nothing. */
#include "spec/cap/fake/fake.h"

/* NOLINTBEGIN(misc-unused-parameters) */

#define POOL_STEP (32 * MIB)
#define FOR_EACH_GPU                  \
    {                                 \
        {.device = 0}, {.device = 1}, \
        {                             \
            .device = 2               \
        }                             \
    }

thing graph_pools[GPUS] = FOR_EACH_GPU;
static thing default_pools[GPUS] = FOR_EACH_GPU, managed_pools[GPUS] = FOR_EACH_GPU,
             host_pool = {.device = HOST};

bool grow(thing *pool, size_t bytes)
{
    return bytes <= pool->bytes || (bytes <= GPU_BYTES && resize(pool, round_up(bytes, POOL_STEP)));
}

void trim(thing *pool, size_t kept)
{
    if (kept < pool->bytes)
        resize(pool, round_up(kept > pool->used ? kept : pool->used, POOL_STEP));
}

void trim_default_pools(void)
{
    for (int i = 0; i < GPUS; i++) {
        trim(&default_pools[i], default_pools[i].threshold);
        trim(&managed_pools[i], managed_pools[i].threshold);
    }
}

/* Managed memory ends up on the GPU that uses it. */
static int home_of(CUmemLocation place, unsigned type)
{
    return type == MANAGED && device_at(place) == HOST ? current->device : device_at(place);
}

CUresult cuMemGetDefaultMemPool(CUmemoryPool *pool, CUmemLocation *place, unsigned type)
{
    ENTER;
    int device = home_of(*place, type);
    thing *found = &host_pool;
    if (device != HOST)
        found = type == MANAGED ? &managed_pools[device] : &default_pools[device];
    found->is_managed = type == MANAGED;
    *pool = (CUmemoryPool)found;
    return CUDA_SUCCESS;
}

CUresult cuMemGetMemPool(CUmemoryPool *pool, CUmemLocation *place, unsigned type)
{
    ENTER;
    return cuMemGetDefaultMemPool(pool, place, type);
}

CUresult cuDeviceGetDefaultMemPool(CUmemoryPool *pool, int device)
{
    ENTER;
    *pool = (CUmemoryPool)&default_pools[device];
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetMemPool(CUmemoryPool *pool, int device)
{
    ENTER;
    return cuDeviceGetDefaultMemPool(pool, device);
}

CUresult cuMemPoolCreate(CUmemoryPool *pool, const CUmemPoolProps *properties)
{
    ENTER;
    int device = home_of(properties->location, properties->allocType);
    return make(pool, (thing){.device = device, .threshold = SIZE_MAX}, 0);
}

CUresult cuMemPoolDestroy(CUmemoryPool pool)
{
    ENTER;
    return drop((uintptr_t)pool);
}

CUresult cuMemPoolSetAttribute(CUmemoryPool pool, unsigned which, void *value)
{
    ENTER;
    TRY(unsafe_call());
    ((thing *)pool)->threshold = *(size_t *)value;
    return CUDA_SUCCESS;
}

CUresult cuMemPoolGetAttribute(CUmemoryPool handle, unsigned which, void *value)
{
    ENTER;
    TRY(unsafe_call());
    const thing *pool = (thing *)handle;
    *(size_t *)value = which == CU_MEMPOOL_ATTR_USED_MEM_CURRENT ? pool->used : pool->bytes;
    if (pool->is_managed && getenv("FAKE_MANAGED_IS_EMPTY"))
        *(size_t *)value = 0;
    return CUDA_SUCCESS;
}

CUresult cuMemPoolTrimTo(CUmemoryPool pool, size_t kept)
{
    ENTER;
    TRY(unsafe_call());
    trim((thing *)pool, kept);
    return CUDA_SUCCESS;
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr *pointer, size_t bytes, CUmemoryPool handle, CUstream stream)
{
    ENTER_CONTEXT;
    thing *pool = (thing *)handle, *graph = capture_of(stream);
    if (graph) {
        TRY(make(&graph->next, (thing){.device = pool->device, .size = bytes, .next = graph->next}, 0));
        *pointer = (uintptr_t)graph->next;
        return CUDA_SUCCESS;
    }
    TRY(unsafe_call());
    if (bytes > GPU_BYTES || !grow(pool, pool->used + bytes))
        return CUDA_ERROR_OUT_OF_MEMORY;
    pool->used += bytes;
    pool->references++;
    return make(pointer, (thing){.device = pool->device, .pool = pool, .size = bytes}, 0);
}

CUresult cuMemAllocAsync(CUdeviceptr *pointer, size_t bytes, CUstream stream)
{
    ENTER_CONTEXT;
    CUmemoryPool pool = (CUmemoryPool)&default_pools[context_of(stream)->device];
    return cuMemAllocFromPoolAsync(pointer, bytes, pool, stream);
}

CUresult cuMemFreeAsync(CUdeviceptr pointer, CUstream stream)
{
    ENTER;
    return capture_of(stream) ? CUDA_SUCCESS : cuMemFree_v2(pointer);
}

CUresult cuMemAllocAsync_ptsz(CUdeviceptr *pointer, size_t bytes, CUstream stream)
{
    ENTER;
    return cuMemAllocAsync(pointer, bytes, stream);
}

CUresult cuMemAllocFromPoolAsync_ptsz(CUdeviceptr *pointer, size_t bytes, CUmemoryPool pool, CUstream stream)
{
    ENTER;
    return cuMemAllocFromPoolAsync(pointer, bytes, pool, stream);
}

CUresult cuMemFreeAsync_ptsz(CUdeviceptr pointer, CUstream stream)
{
    ENTER;
    return cuMemFreeAsync(pointer, stream);
}

/* NOLINTEND(misc-unused-parameters) */
