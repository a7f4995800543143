#include "cap/pause/memory.h"

#include "cap/pause/blocks.h"
#include "cap/pause/captures.h"
#include "cap/pause/job.h"
#include "cap/support/lock.h"

bool cap_lock_blocks(void)
{
    return cap_is_member() && cap_lock();
}

static CUresult unlocking(CUresult result)
{
    cap_unlock();
    return result;
}

/* cuMemAlloc's memory */

bool cap_would_be_movable(size_t bytes)
{
    return cap_is_movable && bytes >= CAP_PAGE && bytes < CAP_HUGE;
}

static CUresult map_whole(cap_block *block, CUdeviceptr start)
{
    CAP_TRY(cap_add_mapping(block, start, block->bytes, 0));
    block->mappings->access = CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
    CUresult result = cap_set_access(block, start, block->bytes, block->mappings->access);
    if (result != CUDA_SUCCESS) {
        (void)CAP_ASK(cuMemUnmap, start, block->bytes);
        cap_remove_mapping(block, block->mappings);
    }
    return result;
}

static CUresult allocate(CUdeviceptr *pointer, size_t asked, const CUmemAllocationProp *properties,
                         cap_cost cost)
{
    cap_block *block;
    CUdeviceptr start;
    size_t bytes = cap_round_up(asked, CAP_PAGE);
    CAP_TRY(cap_add_block(&block, bytes, properties, cost.budget));
    block->context = (CUcontext)cost.context;
    block->asked = asked;
    block->references = 0;
    CUresult result = CAP_ASK(cuMemAddressReserve, &start, bytes, CAP_PAGE, 0, 0);
    if (result == CUDA_SUCCESS) {
        result = map_whole(block, start);
        if (result == CUDA_SUCCESS)
            *pointer = start;
        else
            (void)CAP_ASK(cuMemAddressFree, start, bytes);
    }
    cap_collect_block(block);
    return result;
}

/* On a GPU that cannot map memory by the page, all of it stays. */
CUresult cap_allocate(CUdeviceptr *pointer, size_t bytes, cap_cost cost)
{
    size_t unit;
    CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                      .location = {CU_MEM_LOCATION_TYPE_DEVICE, cost.device}};
    if (!pointer || !cap_would_be_movable(bytes) ||
        CAP_ASK(cuMemGetAllocationGranularity, &unit, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM) !=
            CUDA_SUCCESS ||
        unit > CAP_PAGE || !cap_lock_blocks())
        return real.cuMemAlloc_v2(pointer, bytes);
    return unlocking(allocate(pointer, bytes, &properties, cost));
}

static bool is_allocation(const cap_block *block)
{
    return block->context && block->mappings;
}

/* The context of the allocation that starts there, or NULL. */
static CUcontext context_at(CUdeviceptr pointer)
{
    cap_mapping *mapping;
    if (!cap_is_movable || !pointer || pointer % CAP_PAGE != 0 || !cap_lock_blocks())
        return NULL;
    const cap_block *block = cap_block_at(pointer, &mapping);
    CUcontext context = block && mapping->start == pointer && !block->is_freed ? block->context : NULL;
    cap_unlock();
    return context;
}

bool cap_is_movable_allocation(CUdeviceptr pointer)
{
    return context_at(pointer) != NULL;
}

static CUresult free_block(cap_block *block)
{
    cap_mapping *mapping = block->mappings;
    if (mapping->is_mapped)
        CAP_TRY(CAP_ASK(cuMemUnmap, mapping->start, mapping->bytes));
    (void)CAP_ASK(cuMemAddressFree, mapping->start, mapping->bytes);
    cap_remove_mapping(block, mapping);
    block->context = NULL;
    cap_collect_block(block);
    return CUDA_SUCCESS;
}

/* Whether a block may be marked as freed. It is written under cap_lock. */
static atomic_bool has_deferred;

/* cuMemFree waits for work that may still use the memory, and cuMemUnmap does not. */
static CUresult free_when_idle(CUdeviceptr pointer, CUcontext context)
{
    bool is_idle;
    cap_mapping *mapping;
    CAP_TRY(cap_finish_work(context, &is_idle));
    (void)cap_lock(); /* as in its callers, so it cannot fail */
    cap_block *block = cap_block_at(pointer, &mapping);
    if (!block || !is_allocation(block))
        return unlocking(CUDA_ERROR_INVALID_VALUE);
    block->is_freed = !is_idle;
    if (!is_idle)
        has_deferred = true;
    return unlocking(is_idle ? free_block(block) : CUDA_SUCCESS);
}

CUresult cap_free(CUdeviceptr pointer)
{
    CUcontext context = context_at(pointer);
    if (!context)
        return real.cuMemFree_v2(pointer);
    CAP_TRY(free_when_idle(pointer, context));
    cap_free_deferred(); /* the capture may have ended meanwhile */
    return CUDA_SUCCESS;
}

