/* Movable memory. A block is one of the driver's handles, which a pause gives back and a resume replaces,
 * with the addresses at which it is mapped, which stay.
 *
 * The program's calls use this under cap_lock. The mover needs no lock, since it has shut the gate. */
#ifndef CUDEV_CAP_PAUSE_BLOCKS_H
#define CUDEV_CAP_PAUSE_BLOCKS_H

#include "cap/account/budget.h"
#include "cap/cuda/driver.h"

typedef struct cap_mapping {
    struct cap_mapping *next;
    CUdeviceptr start;
    size_t bytes, offset;
    unsigned access; /* its GPU's */
    bool is_mapped;
} cap_mapping;

typedef struct cap_block {
    struct cap_block *next;
    size_t bytes;
    CUmemAllocationProp properties;
    cap_budget *budget;
    cap_mapping *mappings;
    int references; /* the handles that the program holds */

    bool has_handle, is_stale; /* stale: the data is not on the GPU, or not all of it */
    CUmemGenericAllocationHandle handle;
    char *copy;    /* on the host, or NULL */
    bool *is_zero; /* for each chunk of the copy, which is then not written; it lies after all the copies */
    CUdeviceptr window; /* at which the mover reaches all of it */
    bool owns_window;

    /* Of one that stands for cuMemAlloc's memory. */
    CUcontext context;
    size_t asked;
    bool is_freed; /* during a capture, and so not yet */
} cap_block;

extern cap_block *cap_blocks;

/* It has one reference, and no mapping. */
CUresult cap_add_block(cap_block **out, size_t bytes, const CUmemAllocationProp *properties,
                       cap_budget *budget);

/* Does nothing while it has a reference or a mapping. */
void cap_collect_block(cap_block *block);

CUresult cap_add_mapping(cap_block *block, CUdeviceptr start, size_t bytes, size_t offset);

/* Once it has been unmapped. */
void cap_remove_mapping(cap_block *block, cap_mapping *mapping);

CUresult cap_set_access(const cap_block *block, CUdeviceptr start, size_t bytes, unsigned access);

/* The program's handle for a block is not the driver's, which changes. */
CUmemGenericAllocationHandle cap_name_of(const cap_block *block);

/* Each gives NULL if that is not movable memory. */
cap_block *cap_block_named(CUmemGenericAllocationHandle name);
cap_block *cap_block_at(CUdeviceptr address, cap_mapping **mapping);

#endif
