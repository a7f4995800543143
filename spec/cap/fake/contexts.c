/* Devices and contexts. */
#include "spec/cap/fake/fake.h"

/* NOLINTBEGIN(misc-unused-parameters) */

static thing *primaries[GPUS];

CUresult cuDeviceTotalMem_v2(size_t *bytes, int device)
{
    ENTER;
    *bytes = GPU_BYTES;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, unsigned which, int device)
{
    ENTER;
    *value = which == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT ? 64 : 2048;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, int device)
{
    ENTER;
    const char *first = getenv("FAKE_FIRST_GPU");
    memset(uuid, 0xa0 + (device + (first ? *first - '0' : 0)) % GPUS, sizeof *uuid);
    return device < GPUS ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuMemGetInfo_v2(size_t *free_bytes, size_t *total)
{
    ENTER_CONTEXT;
    *free_bytes = free_on(current->device);
    *total = GPU_BYTES;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context)
{
    ENTER;
    *context = (CUcontext)current;
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context)
{
    ENTER;
    current = (thing *)context;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetDevice(int *device)
{
    ENTER_CONTEXT;
    *device = current->device;
    return CUDA_SUCCESS;
}

CUresult cuCtxCreate(CUcontext *context, unsigned flags, int device)
{
    ENTER;
    TRY(make(context, (thing){.device = device}, 256 * MIB));
    return cuCtxSetCurrent(*context);
}

CUresult cuCtxCreate_v2(CUcontext *context, unsigned flags, int device)
{
    ENTER;
    return cuCtxCreate(context, flags, device);
}

CUresult cuCtxCreate_v3(CUcontext *context, CUexecAffinityParam *affinity, int count, unsigned flags,
                        int device)
{
    ENTER;
    return cuCtxCreate(context, flags, device);
}

CUresult cuCtxCreate_v4(CUcontext *context, CUctxCreateParams *how, unsigned flags, int device)
{
    ENTER;
    return cuCtxCreate(context, flags, device);
}

CUresult cuCtxDestroy(CUcontext context)
{
    ENTER;
    return drop((uintptr_t)context);
}

CUresult cuCtxDestroy_v2(CUcontext context)
{
    ENTER;
    return cuCtxDestroy(context);
}

/* Only the stacks take memory at once. */
CUresult cuCtxSetLimit(unsigned limit, size_t value)
{
    ENTER_CONTEXT;
    if (limit == CU_LIMIT_STACK_SIZE && !resize(current, 128 * MIB + value * 64 * 2048))
        return CUDA_ERROR_OUT_OF_MEMORY;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *active)
{
    ENTER;
    *active = primaries[device] != NULL;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, int device)
{
    ENTER;
    if (primaries[device])
        primaries[device]->references++;
    else
        TRY(make(&primaries[device], (thing){.device = device}, 256 * MIB));
    *context = (CUcontext)primaries[device];
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease_v2(int device)
{
    ENTER;
    TRY(drop((uintptr_t)primaries[device]));
    if (primaries[device]->references == 0)
        primaries[device] = NULL;
    return CUDA_SUCCESS;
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
    ENTER;
    return cuDevicePrimaryCtxRelease_v2(device);
}

CUresult cuDevicePrimaryCtxReset(int device)
{
    ENTER;
    return cuDevicePrimaryCtxReset_v2(device);
}

CUresult cuDeviceGetDevResource(int device, void *resource, unsigned type)
{
    ENTER;
    return CUDA_SUCCESS;
}

CUresult cuDevResourceGenerateDesc(CUdevResourceDesc *resources, void *list, unsigned count)
{
    ENTER;
    return CUDA_SUCCESS;
}

CUresult cuGreenCtxCreate(CUgreenCtx *green, CUdevResourceDesc resources, int device, unsigned flags)
{
    ENTER;
    CUcontext primary;
    TRY(cuDevicePrimaryCtxRetain(&primary, device));
    return make(green, (thing){.device = device}, 0);
}

CUresult cuCtxFromGreenCtx(CUcontext *context, CUgreenCtx green)
{
    ENTER;
    *context = (CUcontext)green;
    return CUDA_SUCCESS;
}

CUresult cuGreenCtxDestroy(CUgreenCtx green)
{
    ENTER;
    TRY(cuDevicePrimaryCtxRelease_v2(((thing *)green)->device));
    return drop((uintptr_t)green);
}

/* NOLINTEND(misc-unused-parameters) */
