/* The header of NumPy's .npy format, versions 1 to 3. */
#ifndef CUDEV_CORE_FORMATS_NPY_HEADER_H
#define CUDEV_CORE_FORMATS_NPY_HEADER_H

#include "core/formats/tensor.h"

/* The longest header that is read; 64 dimensions need under 2 KiB. */
enum { CUDEV_NPY_HEADER_LIMIT = 16384 };

/* `start` is the first `length` bytes of a file of `file_bytes`: all of it, or CUDEV_NPY_HEADER_LIMIT. */
cudev_status cudev_npy_header_parse(const char *start, size_t length, int64_t file_bytes, cudev_tensor *out,
                                    cudev_error *err);

cudev_status cudev_npy_header_format(cudev_dtype dtype, const cudev_shape *shape,
                                     char out[CUDEV_NPY_HEADER_LIMIT], size_t *length, cudev_error *err);

#endif
