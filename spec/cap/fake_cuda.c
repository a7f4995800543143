/* A libcuda.so.1 that only keeps count of memory: three GPUs of 16 GiB, whose contexts take 256 MiB. Their
 * UUIDs are a0 sixteen times, a1 and a2; FAKE_FIRST_GPU shifts the ordinals, as CUDA_VISIBLE_DEVICES would.
 * Like the real one it hands a freed address out again at once, and refuses to work in a forked child. */
#include <pthread.h>
#include <stdlib.h>

#include "spec/cap/calls.h"

/* NOLINTBEGIN(misc-unused-parameters, misc-no-recursion) */

enum { GPUS = 3, THINGS = 1 << 14, DEPTH = 4 };
#define GPU_BYTES (16384 * MIB)
#define POOL_STEP (32 * MIB)

/* Whatever a handle or an address stands for. */
typedef struct thing {
    int references, device; /* the host is device -1 */
    size_t bytes;           /* that it holds on its GPU */
    size_t size;            /* that it asked for */
    size_t used, threshold; /* of a pool */
    struct thing *context, *pool;
    struct thing *graph; /* that a stream is capturing */
    struct thing *next;  /* a graph's nodes */
    CUdeviceptr mapped_at;
} thing;

static thing things[THINGS], default_pools[GPUS], graph_pools[GPUS], *primaries[GPUS];
static int things_used;
static size_t held[GPUS], peak;
static bool started, forked;
static pthread_mutex_t mutex = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static _Thread_local thing *stack[DEPTH];
static _Thread_local int depth;

static void unlock(int *unused)
{
    (void)unused;
    pthread_mutex_unlock(&mutex);
}

#define ENTER                   \
    if (!started || forked)     \
        return NOT_INITIALIZED; \
    __attribute__((cleanup(unlock), unused)) int locked = pthread_mutex_lock(&mutex)

#define CURRENT stack[depth]
#define ENTER_CONTEXT \
    ENTER;            \
    if (!CURRENT)     \
    return INVALID_CONTEXT

static bool resize(thing *of, size_t bytes)
{
    if (of->device >= 0) {
        if (bytes > GPU_BYTES || held[of->device] - of->bytes + bytes > GPU_BYTES)
            return false;
        held[of->device] += bytes - of->bytes;
        if (held[of->device] > peak)
            peak = held[of->device];
    }
    of->bytes = bytes;
    return true;
}

/* `out` is a handle of any type. */
static CUresult make(void *out, thing wanted, size_t bytes)
{
    thing *made = things;
    while (made < things + things_used && made->references > 0)
        made++;
    if (!out || wanted.device >= GPUS)
        return INVALID_VALUE;
    if (made == things + THINGS || !resize(&wanted, bytes))
        return CUDA_ERROR_OUT_OF_MEMORY;
    things_used += made == things + things_used;
    *made = wanted;
    made->references = 1;
    memcpy(out, &made, sizeof(void *));
    return CUDA_SUCCESS;
}

static CUresult drop(uintptr_t handle)
{
    ENTER;
    thing *of = (thing *)handle;
    if (of < things || of >= things + THINGS || of->references == 0)
        return INVALID_VALUE;
    if (--of->references > 0)
        return CUDA_SUCCESS;
    resize(of, 0);
    if (of->pool)
        of->pool->used -= of->size;
    for (int i = 0; i < things_used; i++)
        if (things[i].references > 0 && things[i].context == of)
            drop((uintptr_t)&things[i]);
    *of = (thing){0};
    return CUDA_SUCCESS;
}

static size_t round_up(size_t bytes, size_t unit)
{
    return (bytes + unit - 1) / unit * unit;
}
static int device_at(CUmemLocation place)
{
    return place.type == CU_MEM_LOCATION_TYPE_DEVICE ? place.id : -1;
}

/* The most MiB that a GPU has held for this process. */
size_t fake_peak(void);
size_t fake_peak(void)
{
    return peak / MIB;
}

/* Devices and contexts */

static void after_fork(void)
{
    forked = true;
}

CUresult cuInit(unsigned flags)
{
    for (int i = 0; i < GPUS; i++)
        default_pools[i].device = graph_pools[i].device = i;
    started = true;
    pthread_atfork(NULL, NULL, after_fork);
    return forked ? NOT_INITIALIZED : CUDA_SUCCESS;
}

/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define ANSWER(entering, out, value) \
    {                                \
        entering;                    \
        *(out) = (value);            \
        return CUDA_SUCCESS;         \
    }

