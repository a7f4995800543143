/* Memory of a context. */
#include <sys/mman.h>

#include "spec/cap/fake/fake.h"

/* NOLINTBEGIN(misc-unused-parameters) */

CUresult cuMemAlloc_v2(CUdeviceptr *pointer, size_t bytes)
{
    ENTER_CONTEXT;
    TRY(unsafe_call());
    TRY(make_here(pointer, bytes, bytes));
    thing *made = (thing *)*pointer;
    made->memory =
        mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    *pointer = (uintptr_t)made->memory;
    return CUDA_SUCCESS;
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
    finish_kernels(NULL);
    for (thing *each = things; pointer && each < things + things_used; each++)
        if (each->context && (uintptr_t)each->memory == pointer)
            return drop((uintptr_t)each);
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

CUresult cuMemHostAlloc(void **memory, size_t bytes, unsigned flags)
{
    ENTER_CONTEXT;
    TRY(unsafe_call());
    *memory = malloc(bytes);
    return *memory ? CUDA_SUCCESS : CUDA_ERROR_OUT_OF_MEMORY;
}

CUresult cuMemFreeHost(void *memory)
{
    ENTER;
    free(memory);
    return CUDA_SUCCESS;
}

CUresult cuMemGetAddressRange_v2(CUdeviceptr *start, size_t *bytes, CUdeviceptr address)
{
    ENTER;
    return NOT_FOUND;
}

CUresult cuIpcGetMemHandle(CUipcMemHandle *handle, CUdeviceptr pointer)
{
    ENTER;
    return CUDA_SUCCESS;
}

/* NOLINTEND(misc-unused-parameters) */
