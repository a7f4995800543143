/* Reads Matrix Market files, in time and memory linear in the file. */
#ifndef CUDEV_CORE_FORMATS_MATRIX_MARKET_H
#define CUDEV_CORE_FORMATS_MATRIX_MARKET_H

#include <stdio.h>

#include "core/compute/sparse.h"

typedef struct {
    int64_t rows, cols;
    cudev_dtype dtype;    /* f64 or i64 */
    cudev_scalar *values; /* row by row */
} cudev_host_dense;

/* Reads a coordinate file into `sparse`, with sorted columns and no duplicates, or an array file into
 * `dense`. The other is NULL. Free the result even after a failure. */
cudev_status cudev_matrix_market_read(FILE *file, cudev_host_csr *sparse, cudev_host_dense *dense,
                                      cudev_error *err);
cudev_status cudev_matrix_market_load(const char *path, cudev_host_csr *sparse, cudev_host_dense *dense,
                                      cudev_error *err);
void cudev_matrix_market_free(cudev_host_csr *csr);

#endif