void cap_free_deferred(void)
{
    while (has_deferred && !cap_has_captures() && cap_lock_blocks()) {
        cap_block *block = cap_blocks;
        while (block && !(block->is_freed && is_allocation(block)))
            block = block->next;
        if (!block) {
            has_deferred = false;
            cap_unlock();
            return;
        }
        CUdeviceptr pointer = block->mappings->start;
        CUcontext context = block->context;
        block->is_freed = false; /* so that no other thread takes it */
        cap_unlock();
        if (free_when_idle(pointer, context) != CUDA_SUCCESS)
            return;
    }
}

void cap_free_all_of(CUcontext context)
{
    if (!cap_lock_blocks())
        return;
    for (cap_block *block = cap_blocks, *next; block; block = next) {
        next = block->next;
        if (is_allocation(block) && block->context == context)
            free_block(block);
    }
    cap_unlock();
}

/* The program's own handles and mappings */

CUresult cap_create(CUmemGenericAllocationHandle *handle, size_t bytes, const CUmemAllocationProp *properties,
                    unsigned long long flags, cap_cost cost)
{
    cap_block *block;
    if (!handle || !cost.budget || flags != 0 || !cap_lock_blocks())
        return real.cuMemCreate(handle, bytes, properties, flags);
    CUresult result = cap_add_block(&block, bytes, properties, cost.budget);
    if (result == CUDA_SUCCESS)
        *handle = cap_name_of(block);
    return unlocking(result);
}

CUresult cap_retain_handle(CUmemGenericAllocationHandle *handle, void *address)
{
    cap_mapping *mapping;
    if (!handle || !cap_lock_blocks())
        return real.cuMemRetainAllocationHandle(handle, address);
    cap_block *block = cap_block_at((uintptr_t)address, &mapping);
    if (!block)
        return unlocking(real.cuMemRetainAllocationHandle(handle, address));
    if (block->context) /* as the driver answers for cuMemAlloc's memory */
        return unlocking(CUDA_ERROR_INVALID_VALUE);
    block->references++;
    *handle = cap_name_of(block);
    return unlocking(CUDA_SUCCESS);
}

CUresult cap_release_handle(CUmemGenericAllocationHandle handle)
{
    if (!cap_lock_blocks())
        return real.cuMemRelease(handle);
    cap_block *block = cap_block_named(handle);
    if (!block)
        return unlocking(real.cuMemRelease(handle));
    if (block->references == 0)
        return unlocking(CUDA_ERROR_INVALID_VALUE);
    block->references--;
    cap_collect_block(block);
    return unlocking(CUDA_SUCCESS);
}

CUresult cap_map(CUdeviceptr start, size_t bytes, size_t offset, CUmemGenericAllocationHandle handle,
                 unsigned long long flags)
{
    if (!cap_lock_blocks())
        return real.cuMemMap(start, bytes, offset, handle, flags);
    cap_block *block = cap_block_named(handle);
    if (!block)
        return unlocking(real.cuMemMap(start, bytes, offset, handle, flags));
    return unlocking(flags == 0 ? cap_add_mapping(block, start, bytes, offset) : CUDA_ERROR_INVALID_VALUE);
}

static bool is_within(const cap_mapping *mapping, CUdeviceptr start, size_t bytes)
{
    return mapping->start >= start && mapping->start + mapping->bytes - start <= bytes;
}

static void forget_mappings(CUdeviceptr start, size_t bytes)
{
    for (cap_block *block = cap_blocks, *next; block; block = next) {
        next = block->next;
        for (cap_mapping *mapping = block->mappings, *after; mapping; mapping = after) {
            after = mapping->next;
            if (is_within(mapping, start, bytes))
                cap_remove_mapping(block, mapping);
        }
        cap_collect_block(block);
    }
}

/* The driver is not asked about the parts that a pause has unmapped already. */
static CUresult unmap_rest(CUdeviceptr start, size_t bytes)
{
    for (CUdeviceptr end = start + bytes; start < end;) {
        const cap_mapping *gap = NULL;
        for (const cap_block *block = cap_blocks; block; block = block->next)
            for (const cap_mapping *each = block->mappings; each; each = each->next)
                if (!each->is_mapped && is_within(each, start, end - start) &&
                    (!gap || each->start < gap->start))
                    gap = each;
        if (!gap)
            return real.cuMemUnmap(start, end - start);
        if (gap->start > start)
            CAP_TRY(real.cuMemUnmap(start, gap->start - start));
        start = gap->start + gap->bytes;
    }
    return CUDA_SUCCESS;
}

CUresult cap_unmap(CUdeviceptr start, size_t bytes)
{
    if (bytes == 0 || start + bytes < start || !cap_lock_blocks())
        return real.cuMemUnmap(start, bytes);
    CUresult result = unmap_rest(start, bytes);
    if (result == CUDA_SUCCESS)
        forget_mappings(start, bytes);
    return unlocking(result);
}