CUresult cuDeviceGetCount(int *count) ANSWER(ENTER, count, GPUS) CUresult
    cuDeviceTotalMem_v2(size_t *bytes, int device) ANSWER(ENTER, bytes, GPU_BYTES) CUresult
    cuDeviceGetAttribute(int *value, unsigned which, int device)
        ANSWER(ENTER, value, which == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT ? 64 : 2048) CUresult
    cuCtxGetCurrent(CUcontext *context) ANSWER(ENTER, context, (CUcontext)CURRENT) CUresult
    cuCtxSetCurrent(CUcontext context) ANSWER(ENTER, &CURRENT, (thing *)context) CUresult
    cuCtxPushCurrent_v2(CUcontext context) ANSWER(ENTER, &stack[++depth], (thing *)context) CUresult
    cuCtxPopCurrent_v2(CUcontext *context) ANSWER(ENTER, context, (CUcontext)stack[depth--]) CUresult
    cuCtxGetDevice(int *device) ANSWER(ENTER_CONTEXT, device, CURRENT->device) CUresult
    cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *active)
        ANSWER(ENTER, active, primaries[device] != NULL)

            CUresult cuDeviceGetUuid_v2(CUuuid *uuid, int device)
{
    ENTER;
    const char *first = getenv("FAKE_FIRST_GPU");
    memset(uuid, 0xa0 + (device + (first ? *first - '0' : 0)) % GPUS, sizeof *uuid);
    return device < GPUS ? CUDA_SUCCESS : INVALID_VALUE;
}

CUresult cuMemGetInfo_v2(size_t *free_bytes, size_t *total)
{
    ENTER_CONTEXT;
    *free_bytes = GPU_BYTES - held[CURRENT->device];
    *total = GPU_BYTES;
    return CUDA_SUCCESS;
}

CUresult cuCtxCreate_v2(CUcontext *context, unsigned flags, int device)
{
    ENTER;
    CUresult result = make(context, (thing){.device = device}, 256 * MIB);
    return result ? result : cuCtxSetCurrent(*context);
}

CUresult cuCtxCreate_v3(CUcontext *context, CUexecAffinityParam *affinity, int count, unsigned flags,
                        int device)
{
    return cuCtxCreate_v2(context, flags, device);
}
CUresult cuCtxCreate_v4(CUcontext *context, CUctxCreateParams *how, unsigned flags, int device)
{
    return cuCtxCreate_v2(context, flags, device);
}
CUresult cuCtxDestroy_v2(CUcontext context)
{
    return drop((uintptr_t)context);
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, int device)
{
    ENTER;
    CUresult result = CUDA_SUCCESS;
    if (primaries[device])
        primaries[device]->references++;
    else
        result = make(&primaries[device], (thing){.device = device}, 256 * MIB);
    *context = (CUcontext)primaries[device];
    return result;
}

CUresult cuDevicePrimaryCtxRelease_v2(int device)
{
    ENTER;
    CUresult result = drop((uintptr_t)primaries[device]);
    if (result == CUDA_SUCCESS && primaries[device]->references == 0)
        primaries[device] = NULL;
    return result;
}

