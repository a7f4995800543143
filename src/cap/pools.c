/* Pools: those of stream-ordered allocations, and the one that each GPU has for graphs.
 *
 * A pool is charged what it keeps, in use or not. Only the driver knows whether a request will make it grow.
 * So the growth that can be foreseen is paid in advance, the pool is measured afterwards, and a request that
 * made it outgrow the cap is undone before the program sees it. */
#include <stdlib.h>

#include "cap/cap.h"

enum { POOL_STEP = 32 << 20 }; /* a pool grows by multiples of this */

typedef struct pool {
    struct pool *next;
    CUmemoryPool handle; /* NULL for a GPU's graphs */
    cap_gpu *gpu;        /* NULL if it is not counted */
    int64_t charged;
} pool;

/* Guarded by cap_lock, as is each pool. */
static pool *pools;

static pool *add_pool(CUmemoryPool handle, cap_gpu *gpu)
{
    pool *added = malloc(sizeof *added);
    if (added) {
        *added = (pool){.next = pools, .handle = handle, .gpu = gpu};
        pools = added;
    }
    return added;
}

/* One that cuMemPoolCreate did not make is a GPU's default pool, or else not a GPU's own memory. */
static pool *pool_of(CUmemoryPool handle)
{
    for (pool *each = pools; each; each = each->next)
        if (each->handle == handle)
            return each;
    int count = 0;
    real.cuDeviceGetCount(&count);
    for (int device = 0; device < count; device++) {
        CUmemoryPool usual;
        if (real.cuDeviceGetDefaultMemPool(&usual, device) == CUDA_SUCCESS && usual == handle)
            return add_pool(handle, cap_gpu_of(device));
    }
    return add_pool(handle, NULL);
}

static pool *graph_pool_of(cap_gpu *gpu)
{
    for (pool *each = pools; each; each = each->next)
        if (!each->handle && each->gpu == gpu)
            return each;
    return add_pool(NULL, gpu);
}

static int64_t measure(const pool *of)
{
    int64_t bytes = of->charged;
    if (of->handle)
        real.cuMemPoolGetAttribute(of->handle, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, &bytes);
    else
        real.cuDeviceGetGraphMemAttribute(cap_device(of->gpu), CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT,
                                          &bytes);
    return bytes;
}

/* Makes the pool's charge `bytes`, and uses up or refunds the advance. False if that would pass the cap. */
static bool settle(pool *of, int64_t bytes, int64_t advance)
{
    int64_t growth = bytes - of->charged;
    if (growth == 0 && advance == 0)
        return true;
    if (growth > advance && !cap_charge(of->gpu, growth - advance)) {
        cap_refund(of->gpu, advance);
        return false;
    }
    cap_add_pooled(of->gpu, growth);
    if (growth < advance)
        cap_refund(of->gpu, advance - growth);
    of->charged = bytes;
    return true;
}

/* Growth is left to the thread that caused it, which has the advance. */
static void refund_shrinkage(pool *of)
{
    int64_t bytes = of->charged > 0 ? measure(of) : 0;
    if (bytes < of->charged)
        settle(of, bytes, 0);
}

/* What the pool must grow by, at the least. One step is not worth asking about. */
static int64_t foreseen_growth(const pool *of, size_t bytes)
{
    int64_t used = 0;
    if (bytes <= POOL_STEP)
        return 0;
    if (of->handle)
        real.cuMemPoolGetAttribute(of->handle, CU_MEMPOOL_ATTR_USED_MEM_CURRENT, &used);
    int64_t lacking = used + cap_round_up(bytes, 1) - of->charged;
    return lacking > 0 ? cap_round_up((uint64_t)lacking, POOL_STEP) : 0;
}

void cap_refresh_pools(void)
{
    if (!cap_lock())
        return;
    for (pool *each = pools; each; each = each->next)
        refund_shrinkage(each);
    cap_unlock();
}

void cap_trim_pools(cap_gpu *gpu)
{
    if (!cap_lock())
        return;
    for (pool *each = pools; each; each = each->next) {
        if (each->gpu != gpu)
            continue;
        if (each->handle)
            real.cuMemPoolTrimTo(each->handle, 0);
        else
            real.cuDeviceGraphMemTrim(cap_device(gpu));
        refund_shrinkage(each);
    }
    cap_unlock();
}

/* A request for memory from a pool. */
typedef struct {
    pool *pool; /* NULL if it is not counted */
    int64_t advance;
} request;

static bool begin(request *asked, pool *from, size_t bytes)
{
    *asked = (request){0};
    if (!from || !from->gpu)
        return from != NULL;
    asked->pool = from;
    int64_t growth = foreseen_growth(from, bytes);
    if (!cap_charge(from->gpu, growth))
        return false;
    asked->advance = growth;
    return true;
}

static bool finish(request asked)
{
    if (!asked.pool || !cap_lock())
        return true;
    bool fits = settle(asked.pool, measure(asked.pool), asked.advance);
    cap_unlock();
    return fits;
}

