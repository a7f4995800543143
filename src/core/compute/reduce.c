#include "core/compute/reduce.h"

static cudev_status check_length(cudev_op op, int64_t length, const char *what, cudev_error *err)
{
    if ((cudev_ops[op].flags & CUDEV_NEEDS_ELEMENT) && length == 0)
        return cudev_error_set(err, CUDEV_BAD_INPUT, "an empty %s has no minimum or maximum", what);
    return CUDEV_OK;
}

cudev_status cudev_reduce(cudev_op op, const cudev_array *x, const cudev_array *y, double ddof,
                          cudev_answer *out, cudev_error *err)
{
    cudev_manager *manager = cudev_array_manager(x);
    cudev_reduction work = {op, x->dtype, CUDEV_WHOLE, x->data, y ? y->data : NULL, 1, x->count, ddof, NULL};
    if (y)
        CUDEV_TRY(cudev_array_check_alike(x, y, err));
    CUDEV_TRY(check_length(op, x->count, "array", err));
    CUDEV_TRY(cudev_array_begin(x, CUDEV_READING, y, err));
    cudev_status status = manager->ops->reduce(manager->context, &work, err);
    if (status == CUDEV_OK)
        status = manager->ops->answer(manager->context, out, err);
    return cudev_array_end(x, y, status, err);
}

cudev_status cudev_reduce_axis(cudev_op op, const cudev_array *x, int64_t rows, int64_t cols, cudev_axis axis,
                               double ddof, const cudev_array *out, cudev_error *err)
{
    cudev_manager *manager = cudev_array_manager(x);
    cudev_reduction work = {op, x->dtype, axis, x->data, NULL, rows, cols, ddof, out->data};
    CUDEV_TRY(check_length(op, axis == CUDEV_EACH_ROW ? cols : rows, "axis", err));
    if (out->count == 0)
        return CUDEV_OK;
    CUDEV_TRY(cudev_array_begin(out, CUDEV_WRITING, x, err));
    return cudev_array_end(out, x, manager->ops->reduce(manager->context, &work, err), err);
}
