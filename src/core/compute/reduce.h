/* Reductions of an array or an expression: whole, or along an axis. */
#ifndef CUDEV_CORE_COMPUTE_REDUCE_H
#define CUDEV_CORE_COMPUTE_REDUCE_H

#include "core/compute/expression.h"

/* `y` and `ddof` are for the reductions that take them. */
typedef struct {
    cudev_op op;
    const cudev_expression *x, *y;
    double ddof;
} cudev_question;

/* Waits for the answer. */
cudev_status cudev_reduce(const cudev_question *question, cudev_answer *out, cudev_error *err);

/* Does not wait. If it sets `out`, even on failure, the caller puts that back among the manager's mailboxes.
 */
cudev_status cudev_reduce_later(const cudev_question *question, cudev_mailbox **out, cudev_error *err);

/* With `wait` it returns only when the answer is ready. */
cudev_status cudev_reduce_collect(cudev_manager *manager, const cudev_mailbox *mailbox, bool wait,
                                  bool *ready, cudev_answer *out, cudev_error *err);

/* `x` has two dimensions. `out` has cudev_result_dtype and an element for each row or column. */
cudev_status cudev_reduce_axis(const cudev_question *question, cudev_axis axis, const cudev_array *out,
                               cudev_error *err);

#endif
