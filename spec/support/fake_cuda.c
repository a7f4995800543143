/* A stand-in for libcuda.so.1. It lists devices and logs contexts. It computes nothing: every reduction gives
 * 0. */
#include "backend/cuda/driver_api.h"
#include "fake.h"
#include "kernels/kernels.h"

static const char reduction_mark;

static void answer_zero(const cudev_launch *launch)
{
    for (int i = 0; i < CUDEV_MAILBOX_WORDS && launch->work.axis == CUDEV_WHOLE; i++)
        ((uint64_t *)launch->work.out)[i] = (uint64_t)launch->sequence << 32;
}

static unsigned describe(const char *call, uintptr_t *arguments)
{
    char key[128], values[ANSWER_BYTES], *at = values;
    bool has_input = IS("cuDeviceGetName") || IS("cuDeviceGetPCIBusId") || IS("cuDeviceGetAttribute");
    snprintf(key, sizeof key, IS("cuDeviceGetAttribute") ? "%s/%d" : "%s", call, (int)arguments[1]);
    unsigned status = fake_answer((int)arguments[has_input ? 2 : 1], key, 1, values);
    if (status)
        return status;
    if (IS("cuDeviceGetUuid"))
        memset((void *)arguments[0], (int)next_number(&at), sizeof(CUuuid));
    else if (IS("cuDeviceTotalMem"))
        *(size_t *)arguments[0] = next_number(&at);
    else if (IS("cuDeviceGetAttribute"))
        *(int *)arguments[0] = (int)next_number(&at);
    else
        snprintf((char *)arguments[0], (size_t)(int)arguments[1], "%s", values);
    return CUDA_SUCCESS;
}

static unsigned serve(const char *call, uintptr_t *arguments)
{
    static _Alignas(64) uint64_t host_memory[1 << 16];
    static uintptr_t next_address;
    char values[ANSWER_BYTES], *at = values;
    fake_log(call, IS("cuDevicePrimaryCtx") ? (int)arguments[IS("cuDevicePrimaryCtxRetain")] : WHOLE_SYSTEM);
    if ((IS("cuDeviceGet") && !IS("cuDeviceGetCount")) || IS("cuDeviceTotalMem"))
        return describe(call, arguments);
    unsigned status = fake_answer(WHOLE_SYSTEM, call, CUDA_SUCCESS, values);
    if (*values)
        *(int *)arguments[0] = (int)next_number(&at);
    else if (IS("cuGetErrorString"))
        *(const char **)arguments[1] = "a fake error";
    else if (IS("cuModuleGetFunction"))
        *(const void **)arguments[0] =
            strncmp((const char *)arguments[2], "rows_", 5) ? (void *)host_memory : &reduction_mark;
    else if (IS("cuLaunchKernel") && arguments[0] == (uintptr_t)&reduction_mark)
        answer_zero(*(void **)arguments[9]);
    else if (IS("cuMemAlloc"))
        *(uintptr_t *)arguments[0] = (next_address += 1ULL << 40);
    else if (strstr(call, "Alloc") || strstr(call, "Create") || strstr(call, "Retain") ||
             strstr(call, "LoadData"))
        *(void **)arguments[0] = host_memory;
    return status;
}

CUDEV_DRIVER_CALLS(FAKE_CALL)

/* A cap refuses a driver that lacks these. */
FAKE_CALL(cuDevicePrimaryCtxGetState, )
FAKE_CALL(cuCtxGetCurrent, )
FAKE_CALL(cuCtxGetDevice, )
FAKE_CALL(cuStreamGetCtx, )
FAKE_CALL(cuStreamIsCapturing, )
FAKE_CALL(cuThreadExchangeStreamCaptureMode, )
FAKE_CALL(cuMemPoolGetAttribute, )
FAKE_CALL(cuDeviceGetGraphMemAttribute, )
FAKE_CALL(cuGraphGetNodes, )
FAKE_CALL(cuGraphNodeGetType, )
FAKE_CALL(cuGraphChildGraphNodeGetGraph, )
FAKE_CALL(cuGraphMemAllocNodeGetParams, )
