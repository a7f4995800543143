/* Using a context and ordering its stream. cudev is a guest: it shares the primary context with its host, and
 * makes it current only between enter and leave. */
#include "backend/cuda/cuda.h"

cudev_status cudev_cuda_enter(cudev_context *context, cudev_error *err)
{
    CUDEV_TRY(cudev_cuda_earlier_fault(err));
    return CU(cuCtxPushCurrent_v2, as_cuda(context)->primary);
}

void cudev_cuda_leave(cudev_context *context)
{
    (void)context;
    CUcontext popped;
    cudev_cu.cuCtxPopCurrent_v2(&popped);
}

cudev_status cudev_cuda_sync(cudev_context *context, cudev_error *err)
{
    return CU(cuStreamSynchronize, as_cuda(context)->stream);
}

void cudev_cuda_drain(cudev_context *context)
{
    (void)context;
    cudev_cu.cuCtxSynchronize();
}

cudev_status cudev_cuda_follow(cudev_context *context, void *stream, bool reverse, cudev_error *err)
{
    cuda_context *cuda = as_cuda(context);
    if (stream == cuda->stream)
        return CUDEV_OK;
    CUDEV_TRY(CU(cuEventRecord, cuda->event, reverse ? cuda->stream : stream));
    return CU(cuStreamWaitEvent, reverse ? stream : cuda->stream, cuda->event, 0);
}

/* Events give only the time between two of them, so the clock is the sum of those from reading to reading. */
cudev_status cudev_cuda_clock(cudev_context *context, double *seconds, cudev_error *err)
{
    cuda_context *cuda = as_cuda(context);
    if (!cuda->ticks[1])
        CUDEV_TRY(CU(cuEventCreate, &cuda->ticks[1], 0));
    CUevent last = cuda->ticks[0], now = cuda->ticks[1];
    float milliseconds = 0;
    CUDEV_TRY(CU(cuEventRecord, now, cuda->stream));
    CUDEV_TRY(cudev_cuda_sync(context, err));
    if (last)
        CUDEV_TRY(CU(cuEventElapsedTime, &milliseconds, last, now));
    cuda->ticks[0] = now;
    cuda->ticks[1] = last;
    cuda->clock_seconds += milliseconds / 1e3;
    *seconds = cuda->clock_seconds;
    return CUDEV_OK;
}
