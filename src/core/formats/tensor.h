/* A tensor: an array as it lies in a file, whatever the format of the header that describes it. */
#ifndef CUDEV_CORE_FORMATS_TENSOR_H
#define CUDEV_CORE_FORMATS_TENSOR_H

#include "core/memory/array.h"

/* A type that files have. */
typedef struct {
    const char *name;     /* in safetensors */
    const char *npy_code; /* NULL if NumPy lacks it */
    size_t size;
    cudev_dtype dtype; /* what it becomes, which is at least as large */
    /* Converts in place, and returns the position of the first value that does not fit, or else `count`.
     * NULL for the dtype itself. */
    int64_t (*widen)(void *data, int64_t count);
} cudev_stored_type;

/* Starts with cudev's own types, indexed by cudev_dtype, and ends with an empty entry. */
extern const cudev_stored_type cudev_stored_types[];

typedef struct {
    const cudev_stored_type *type;
    bool big_endian, fortran_order;
    cudev_shape shape;
    int64_t count, offset;
} cudev_tensor;

/* Reads elements in the file's own order, from `first` (0-based), as the type's dtype. */
cudev_status cudev_tensor_read(int fd, const cudev_tensor *tensor, int64_t first, int64_t count, void *host,
                               cudev_error *err);

/* Where the element at `position` in the file is in row-major order. Both start at 0. */
int64_t cudev_tensor_row_major(const cudev_tensor *tensor, int64_t position);

#endif
