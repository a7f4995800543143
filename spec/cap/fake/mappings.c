/* Handles, and their mappings. */
#include <sys/mman.h>
#include <unistd.h>

#include "spec/cap/fake/fake.h"

/* NOLINTBEGIN(misc-unused-parameters) */

#define PAGE (2 * MIB)

static void *reserve(CUdeviceptr start, size_t bytes)
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (start ? MAP_FIXED : 0);
    return mmap((void *)start, bytes, PROT_NONE, flags, -1, 0);
}

static bool is_handle(CUmemGenericAllocationHandle handle)
{
    const thing *of = (thing *)handle;
    return of >= things && of < things + THINGS && of->descriptor > 0;
}

static thing *mapping_at(CUdeviceptr address)
{
    for (thing *each = things; each < things + things_used; each++)
        if (each->mapped_at && address - each->mapped_at < each->size)
            return each;
    return NULL;
}

static bool is_all_mapped(CUdeviceptr start, size_t bytes)
{
    for (size_t done = 0; done < bytes; done += PAGE)
        if (!mapping_at(start + done))
            return false;
    return true;
}

CUresult cuMemGetAllocationGranularity(size_t *unit, const CUmemAllocationProp *properties, unsigned which)
{
    ENTER;
    *unit = PAGE;
    return CUDA_SUCCESS;
}

/* New memory is not zero. */
CUresult cuMemCreate(CUmemGenericAllocationHandle *handle, size_t bytes,
                     const CUmemAllocationProp *properties, unsigned long long flags)
{
    ENTER;
    if (bytes == 0)
        return CUDA_ERROR_INVALID_VALUE;
    TRY(make(handle, (thing){.device = device_at(properties->location)}, bytes));
    thing *made = (thing *)*handle;
    made->descriptor = memfd_create("handle", MFD_CLOEXEC);
    if (ftruncate(made->descriptor, (off_t)bytes) != 0)
        abort();
    for (size_t done = 0; done < bytes && done < 4 * PAGE; done += PAGE)
        if (pwrite(made->descriptor, "old", 3, (off_t)done) != 3)
            abort();
    return CUDA_SUCCESS;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle)
{
    ENTER;
    return is_handle(handle) ? drop(handle) : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemAddressReserve(CUdeviceptr *start, size_t bytes, size_t alignment, CUdeviceptr wish,
                             unsigned long long flags)
{
    ENTER;
    char *found = reserve(0, bytes + PAGE);
    if (found == MAP_FAILED)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *start = round_up((uintptr_t)found, PAGE);
    size_t before = *start - (uintptr_t)found;
    munmap(found, before);
    munmap(found + before + bytes, PAGE - before);
    return CUDA_SUCCESS;
}

CUresult cuMemAddressFree(CUdeviceptr start, size_t bytes)
{
    ENTER;
    return mapping_at(start) || munmap((void *)start, bytes) != 0 ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

CUresult cuMemMap(CUdeviceptr start, size_t bytes, size_t offset, CUmemGenericAllocationHandle handle,
                  unsigned long long flags)
{
    ENTER;
    thing *of = (thing *)handle, *mapping;
    if (!is_handle(handle) || mapping_at(start) ||
        mmap64((void *)start, bytes, PROT_NONE, MAP_SHARED | MAP_FIXED, of->descriptor, (off_t)offset) ==
            MAP_FAILED)
        return CUDA_ERROR_INVALID_VALUE;
    of->references++;
    return make(&mapping, (thing){.device = HOST, .pool = of, .mapped_at = start, .size = bytes}, 0);
}

CUresult cuMemSetAccess(CUdeviceptr start, size_t bytes, const CUmemAccessDesc *list, size_t count)
{
    ENTER;
    if (!is_all_mapped(start, bytes))
        return CUDA_ERROR_INVALID_VALUE;
    mprotect((void *)start, bytes, (int)list->flags); /* the numbers are the same */
    return CUDA_SUCCESS;
}

CUresult cuMemUnmap(CUdeviceptr start, size_t bytes)
{
    ENTER;
    if (!is_all_mapped(start, bytes))
        return CUDA_ERROR_INVALID_VALUE;
    reserve(start, bytes);
    for (thing *each = things; each < things + things_used; each++)
        if (each->mapped_at >= start && each->mapped_at < start + bytes)
            drop((uintptr_t)each);
    return CUDA_SUCCESS;
}

CUresult cuMemRetainAllocationHandle(CUmemGenericAllocationHandle *handle, void *address)
{
    ENTER;
    const thing *mapping = mapping_at((uintptr_t)address);
    if (!mapping)
        return CUDA_ERROR_INVALID_VALUE;
    mapping->pool->references++;
    *handle = (uintptr_t)mapping->pool;
    return CUDA_SUCCESS;
}

CUresult cuMemGetAllocationPropertiesFromHandle(CUmemAllocationProp *properties,
                                                CUmemGenericAllocationHandle handle)
{
    ENTER;
    return is_handle(handle) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemExportToShareableHandle(void *shared, CUmemGenericAllocationHandle handle, unsigned type,
                                      unsigned long long flags)
{
    ENTER;
    return is_handle(handle) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMulticastBindMem(CUmemGenericAllocationHandle group, size_t group_offset,
                            CUmemGenericAllocationHandle handle, size_t offset, size_t bytes,
                            unsigned long long flags)
{
    ENTER;
    return is_handle(handle) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemMapArrayAsync(CUarrayMapInfo *list, unsigned count, CUstream stream)
{
    ENTER;
    return is_handle(list->memHandle) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemMapArrayAsync_ptsz(CUarrayMapInfo *list, unsigned count, CUstream stream)
{
    ENTER;
    return cuMemMapArrayAsync(list, count, stream);
}

/* NOLINTEND(misc-unused-parameters) */
