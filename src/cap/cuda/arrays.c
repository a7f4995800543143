/* CUDA arrays, the memory of textures. */
#include "cap/cuda/costs.h"

static double at_least_one(size_t extent)
{
    return extent ? (double)extent : 1;
}

/* The layout is the driver's secret, but it tells the size of an array that has no memory yet. 0 if not. */
static size_t ask_size(CUDA_ARRAY3D_DESCRIPTOR shape, unsigned levels, int device)
{
    unsigned mode;
    CUmipmappedArray empty;
    CUDA_ARRAY_MEMORY_REQUIREMENTS needs = {0};
    shape.Flags |= CUDA_ARRAY3D_DEFERRED_MAPPING;
    if (!real.cuMipmappedArrayGetMemoryRequirements || cap_begin_unsafe_calls(&mode) != CUDA_SUCCESS)
        return 0;
    if (CAP_ASK(cuMipmappedArrayCreate, &empty, &shape, levels) == CUDA_SUCCESS) {
        if (CAP_ASK(cuMipmappedArrayGetMemoryRequirements, &needs, empty, device) != CUDA_SUCCESS)
            needs.size = 0;
        (void)CAP_ASK(cuMipmappedArrayDestroy, empty);
    }
    cap_end_unsafe_calls(mode);
    return needs.size;
}

/* Where the driver cannot tell, every channel is taken to have the most bytes that one can, and smaller
 * levels to double that. */
static int64_t size_of(CUDA_ARRAY3D_DESCRIPTOR shape, unsigned levels, int device)
{
    size_t told = ask_size(shape, levels, device);
    if (told > 0)
        return cap_round_up(told, told > CAP_PAGE ? CAP_PAGE : 1);
    double bytes = (double)shape.Width * at_least_one(shape.Height) * at_least_one(shape.Depth) *
                   shape.NumChannels * sizeof(float) * (levels > 1 ? 2 : 1);
    return bytes < (double)CAP_HUGE ? (int64_t)bytes : CAP_HUGE;
}

static CUresult admit_array(const CUDA_ARRAY3D_DESCRIPTOR *shape, unsigned levels, cap_cost *cost)
{
    *cost = (cap_cost){0};
    /* These two get their memory from cuMemCreate. */
    if (!shape || shape->Flags & (CUDA_ARRAY3D_SPARSE | CUDA_ARRAY3D_DEFERRED_MAPPING))
        return CUDA_SUCCESS;
    CAP_TRY(cap_place_here(cost));
    cost->bytes = size_of(*shape, levels, cost->device);
    return cap_admit(*cost);
}

CUresult hook_cuArrayCreate_v2(CUarray *array, const CUDA_ARRAY_DESCRIPTOR *flat)
{
    if (!flat)
        return real.cuArrayCreate_v2(array, flat);
    CUDA_ARRAY3D_DESCRIPTOR shape = {.Width = flat->Width,
                                     .Height = flat->Height,
                                     .Format = flat->Format,
                                     .NumChannels = flat->NumChannels};
    cap_cost cost;
    CAP_TRY(admit_array(&shape, 1, &cost));
    CUresult result = real.cuArrayCreate_v2(array, flat);
    return cap_record_result(result, cost, CAP_ARRAY, result == CUDA_SUCCESS ? (uintptr_t)*array : 0);
}

CUresult hook_cuArray3DCreate_v2(CUarray *array, const CUDA_ARRAY3D_DESCRIPTOR *shape)
{
    cap_cost cost;
    CAP_TRY(admit_array(shape, 1, &cost));
    CUresult result = real.cuArray3DCreate_v2(array, shape);
    return cap_record_result(result, cost, CAP_ARRAY, result == CUDA_SUCCESS ? (uintptr_t)*array : 0);
}

CUresult hook_cuMipmappedArrayCreate(CUmipmappedArray *array, const CUDA_ARRAY3D_DESCRIPTOR *shape,
                                     unsigned levels)
{
    cap_cost cost;
    CAP_TRY(admit_array(shape, levels, &cost));
    CUresult result = real.cuMipmappedArrayCreate(array, shape, levels);
    return cap_record_result(result, cost, CAP_ARRAY, result == CUDA_SUCCESS ? (uintptr_t)*array : 0);
}

CUresult hook_cuArrayDestroy(CUarray array)
{
    cap_record *taken = cap_take(CAP_ARRAY, (uintptr_t)array, NULL);
    return cap_release_result(real.cuArrayDestroy(array), taken);
}

CUresult hook_cuMipmappedArrayDestroy(CUmipmappedArray array)
{
    cap_record *taken = cap_take(CAP_ARRAY, (uintptr_t)array, NULL);
    return cap_release_result(real.cuMipmappedArrayDestroy(array), taken);
}
