/* The other calls that can be given a block's handle or address. */
#include "cap/pause/admission.h"
#include "cap/pause/blocks.h"
#include "cap/pause/memory.h"
#include "cap/support/lock.h"
#include "cap/support/say.h"

static void note_access(CUdeviceptr start, size_t bytes, CUmemAccessDesc access)
{
    for (cap_block *block = cap_blocks; block; block = block->next) {
        CUmemLocation home = block->properties.location;
        if (home.type != access.location.type || home.id != access.location.id)
            continue;
        for (cap_mapping *mapping = block->mappings; mapping; mapping = mapping->next)
            if (mapping->start < start + bytes && start < mapping->start + mapping->bytes)
                mapping->access = access.flags;
    }
}

/* The job has one GPU, so the access of any other is not kept. */
CUresult hook_cuMemSetAccess(CUdeviceptr start, size_t bytes, const CUmemAccessDesc *list, size_t count)
{
    CAP_TRY(real.cuMemSetAccess(start, bytes, list, count));
    if (cap_lock_blocks()) {
        for (size_t i = 0; i < count; i++)
            note_access(start, bytes, list[i]);
        cap_unlock();
    }
    return CUDA_SUCCESS;
}

/* False if it is not movable memory. */
static bool find_range(CUdeviceptr address, CUdeviceptr *start, size_t *bytes)
{
    cap_mapping *mapping;
    if (!cap_lock_blocks())
        return false;
    const cap_block *block = cap_block_at(address, &mapping);
    if (block && start)
        *start = mapping->start;
    if (block && bytes)
        *bytes = block->context ? block->asked : mapping->bytes;
    cap_unlock();
    return block != NULL;
}

CUresult hook_cuMemGetAddressRange_v2(CUdeviceptr *start, size_t *bytes, CUdeviceptr address)
{
    return find_range(address, start, bytes) ? CUDA_SUCCESS
                                             : real.cuMemGetAddressRange_v2(start, bytes, address);
}

CUresult hook_cuIpcGetMemHandle(CUipcMemHandle *handle, CUdeviceptr pointer)
{
    if (find_range(pointer, NULL, NULL)) {
        CAP_SAY_ONCE(
            "an IPC handle is refused: in a job that can be paused, GPU memory cannot be shared that "
            "way. Run it without --preempt pause and --lend-after.");
        return CUDA_ERROR_NOT_SUPPORTED;
    }
    CAP_TRY(cap_readmit("cuIpcGetMemHandle", CAP_PINNING));
    return real.cuIpcGetMemHandle(handle, pointer);
}

static CUmemGenericAllocationHandle drivers(CUmemGenericAllocationHandle handle)
{
    if (cap_lock_blocks()) {
        const cap_block *block = cap_block_named(handle);
        if (block)
            handle = block->handle;
        cap_unlock();
    }
    return handle;
}

CUresult hook_cuMemGetAllocationPropertiesFromHandle(CUmemAllocationProp *properties,
                                                     CUmemGenericAllocationHandle handle)
{
    return real.cuMemGetAllocationPropertiesFromHandle(properties, drivers(handle));
}

CUresult hook_cuMemExportToShareableHandle(void *shared, CUmemGenericAllocationHandle handle, unsigned type,
                                           unsigned long long flags)
{
    return real.cuMemExportToShareableHandle(shared, drivers(handle), type, flags);
}

CUresult hook_cuMulticastBindMem(CUmemGenericAllocationHandle group, size_t group_offset,
                                 CUmemGenericAllocationHandle handle, size_t offset, size_t bytes,
                                 unsigned long long flags)
{
    return real.cuMulticastBindMem(group, group_offset, drivers(handle), offset, bytes, flags);
}

CUresult hook_cuMemMapArrayAsync(CUarrayMapInfo *list, unsigned count, CUstream stream)
{
    if (!list || count == 0)
        return real.cuMemMapArrayAsync(list, count, stream);
    for (unsigned i = 0; i < count; i++) {
        CUarrayMapInfo one = list[i];
        one.memHandle = drivers(one.memHandle);
        CAP_TRY(real.cuMemMapArrayAsync(&one, 1, stream));
    }
    return CUDA_SUCCESS;
}

CUresult hook_cuMemMapArrayAsync_ptsz(CUarrayMapInfo *list, unsigned count, CUstream stream)
{
    return hook_cuMemMapArrayAsync(list, count, cap_per_thread(stream));
}
