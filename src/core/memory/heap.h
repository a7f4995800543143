/* A context's device memory: when the cache serves, when the driver is asked, and when memory goes back. It
 * has no lock of its own. */
#ifndef CUDEV_CORE_MEMORY_HEAP_H
#define CUDEV_CORE_MEMORY_HEAP_H

#include "backend/backend.h"
#include "core/memory/blocks.h"

/* Scratch is soon closed, so it may cut into a segment of any size. Other arrays tend to stay, and would keep
 * a large segment from going back to the driver. */
typedef enum { CUDEV_LASTING, CUDEV_SCRATCH } cudev_lifetime;

#define CUDEV_NO_LIMIT SIZE_MAX

/* Its owner sets the first four members, and zeros the rest. */
typedef struct {
    cudev_backend *backend;
    cudev_context *context;
    int ordinal;
    size_t limit; /* on live and cached bytes together */

    cudev_blocks blocks;
    size_t peak, live_after_collection;
    int64_t driver_allocations;
} cudev_heap;

cudev_status cudev_heap_take(cudev_heap *heap, size_t bytes, cudev_lifetime lifetime, cudev_block **out,
                             cudev_error *err);
void cudev_heap_put_back(cudev_heap *heap, cudev_block *block);

/* Gives the cache back to the driver; returns how many bytes. */
size_t cudev_heap_purge(cudev_heap *heap);

void cudev_heap_set_limit(cudev_heap *heap, size_t limit);

/* Lua's collector cannot see device bytes. So `take` also says CUDEV_OUT_OF_MEMORY rather than ask the driver
 * when the live bytes have grown enough. Either way its caller collects, calls this, and tries once more. */
void cudev_heap_note_collection(cudev_heap *heap);

#endif
