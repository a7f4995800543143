/* An expression: a tree of operations on arrays and numbers, with the rules for its type and shape. Whoever
 * makes a node keeps it, and all that it points to, alive and in place. */
#ifndef CUDEV_CORE_COMPUTE_EXPRESSION_H
#define CUDEV_CORE_COMPUTE_EXPRESSION_H

#include "core/memory/array.h"

typedef struct cudev_expression {
    cudev_operation operation; /* CUDEV_READ_ALL for an array */
    cudev_dtype working, dtype;
    bool is_mask;   /* a u8 that is known to be 0 or 1, which no array is */
    int most_steps; /* counting a part that is used twice perhaps twice */
    const struct cudev_expression *inputs[CUDEV_MOST_INPUTS];
    const cudev_array *array; /* one of those that it reads; NULL for a number */
    cudev_scalar number;      /* as a cudev_operand has it */
    /* Writing to its array since then makes a leaf stale. Any other node has the earliest of its inputs'. */
    cudev_moment built;
    int ndim;
    const int64_t *dims;
    int64_t count;
} cudev_expression;

static inline cudev_expression cudev_expression_of_array(const cudev_array *array, int ndim,
                                                         const int64_t *dims)
{
    return (cudev_expression){CUDEV_READ_ALL,  array->dtype,   array->dtype,
                              .most_steps = 1, .array = array, .built = CUDEV_NEVER,
                              .ndim = ndim,    .dims = dims,   .count = array->count};
}

/* For an array that becomes the input of an operation: a write from now on makes it stale. */
static inline void cudev_expression_watch(cudev_expression *leaf)
{
    leaf->built = cudev_writes_tick(&cudev_array_manager(leaf->array)->writes);
}

/* The same expression, but no write makes it stale. */
static inline cudev_expression cudev_expression_live(cudev_expression expression)
{
    expression.built = CUDEV_NEVER;
    return expression;
}

/* An i64 or an f64, until an operation gives it a type. */
static inline cudev_expression cudev_expression_of_number(cudev_dtype dtype, cudev_scalar number)
{
    return (cudev_expression){CUDEV_NUMBER,        dtype, dtype, .most_steps = 1, .number = number,
                              .built = CUDEV_NEVER};
}

/* Changes those of the inputs that are numbers. Each other input's `array` must be open. */
cudev_status cudev_expression_apply(cudev_operation operation, cudev_expression *const *inputs,
                                    cudev_expression *out, cudev_error *err);
cudev_status cudev_expression_astype(const cudev_expression *input, cudev_dtype dtype, cudev_expression *out,
                                     cudev_error *err);

/* Every array that some work touches. */
typedef struct {
    int count;
    const cudev_array *arrays[2 * CUDEV_MOST_STEPS];
} cudev_array_list;

/* Also adds the arrays that it reads, open or not, to the list, in the order of their steps. */
void cudev_expression_flatten(const cudev_expression *expression, cudev_formula *out, cudev_array_list *list);

/* The same, but it fails unless they are all open and the expression is not stale. */
cudev_status cudev_expression_prepare(const cudev_expression *expression, cudev_formula *out,
                                      cudev_array_list *list, cudev_error *err);

/* An array with the expression's manager, type and length, to be compared with and never read. */
static inline cudev_array cudev_expression_likeness(const cudev_expression *expression)
{
    return (cudev_array){expression->array->storage, .count = expression->count, .dtype = expression->dtype};
}

cudev_shape cudev_expression_shape(const cudev_expression *expression);

/* Such as "{3, 4}". */
typedef struct {
    char text[128];
} cudev_shape_text;
cudev_shape_text cudev_shape_describe(int ndim, const int64_t *dims);

#endif