CUresult cuDevicePrimaryCtxReset_v2(int device)
{
    ENTER;
    while (primaries[device])
        cuDevicePrimaryCtxRelease_v2(device);
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(int device)
{
    return cuDevicePrimaryCtxRelease_v2(device);
}
CUresult cuDevicePrimaryCtxReset(int device)
{
    return cuDevicePrimaryCtxReset_v2(device);
}

/* Memory of a context */

static CUresult allocate(void *out, size_t bytes, size_t size)
{
    ENTER_CONTEXT;
    return size ? make(out, (thing){.device = CURRENT->device, .context = CURRENT, .size = size}, bytes)
                : INVALID_VALUE;
}

CUresult cuMemAlloc_v2(CUdeviceptr *pointer, size_t bytes)
{
    return allocate(pointer, bytes, bytes);
}
CUresult cuMemAllocManaged(CUdeviceptr *pointer, size_t bytes, unsigned flags)
{
    return allocate(pointer, bytes, bytes);
}
CUresult cuMemFree_v2(CUdeviceptr pointer)
{
    return pointer ? drop(pointer) : CUDA_SUCCESS;
}

CUresult cuMemAllocPitch_v2(CUdeviceptr *pointer, size_t *pitch, size_t width, size_t height,
                            unsigned element)
{
    *pitch = round_up(width, 512);
    return cuMemAlloc_v2(pointer, *pitch * height);
}

CUresult cuMipmappedArrayCreate(CUmipmappedArray *array, const CUDA_ARRAY3D_DESCRIPTOR *shape,
                                unsigned levels)
{
    bool is_empty = shape->Flags & CUDA_ARRAY3D_DEFERRED_MAPPING;
    if (is_empty && getenv("FAKE_NO_DEFERRED_MAPPING"))
        return NOT_SUPPORTED;
    size_t size = shape->Width * shape->Height * (shape->Depth ? shape->Depth : 1) * shape->NumChannels * 4;
    size += levels > 1 ? size / 4 : 0;
    return allocate(array, is_empty ? 0 : size, size);
}

CUresult cuArray3DCreate_v2(CUarray *array, const CUDA_ARRAY3D_DESCRIPTOR *shape)
{
    return cuMipmappedArrayCreate((CUmipmappedArray *)array, shape, 1);
}

CUresult cuArrayCreate_v2(CUarray *array, const CUDA_ARRAY_DESCRIPTOR *flat)
{
    return cuArray3DCreate_v2(
        array, &(CUDA_ARRAY3D_DESCRIPTOR){flat->Width, flat->Height, 0, 0, flat->NumChannels, 0});
}

CUresult cuMipmappedArrayGetMemoryRequirements(CUDA_ARRAY_MEMORY_REQUIREMENTS *needs, CUmipmappedArray array,
                                               int device)
    ANSWER(ENTER, &needs->size, ((thing *)array)->size) CUresult cuArrayDestroy(CUarray array)
{
    return drop((uintptr_t)array);
}
CUresult cuMipmappedArrayDestroy(CUmipmappedArray array)
{
    return drop((uintptr_t)array);
}

/* Handles and their mappings */

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t bytes,
                     const CUmemAllocationProp *properties, unsigned long long flags)
{
    ENTER;
    return make(handle, (thing){.device = device_at(properties->location)}, bytes);
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle)
{
    return drop(handle);
}

CUresult cuMemAddressReserve(CUdeviceptr *start, size_t bytes, size_t alignment, CUdeviceptr wish,
                             unsigned long long flags)
{
    static CUdeviceptr next = GPU_BYTES;
    ENTER;
    *start = next;
    next += bytes;
    return CUDA_SUCCESS;
}

CUresult cuMemMap(CUdeviceptr start, size_t bytes, size_t offset, CUmemGenericAllocationHandle handle,
                  unsigned long long flags)
{
    ENTER;
    ((thing *)handle)->references++;
    ((thing *)handle)->mapped_at = start;
    return CUDA_SUCCESS;
}

CUresult cuMemUnmap(CUdeviceptr start, size_t bytes)
{
    ENTER;
    for (thing *each = things; each < things + things_used; each++) {
        if (each->mapped_at >= start && each->mapped_at < start + bytes) {
            each->mapped_at = 0;
            drop((uintptr_t)each);
        }
    }
    return CUDA_SUCCESS;
}

CUresult cuMemRetainAllocationHandle(CUmemGenericAllocationHandle *handle, void *address)
{
    ENTER;
    for (thing *each = things; each < things + things_used; each++) {
        if (each->mapped_at && (uintptr_t)address - each->mapped_at < each->bytes) {
            each->references++;
            *handle = (uintptr_t)each;
            return CUDA_SUCCESS;
        }
    }
    return INVALID_VALUE;
}

/* Streams and pools */

static thing *made_stream(CUstream stream)
{
    return (uintptr_t)stream > CAP_STREAM_PER_THREAD ? (thing *)stream : NULL;
}
static thing *context_of(CUstream stream)
{
    return made_stream(stream) ? made_stream(stream)->context : CURRENT;
}
static thing *capture_of(CUstream stream)
{
    return made_stream(stream) ? made_stream(stream)->graph : NULL;
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags)
{
    return allocate(stream, 0, 1);
}
CUresult cuStreamGetCtx(CUstream stream, CUcontext *context)
    ANSWER(ENTER_CONTEXT, context, (CUcontext)context_of(stream)) CUresult
    cuStreamIsCapturing(CUstream stream, unsigned *status)
        ANSWER(ENTER_CONTEXT, status, capture_of(stream) != NULL) CUresult
    cuDeviceGetDefaultMemPool(CUmemoryPool *pool, int device)
        ANSWER(ENTER, pool, (CUmemoryPool)&default_pools[device]) CUresult
    cuDeviceGetMemPool(CUmemoryPool *pool, int device)
{
    return cuDeviceGetDefaultMemPool(pool, device);
}
CUresult cuMemPoolSetAttribute(CUmemoryPool pool, unsigned which, void *value)
    ANSWER(ENTER, &((thing *)pool)->threshold, *(size_t *)value) CUresult
    cuMemPoolGetAttribute(CUmemoryPool pool, unsigned which, void *value)
        ANSWER(ENTER, (size_t *)value,
               which == CU_MEMPOOL_ATTR_USED_MEM_CURRENT ? ((thing *)pool)->used
                                                         : ((thing *)pool)->bytes) CUresult
    cuMemPoolDestroy(CUmemoryPool pool)
{
    return drop((uintptr_t)pool);
}

