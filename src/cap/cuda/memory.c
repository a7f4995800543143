/* Plain, pitched and managed memory, and that of cuMemCreate. */
#include "cap/pause/memory.h"
#include "cap/cuda/costs.h"
#include "cap/cuda/pools.h"

enum { ALIGNMENT = 512 }; /* of an allocation, and of a row of pitched memory */

/* Small allocations share a page, and none lies across two. */
static int64_t footprint(size_t bytes)
{
    int64_t aligned = cap_round_up(bytes, ALIGNMENT);
    if (aligned == 0 || aligned > CAP_PAGE)
        return cap_round_up(bytes, CAP_PAGE);
    return CAP_PAGE / (CAP_PAGE / aligned);
}

static CUresult admit_here(size_t bytes, bool resident, cap_cost *cost)
{
    *cost = (cap_cost){.bytes = footprint(bytes), .resident = resident};
    CAP_TRY(cap_place_here(cost));
    return cap_admit(*cost);
}

static CUresult record_pointer(CUresult result, cap_cost cost, const CUdeviceptr *pointer)
{
    return cap_record_result(result, cost, CAP_POINTER, result == CUDA_SUCCESS ? *pointer : 0);
}

CUresult hook_cuMemAlloc_v2(CUdeviceptr *pointer, size_t bytes)
{
    cap_cost cost;
    CAP_TRY(admit_here(bytes, true, &cost));
    return record_pointer(cap_allocate(pointer, bytes, cost), cost, pointer);
}

CUresult hook_cuMemAllocPitch_v2(CUdeviceptr *pointer, size_t *pitch, size_t width, size_t height,
                                 unsigned element)
{
    size_t bytes;
    if (__builtin_mul_overflow(cap_round_up(width, ALIGNMENT), height, &bytes))
        bytes = CAP_HUGE;
    cap_cost cost;
    CAP_TRY(admit_here(bytes, true, &cost));
    if (pitch && (element == 4 || element == 8 || element == 16) && cap_would_be_movable(bytes)) {
        *pitch = cap_round_up(width, ALIGNMENT);
        return record_pointer(cap_allocate(pointer, bytes, cost), cost, pointer);
    }
    return record_pointer(real.cuMemAllocPitch_v2(pointer, pitch, width, height, element), cost, pointer);
}

/* It can all move to the GPU at any time, and no call says when. */
CUresult hook_cuMemAllocManaged(CUdeviceptr *pointer, size_t bytes, unsigned flags)
{
    cap_cost cost;
    CAP_TRY(admit_here(bytes, false, &cost));
    return record_pointer(real.cuMemAllocManaged(pointer, bytes, flags), cost, pointer);
}

/* Either kind of free takes either kind of pointer. For one from a pool, the pool is what is charged. */
CUresult hook_cuMemFree_v2(CUdeviceptr pointer)
{
    cap_record *taken = cap_take(CAP_POINTER, pointer, NULL);
    CUresult result = cap_release_result(cap_free(pointer), taken);
    if (result == CUDA_SUCCESS)
        cap_refresh_pools();
    return result;
}

CUresult hook_cuMemFreeAsync(CUdeviceptr pointer, CUstream stream)
{
    if (cap_is_movable_allocation(pointer))
        return hook_cuMemFree_v2(pointer);
    cap_record *taken = cap_take(CAP_POINTER, pointer, NULL);
    return cap_release_result(real.cuMemFreeAsync(pointer, stream), taken);
}

CUresult hook_cuMemFreeAsync_ptsz(CUdeviceptr pointer, CUstream stream)
{
    return hook_cuMemFreeAsync(pointer, cap_per_thread(stream));
}

/* It needs no context, and can be for the host's memory. */
CUresult hook_cuMemCreate(CUmemGenericAllocationHandle *handle, size_t bytes,
                          const CUmemAllocationProp *properties, unsigned long long flags)
{
    cap_cost cost = {.bytes = cap_round_up(bytes, 1), .resident = true};
    if (properties && properties->location.type == CU_MEM_LOCATION_TYPE_DEVICE)
        CAP_TRY(cap_place_on(properties->location.id, &cost));
    CAP_TRY(cap_admit(cost));
    CUresult result = cap_create(handle, bytes, properties, flags, cost);
    return cap_record_result(result, cost, CAP_HANDLE, result == CUDA_SUCCESS ? *handle : 0);
}

CUresult hook_cuMemRelease(CUmemGenericAllocationHandle handle)
{
    cap_record *taken = cap_take(CAP_HANDLE, handle, NULL);
    return cap_release_result(cap_release_handle(handle), taken);
}

/* A mapping has a record for each page, since any address in it can be retained, and one call can unmap many.
 */
CUresult hook_cuMemMap(CUdeviceptr start, size_t bytes, size_t offset, CUmemGenericAllocationHandle handle,
                       unsigned long long flags)
{
    CUresult result = cap_map(start, bytes, offset, handle, flags);
    for (size_t done = 0; result == CUDA_SUCCESS && done < bytes; done += CAP_PAGE)
        cap_add_reference(CAP_HANDLE, handle, CAP_MAPPING, (start + done) / CAP_PAGE);
    return result;
}

CUresult hook_cuMemUnmap(CUdeviceptr start, size_t bytes)
{
    cap_record *taken = NULL;
    for (size_t done = 0; bytes < CAP_HUGE && done < bytes; done += CAP_PAGE)
        taken = cap_take(CAP_MAPPING, (start + done) / CAP_PAGE, taken);
    return cap_release_result(cap_unmap(start, bytes), taken);
}

CUresult hook_cuMemRetainAllocationHandle(CUmemGenericAllocationHandle *handle, void *address)
{
    CUresult result = cap_retain_handle(handle, address);
    if (result == CUDA_SUCCESS)
        cap_add_reference(CAP_MAPPING, (uintptr_t)address / CAP_PAGE, CAP_HANDLE, *handle);
    return result;
}
