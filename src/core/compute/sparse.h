/* Sparse matrices in compressed sparse row form. */
#ifndef CUDEV_CORE_COMPUTE_SPARSE_H
#define CUDEV_CORE_COMPUTE_SPARSE_H

#include "core/memory/array.h"

/* On the host; indices start at 0. Rows, columns and nonzeros are each at most INT32_MAX. */
typedef struct {
    int64_t rows, cols, nonzeros;
    int32_t *offsets, *columns;
    double *values;
} cudev_host_csr;

/* Its owner allocates the four arrays, since only it can run Lua's collector: first the three that hold the
 * matrix, and after cudev_sparse_upload, `work`. All zeros is a closed matrix. */
typedef struct {
    int64_t rows, cols, nonzeros;
    cudev_array offsets, columns, values, work;
    void *plan;
} cudev_sparse;

/* Whether the offsets and columns stay within the matrix. */
cudev_status cudev_sparse_check(const cudev_host_csr *csr, cudev_error *err);

/* Overwrites csr->values when it narrows them to f32. */
cudev_status cudev_sparse_upload(cudev_sparse *matrix, cudev_host_csr *csr, size_t *work_bytes,
                                 cudev_error *err);

void cudev_sparse_close(cudev_sparse *matrix);

/* y = matrix * x */
cudev_status cudev_sparse_multiply(const cudev_sparse *matrix, const cudev_array *x, const cudev_array *y,
                                   cudev_error *err);

/* `out` has the matrix's type and min(rows, cols) elements. */
cudev_status cudev_sparse_diagonal(const cudev_sparse *matrix, const cudev_array *out, cudev_error *err);

#endif
