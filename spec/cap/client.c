/* Uses the CUDA driver, fake or real, as its arguments say.
 *   usage: client HOW STEP...
 * HOW is dlsym, lookup or lookup_v2 (the two cuGetProcAddress), or linked if it was built with -DLINKED. A
 * step is one argument, such as "take plain 100", with sizes in MiB. Each prints a line: the driver's result,
 * or a figure. */
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "spec/cap/calls.h"

static struct {
    ALL_CALLS(CUDEV_DECLARE_CALL)
} found;

#ifdef LINKED
#define CU(name) name
#else
#define CU(name) found.name
#endif

#define IS(word, text) (strcmp(word, text) == 0)

static void *library;
static int device;
static CUcontext context;
static CUstream stream;
static CUmemoryPool pool;
static CUdeviceptr last_mapping;

static void *look_up(const char *how, const char *symbol)
{
    void *function = NULL;
    query asked = query_for(symbol);
    if (IS(how, "lookup"))
        ((__typeof__(&cuGetProcAddress))dlsym(library, "cuGetProcAddress"))(asked.name, &function,
                                                                            asked.version, asked.flags);
    else if (IS(how, "lookup_v2"))
        found.cuGetProcAddress_v2(asked.name, &function, asked.version, asked.flags, NULL);
    else
        function = dlsym(library, symbol);
    return function;
}

static void load(const char *how)
{
    library = dlopen("libcuda.so.1", RTLD_NOW);
    if (!library) {
        fprintf(stderr, "%s\n", dlerror());
        exit(2);
    }
    /* As the CUDA runtime does, the second cuGetProcAddress is itself looked up. */
    *(void **)&found.cuGetProcAddress_v2 = look_up("lookup", "cuGetProcAddress_v2");
#define FIND(name, parameters) *(void **)&found.name = look_up(how, #name);
    ALL_CALLS(FIND)
}

