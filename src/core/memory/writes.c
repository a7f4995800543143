#include "core/memory/writes.h"

#include <search.h>
#include <stdlib.h>

/* No two in the tree overlap. */
typedef struct {
    uintptr_t start, end;
    cudev_moment written;
} span;

/* Spans that overlap are equal, so a search finds one of those that overlap its key. */
static int compare(const void *left, const void *right)
{
    const span *a = left, *b = right;
    if (a->end <= b->start)
        return -1;
    return b->end <= a->start;
}

static span *find(const cudev_writes *writes, uintptr_t start, uintptr_t end)
{
    span **found = start < end ? tfind(&(span){start, end, 0}, &writes->spans, compare) : NULL;
    return found ? *found : NULL;
}

static bool insert(cudev_writes *writes, span wanted)
{
    span *copy = malloc(sizeof *copy);
    if (!copy)
        return false;
    *copy = wanted;
    if (tsearch(copy, &writes->spans, compare))
        return true;
    free(copy);
    return false;
}

static void discard(cudev_writes *writes, span *old)
{
    tdelete(old, &writes->spans, compare);
    free(old);
}

/* Takes those addresses out of every span. None may reach beyond both of their ends. */
static void vacate(cudev_writes *writes, uintptr_t start, uintptr_t end)
{
    for (span *old; (old = find(writes, start, end));) {
        if (old->start < start)
            old->end = start;
        else if (old->end > end)
            old->start = end;
        else
            discard(writes, old);
    }
}

/* It joins neighbours of the same moment, so that filling an array element by element leaves one span. */
static bool occupy(cudev_writes *writes, span wanted)
{
    span *before = find(writes, wanted.start - 1, wanted.start),
         *after = find(writes, wanted.end, wanted.end + 1);
    if (after && after->written == wanted.written) {
        wanted.end = after->end;
        discard(writes, after);
    }
    if (!before || before->written != wanted.written)
        return insert(writes, wanted);
    before->end = wanted.end;
    return true;
}

static bool record(cudev_writes *writes, span wanted)
{
    span *old = find(writes, wanted.start, wanted.end);
    if (old && old->start == wanted.start && old->end == wanted.end) {
        old->written = wanted.written;
        return true;
    }
    if (old && old->start < wanted.start && old->end > wanted.end) {
        if (old->written == wanted.written)
            return true;
        span rest = {wanted.end, old->end, old->written};
        old->end = wanted.start;
        if (!insert(writes, rest))
            return false;
    }
    vacate(writes, wanted.start, wanted.end);
    return occupy(writes, wanted);
}

cudev_status cudev_writes_note(cudev_writes *writes, const void *start, size_t bytes, cudev_error *err)
{
    if (writes->now == 0 || bytes == 0) /* before the first expression, no write matters */
        return CUDEV_OK;
    writes->latest = writes->now;
    if (record(writes, (span){(uintptr_t)start, (uintptr_t)start + bytes, writes->now}))
        return CUDEV_OK;
    writes->lost = writes->now;
    return cudev_error_no_host_memory(err);
}

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than the tree, which is balanced */
static bool has_since(const cudev_writes *writes, uintptr_t start, uintptr_t end, cudev_moment moment)
{
    const span *found = find(writes, start, end);
    if (!found)
        return false;
    return found->written >= moment || has_since(writes, start, found->start, moment) ||
           has_since(writes, found->end, end, moment);
}

bool cudev_writes_since(const cudev_writes *writes, const void *start, size_t bytes, cudev_moment moment)
{
    return writes->lost >= moment || has_since(writes, (uintptr_t)start, (uintptr_t)start + bytes, moment);
}

void cudev_writes_forget(cudev_writes *writes, const void *start, size_t bytes)
{
    uintptr_t first = (uintptr_t)start, end = first + bytes;
    const span *old = find(writes, first, end);
    /* Splitting a span would take memory, and keeping it does no harm. */
    if (old && (old->start >= first || old->end <= end))
        vacate(writes, first, end);
}

void cudev_writes_clear(cudev_writes *writes)
{
    tdestroy(writes->spans, free);
    writes->spans = NULL;
}
