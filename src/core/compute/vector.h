/* Elementwise updates of y. They are queued on the manager's stream. All but the first two need f32 or f64.
 */
#ifndef CUDEV_CORE_COMPUTE_VECTOR_H
#define CUDEV_CORE_COMPUTE_VECTOR_H

#include "core/compute/expression.h"

cudev_status cudev_vector_copy(const cudev_array *y, const cudev_array *x, cudev_error *err);
/* Converts the elements to y's type, as astype does. */
cudev_status cudev_vector_assign(const cudev_array *y, const cudev_expression *x, cudev_error *err);
cudev_status cudev_vector_multiply(const cudev_array *y, const cudev_array *x, cudev_error *err);
cudev_status cudev_vector_scale(const cudev_array *y, double alpha, cudev_error *err);
cudev_status cudev_vector_axpy(const cudev_array *y, double alpha, const cudev_array *x, cudev_error *err);

#endif
