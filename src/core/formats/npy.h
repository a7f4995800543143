/* Reads and writes .npy files. */
#ifndef CUDEV_CORE_FORMATS_NPY_H
#define CUDEV_CORE_FORMATS_NPY_H

#include "core/formats/npy_header.h"

/* Files move through host buffers of this size. */
enum { CUDEV_NPY_CHUNK = 16 << 20 };

/* How many of the `left` elements the next buffer takes. */
static inline int64_t cudev_npy_chunk_length(cudev_dtype dtype, int64_t left)
{
    int64_t most = CUDEV_NPY_CHUNK / (int64_t)cudev_dtype_size(dtype);
    return left < most ? left : most;
}

/* All zeros is a closed file. */
typedef struct {
    bool is_open;
    int fd;
    cudev_npy_header header;
} cudev_npy;

/* Checks the header against the file's size, and allocates nothing. */
cudev_status cudev_npy_open(const char *path, cudev_npy *out, cudev_error *err);
void cudev_npy_close(cudev_npy *file);

/* Elements in the file's own order, converted to the host's byte order. */
cudev_status cudev_npy_read(const cudev_npy *file, int64_t first, int64_t count, void *host,
                            cudev_error *err);

/* Fills an array of the header's type and count, in row-major order. */
cudev_status cudev_npy_load(const cudev_npy *file, const cudev_array *array, cudev_error *err);

/* Replaces the file only once the new one is whole on disk. */
cudev_status cudev_npy_save(const char *path, const cudev_array *array, const cudev_shape *shape,
                            cudev_error *err);

#endif
