/* Opening and closing a manager's hold on a device, with all that the other files keep in it. */
#include <stdlib.h>

#include "backend/cuda/cuda.h"
#include "base/attributes.h"
#include "cap/account/budget.h"

/* A pool's memory would stay on the GPU while the job is paused, so a job that can be paused has none. */
static cudev_status make_pool(cuda_context *cuda, cudev_error *err)
{
    int supported = 0;
    if (cudev_accounts_are_movable(getenv("CUDEV_CAP")))
        return CUDEV_OK;
    if (!cudev_cuda_attribute(NULL, cuda->ordinal, CUDEV_ATTR_memory_pools_supported, &supported) ||
        !supported)
        return CUDEV_OK;
    CUmemPoolProps properties = {.allocType = CU_MEM_ALLOCATION_TYPE_PINNED,
                                 .location = {CU_MEM_LOCATION_TYPE_DEVICE, cuda->ordinal}};
    uint64_t keep_everything = UINT64_MAX;
    CUDEV_TRY(CU(cuMemPoolCreate, &cuda->pool, &properties));
    return CU(cuMemPoolSetAttribute, cuda->pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &keep_everything);
}

static cudev_status make_resources(cuda_context *cuda, cudev_error *err)
{
    CUDEV_TRY(CU(cuStreamCreate, &cuda->stream, CU_STREAM_NON_BLOCKING));
    CUDEV_TRY(CU(cuEventCreate, &cuda->event, CU_EVENT_DISABLE_TIMING));
    CUDEV_TRY(make_pool(cuda, err));
    return cudev_cuda_prepare_kernels(cuda, err);
}

cudev_status cudev_cuda_open(cudev_backend *backend, int ordinal, cudev_context **out, cudev_error *err)
{
    CUDEV_TRY(cudev_cuda_earlier_fault(err));
    cuda_context *cuda = calloc(1, sizeof *cuda);
    if (!cuda)
        return cudev_error_no_host_memory(err);
    cuda->base.ops = backend->ops;
    cuda->ordinal = ordinal;

    cudev_status status = CU(cuDevicePrimaryCtxRetain, &cuda->primary, ordinal);
    if (status != CUDEV_OK) {
        free(cuda);
        return status;
    }
    status = cudev_cuda_enter(&cuda->base, err);
    if (status == CUDEV_OK) {
        status = make_resources(cuda, err);
        cudev_cuda_leave(&cuda->base);
    }
    if (status == CUDEV_OK)
        *out = &cuda->base;
    else
        cudev_cuda_close(&cuda->base);
    return status;
}

void cudev_cuda_close(cudev_context *context)
{
    cuda_context *cuda = as_cuda(context);
    if (cudev_cu.cuCtxPushCurrent_v2(cuda->primary) == CUDA_SUCCESS) {
        if (cuda->stream)
            cudev_cu.cuStreamSynchronize(cuda->stream);
        cudev_cuda_drop_handles(cuda);
        cudev_cuda_drop_kernels(cuda);
        cudev_cuda_drop_compiled(cuda);
        if (cuda->pool)
            cudev_cu.cuMemPoolDestroy(cuda->pool);
        if (cuda->event)
            cudev_cu.cuEventDestroy_v2(cuda->event);
        for (int i = 0; i < 2; i++)
            if (cuda->ticks[i])
                cudev_cu.cuEventDestroy_v2(cuda->ticks[i]);
        if (cuda->stream)
            cudev_cu.cuStreamDestroy_v2(cuda->stream);
        cudev_cuda_leave(context);
    }
    cudev_cu.cuDevicePrimaryCtxRelease_v2(cuda->ordinal);
    free(cuda);
}
