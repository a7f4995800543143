#include "cap/pause/blocks.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "cap/pause/job.h"

cap_block *cap_blocks;

/* No address has this bit, so neither has a handle of the driver's. */
#define NAME_BIT (1ULL << 62)

CUresult cap_add_block(cap_block **out, size_t bytes, const CUmemAllocationProp *properties,
                       cap_budget *budget)
{
    cap_block *block = malloc(sizeof *block);
    if (!block)
        return CUDA_ERROR_OUT_OF_MEMORY;
    *block = (cap_block){.next = cap_blocks,
                         .bytes = bytes,
                         .properties = *properties,
                         .budget = budget,
                         .references = 1,
                         .has_handle = true};
    CUresult result = real.cuMemCreate(&block->handle, bytes, properties, 0);
    if (result != CUDA_SUCCESS) {
        free(block);
        return result;
    }
    *out = cap_blocks = block;
    cap_self->movable += (int64_t)bytes;
    return CUDA_SUCCESS;
}

/* If it is on the host, both the pause and the program's call have withdrawn it. */
void cap_collect_block(cap_block *block)
{
    if (block->references > 0 || block->mappings)
        return;
    if (block->has_handle)
        (void)CAP_ASK(cuMemRelease, block->handle);
    else
        cudev_budget_add(block->budget, CAP_CONFIRMED, (int64_t)block->bytes);
    if (block->copy)
        madvise(block->copy, block->bytes, MADV_DONTNEED);
    cap_self->movable -= (int64_t)block->bytes;
    cap_block **link = &cap_blocks;
    while (*link != block)
        link = &(*link)->next;
    *link = block->next;
    free(block);
}

CUresult cap_add_mapping(cap_block *block, CUdeviceptr start, size_t bytes, size_t offset)
{
    cap_mapping *mapping = malloc(sizeof *mapping);
    CUresult result =
        mapping ? real.cuMemMap(start, bytes, offset, block->handle, 0) : CUDA_ERROR_OUT_OF_MEMORY;
    if (result != CUDA_SUCCESS) {
        free(mapping);
        return result;
    }
    *mapping = (cap_mapping){block->mappings, start, bytes, offset, .is_mapped = true};
    block->mappings = mapping;
    return CUDA_SUCCESS;
}

void cap_remove_mapping(cap_block *block, cap_mapping *mapping)
{
    cap_mapping **link = &block->mappings;
    while (*link != mapping)
        link = &(*link)->next;
    *link = mapping->next;
    free(mapping);
}

CUresult cap_set_access(const cap_block *block, CUdeviceptr start, size_t bytes, unsigned access)
{
    return real.cuMemSetAccess(start, bytes, &(CUmemAccessDesc){block->properties.location, access}, 1);
}

CUmemGenericAllocationHandle cap_name_of(const cap_block *block)
{
    return (uintptr_t)block | NAME_BIT;
}

cap_block *cap_block_named(CUmemGenericAllocationHandle name)
{
    cap_block *block = name & NAME_BIT ? cap_blocks : NULL;
    while (block && cap_name_of(block) != name)
        block = block->next;
    return block;
}

cap_block *cap_block_at(CUdeviceptr address, cap_mapping **mapping)
{
    for (cap_block *block = cap_blocks; block; block = block->next)
        for (*mapping = block->mappings; *mapping; *mapping = (*mapping)->next)
            if (address - (*mapping)->start < (*mapping)->bytes)
                return block;
    return NULL;
}
