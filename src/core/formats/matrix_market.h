/* Reads Matrix Market coordinate files, in time and memory linear in the file. */
#ifndef CUDEV_CORE_FORMATS_MATRIX_MARKET_H
#define CUDEV_CORE_FORMATS_MATRIX_MARKET_H

#include <stdio.h>

#include "core/compute/sparse.h"

/* The result has sorted columns and no duplicates. Free it even after a failure. */
cudev_status cudev_matrix_market_read(FILE *file, cudev_host_csr *out, cudev_error *err);
cudev_status cudev_matrix_market_load(const char *path, cudev_host_csr *out, cudev_error *err);
void cudev_matrix_market_free(cudev_host_csr *csr);

#endif
