/* Uses the CUDA driver, fake or real, as its arguments say.
 *   usage: client HOW STEP...
 * HOW is dlsym, lookup or lookup_v2 (the two cuGetProcAddress), or linked if it was built with -DLINKED. A
 * step is one argument, such as "take plain 100", with sizes in MiB. Each prints a line: the driver's result,
 * or a figure.
 *
 * For a job that is paused, on either driver (the fake's memory is the host's, so take tens of MiB):
 *   "retain 0"        starts CUDA
 *   "take plain 8"    takes memory; so do the kinds small (in KiB, and it stays), pitched, mapping,
 * two_mappings "pattern"         writes a pattern into all that is held of those kinds, with stretches of
 * zeros "await FILE"      waits, with no CUDA call, until the file exists "launch"          starts a kernel
 * that adds 1 to each word of the pattern, and does not wait for it "work FILE"       launches and waits,
 * again and again, until the file exists "check"           gives the number of words that are wrong, or -1 if
 * a call fails "take managed 8"  makes the job unmovable "on_term exit"    a handler of SIGTERM that calls
 * exit(7); with "on_term flag", main returns 7 after its step and on the fake alone, "endless FILE" starts a
 * kernel that runs until the file exists. */
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "spec/cap/calls.h"
#include "spec/cap/nvml_steps.h"

static struct {
    ALL_CALLS(CUDEV_DECLARE_CALL)
} found;

/* The fake driver tells the cap's own calls from the program's by this. */
static void (*tell_fake)(const char *call);

static void announce(const char *call)
{
    if (tell_fake)
        tell_fake(call);
}

#ifdef LINKED
#define CU(name) (announce(#name), name)
#else
#define CU(name) (announce(#name), found.name)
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
    *(void **)&tell_fake = dlsym(library, "fake_program_calls");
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
    if (result == CUDA_SUCCESS)
        result = CU(cuMemSetAccess)(start, taken->bytes,
                                    &(CUmemAccessDesc){here(), CU_MEM_ACCESS_FLAGS_PROT_READWRITE}, 1);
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

static CUresult run_graph(taking *taken)
{
    int parts = IS(taken->kind, "graph_of_two") ? 2 : 1;
    CUgraph graph;
    CUdeviceptr pointers[2];
    CUDA_GRAPH_INSTANTIATE_PARAMS how = {0};
    CUresult result = CU(cuStreamBeginCapture_v2)(stream, GLOBAL_MODE);
    for (int i = 0; i < parts; i++)
        result |= CU(cuMemAllocAsync)(&pointers[i], taken->bytes / parts, stream);
    for (int i = 0; i < parts && result == CUDA_SUCCESS; i++)
        CU(cuMemFreeAsync)(pointers[i], stream);
    result |= CU(cuStreamEndCapture)(stream, &graph);
    if (result != CUDA_SUCCESS)
        return result;
    if (IS(taken->kind, "graph_uploaded")) {
        how = (CUDA_GRAPH_INSTANTIATE_PARAMS){.flags = CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD,
                                              .hUploadStream = stream};
        return CU(cuGraphInstantiateWithParams)(&taken->graph, graph, &how);
    }
    if (IS(taken->kind, "graph_ptsz")) {
        result = CU(cuGraphInstantiateWithParams_ptsz)(&taken->graph, graph, &how);
        return result ? result : CU(cuGraphLaunch_ptsz)(taken->graph, NULL);
    }
    result = CU(cuGraphInstantiateWithFlags)(&taken->graph, graph, 0);
    return result ? result : CU(cuGraphLaunch)(taken->graph, stream);
}

/* The pool that a kind names: [current_|created_][managed_[anywhere_]|host_]pool, or only pool. */
static void get_pool(const char *kind)
{
    unsigned type = strstr(kind, "managed") ? MANAGED : PINNED;
    CUmemLocation place = here();
    if (strstr(kind, "anywhere") || strstr(kind, "host"))
        place = (CUmemLocation){type == MANAGED ? NOWHERE : HOST_NUMA, 0};
    if (strstr(kind, "current"))
        CU(cuMemGetMemPool)(&pool, &place, type);
    else if (strstr(kind, "created") || strncmp(kind, "pool", strlen("pool")) == 0)
        CU(cuMemPoolCreate)(&pool, &(CUmemPoolProps){.allocType = type, .location = place});
    else
        CU(cuMemGetDefaultMemPool)(&pool, &place, type);
}

