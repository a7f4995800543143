/* Reductions of an array: whole, or along an axis. */
#ifndef CUDEV_CORE_COMPUTE_REDUCE_H
#define CUDEV_CORE_COMPUTE_REDUCE_H

#include "core/memory/array.h"

/* `y` and `ddof` are for the reductions that take them. Waits for the answer. */
cudev_status cudev_reduce(cudev_op op, const cudev_array *x, const cudev_array *y, double ddof,
                          cudev_answer *out, cudev_error *err);

/* `x` is rows by cols. `out` has cudev_result_dtype and an element for each row or column. */
cudev_status cudev_reduce_axis(cudev_op op, const cudev_array *x, int64_t rows, int64_t cols, cudev_axis axis,
                               double ddof, const cudev_array *out, cudev_error *err);

#endif