/* How many of the calls that the cap should replace are the driver's own. */
static long count_unhooked(void)
{
    long count = 0;
    Dl_info place;
#define COUNT(name, parameters)                                                                        \
    count += found.name && dladdr((void *)found.name, &place) && strstr(place.dli_fname, "libcuda") && \
             fprintf(stderr, "%s\n", #name);
    CAP_HOOKED_CALLS(COUNT)
    return count;
}

/* Ways to take memory */

typedef struct {
    const char *kind;
    size_t bytes;
    union {
        CUdeviceptr pointer;
        CUmemGenericAllocationHandle handle;
        CUarray array;
        CUmipmappedArray levels;
        CUgraphExec graph;
    };
} taking;

static CUmemLocation here(void)
{
    return (CUmemLocation){CU_MEM_LOCATION_TYPE_DEVICE, device};
}

static CUresult create(taking *taken, CUmemLocation place)
{
    return CU(cuMemCreate)(&taken->handle, taken->bytes,
                           &(CUmemAllocationProp){.type = PINNED, .location = place}, 0);
}

/* The handle is released at once, and the mapping alone holds the memory. */
static CUresult map(taking *taken, CUdeviceptr start)
{
    CUresult result = create(taken, here());
    if (result != CUDA_SUCCESS)
        return result;
    CUmemGenericAllocationHandle handle = taken->handle;
    if (!start)
        CU(cuMemAddressReserve)(&start, taken->bytes, 0, 0, 0);
    result = CU(cuMemMap)(start, taken->bytes, 0, handle, 0);
    taken->pointer = last_mapping = start;
    return result ? result : CU(cuMemRelease)(handle);
}

static CUresult map_halves(taking *taken)
{
    taking half = {.bytes = taken->bytes / 2};
    CU(cuMemAddressReserve)(&taken->pointer, taken->bytes, 0, 0, 0);
    CUresult result = map(&half, taken->pointer);
    return result ? result : map(&half, taken->pointer + half.bytes);
}

static CUresult run_graph(taking *taken, int parts, bool per_thread)
{
    CUgraph graph;
    CUdeviceptr pointers[2];
    uint64_t how[8] = {0};
    CU(cuStreamBeginCapture_v2)(stream, 0);
    for (int i = 0; i < parts; i++)
        CU(cuMemAllocAsync)(&pointers[i], taken->bytes / parts, stream);
    for (int i = 0; i < parts; i++)
        CU(cuMemFreeAsync)(pointers[i], stream);
    CUresult result = CU(cuStreamEndCapture)(stream, &graph);
    if (result != CUDA_SUCCESS)
        return result;
    if (per_thread) {
        result =
            CU(cuGraphInstantiateWithParams_ptsz)(&taken->graph, graph, (CUDA_GRAPH_INSTANTIATE_PARAMS *)how);
        return result ? result : CU(cuGraphLaunch_ptsz)(taken->graph, NULL);
    }
    result = CU(cuGraphInstantiateWithFlags)(&taken->graph, graph, 0);
    return result ? result : CU(cuGraphLaunch)(taken->graph, stream);
}

static CUresult take(taking *taken)
{
    const char *kind = taken->kind;
    size_t bytes = taken->bytes, pitch;
    CUDA_ARRAY3D_DESCRIPTOR shape = {16384, bytes / 16384 / 16, 0, FLOAT_FORMAT, 4, 0};
    if (!pool && strstr(kind, "pool"))
        CU(cuMemPoolCreate)(&pool, &(CUmemPoolProps){.allocType = PINNED, .location = here()});
    if (IS(kind, "plain"))
        return CU(cuMemAlloc_v2)(&taken->pointer, bytes);
    if (IS(kind, "small"))
        return CU(cuMemAlloc_v2)(&taken->pointer, bytes / 1024);
    if (IS(kind, "pitched"))
        return CU(cuMemAllocPitch_v2)(&taken->pointer, &pitch, 4000, bytes / 4096, 4);
    if (IS(kind, "managed"))
        return CU(cuMemAllocManaged)(&taken->pointer, bytes, 1);
    if (IS(kind, "array"))
        return CU(cuArrayCreate_v2)(&taken->array,
                                    &(CUDA_ARRAY_DESCRIPTOR){shape.Width, shape.Height, FLOAT_FORMAT, 4});
    if (IS(kind, "array_3d"))
        return CU(cuArray3DCreate_v2)(&taken->array,
                                      &(CUDA_ARRAY3D_DESCRIPTOR){256, 256, bytes / MIB, FLOAT_FORMAT, 4, 0});
    if (IS(kind, "mipmapped")) {
        shape.Height = shape.Height * 4 / 5; /* the second level is a quarter of the first */
        return CU(cuMipmappedArrayCreate)(&taken->levels, &shape, 2);
    }
    if (IS(kind, "handle"))
        return create(taken, here());
    if (IS(kind, "host_handle"))
        return create(taken, (CUmemLocation){HOST_NUMA, 0});
    if (IS(kind, "retained_handle"))
        return CU(cuMemRetainAllocationHandle)(&taken->handle, (void *)(last_mapping + bytes));
    if (IS(kind, "mapping"))
        return map(taken, 0);
    if (IS(kind, "two_mappings"))
        return map_halves(taken);
    if (IS(kind, "async"))
        return CU(cuMemAllocAsync)(&taken->pointer, bytes, stream);
    if (IS(kind, "async_ptsz"))
        return CU(cuMemAllocAsync_ptsz)(&taken->pointer, bytes, NULL);
    if (IS(kind, "pool"))
        return CU(cuMemAllocFromPoolAsync)(&taken->pointer, bytes, pool, stream);
    if (IS(kind, "pool_ptsz"))
        return CU(cuMemAllocFromPoolAsync_ptsz)(&taken->pointer, bytes, pool, NULL);
    if (strstr(kind, "graph"))
        return run_graph(taken, IS(kind, "graph_of_two") ? 2 : 1, IS(kind, "graph_ptsz"));
    abort();
}

static CUresult give(const taking *taken, const char *kind)
{
    if (strstr(kind, "graph"))
        return CU(cuGraphExecDestroy)(taken->graph);
    if (strstr(kind, "_ptsz"))
        return CU(cuMemFreeAsync_ptsz)(taken->pointer, NULL);
    if (IS(kind, "async") || IS(kind, "pool"))
        return CU(cuMemFreeAsync)(taken->pointer, stream);
    if (strstr(kind, "array"))
        return CU(cuArrayDestroy)(taken->array);
    if (IS(kind, "mipmapped"))
        return CU(cuMipmappedArrayDestroy)(taken->levels);
    if (strstr(kind, "handle"))
        return CU(cuMemRelease)(taken->handle);
    if (strstr(kind, "mapping"))
        return CU(cuMemUnmap)(taken->pointer, taken->bytes);
    return CU(cuMemFree_v2)(taken->pointer);
}

/* Steps */

static taking takings[1 << 14];
static int oldest, newest;

static CUresult take_and_keep(const char *kind, size_t bytes)
{
    takings[newest] = (taking){.kind = kind, .bytes = bytes};
    CUresult result = take(&takings[newest]);
    newest += result == CUDA_SUCCESS;
    return result;
}

static CUresult trim(void)
{
    CUresult result = CU(cuCtxSynchronize)();
    if (pool)
        result |= CU(cuMemPoolTrimTo)(pool, 0);
    return result | CU(cuDeviceGraphMemTrim)(device);
}

static atomic_long granted, unexpected;

static void *churn(void *request)
{
    CU(cuDevicePrimaryCtxRetain)(&(CUcontext){0}, device);
    CU(cuCtxSetCurrent)(context);
    for (int i = 0; i < 2000; i++) {
        taking taken = *(taking *)request;
        CUresult result = take(&taken);
        if (result == CUDA_SUCCESS) {
            granted++;
            result = give(&taken, taken.kind);
        }
        unexpected += result != CUDA_SUCCESS && result != CUDA_ERROR_OUT_OF_MEMORY;
    }
    return NULL;
}

/* The child's exit status is the driver's answer to it. */
static long fork_and_try(bool stays)
{
    int status = 0;
    pid_t child = fork();
    if (child == 0) {
        for (int fd = 3; stays && fd < 256; fd++)
            close(fd);
        if (stays)
            pause();
        CU(cuMemFree_v2)(takings[0].pointer);
        CU(cuDevicePrimaryCtxRelease_v2)(device);
        _exit((int)take_and_keep("async", MIB) & (int)take_and_keep("plain", MIB));
    }
    if (!stays)
        waitpid(child, &status, 0);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

static bool child_is_refused(void)
{
    return fork_and_try(false) == NOT_INITIALIZED;
}

static bool child_runs_a_program(void)
{
    int status = -1;
    pid_t child = fork();
    if (child == 0)
        _exit(execlp("true", "true", NULL));
    waitpid(child, &status, 0);
    return status == 0;
}

/* Eight threads take and give, while this one forks. */
static long churn_in_threads(taking request, bool (*fork_goes_well)(void))
{
    pthread_t threads[8];
    for (int i = 0; i < 8; i++)
        pthread_create(&threads[i], NULL, churn, &request);
    for (int i = 0; i < 20; i++)
        unexpected += !fork_goes_well();
    for (int i = 0; i < 8; i++)
        pthread_join(threads[i], NULL);
    return granted > 0 ? unexpected : -1;
}

static long context_step(const char *verb, const char *word, long number)
{
    if (IS(verb, "retain")) {
        device = (int)number;
        CUresult result = CU(cuInit)(0) | CU(cuDevicePrimaryCtxRetain)(&context, device);
        if (result == CUDA_SUCCESS && CU(cuCtxSetCurrent)(context) == CUDA_SUCCESS && !stream)
            CU(cuStreamCreate)(&stream, 1);
        return result;
    }
    if (IS(verb, "init"))
        return CU(cuInit)(0);
    if (IS(verb, "release"))
        return IS(word, "v1") ? CU(cuDevicePrimaryCtxRelease)(device)
                              : CU(cuDevicePrimaryCtxRelease_v2)(device);
    if (IS(verb, "reset"))
        return IS(word, "v1") ? CU(cuDevicePrimaryCtxReset)(device) : CU(cuDevicePrimaryCtxReset_v2)(device);
    if (IS(verb, "create") && IS(word, "v2"))
        return CU(cuCtxCreate_v2)(&context, 0, device);
    if (IS(verb, "create") && IS(word, "v3"))
        return CU(cuCtxCreate_v3)(&context, NULL, 0, 0, device);
    if (IS(verb, "create"))
        return CU(cuCtxCreate_v4)(&context, NULL, 0, device);
    if (IS(verb, "destroy"))
        return CU(cuCtxDestroy_v2)(context);
    abort();
}

static long step(const char *verb, const char *word, long number)
{
    size_t bytes = (size_t)number * MIB, free_bytes = 0, total = 0;
    long result = 0;
    if (IS(verb, "take"))
        return take_and_keep(word, bytes);
    if (IS(verb, "fill")) { /* gives the MiB that it got */
        while (take_and_keep(word, bytes) == CUDA_SUCCESS)
            result += number;
        return result;
    }
    if (IS(verb, "give")) { /* the oldest, in its own way or in the one named */
        oldest++;
        return give(&takings[oldest - 1], *word ? word : takings[oldest - 1].kind);
    }
    if (IS(verb, "give_all")) {
        for (; oldest < newest; oldest++)
            result |= give(&takings[oldest], takings[oldest].kind);
        return result | trim();
    }
    if (IS(verb, "free_unknown"))
        return CU(cuMemFree_v2)(12345);
    if (IS(verb, "sync"))
        return CU(cuStreamSynchronize)(stream);
    if (IS(verb, "destroy_pool"))
        return CU(cuMemPoolDestroy)(pool);
    if (IS(verb, "keep")) { /* the default pool no longer shrinks by itself */
        CUmemoryPool usual;
        CU(cuDeviceGetDefaultMemPool)(&usual, device);
        return CU(cuMemPoolSetAttribute)(usual, RELEASE_THRESHOLD, &(uint64_t){UINT64_MAX});
    }
    if (IS(verb, "used") || IS(verb, "total")) {
        CU(cuMemGetInfo_v2)(&free_bytes, &total);
        return (long)((IS(verb, "used") ? total - free_bytes : total) / MIB);
    }
    if (IS(verb, "size"))
        return CU(cuDeviceTotalMem_v2)(&total, (int)number) ? -1 : (long)(total / MIB);
    if (IS(verb, "peak"))
        return (long)((size_t(*)(void))dlsym(library, "fake_peak"))();
    if (IS(verb, "unhooked"))
        return count_unhooked();
    if (IS(verb, "future")) {
        CUresult (*unknown)(void) = NULL;
        CU(cuGetProcAddress)("cuMemAlloc", (void **)&unknown, FUTURE, 0);
        return unknown();
    }
    if (IS(verb, "threads"))
        return churn_in_threads((taking){.kind = word, .bytes = bytes}, child_is_refused);
    if (IS(verb, "threads_exec"))
        return churn_in_threads((taking){.kind = word, .bytes = bytes}, child_runs_a_program);
    if (IS(verb, "fork") || IS(verb, "daemon"))
        return fork_and_try(IS(verb, "daemon"));
    if (IS(verb, "close")) { /* every descriptor; their numbers go to another file */
        for (int fd = 3; fd < 256; fd++)
            close(fd);
        for (int fd = 3; fd < 16; fd++)
            open("/dev/null", O_RDWR);
        return 0;
    }
    if (IS(verb, "clearenv"))
        return clearenv();
    if (IS(verb, "exec"))
        return execlp("sh", "sh", "-c", "echo 0; sleep 100", NULL);
    if (IS(verb, "await")) { /* a file */
        while (access(word, F_OK) != 0)
            usleep(500);
        return 0;
    }
    if (IS(verb, "stay"))
        return pause();
    return context_step(verb, word, number);
}

int main(int count, char **arguments)
{
    load(arguments[1]);
    for (int i = 2; i < count; i++) {
        char *rest = arguments[i], *verb = strsep(&rest, " "), *word = rest ? strsep(&rest, " ") : "";
        printf("%ld\n", step(verb, word, strtol(rest ? rest : word, NULL, 10)));
        fflush(stdout);
    }
    return 0;
}
