/* Every elementwise kernel and library routine as a plain loop over host memory. They are what the replay
 * backend computes with, and what the GPU's answers are compared with. */
#ifndef CUDEV_BACKEND_REPLAY_REFERENCE_H
#define CUDEV_BACKEND_REPLAY_REFERENCE_H

#include "backend/backend.h"

void cudev_reference_fill(cudev_dtype dtype, void *out, int64_t count, uint64_t bits);
void cudev_reference_random(cudev_dtype dtype, void *out, int64_t count, uint64_t seed);
void cudev_reference_multiply(cudev_dtype dtype, void *y, const void *x, int64_t count);
void cudev_reference_scale(cudev_dtype dtype, void *y, double alpha, int64_t count);
void cudev_reference_axpy(cudev_dtype dtype, void *y, double alpha, const void *x, int64_t count);
void cudev_reference_assign(const cudev_formula *formula, void *out, int64_t count);
void cudev_reference_matmul(const cudev_product *product);
void cudev_reference_spmv(const cudev_csr *matrix, const void *x, void *y);

#endif
