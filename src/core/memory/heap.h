/* A manager's device memory: when the cache serves, when the driver is asked, and when memory goes back. */
#ifndef CUDEV_CORE_MEMORY_HEAP_H
#define CUDEV_CORE_MEMORY_HEAP_H

#include "core/memory/manager.h"

/* Scratch is soon closed, so it may cut into a segment of any size. Other arrays tend to stay, and would keep
 * a large segment from going back to the driver. */
typedef enum { CUDEV_LASTING, CUDEV_SCRATCH } cudev_lifetime;

typedef struct {
    size_t live, cached, peak, limit;
    int64_t driver_allocations;
} cudev_usage;

/* These three expect the manager's lock to be held. */
cudev_status cudev_heap_take(cudev_manager *manager, size_t bytes, cudev_lifetime lifetime, cudev_block **out,
                             cudev_error *err);
void cudev_heap_put_back(cudev_manager *manager, cudev_block *block);
size_t cudev_heap_purge(cudev_manager *manager);

/* Lua's collector cannot see device bytes. So `take` also says CUDEV_OUT_OF_MEMORY rather than ask the driver
 * when the live bytes have grown enough. Either way its caller collects, calls this, and tries once more. */
void cudev_heap_note_collection(cudev_manager *manager);

/* Gives the cache back to the driver; returns how many bytes. */
size_t cudev_heap_trim(cudev_manager *manager);

/* The limit is on live and cached bytes together. */
void cudev_heap_set_limit(cudev_manager *manager, size_t limit);
cudev_usage cudev_heap_usage(cudev_manager *manager);

#endif
