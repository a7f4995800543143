/* The product of dense matrices. A vector counts as a row on the left, and as a column on the right. */
#ifndef CUDEV_CORE_COMPUTE_MATMUL_H
#define CUDEV_CORE_COMPUTE_MATMUL_H

#include "core/compute/expression.h"

/* `a` and `b` are arrays. This checks them, and gives the product's shape. */
cudev_status cudev_matmul_shape(const cudev_expression *a, const cudev_expression *b, cudev_shape *shape,
                                cudev_error *err);

/* `out` is a new array of that shape, and of their type. */
cudev_status cudev_matmul(const cudev_expression *a, const cudev_expression *b, const cudev_array *out,
                          cudev_error *err);

#endif
