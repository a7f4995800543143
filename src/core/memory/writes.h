/* When cudev last wrote to each address of a manager, so that an expression can tell that it is stale. Going
 * by address makes it exact for views, and for memory that is borrowed twice. Only the manager's owner uses
 * it. */
#ifndef CUDEV_CORE_MEMORY_WRITES_H
#define CUDEV_CORE_MEMORY_WRITES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

/* Time here is a count, which goes up when an array becomes part of an expression. */
typedef uint64_t cudev_moment;
#define CUDEV_NEVER UINT64_MAX

/* All zeros has no writes. */
typedef struct {
    cudev_moment now, latest; /* `latest` is that of the last write */
    cudev_moment lost;        /* when memory last ran out, and so any address may have been written */
    void *spans;              /* a tree of <search.h> */
} cudev_writes;

/* Gives a moment that is later than every write so far. */
static inline cudev_moment cudev_writes_tick(cudev_writes *writes)
{
    return ++writes->now;
}

cudev_status cudev_writes_note(cudev_writes *writes, const void *start, size_t bytes, cudev_error *err);

/* Whether any of those bytes was written at that moment or later. */
bool cudev_writes_since(const cudev_writes *writes, const void *start, size_t bytes, cudev_moment moment);

/* For memory that no array can read any more. */
void cudev_writes_forget(cudev_writes *writes, const void *start, size_t bytes);
void cudev_writes_clear(cudev_writes *writes);

#endif
