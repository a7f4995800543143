#include "core/compute/vector.h"

/* Elements are updated in no particular order, so x may be y itself but not a shifted view of it. */
static cudev_status begin(const cudev_array *y, const cudev_array *x, cudev_error *err)
{
    if (x)
        CUDEV_TRY(cudev_array_check_alike(y, x, err));
    if (x && x->data != y->data && cudev_array_overlaps(x, y))
        return cudev_error_set(err, CUDEV_BAD_INPUT, "the two arrays overlap");
    return cudev_array_begin(y, CUDEV_WRITING, x, err);
}

static cudev_status begin_arithmetic(const cudev_array *y, const cudev_array *x, cudev_error *err)
{
    if (y->dtype != CUDEV_F32 && y->dtype != CUDEV_F64)
        return cudev_error_set(err, CUDEV_UNSUPPORTED, "arithmetic needs f32 or f64, not %s",
                               cudev_dtype_names[y->dtype]);
    return begin(y, x, err);
}

cudev_status cudev_vector_copy(const cudev_array *y, const cudev_array *x, cudev_error *err)
{
    cudev_manager *manager = cudev_array_manager(y);
    cudev_status status = CUDEV_OK;
    CUDEV_TRY(begin(y, x, err));
    if (y->count > 0 && x->data != y->data)
        status = manager->ops->copy(manager->context, y->data, x->data, cudev_array_bytes(y), NULL, err);
    return cudev_array_end(y, x, status, err);
}

/* An element of y may be computed from the same element of y, and from no other. */
static cudev_status check_overlap(const cudev_array *y, const cudev_array *input, cudev_error *err)
{
    bool coincides = input->data == y->data && input->count == y->count &&
                     cudev_dtype_size(input->dtype) == cudev_dtype_size(y->dtype);
    if (coincides || !cudev_array_overlaps(input, y))
        return CUDEV_OK;
    return cudev_error_set(
        err, CUDEV_BAD_INPUT,
        "the target partly overlaps an array that the expression reads; make a new array of the "
        "expression first, with m:array");
}

cudev_status cudev_vector_assign(const cudev_array *y, const cudev_expression *x, cudev_error *err)
{
    cudev_formula formula;
    cudev_array_list list;
    list.count = 0;
    CUDEV_TRY(cudev_expression_prepare(x, &formula, &list, err));
    cudev_array likeness = cudev_expression_likeness(x);
    likeness.dtype = formula.dtype = y->dtype;
    CUDEV_TRY(cudev_array_check_alike(y, &likeness, err));
    CUDEV_TRY(cudev_array_check_writable(y, err));
    for (int i = 0; i < list.count; i++)
        CUDEV_TRY(check_overlap(y, list.arrays[i], err));
    CUDEV_TRY(cudev_array_note_write(y, err));
    list.arrays[list.count++] = y;

    cudev_manager *manager = cudev_array_manager(y);
    cudev_status status = CUDEV_OK;
    CUDEV_TRY(cudev_arrays_begin(manager, list.arrays, list.count, err));
    if (y->count > 0)
        status = manager->ops->assign(manager->context, &formula, y->data, y->count, err);
    return cudev_arrays_end(manager, list.arrays, list.count, status, err);
}

cudev_status cudev_vector_multiply(const cudev_array *y, const cudev_array *x, cudev_error *err)
{
    cudev_manager *manager = cudev_array_manager(y);
    CUDEV_TRY(begin_arithmetic(y, x, err));
    return cudev_array_end(
        y, x, manager->ops->multiply(manager->context, y->dtype, y->data, x->data, y->count, err), err);
}

cudev_status cudev_vector_scale(const cudev_array *y, double alpha, cudev_error *err)
{
    cudev_manager *manager = cudev_array_manager(y);
    CUDEV_TRY(begin_arithmetic(y, NULL, err));
    return cudev_array_end(
        y, NULL, manager->ops->scale(manager->context, y->dtype, y->data, alpha, y->count, err), err);
}

cudev_status cudev_vector_axpy(const cudev_array *y, double alpha, const cudev_array *x, cudev_error *err)
{
    cudev_manager *manager = cudev_array_manager(y);
    CUDEV_TRY(begin_arithmetic(y, x, err));
    return cudev_array_end(
        y, x, manager->ops->axpy(manager->context, y->dtype, y->data, alpha, x->data, y->count, err), err);
}