CUresult cuMemPoolCreate(CUmemoryPool *pool, const CUmemPoolProps *properties)
{
    ENTER;
    return make(pool, (thing){.device = device_at(properties->location), .threshold = SIZE_MAX}, 0);
}

CUresult cuMemPoolTrimTo(CUmemoryPool handle, size_t kept)
{
    ENTER;
    thing *pool = (thing *)handle;
    if (kept < pool->bytes)
        resize(pool, round_up(kept > pool->used ? kept : pool->used, POOL_STEP));
    return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void)
{
    ENTER_CONTEXT;
    for (int i = 0; i < GPUS; i++)
        cuMemPoolTrimTo((CUmemoryPool)&default_pools[i], default_pools[i].threshold);
    return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize_v2(CUcontext context)
{
    return cuCtxSynchronize();
}
CUresult cuEventSynchronize(CUevent event)
{
    return cuCtxSynchronize();
}
CUresult cuStreamSynchronize(CUstream stream)
{
    return cuCtxSynchronize();
}
CUresult cuStreamSynchronize_ptsz(CUstream stream)
{
    return cuCtxSynchronize();
}

static bool grow(thing *pool, size_t bytes)
{
    return bytes <= pool->bytes || (bytes <= GPU_BYTES && resize(pool, round_up(bytes, POOL_STEP)));
}

CUresult cuMemAllocFromPoolAsync(CUdeviceptr *pointer, size_t bytes, CUmemoryPool handle, CUstream stream)
{
    ENTER_CONTEXT;
    thing *pool = (thing *)handle, *graph = capture_of(stream);
    if (graph) {
        CUresult result =
            make(&graph->next, (thing){.device = pool->device, .size = bytes, .next = graph->next}, 0);
        *pointer = (uintptr_t)graph->next;
        return result;
    }
    if (bytes > GPU_BYTES || !grow(pool, pool->used + bytes))
        return CUDA_ERROR_OUT_OF_MEMORY;
    pool->used += bytes;
    return make(pointer, (thing){.device = pool->device, .pool = pool, .size = bytes}, 0);
}

CUresult cuMemAllocAsync(CUdeviceptr *pointer, size_t bytes, CUstream stream)
{
    ENTER_CONTEXT;
    return cuMemAllocFromPoolAsync(pointer, bytes, (CUmemoryPool)&default_pools[context_of(stream)->device],
                                   stream);
}

CUresult cuMemFreeAsync(CUdeviceptr pointer, CUstream stream)
{
    return capture_of(stream) ? CUDA_SUCCESS : drop(pointer);
}
CUresult cuMemAllocAsync_ptsz(CUdeviceptr *pointer, size_t bytes, CUstream stream)
{
    return cuMemAllocAsync(pointer, bytes, stream);
}
CUresult cuMemAllocFromPoolAsync_ptsz(CUdeviceptr *pointer, size_t bytes, CUmemoryPool pool, CUstream stream)
{
    return cuMemAllocFromPoolAsync(pointer, bytes, pool, stream);
}
CUresult cuMemFreeAsync_ptsz(CUdeviceptr pointer, CUstream stream)
{
    return cuMemFreeAsync(pointer, stream);
}

/* Graphs. Every node is an allocation, and all are alive at once. An executable graph is the graph itself. */

CUresult cuStreamBeginCapture_v2(CUstream stream, unsigned mode)
{
    return allocate(&((thing *)stream)->graph, 0, 1);
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph)
{
    *graph = (CUgraph)((thing *)stream)->graph;
    ((thing *)stream)->graph = NULL;
    return CUDA_SUCCESS;
}

CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode *nodes, size_t *count)
{
    *count = 0;
    for (thing *node = ((thing *)graph)->next; node; node = node->next, ++*count)
        if (nodes)
            nodes[*count] = (CUgraphNode)node;
    return CUDA_SUCCESS;
}

