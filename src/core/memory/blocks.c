#include "core/memory/blocks.h"

#include <stdlib.h>

static bool is_whole_segment(const cudev_block *block)
{
    return block->fit.bytes == block->fit.segment_bytes;
}

static void cache(cudev_blocks *blocks, cudev_block *block)
{
    block->cached = true;
    blocks->cached += block->fit.bytes;
    cudev_fit_insert(&blocks->tree, &block->fit);
    if (is_whole_segment(block))
        LIST_INSERT_HEAD(&blocks->idle, block, idle_link);
}

static void uncache(cudev_blocks *blocks, cudev_block *block)
{
    block->cached = false;
    blocks->cached -= block->fit.bytes;
    cudev_fit_remove(&blocks->tree, &block->fit);
    if (is_whole_segment(block))
        LIST_REMOVE(block, idle_link);
}

cudev_block *cudev_blocks_find(const cudev_blocks *blocks, size_t bytes, size_t largest_segment)
{
    _Static_assert(offsetof(cudev_block, fit) == 0, "a block starts with its node");
    return (cudev_block *)cudev_fit_find(&blocks->tree, bytes, largest_segment);
}

void cudev_blocks_take(cudev_blocks *blocks, cudev_block *block, size_t bytes)
{
    uncache(blocks, block);
    /* With no host memory for the rest's record, the block is just larger than asked. */
    cudev_block *rest = block->fit.bytes > bytes ? malloc(sizeof *rest) : NULL;
    if (rest) {
        *rest = (cudev_block){.start = block->start + bytes,
                              .fit.bytes = block->fit.bytes - bytes,
                              .fit.segment_bytes = block->fit.segment_bytes,
                              .before = block,
                              .after = block->after};
        if (rest->after)
            rest->after->before = rest;
        block->after = rest;
        block->fit.bytes = bytes;
        cache(blocks, rest);
    }
    blocks->live += block->fit.bytes;
}

cudev_block *cudev_blocks_adopt(cudev_blocks *blocks, void *segment, size_t bytes)
{
    cudev_block *block = malloc(sizeof *block);
    if (block) {
        *block = (cudev_block){.start = segment, .fit.bytes = bytes, .fit.segment_bytes = bytes};
        blocks->live += bytes;
    }
    return block;
}

static void absorb_next(cudev_block *block)
{
    cudev_block *next = block->after;
    block->fit.bytes += next->fit.bytes;
    block->after = next->after;
    if (block->after)
        block->after->before = block;
    free(next);
}

void cudev_blocks_put_back(cudev_blocks *blocks, cudev_block *block)
{
    blocks->live -= block->fit.bytes;
    if (block->after && block->after->cached) {
        uncache(blocks, block->after);
        absorb_next(block);
    }
    if (block->before && block->before->cached) {
        block = block->before;
        uncache(blocks, block);
        absorb_next(block);
    }
    cache(blocks, block);
}

size_t cudev_blocks_purge(cudev_blocks *blocks, void (*release)(void *owner, void *segment), void *owner)
{
    size_t before = blocks->cached;
    for (cudev_block *block = LIST_FIRST(&blocks->idle), *next; block; block = next) {
        next = LIST_NEXT(block, idle_link);
        uncache(blocks, block);
        release(owner, block->start);
        free(block);
    }
    return before - blocks->cached;
}