/* A pool lets go of what was freed only once the host has seen the stream get that far. */
static void make_room(request asked, CUstream stream)
{
    if (asked.pool) {
        real.cuStreamSynchronize(stream);
        cap_trim_pools(asked.pool->gpu);
    }
}

/* A refusal is tried once more, after the pools have given back what they can. */
enum { TRIES = 2 };

/* The lock is held while the driver allocates, or two threads would count on the same room in the pool. */
static CUresult allocate(CUdeviceptr *pointer, size_t bytes, CUmemoryPool handle, CUstream stream,
                         bool is_named)
{
    for (int i = 0; i < TRIES; i++) {
        request asked = {0};
        CUresult result = CUDA_ERROR_OUT_OF_MEMORY;
        bool locked = handle && cap_lock();
        bool admitted = !locked || begin(&asked, pool_of(handle), bytes);
        if (admitted && is_named)
            result = real.cuMemAllocFromPoolAsync(pointer, bytes, handle, stream);
        else if (admitted)
            result = real.cuMemAllocAsync(pointer, bytes, stream);
        bool fits = admitted && finish(asked);
        if (locked)
            cap_unlock();
        if (fits)
            return result;
        if (result == CUDA_SUCCESS) {
            real.cuMemFreeAsync(*pointer, stream);
            *pointer = 0;
        }
        make_room(asked, stream);
    }
    return CUDA_ERROR_OUT_OF_MEMORY;
}

bool cap_allocates_now(CUstream stream)
{
    unsigned status;
    return real.cuStreamIsCapturing(stream, &status) == CUDA_SUCCESS &&
           status == CU_STREAM_CAPTURE_STATUS_NONE;
}

/* That of the stream's GPU, which need not be the current one. */
static CUmemoryPool current_pool(CUstream stream)
{
    CUcontext context, current;
    CUmemoryPool handle = NULL;
    int device;
    if (real.cuStreamGetCtx(stream, &context) != CUDA_SUCCESS ||
        real.cuCtxGetCurrent(&current) != CUDA_SUCCESS)
        return NULL;
    if (context != current && real.cuCtxPushCurrent_v2(context) != CUDA_SUCCESS)
        return NULL;
    if (real.cuCtxGetDevice(&device) == CUDA_SUCCESS)
        real.cuDeviceGetMemPool(&handle, device);
    if (context != current)
        real.cuCtxPopCurrent_v2(&context);
    return handle;
}

CUresult hook_cuMemAllocAsync(CUdeviceptr *pointer, size_t bytes, CUstream stream)
{
    if (!cap_allocates_now(stream))
        return real.cuMemAllocAsync(pointer, bytes, stream);
    return allocate(pointer, bytes, current_pool(stream), stream, false);
}

CUresult hook_cuMemAllocFromPoolAsync(CUdeviceptr *pointer, size_t bytes, CUmemoryPool handle,
                                      CUstream stream)
{
    if (!cap_allocates_now(stream))
        return real.cuMemAllocFromPoolAsync(pointer, bytes, handle, stream);
    return allocate(pointer, bytes, handle, stream, true);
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

CUresult cap_upload_graph(CUgraphExec graph, CUstream stream, const int64_t needed[CAP_MAX_GPUS])
{
    for (int i = 0; i < TRIES; i++) {
        request asked[CAP_MAX_GPUS] = {0};
        bool fits = true;
        for (int device = 0; device < CAP_MAX_GPUS && fits; device++) {
            cap_gpu *gpu = needed[device] > 0 ? cap_gpu_of(device) : NULL;
            if (gpu && cap_lock()) {
                fits = begin(&asked[device], graph_pool_of(gpu), (size_t)needed[device]);
                cap_unlock();
            }
        }
        CUresult result = fits ? real.cuGraphUpload(graph, stream) : CUDA_ERROR_OUT_OF_MEMORY;
        for (int device = 0; device < CAP_MAX_GPUS; device++)
            fits &= finish(asked[device]);
        if (fits)
            return result;
        for (int device = 0; device < CAP_MAX_GPUS; device++)
            make_room(asked[device], stream);
    }
    return CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult hook_cuMemPoolCreate(CUmemoryPool *handle, const CUmemPoolProps *properties)
{
    CUresult result = real.cuMemPoolCreate(handle, properties);
    cap_gpu *gpu = result == CUDA_SUCCESS ? cap_gpu_at(properties->location) : NULL;
    if (gpu && cap_lock()) {
        add_pool(*handle, gpu);
        cap_unlock();
    }
    return result;
}

/* Under the lock, so that no other thread measures a pool that has gone. */
CUresult hook_cuMemPoolDestroy(CUmemoryPool handle)
{
    if (!handle || !cap_lock())
        return real.cuMemPoolDestroy(handle);
    CUresult result = real.cuMemPoolDestroy(handle);
    pool **link = &pools;
    while (*link && (*link)->handle != handle)
        link = &(*link)->next;
    pool *gone = *link;
    if (gone && result == CUDA_SUCCESS) {
        settle(gone, 0, 0);
        *link = gone->next;
        free(gone);
    }
    cap_unlock();
    return result;
}

/* The calls in which a pool gives memory back. */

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