CUresult cuGraphMemAllocNodeGetParams(CUgraphNode node, CUDA_MEM_ALLOC_NODE_PARAMS *out)
{
    out->poolProps.location = (CUmemLocation){CU_MEM_LOCATION_TYPE_DEVICE, ((thing *)node)->device};
    out->bytesize = ((thing *)node)->size;
    out->dptr = 0;
    /* With FAKE_ONE_ADDRESS a graph takes more than its addresses show. */
    for (thing *earlier = ((thing *)node)->next; earlier && !getenv("FAKE_ONE_ADDRESS");
         earlier = earlier->next)
        out->dptr += earlier->size;
    return CUDA_SUCCESS;
}

CUresult cuGraphNodeGetType(CUgraphNode node, unsigned *type)
    ANSWER(ENTER, type, CU_GRAPH_NODE_TYPE_MEM_ALLOC) CUresult
    cuGraphChildGraphNodeGetGraph(CUgraphNode node, CUgraph *graph)
{
    return INVALID_VALUE;
}
CUresult cuGraphInstantiateWithFlags(CUgraphExec *out, CUgraph graph, unsigned long long flags)
    ANSWER(ENTER, out, (CUgraphExec)graph) CUresult
    cuGraphInstantiate(CUgraphExec *out, CUgraph graph, CUgraphNode *node, char *log, size_t size)
{
    return cuGraphInstantiateWithFlags(out, graph, 0);
}
CUresult cuGraphInstantiate_v2(CUgraphExec *out, CUgraph graph, CUgraphNode *node, char *log, size_t size)
{
    return cuGraphInstantiateWithFlags(out, graph, 0);
}
CUresult cuGraphInstantiateWithParams(CUgraphExec *out, CUgraph graph, CUDA_GRAPH_INSTANTIATE_PARAMS *how)
{
    return cuGraphInstantiateWithFlags(out, graph, 0);
}
CUresult cuGraphInstantiateWithParams_ptsz(CUgraphExec *out, CUgraph graph,
                                           CUDA_GRAPH_INSTANTIATE_PARAMS *how)
{
    return cuGraphInstantiateWithFlags(out, graph, 0);
}
CUresult cuGraphExecDestroy(CUgraphExec graph)
{
    return drop((uintptr_t)graph);
}
CUresult cuDeviceGetGraphMemAttribute(int device, unsigned which, void *value)
    ANSWER(ENTER, (size_t *)value, graph_pools[device].bytes) CUresult cuDeviceGraphMemTrim(int device)
{
    return cuMemPoolTrimTo((CUmemoryPool)&graph_pools[device], 0);
}

CUresult cuGraphUpload(CUgraphExec graph, CUstream stream)
{
    ENTER_CONTEXT;
    size_t bytes = 0;
    for (thing *node = ((thing *)graph)->next; node; node = node->next)
        bytes += node->size;
    return grow(&graph_pools[((thing *)graph)->device], bytes) ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuGraphUpload_ptsz(CUgraphExec graph, CUstream stream)
{
    return cuGraphUpload(graph, stream);
}
CUresult cuGraphLaunch(CUgraphExec graph, CUstream stream)
{
    return cuGraphUpload(graph, stream);
}
CUresult cuGraphLaunch_ptsz(CUgraphExec graph, CUstream stream)
{
    return cuGraphUpload(graph, stream);
}

/* Entry points */

static CUresult future_alloc(void)
{
    return FUTURE;
}

#define ENTRY(name, parameters) {#name, (void *)(name)},

CUresult cuGetProcAddress(const char *name, void **function, int version, uint64_t flags)
{
    static const struct {
        const char *symbol;
        void *function;
    } ENTRIES[] = {ALL_CALLS(ENTRY)};
    *function = version == FUTURE ? (void *)future_alloc : NULL;
    for (size_t i = 0; i < sizeof ENTRIES / sizeof *ENTRIES; i++) {
        query answers = query_for(ENTRIES[i].symbol);
        if (strcmp(answers.name, name) == 0 && answers.version == version && answers.flags == flags)
            *function = ENTRIES[i].function;
    }
    return *function ? CUDA_SUCCESS : NOT_FOUND;
}

CUresult cuGetProcAddress_v2(const char *name, void **function, int version, uint64_t flags, unsigned *status)
{
    CUresult result = cuGetProcAddress(name, function, version, flags);
    if (status)
        *status = result != CUDA_SUCCESS;
    return result;
}

/* NOLINTEND(misc-unused-parameters, misc-no-recursion) */