static CUresult take(taking *taken)
{
    const char *kind = taken->kind;
    size_t bytes = taken->bytes, pitch;
    CUDA_ARRAY3D_DESCRIPTOR shape = {16384, bytes / 16384 / 16, 0, FLOAT_FORMAT, 4, 0};
    if (!pool && strstr(kind, "pool"))
        get_pool(kind);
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
    if (IS(kind, "pool_ptsz"))
        return CU(cuMemAllocFromPoolAsync_ptsz)(&taken->pointer, bytes, pool, NULL);
    if (strstr(kind, "pool"))
        return CU(cuMemAllocFromPoolAsync)(&taken->pointer, bytes, pool, stream);
    if (strstr(kind, "graph"))
        return run_graph(taken);
    abort();
}

static CUresult give(const taking *taken, const char *kind)
{
    if (strstr(kind, "graph"))
        return CU(cuGraphExecDestroy)(taken->graph);
    if (strstr(kind, "_ptsz"))
        return CU(cuMemFreeAsync_ptsz)(taken->pointer, NULL);
    if (IS(kind, "async") || strstr(kind, "pool"))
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

static CUresult destroy_pool(void)
{
    CUmemoryPool gone = pool;
    pool = NULL;
    return CU(cuMemPoolDestroy)(gone);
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
    return fork_and_try(false) == CUDA_ERROR_NOT_INITIALIZED;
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

/* A capture of a stream of its own, on this thread or on another. */
static struct {
    CUstream stream;
    pthread_t thread;
    pthread_barrier_t barrier;
    CUresult result;
} capture;

static CUresult begin_capture(unsigned mode)
{
    CU(cuStreamCreate)(&capture.stream, NON_BLOCKING);
    return CU(cuStreamBeginCapture_v2)(capture.stream, mode);
}

static CUresult end_capture(void)
{
    return CU(cuStreamEndCapture)(capture.stream, &(CUgraph){0});
}

static void *capture_aside(void *unused)
{
    CU(cuCtxSetCurrent)(context);
    capture.result = begin_capture(GLOBAL_MODE);
    pthread_barrier_wait(&capture.barrier);
    pthread_barrier_wait(&capture.barrier);
    capture.result |= end_capture();
    return unused;
}

static long capture_step(const char *word, long number)
{
    unsigned mode = (unsigned)number;
    if (IS(word, "begin"))
        return begin_capture(mode);
    if (IS(word, "end"))
        return end_capture();
    if (IS(word, "mode")) /* sets the thread's, and gives the one before */
        return CU(cuThreadExchangeStreamCaptureMode)(&mode) ? -1 : (long)mode;
    if (IS(word, "pool_size")) { /* an unsafe call of the program's own */
        CUmemoryPool usual;
        CU(cuDeviceGetDefaultMemPool)(&usual, device);
        return CU(cuMemPoolGetAttribute)(usual, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, &(uint64_t){0});
    }
    if (IS(word, "begin_aside")) {
        pthread_barrier_init(&capture.barrier, NULL, 2);
        pthread_create(&capture.thread, NULL, capture_aside, NULL);
    }
    pthread_barrier_wait(&capture.barrier);
    if (IS(word, "end_aside"))
        pthread_join(capture.thread, NULL);
    return capture.result;
}

static CUgreenCtx green;

/* Of all the GPU's multiprocessors. It becomes current, and has the stream. */
static CUresult create_green(void)
{
    enum { MULTIPROCESSORS = 1, DEFAULT_STREAM = 1 };
    uint64_t resource[64] = {0};
    CUdevResourceDesc resources = NULL;
    CU(cuDeviceGetDevResource)(device, resource, MULTIPROCESSORS);
    CU(cuDevResourceGenerateDesc)(&resources, resource, 1);
    CUresult result = CU(cuGreenCtxCreate)(&green, resources, device, DEFAULT_STREAM);
    if (result != CUDA_SUCCESS)
        return result;
    CU(cuCtxFromGreenCtx)(&context, green);
    CU(cuCtxSetCurrent)(context);
    return CU(cuStreamCreate)(&stream, NON_BLOCKING);
}

#include "spec/cap/pause_steps.h"

static long context_step(const char *verb, const char *word, long number)
{
    if (IS(verb, "retain")) {
        device = (int)number;
        CUresult result = CU(cuInit)(0) | CU(cuDevicePrimaryCtxRetain)(&context, device);
        if (result == CUDA_SUCCESS && CU(cuCtxSetCurrent)(context) == CUDA_SUCCESS && !stream)
            CU(cuStreamCreate)(&stream, NON_BLOCKING);
        return result;
    }
    if (IS(verb, "init"))
        return CU(cuInit)(0);
    if (IS(verb, "release"))
        return IS(word, "v1") ? CU(cuDevicePrimaryCtxRelease)(device)
                              : CU(cuDevicePrimaryCtxRelease_v2)(device);
    if (IS(verb, "reset"))
        return IS(word, "v1") ? CU(cuDevicePrimaryCtxReset)(device) : CU(cuDevicePrimaryCtxReset_v2)(device);
    if (IS(verb, "limit") && IS(word, "stack")) /* in KiB */
        return CU(cuCtxSetLimit)(CU_LIMIT_STACK_SIZE, (size_t)number << 10);
    if (IS(verb, "limit"))
        return CU(cuCtxSetLimit)(CU_LIMIT_MALLOC_HEAP_SIZE, (size_t)number * MIB);
    if (IS(verb, "device")) { /* for the steps that follow */
        device = (int)number;
        return 0;
    }
    if (IS(verb, "create") && IS(word, "green"))
        return create_green();
    if (IS(verb, "destroy") && IS(word, "green"))
        return CU(cuGreenCtxDestroy)(green);
    if (IS(verb, "create") && IS(word, "v1"))
        return CU(cuCtxCreate)(&context, 0, device);
    if (IS(verb, "create") && IS(word, "v2"))
        return CU(cuCtxCreate_v2)(&context, 0, device);
    if (IS(verb, "create") && IS(word, "v3"))
        return CU(cuCtxCreate_v3)(&context, NULL, 0, 0, device);
    if (IS(verb, "create"))
        return CU(cuCtxCreate_v4)(&context, NULL, 0, device);
    if (IS(verb, "destroy"))
        return IS(word, "v1") ? CU(cuCtxDestroy)(context) : CU(cuCtxDestroy_v2)(context);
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
        if (oldest == newest)
            return CUDA_ERROR_INVALID_VALUE;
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
        return destroy_pool();
    if (IS(verb, "keep")) { /* the default pool no longer shrinks by itself */
        CUmemoryPool usual;
        CU(cuDeviceGetDefaultMemPool)(&usual, device);
        return CU(cuMemPoolSetAttribute)(usual, RELEASE_THRESHOLD, &(uint64_t){UINT64_MAX});
    }
    if (IS(verb, "used") || IS(verb, "total")) {
        if (CU(cuMemGetInfo_v2)(&free_bytes, &total) != CUDA_SUCCESS)
            return -1;
        return (long)((IS(verb, "used") ? total - free_bytes : total) / MIB);
    }
    if (IS(verb, "size"))
        return CU(cuDeviceTotalMem_v2)(&total, (int)number) ? -1 : (long)(total / MIB);
    if (IS(verb, "peak"))
        return (long)((size_t(*)(void))dlsym(library, "fake_peak"))();
    if (IS(verb, "unhooked"))
        return count_unhooked();
    if (IS(verb, "future"))
        return IS(word, "alloc") ? found.cuMemAlloc_v9() : found.cuMemFree_v9();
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
    if (IS(verb, "become_child")) { /* which takes the steps that follow */
        pid_t child = fork();
        if (child > 0)
            _exit(waitpid(child, NULL, 0) != child);
        return 0;
    }
    if (IS(verb, "capture"))
        return capture_step(word, number);
    if (IS(verb, "nvml"))
        return nvml_step(word, (unsigned)number);
    if (IS(verb, "clearenv"))
        return clearenv();
    if (IS(verb, "exec"))
        return execlp("sh", "sh", "-c", "echo 0; sleep 100", NULL);
    if (IS(verb, "await")) { /* a file */
        while (access(word, F_OK) != 0 && !is_signalled)
            usleep(500);
        return 0;
    }
    if (IS(verb, "stay"))
        return pause();
    if (pause_step(verb, word, &result))
        return result;
    return context_step(verb, word, number);
}

int main(int count, char **arguments)
{
    load(arguments[1]);
    for (int i = 2; i < count && !is_signalled; i++) {
        char *rest = arguments[i], *verb = strsep(&rest, " "), *word = rest ? strsep(&rest, " ") : "";
        printf("%ld\n", step(verb, word, strtol(rest ? rest : word, NULL, 10)));
        fflush(stdout);
    }
    return is_signalled ? SIGNALLED : 0;
}
