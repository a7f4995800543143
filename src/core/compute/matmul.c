#include "core/compute/matmul.h"

cudev_status cudev_matmul_shape(const cudev_expression *a, const cudev_expression *b, cudev_shape *shape,
                                cudev_error *err)
{
    cudev_array like_b = cudev_expression_likeness(b);
    like_b.count = a->count;
    CUDEV_TRY(cudev_array_check_alike(a->array, &like_b, err));
    if (a->dtype != CUDEV_F32 && a->dtype != CUDEV_F64)
        return cudev_error_set(err, CUDEV_UNSUPPORTED, "matmul needs f32 or f64, not %s",
                               cudev_dtype_names[a->dtype]);
    const char *problem = NULL;
    if (a->ndim > 2 || b->ndim > 2 || a->ndim + b->ndim < 3)
        problem = "matmul takes two matrices, or a matrix and a vector";
    else if (a->dims[a->ndim - 1] != b->dims[0])
        problem = "the inner lengths differ";
    if (problem)
        return cudev_error_set(err, CUDEV_BAD_INPUT, "cannot multiply %s by %s: %s",
                               cudev_shape_describe(a->ndim, a->dims).text,
                               cudev_shape_describe(b->ndim, b->dims).text, problem);
    shape->ndim = 0;
    if (a->ndim == 2)
        shape->dims[shape->ndim++] = a->dims[0];
    if (b->ndim == 2)
        shape->dims[shape->ndim++] = b->dims[1];
    return CUDEV_OK;
}

cudev_status cudev_matmul(const cudev_expression *a, const cudev_expression *b, const cudev_array *out,
                          cudev_error *err)
{
    cudev_product product = {out->dtype,          .rows = a->ndim == 2 ? a->dims[0] : 1,
                             .inner = b->dims[0], .cols = b->ndim == 2 ? b->dims[1] : 1,
                             .a = a->array->data, .b = b->array->data,
                             .c = out->data};
    if (out->count == 0 || product.inner == 0)
        return cudev_array_fill(out, 0, err);
    cudev_manager *manager = cudev_array_manager(out);
    CUDEV_TRY(cudev_array_begin(a->array, CUDEV_READING, b->array, err));
    return cudev_array_end(a->array, b->array, manager->ops->matmul(manager->context, &product, err), err);
}
