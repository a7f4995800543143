#include "core/memory/heap.h"

#include <stdio.h>

enum { COLLECTION_STEP = 256 << 20, SMALL_SEGMENT = 1 << 20 };

static size_t rounded(size_t bytes)
{
    size_t unit = CUDEV_BLOCK_ALIGNMENT;
    return bytes ? (bytes + unit - 1) / unit * unit : unit;
}

static cudev_block *find_cached(const cudev_heap *heap, size_t bytes, cudev_lifetime lifetime)
{
    size_t largest = SIZE_MAX;
    if (lifetime == CUDEV_LASTING && bytes <= SIZE_MAX / 4)
        largest = 2 * bytes + SMALL_SEGMENT;
    return cudev_blocks_find(&heap->blocks, bytes, largest);
}

static size_t held(const cudev_heap *heap)
{
    return heap->blocks.live + heap->blocks.cached;
}

static void release_segment(void *owner, void *segment)
{
    cudev_context *context = owner;
    context->ops->free(context, segment, false);
}

size_t cudev_heap_purge(cudev_heap *heap)
{
    cudev_context *context = heap->context;
    cudev_error ignored;
    /* After a fault the context cannot be entered; the calls then fail, and only the records are freed. */
    bool entered = context->ops->enter(context, &ignored) == CUDEV_OK;
    size_t bytes = cudev_blocks_purge(&heap->blocks, release_segment, context);
    context->ops->trim(context);
    if (entered)
        context->ops->leave(context);
    return bytes;
}

static cudev_status ask_driver(cudev_heap *heap, size_t bytes, cudev_block **out, cudev_error *err)
{
    if (held(heap) + bytes > heap->limit)
        return cudev_error_set(err, CUDEV_OUT_OF_MEMORY, "over the manager's limit");
    cudev_context *context = heap->context;
    void *segment;
    CUDEV_TRY(context->ops->enter(context, err));
    cudev_status status = context->ops->alloc(context, bytes, false, &segment, err);
    if (status == CUDEV_OK) {
        heap->driver_allocations++;
        *out = cudev_blocks_adopt(&heap->blocks, segment, bytes);
        if (!*out) {
            release_segment(context, segment);
            status = cudev_error_no_host_memory(err);
        }
    }
    context->ops->leave(context);
    return status;
}

typedef struct {
    char text[32];
} size_text;

static size_text readable(size_t bytes)
{
    static const char *const units[] = {"bytes", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    int unit = bytes ? (63 - __builtin_clzll(bytes)) / 10 : 0;
    size_text out;
    snprintf(out.text, sizeof out.text, "%.4g %s", (double)bytes / (double)(1ULL << (10 * unit)),
             units[unit]);
    return out;
}

static cudev_status explain(cudev_heap *heap, size_t bytes, cudev_error *err)
{
    int64_t free_bytes, total_bytes;
    heap->backend->ops->memory(heap->backend, heap->ordinal, &free_bytes, &total_bytes);
    bool limited = heap->limit != CUDEV_NO_LIMIT;
    return cudev_error_wrap(err, "cannot allocate %s on GPU %d (%s held%s%s, %s free)", readable(bytes).text,
                            heap->ordinal, readable(held(heap)).text, limited ? " of a limit of " : "",
                            limited ? readable(heap->limit).text : "",
                            free_bytes < 0 ? "an unknown amount" : readable((size_t)free_bytes).text);
}

static cudev_status grow(cudev_heap *heap, size_t bytes, cudev_block **out, cudev_error *err)
{
    /* Requests that keep growing leave segments behind that nothing will fit in. */
    if (heap->blocks.cached > 2 * heap->peak)
        cudev_heap_purge(heap);
    cudev_status status = ask_driver(heap, bytes, out, err);
    if (status == CUDEV_OUT_OF_MEMORY && cudev_heap_purge(heap) > 0)
        status = ask_driver(heap, bytes, out, err);
    return status;
}

cudev_status cudev_heap_take(cudev_heap *heap, size_t asked, cudev_lifetime lifetime, cudev_block **out,
                             cudev_error *err)
{
    size_t bytes = rounded(asked);
    *out = find_cached(heap, bytes, lifetime);
    size_t growth = heap->blocks.live - heap->live_after_collection;
    if (!*out && growth >= COLLECTION_STEP && growth >= heap->live_after_collection / 2)
        return cudev_error_set(err, CUDEV_OUT_OF_MEMORY, "a garbage collection is due");
    if (!*out && grow(heap, bytes, out, err) == CUDEV_OUT_OF_MEMORY)
        *out = find_cached(heap, bytes, CUDEV_SCRATCH); /* better an awkward fit than none */
    if (*out && (*out)->cached) {
        if (heap->blocks.live + bytes <= heap->limit) {
            cudev_blocks_take(&heap->blocks, *out, bytes);
        } else {
            *out = NULL;
            cudev_error_set(err, CUDEV_OUT_OF_MEMORY, "over the manager's limit");
        }
    }
    if (!*out)
        return explain(heap, asked, err);
    if (heap->peak < heap->blocks.live)
        heap->peak = heap->blocks.live;
    return CUDEV_OK;
}

void cudev_heap_put_back(cudev_heap *heap, cudev_block *block)
{
    cudev_blocks_put_back(&heap->blocks, block);
    if (heap->live_after_collection > heap->blocks.live)
        heap->live_after_collection = heap->blocks.live;
    if (held(heap) > heap->limit)
        cudev_heap_purge(heap);
}

void cudev_heap_set_limit(cudev_heap *heap, size_t limit)
{
    heap->limit = limit;
    if (held(heap) > limit)
        cudev_heap_purge(heap);
}

void cudev_heap_note_collection(cudev_heap *heap)
{
    heap->live_after_collection = heap->blocks.live;
}
