/* The shape of each kernel's grid. This is arithmetic only, so spec/core/compute/grid_spec.lua needs no GPU.
 * `resident_blocks` is how many blocks run at once on the whole device. */
#ifndef CUDEV_BACKEND_CUDA_GRID_H
#define CUDEV_BACKEND_CUDA_GRID_H

#include "kernels/kernels.h"

/* As cudev_launch describes it. */
typedef struct {
    int64_t groups, splits;
    int team_log2, block_rows;
    cudev_traversal traversal;
    int width, height; /* of a block of wide columns */
} cudev_grid;

cudev_grid cudev_grid_for_reduction(const cudev_reduction *work, int resident_blocks);
/* The second launch, for wide columns with several splits. */
cudev_grid cudev_grid_for_fold(int64_t splits, int64_t cols);
cudev_grid cudev_grid_for_elements(int64_t count, int resident_blocks);
cudev_grid cudev_grid_for_packs(cudev_dtype dtype, int64_t count);

/* The most room that any reduction's grid needs for cudev_launch's `partials` and `tickets`. */
size_t cudev_grid_partials_bytes(int resident_blocks);
size_t cudev_grid_tickets_bytes(int resident_blocks);

#endif
