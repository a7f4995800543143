#include "core/memory/heap.h"

#include <stdio.h>

enum { COLLECTION_STEP = 256 << 20, SMALL_SEGMENT = 1 << 20 };

static size_t rounded(size_t bytes)
{
    size_t unit = CUDEV_BLOCK_ALIGNMENT;
    return bytes ? (bytes + unit - 1) / unit * unit : unit;
}

static cudev_block *find_cached(const cudev_manager *manager, size_t bytes, cudev_lifetime lifetime)
{
    size_t largest = lifetime == CUDEV_SCRATCH || bytes > SIZE_MAX / 4 ? SIZE_MAX : 2 * bytes + SMALL_SEGMENT;
    return cudev_blocks_find(&manager->blocks, bytes, largest);
}

static size_t held(const cudev_manager *manager)
{
    return manager->blocks.live + manager->blocks.cached;
}

static void release_segment(void *manager, void *segment)
{
    ((cudev_manager *)manager)->ops->free(((cudev_manager *)manager)->context, segment, false);
}

size_t cudev_heap_purge(cudev_manager *manager)
{
    cudev_error ignored;
    /* After a fault the context cannot be entered; the calls then fail, and only the records are freed. */
    bool entered = cudev_manager_enter(manager, &ignored) == CUDEV_OK;
    size_t bytes = cudev_blocks_purge(&manager->blocks, release_segment, manager);
    manager->ops->trim(manager->context);
    if (entered)
        cudev_manager_leave(manager);
    return bytes;
}

static cudev_status ask_driver(cudev_manager *manager, size_t bytes, cudev_block **out, cudev_error *err)
{
    if (held(manager) + bytes > manager->limit)
        return cudev_error_set(err, CUDEV_OUT_OF_MEMORY, "over the manager's limit");
    void *segment;
    CUDEV_TRY(cudev_manager_enter(manager, err));
    cudev_status status = manager->ops->alloc(manager->context, bytes, false, &segment, err);
    if (status == CUDEV_OK) {
        manager->driver_allocations++;
        *out = cudev_blocks_adopt(&manager->blocks, segment, bytes);
        if (!*out) {
            release_segment(manager, segment);
            status = cudev_error_no_host_memory(err);
        }
    }
    cudev_manager_leave(manager);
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

static cudev_status explain(cudev_manager *manager, size_t bytes, cudev_error *err)
{
    int64_t free_bytes, total_bytes;
    manager->ops->memory(manager->backend, manager->ordinal, &free_bytes, &total_bytes);
    bool limited = manager->limit != CUDEV_NO_LIMIT;
    return cudev_error_wrap(err, "cannot allocate %s on GPU %d (%s held%s%s, %s free)", readable(bytes).text,
                            manager->ordinal, readable(held(manager)).text, limited ? " of a limit of " : "",
                            limited ? readable(manager->limit).text : "",
                            free_bytes < 0 ? "an unknown amount" : readable((size_t)free_bytes).text);
}

static cudev_status grow(cudev_manager *manager, size_t bytes, cudev_block **out, cudev_error *err)
{
    /* Requests that keep growing leave segments behind that nothing will fit in. */
    if (manager->blocks.cached > 2 * manager->peak)
        cudev_heap_purge(manager);
    cudev_status status = ask_driver(manager, bytes, out, err);
    if (status == CUDEV_OUT_OF_MEMORY && cudev_heap_purge(manager) > 0)
        status = ask_driver(manager, bytes, out, err);
    return status;
}

cudev_status cudev_heap_take(cudev_manager *manager, size_t asked, cudev_lifetime lifetime, cudev_block **out,
                             cudev_error *err)
{
    size_t bytes = rounded(asked);
    *out = find_cached(manager, bytes, lifetime);
    size_t growth = manager->blocks.live - manager->live_after_collection;
    if (!*out && growth >= COLLECTION_STEP && growth >= manager->live_after_collection / 2)
        return cudev_error_set(err, CUDEV_OUT_OF_MEMORY, "a garbage collection is due");
    if (!*out && grow(manager, bytes, out, err) == CUDEV_OUT_OF_MEMORY)
        *out = find_cached(manager, bytes, CUDEV_SCRATCH); /* better an awkward fit than none */
    if (*out && (*out)->cached) {
        if (manager->blocks.live + bytes <= manager->limit) {
            cudev_blocks_take(&manager->blocks, *out, bytes);
        } else {
            *out = NULL;
            cudev_error_set(err, CUDEV_OUT_OF_MEMORY, "over the manager's limit");
        }
    }
    if (!*out)
        return explain(manager, asked, err);
    if (manager->peak < manager->blocks.live)
        manager->peak = manager->blocks.live;
    return CUDEV_OK;
}

void cudev_heap_put_back(cudev_manager *manager, cudev_block *block)
{
    cudev_blocks_put_back(&manager->blocks, block);
    if (manager->live_after_collection > manager->blocks.live)
        manager->live_after_collection = manager->blocks.live;
    if (held(manager) > manager->limit)
        cudev_heap_purge(manager);
}

void cudev_heap_note_collection(cudev_manager *manager)
{
    cudev_manager_lock(manager);
    manager->live_after_collection = manager->blocks.live;
    cudev_manager_unlock(manager);
}

size_t cudev_heap_trim(cudev_manager *manager)
{
    cudev_manager_lock(manager);
    size_t bytes = cudev_heap_purge(manager);
    cudev_manager_unlock(manager);
    return bytes;
}

void cudev_heap_set_limit(cudev_manager *manager, size_t limit)
{
    cudev_manager_lock(manager);
    manager->limit = limit;
    if (held(manager) > limit)
        cudev_heap_purge(manager);
    cudev_manager_unlock(manager);
}

cudev_usage cudev_heap_usage(cudev_manager *manager)
{
    cudev_manager_lock(manager);
    cudev_usage usage = {manager->blocks.live, manager->blocks.cached, manager->peak, manager->limit,
                         manager->driver_allocations};
    cudev_manager_unlock(manager);
    return usage;
}
