/* Contexts. Their memory passes through no allocator, so each is charged an estimate. */
#include <pthread.h>

#include "cap/cap.h"

/* Most of a context is a stack for each thread that the GPU can run. This gives 528 MiB on an H100. */
enum { BYTES_PER_THREAD = 2048 };

static cap_cost estimate(int device)
{
    int multiprocessors = 0, threads = 0;
    cap_cost cost = {.gpu = cap_gpu_of(device), .resident = true};
    if (cost.gpu) {
        real.cuDeviceGetAttribute(&multiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device);
        real.cuDeviceGetAttribute(&threads, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, device);
        cost.bytes = (int64_t)multiprocessors * threads * BYTES_PER_THREAD;
    }
    return cost;
}

static CUresult record_context(CUresult result, cap_cost cost, const CUcontext *context)
{
    if (result == CUDA_SUCCESS)
        cost.context = *context;
    return cap_record_result(result, cost, CAP_CONTEXT, (uintptr_t)cost.context);
}

CUresult hook_cuCtxCreate_v2(CUcontext *context, unsigned flags, int device)
{
    cap_cost cost = estimate(device);
    if (!cap_admit(cost))
        return CUDA_ERROR_OUT_OF_MEMORY;
    return record_context(real.cuCtxCreate_v2(context, flags, device), cost, context);
}

CUresult hook_cuCtxCreate_v3(CUcontext *context, CUexecAffinityParam *affinity, int count, unsigned flags,
                             int device)
{
    cap_cost cost = estimate(device);
    if (!cap_admit(cost))
        return CUDA_ERROR_OUT_OF_MEMORY;
    return record_context(real.cuCtxCreate_v3(context, affinity, count, flags, device), cost, context);
}

CUresult hook_cuCtxCreate_v4(CUcontext *context, CUctxCreateParams *parameters, unsigned flags, int device)
{
    cap_cost cost = estimate(device);
    if (!cap_admit(cost))
        return CUDA_ERROR_OUT_OF_MEMORY;
    return record_context(real.cuCtxCreate_v4(context, parameters, flags, device), cost, context);
}

CUresult hook_cuCtxDestroy_v2(CUcontext context)
{
    cap_record *taken = cap_take_context(context);
    CUresult result = cap_release_result(real.cuCtxDestroy_v2(context), taken);
    if (result == CUDA_SUCCESS)
        cap_refresh_pools();
    return result;
}

/* A device's primary context is shared by all who retain it. The mutex keeps two threads from both paying. */
static struct {
    pthread_mutex_t mutex;
    CUcontext charged;
} primaries[CAP_MAX_GPUS] = {[0 ... CAP_MAX_GPUS - 1] = {PTHREAD_MUTEX_INITIALIZER, NULL}};

CUresult hook_cuDevicePrimaryCtxRetain(CUcontext *context, int device)
{
    cap_cost cost = estimate(device);
    if (!cost.gpu)
        return real.cuDevicePrimaryCtxRetain(context, device);
    CUresult result = CUDA_ERROR_OUT_OF_MEMORY;
    pthread_mutex_lock(&primaries[device].mutex);
    if (primaries[device].charged) {
        result = real.cuDevicePrimaryCtxRetain(context, device);
    } else if (cap_admit(cost)) {
        result = record_context(real.cuDevicePrimaryCtxRetain(context, device), cost, context);
        if (result == CUDA_SUCCESS)
            primaries[device].charged = *context;
    }
    pthread_mutex_unlock(&primaries[device].mutex);
    return result;
}

/* Only the driver knows whether this call is the one that ends it. */
static CUresult leave_primary(CUresult (*call)(int), int device)
{
    if (!cap_gpu_of(device))
        return call(device);
    unsigned flags;
    int active = 1;
    pthread_mutex_lock(&primaries[device].mutex);
    CUresult result = call(device);
    real.cuDevicePrimaryCtxGetState(device, &flags, &active);
    if (!active) {
        cap_release_result(CUDA_SUCCESS, cap_take_context(primaries[device].charged));
        primaries[device].charged = NULL;
        cap_refresh_pools();
    }
    pthread_mutex_unlock(&primaries[device].mutex);
    return result;
}

CUresult hook_cuDevicePrimaryCtxRelease(int device)
{
    return leave_primary(real.cuDevicePrimaryCtxRelease, device);
}
CUresult hook_cuDevicePrimaryCtxRelease_v2(int device)
{
    return leave_primary(real.cuDevicePrimaryCtxRelease_v2, device);
}
CUresult hook_cuDevicePrimaryCtxReset(int device)
{
    return leave_primary(real.cuDevicePrimaryCtxReset, device);
}
CUresult hook_cuDevicePrimaryCtxReset_v2(int device)
{
    return leave_primary(real.cuDevicePrimaryCtxReset_v2, device);
}
