/* An array: a typed, contiguous stretch of a storage. Its shape is kept by whoever needs one. */
#ifndef CUDEV_CORE_MEMORY_ARRAY_H
#define CUDEV_CORE_MEMORY_ARRAY_H

#include "core/memory/storage.h"

enum { CUDEV_MAX_DIMENSIONS = 64 }; /* as in NumPy */

typedef struct {
    int ndim;
    int64_t dims[CUDEV_MAX_DIMENSIONS];
} cudev_shape;

/* False if a dimension is negative or the bytes would not fit in 63 bits. */
bool cudev_shape_count(const cudev_shape *shape, cudev_dtype dtype, int64_t *count);

/* All zeros is a closed array. Every function but the constructors and the four below expects an open one.
 */
typedef struct {
    cudev_storage *storage;
    void *data;
    int64_t count;
    cudev_dtype dtype;
    bool is_view;
} cudev_array;

static inline bool cudev_array_is_open(const cudev_array *array)
{
    return array->storage && !array->storage->revoked;
}

/* For one that is not open. */
const char *cudev_array_why_closed(const cudev_array *array);

/* Closing also closes an array's views; forgetting it leaves them the memory. */
void cudev_array_close(cudev_array *array);
void cudev_array_forget(cudev_array *array);

static inline size_t cudev_array_bytes(const cudev_array *array)
{
    return (size_t)array->count * cudev_dtype_size(array->dtype);
}

static inline cudev_manager *cudev_array_manager(const cudev_array *array)
{
    return array->storage->manager;
}

/* `count` has passed cudev_shape_count. */
cudev_status cudev_array_new(cudev_manager *manager, cudev_dtype dtype, int64_t count,
                             cudev_lifetime lifetime, cudev_array *out, cudev_error *err);
cudev_status cudev_array_pin(cudev_manager *manager, cudev_dtype dtype, int64_t count, cudev_array *out,
                             cudev_error *err);
cudev_status cudev_array_wrap(cudev_manager *manager, void *memory, cudev_dtype dtype, int64_t count,
                              cudev_loan loan, cudev_array *out, cudev_error *err);
void cudev_array_view(const cudev_array *base, int64_t first, int64_t count, cudev_array *out);

/* Brackets backend calls on `target` and, if not NULL, `other`, which share a manager. Work on borrowed
 * memory waits for its lender's stream, which then waits for it. `end` passes the work's status on. */
typedef enum { CUDEV_READING, CUDEV_WRITING } cudev_access;
cudev_status cudev_array_begin(const cudev_array *target, cudev_access access, const cudev_array *other,
                               cudev_error *err);
cudev_status cudev_array_end(const cudev_array *target, const cudev_array *other, cudev_status status,
                             cudev_error *err);

/* The same for a list of arrays of one manager, which may be empty. */
cudev_status cudev_arrays_begin(cudev_manager *manager, const cudev_array *const *arrays, int count,
                                cudev_error *err);
cudev_status cudev_arrays_end(cudev_manager *manager, const cudev_array *const *arrays, int count,
                              cudev_status status, cudev_error *err);

/* cudev_array_begin does both for a target that is written. The second makes its expressions stale. */
cudev_status cudev_array_check_writable(const cudev_array *array, cudev_error *err);
cudev_status cudev_array_note_write(const cudev_array *array, cudev_error *err);

/* These wait until they are done. `first` starts at 0. */
cudev_status cudev_array_read(const cudev_array *array, int64_t first, int64_t count, void *host,
                              cudev_error *err);
cudev_status cudev_array_write(const cudev_array *array, int64_t first, int64_t count, const void *host,
                               cudev_error *err);
cudev_status cudev_array_settle(const cudev_array *array, cudev_error *err);
cudev_status cudev_array_transfer(const cudev_array *to, const cudev_array *from, cudev_error *err);

/* The element is the low bytes of `bits`. */
cudev_status cudev_array_fill(const cudev_array *array, uint64_t bits, cudev_error *err);
cudev_status cudev_array_randomise(const cudev_array *array, uint64_t seed, cudev_error *err);

/* These fail, naming both sides, unless the two have the same manager; or that, and type and length. */
cudev_status cudev_array_check_together(const cudev_array *a, const cudev_array *b, cudev_error *err);
cudev_status cudev_array_check_alike(const cudev_array *a, const cudev_array *b, cudev_error *err);

bool cudev_array_overlaps(const cudev_array *a, const cudev_array *b);

#endif
