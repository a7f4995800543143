/* Memory of a context; and handles, with their mappings. */
#include "spec/cap/fake/fake.h"

/* NOLINTBEGIN(misc-unused-parameters) */

CUresult cuMemAlloc_v2(CUdeviceptr *pointer, size_t bytes)
{
    ENTER_CONTEXT;
    TRY(unsafe_call());
    return make_here(pointer, bytes, bytes);
}

CUresult cuMemAllocManaged(CUdeviceptr *pointer, size_t bytes, unsigned flags)
{
    ENTER;
    return cuMemAlloc_v2(pointer, bytes);
}

CUresult cuMemAllocPitch_v2(CUdeviceptr *pointer, size_t *pitch, size_t width, size_t height,
                            unsigned element)
{
    ENTER;
    *pitch = round_up(width, 512);
    return cuMemAlloc_v2(pointer, *pitch * height);
}

CUresult cuMemFree_v2(CUdeviceptr pointer)
{
    ENTER;
    TRY(unsafe_call());
    return pointer ? drop(pointer) : CUDA_SUCCESS;
}

CUresult cuMipmappedArrayCreate(CUmipmappedArray *array, const CUDA_ARRAY3D_DESCRIPTOR *shape,
                                unsigned levels)
{
    ENTER_CONTEXT;
    TRY(unsafe_call());
    bool is_empty = shape->Flags & CUDA_ARRAY3D_DEFERRED_MAPPING;
    if (is_empty && getenv("FAKE_NO_DEFERRED_MAPPING"))
        return CUDA_ERROR_NOT_SUPPORTED;
    size_t size = shape->Width * shape->Height * (shape->Depth ? shape->Depth : 1) * shape->NumChannels * 4;
    size += levels > 1 ? size / 4 : 0;
    return make_here(array, is_empty ? 0 : size, size);
}

CUresult cuArray3DCreate_v2(CUarray *array, const CUDA_ARRAY3D_DESCRIPTOR *shape)
{
    ENTER;
    return cuMipmappedArrayCreate((CUmipmappedArray *)array, shape, 1);
}

CUresult cuArrayCreate_v2(CUarray *array, const CUDA_ARRAY_DESCRIPTOR *flat)
{
    ENTER;
    CUDA_ARRAY3D_DESCRIPTOR shape = {flat->Width, flat->Height, 0, 0, flat->NumChannels, 0};
    return cuArray3DCreate_v2(array, &shape);
}

CUresult cuMipmappedArrayGetMemoryRequirements(CUDA_ARRAY_MEMORY_REQUIREMENTS *needs, CUmipmappedArray array,
                                               int device)
{
    ENTER;
    needs->size = ((thing *)array)->size;
    return CUDA_SUCCESS;
}

CUresult cuArrayDestroy(CUarray array)
{
    ENTER;
    return cuMemFree_v2((uintptr_t)array);
}

CUresult cuMipmappedArrayDestroy(CUmipmappedArray array)
{
    ENTER;
    return cuMemFree_v2((uintptr_t)array);
}

CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t bytes,
                     const CUmemAllocationProp *properties, unsigned long long flags)
{
    ENTER;
    return make(handle, (thing){.device = device_at(properties->location)}, bytes);
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle)
{
    ENTER;
    return drop(handle);
}

CUresult cuMemAddressReserve(CUdeviceptr *start, size_t bytes, size_t alignment, CUdeviceptr wish,
                             unsigned long long flags)
{
    ENTER;
    static CUdeviceptr next = GPU_BYTES;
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
    return CUDA_ERROR_INVALID_VALUE;
}

/* NOLINTEND(misc-unused-parameters) */
