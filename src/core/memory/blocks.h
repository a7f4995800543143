/* The cache of device memory. A segment is one allocation from the driver; it is cut into blocks, and
 * neighbours that are free grow together again. This is bookkeeping only: it makes no driver call. */
#ifndef CUDEV_CORE_MEMORY_BLOCKS_H
#define CUDEV_CORE_MEMORY_BLOCKS_H

#include <stdbool.h>
#include <stddef.h>
#include <sys/queue.h>

#include "core/memory/fit_tree.h"

enum { CUDEV_BLOCK_ALIGNMENT = 256 };

typedef struct cudev_block {
    cudev_fit_node fit; /* has its size and its segment's */
    char *start;
    bool cached;
    struct cudev_block *before, *after; /* within the segment */
    LIST_ENTRY(cudev_block) idle_link;
} cudev_block;

/* All zeros is an empty cache. */
typedef struct {
    cudev_fit_tree tree;           /* every cached block */
    LIST_HEAD(, cudev_block) idle; /* those that are a whole segment */
    size_t live, cached;
} cudev_blocks;

/* The cached block that fits best, from a segment of at most `largest_segment` bytes; or NULL. */
cudev_block *cudev_blocks_find(const cudev_blocks *blocks, size_t bytes, size_t largest_segment);

/* Makes a found block live, and leaves what it has beyond `bytes` in the cache. */
void cudev_blocks_take(cudev_blocks *blocks, cudev_block *block, size_t bytes);

/* Adds a segment as one live block; NULL if the host is out of memory. */
cudev_block *cudev_blocks_adopt(cudev_blocks *blocks, void *segment, size_t bytes);

void cudev_blocks_put_back(cudev_blocks *blocks, cudev_block *block);

/* Forgets every segment with no live block, hands each to `release`, and returns their size. */
size_t cudev_blocks_purge(cudev_blocks *blocks, void (*release)(void *owner, void *segment), void *owner);

#endif
