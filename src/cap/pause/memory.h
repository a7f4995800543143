/* The driver's calls for plain memory and for handles, beneath the cap's counting. In a job that can be
 * paused they make movable memory, and elsewhere they are passed on. Those that give back work while it is
 * paused. */
#ifndef CUDEV_CAP_PAUSE_MEMORY_H
#define CUDEV_CAP_PAUSE_MEMORY_H

#include "cap/cuda/api.h"
#include "cap/table/allocations.h"

/* Less than a page shares one with other allocations, and stays on the GPU. */
bool cap_would_be_movable(size_t bytes);
bool cap_is_movable_allocation(CUdeviceptr pointer);

CUresult cap_allocate(CUdeviceptr *pointer, size_t bytes, cap_cost cost);
CUresult cap_free(CUdeviceptr pointer);

/* What the program freed during a capture, if there is none now. */
void cap_free_deferred(void);

/* After a context has ended. */
void cap_free_all_of(CUcontext context);

CUresult cap_create(CUmemGenericAllocationHandle *handle, size_t bytes, const CUmemAllocationProp *properties,
                    unsigned long long flags, cap_cost cost);
CUresult cap_retain_handle(CUmemGenericAllocationHandle *handle, void *address);
CUresult cap_release_handle(CUmemGenericAllocationHandle handle);
CUresult cap_map(CUdeviceptr start, size_t bytes, size_t offset, CUmemGenericAllocationHandle handle,
                 unsigned long long flags);
CUresult cap_unmap(CUdeviceptr start, size_t bytes);

/* Takes cap_lock if this process can have movable memory. */
bool cap_lock_blocks(void);

#endif
