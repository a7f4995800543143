/* Contexts. Their memory passes through no allocator, so each is charged an estimate. */
#include "cap/cuda/costs.h"
#include "cap/cuda/pools.h"
#include "cap/pause/admission.h"
#include "cap/pause/memory.h"
#include "cap/support/lock.h"
#include "cap/support/say.h"

/* Most of a context is a stack for each thread that the GPU can run. This gives 528 MiB on an H100. */
enum { BYTES_PER_THREAD = 2048 };

static CUresult admit_context(int device, cap_cost *cost)
{
    int64_t threads;
    *cost = (cap_cost){.resident = true};
    CAP_TRY(cap_place_on(device, cost));
    CAP_TRY(cap_count_threads(device, &threads));
    cost->bytes = threads * BYTES_PER_THREAD;
    return cap_admit(*cost);
}

static CUresult record_context(CUresult result, cap_cost cost, const CUcontext *context)
{
    if (result == CUDA_SUCCESS)
        cost.context = *context;
    return cap_record_result(result, cost, CAP_CONTEXT, (uintptr_t)cost.context);
}

CUresult hook_cuCtxCreate(CUcontext *context, unsigned flags, int device)
{
    cap_cost cost;
    CAP_TRY(admit_context(device, &cost));
    return record_context(real.cuCtxCreate(context, flags, device), cost, context);
}

CUresult hook_cuCtxCreate_v2(CUcontext *context, unsigned flags, int device)
{
    cap_cost cost;
    CAP_TRY(admit_context(device, &cost));
    return record_context(real.cuCtxCreate_v2(context, flags, device), cost, context);
}

CUresult hook_cuCtxCreate_v3(CUcontext *context, CUexecAffinityParam *affinity, int count, unsigned flags,
                             int device)
{
    cap_cost cost;
    CAP_TRY(admit_context(device, &cost));
    return record_context(real.cuCtxCreate_v3(context, affinity, count, flags, device), cost, context);
}

CUresult hook_cuCtxCreate_v4(CUcontext *context, CUctxCreateParams *parameters, unsigned flags, int device)
{
    cap_cost cost;
    CAP_TRY(admit_context(device, &cost));
    return record_context(real.cuCtxCreate_v4(context, parameters, flags, device), cost, context);
}

static CUresult destroy(CUresult (*call)(CUcontext), CUcontext context)
{
    cap_record *taken = cap_take_context(context);
    CUresult result = call(context);
    if (result == CUDA_SUCCESS)
        cap_free_all_of(context);
    CAP_TRY(cap_release_result(result, taken));
    cap_refresh_pools();
    return CUDA_SUCCESS;
}

CUresult hook_cuCtxDestroy(CUcontext context)
{
    return destroy(real.cuCtxDestroy, context);
}
CUresult hook_cuCtxDestroy_v2(CUcontext context)
{
    return destroy(real.cuCtxDestroy_v2, context);
}

/* A device's primary context is shared by all who retain it. The mutex keeps two threads from both paying. */
static struct {
    cap_mutex mutex;
    _Atomic(CUcontext) charged;
} primaries[CAP_MAX_GPUS];

static CUresult retain_primary(CUresult (*call)(CUcontext *, int), CUcontext *context, int device)
{
    cap_cost cost;
    CUresult result;
    CAP_TRY(cap_place_on(device, &cost));
    cap_mutex_lock(&primaries[device].mutex);
    if (primaries[device].charged) {
        result = call(context, device);
    } else {
        result = admit_context(device, &cost);
        if (result == CUDA_SUCCESS)
            result = record_context(call(context, device), cost, context);
        if (result == CUDA_SUCCESS)
            primaries[device].charged = *context;
    }
    cap_mutex_unlock(&primaries[device].mutex);
    return result;
}

static bool has_primary(int device)
{
    return device >= 0 && device < CAP_MAX_GPUS && primaries[device].charged && cap_claim_process();
}

/* Only the first takes memory, and so waits while the job is paused. */
CUresult hook_cuDevicePrimaryCtxRetain(CUcontext *context, int device)
{
    if (!has_primary(device))
        CAP_TRY(cap_readmit("cuDevicePrimaryCtxRetain", CAP_WORK));
    return retain_primary(real.cuDevicePrimaryCtxRetain, context, device);
}

/* Only the driver knows whether a call was the one that ended it. In doubt, it stays charged. */
static void refund_if_ended(int device)
{
    unsigned flags;
    int active;
    if (CAP_ASK(cuDevicePrimaryCtxGetState, device, &flags, &active) != CUDA_SUCCESS) {
        CAP_SAY_ONCE(
            "a context still counts against the cap, since the driver does not say whether it has ended");
    } else if (!active) {
        cap_free_all_of(primaries[device].charged);
        cap_release(true, cap_take_context(primaries[device].charged));
        primaries[device].charged = NULL;
        cap_refresh_pools();
    }
}

static CUresult leave_primary(CUresult (*call)(int), int device)
{
    if (!has_primary(device))
        return call(device);
    cap_mutex_lock(&primaries[device].mutex);
    CUresult result = call(device);
    if (result == CUDA_SUCCESS)
        refund_if_ended(device);
    cap_mutex_unlock(&primaries[device].mutex);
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

static CUresult retain_unasked(CUcontext *context, int device)
{
    return CAP_NEED(cuDevicePrimaryCtxRetain, context, device);
}

static CUresult release_unasked(int device)
{
    return CAP_ASK(cuDevicePrimaryCtxRelease_v2, device);
}

/* A green context retains its device's primary one, inside the driver. */
CUresult hook_cuGreenCtxCreate(CUgreenCtx *green, CUdevResourceDesc resources, int device, unsigned flags)
{
    CUcontext primary;
    CAP_TRY(retain_primary(retain_unasked, &primary, device));
    CUresult result = real.cuGreenCtxCreate(green, resources, device, flags);
    leave_primary(release_unasked, device);
    return result;
}

CUresult hook_cuGreenCtxDestroy(CUgreenCtx green)
{
    CAP_TRY(real.cuGreenCtxDestroy(green));
    for (int device = 0; device < CAP_MAX_GPUS; device++) {
        if (has_primary(device)) {
            cap_mutex_lock(&primaries[device].mutex);
            refund_if_ended(device);
            cap_mutex_unlock(&primaries[device].mutex);
        }
    }
    return CUDA_SUCCESS;
}
