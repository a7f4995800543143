#include "core/memory/blocks.h"

#include <stdlib.h>

enum { BINS = 64 };

static int bin_of(size_t bytes)
{
    return BINS - 1 - __builtin_clzll(bytes);
}

static void cache(cudev_blocks *blocks, cudev_block *block)
{
    block->cached = true;
    blocks->cached += block->bytes;
    LIST_INSERT_HEAD(&blocks->bins[bin_of(block->bytes)], block, bin);
}

static void uncache(cudev_blocks *blocks, cudev_block *block)
{
    block->cached = false;
    blocks->cached -= block->bytes;
    LIST_REMOVE(block, bin);
}

cudev_block *cudev_blocks_find(const cudev_blocks *blocks, size_t bytes, size_t largest_segment)
{
    cudev_block *best = NULL;
    for (int bin = bin_of(bytes); bin < BINS && !best; bin++) {
        for (cudev_block *block = LIST_FIRST(&blocks->bins[bin]); block; block = LIST_NEXT(block, bin)) {
            if (block->bytes < bytes || block->segment_bytes > largest_segment)
                continue;
            if (!best || block->bytes < best->bytes)
                best = block;
            if (best->bytes == bytes)
                break;
        }
    }
    return best;
}

void cudev_blocks_take(cudev_blocks *blocks, cudev_block *block, size_t bytes)
{
    uncache(blocks, block);
    /* With no host memory for the rest's record, the block is just larger than asked. */
    cudev_block *rest = block->bytes > bytes ? malloc(sizeof *rest) : NULL;
    if (rest) {
        *rest = (cudev_block){.start = block->start + bytes,
                              .bytes = block->bytes - bytes,
                              .segment_bytes = block->segment_bytes,
                              .before = block,
                              .after = block->after};
        if (rest->after)
            rest->after->before = rest;
        block->after = rest;
        block->bytes = bytes;
        cache(blocks, rest);
    }
    blocks->live += block->bytes;
}

cudev_block *cudev_blocks_adopt(cudev_blocks *blocks, void *segment, size_t bytes)
{
    cudev_block *block = malloc(sizeof *block);
    if (block) {
        *block = (cudev_block){.start = segment, .bytes = bytes, .segment_bytes = bytes};
        blocks->live += bytes;
    }
    return block;
}

static void absorb_next(cudev_block *block)
{
    cudev_block *next = block->after;
    block->bytes += next->bytes;
    block->after = next->after;
    if (block->after)
        block->after->before = block;
    free(next);
}

void cudev_blocks_put_back(cudev_blocks *blocks, cudev_block *block)
{
    blocks->live -= block->bytes;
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
    for (int bin = 0; bin < BINS; bin++) {
        for (cudev_block *block = LIST_FIRST(&blocks->bins[bin]), *next; block; block = next) {
            next = LIST_NEXT(block, bin);
            if (block->bytes == block->segment_bytes) {
                uncache(blocks, block);
                release(owner, block->start);
                free(block);
            }
        }
    }
    return before - blocks->cached;
}
