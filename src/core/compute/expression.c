#include "core/compute/expression.h"

#include <stdio.h>
#include <string.h>

/* Steps */

typedef struct {
    const cudev_expression *root;
    cudev_formula *formula;
    cudev_array_list *list;
    const void *sources[CUDEV_MOST_STEPS]; /* of each step: its array, or else its node */
} flattening;

static cudev_operation way_to_read(const cudev_expression *array, const cudev_expression *root)
{
    if (array->count == root->count)
        return CUDEV_READ_ALL;
    if (array->count == 1)
        return CUDEV_READ_ONE;
    return array->ndim == 1 || array->dims[0] == 1 ? CUDEV_READ_ROW : CUDEV_READ_COLUMN;
}

/* Returns the node's step, which it adds unless it is there already; -1 if there is no room. */
/* NOLINTNEXTLINE(misc-no-recursion): no expression is deeper than CUDEV_MOST_STEPS */
static int add_step(flattening *f, const cudev_expression *node)
{
    cudev_formula *formula = f->formula;
    const void *source = node->operation == CUDEV_READ_ALL ? (const void *)node->array : node;
    for (int at = formula->step_count - 1; at >= 0; at--)
        if (f->sources[at] == source)
            return at;

    cudev_step step = {node->operation, node->working, node->dtype, {0}};
    for (int i = 0; i < CUDEV_MOST_INPUTS && node->inputs[i]; i++) {
        int input = add_step(f, node->inputs[i]);
        if (input < 0)
            return -1;
        step.inputs[i] = (uint16_t)input;
    }
    if (formula->step_count == CUDEV_MOST_STEPS)
        return -1;
    if (node->operation == CUDEV_NUMBER) {
        step.inputs[0] = (uint16_t)formula->operand_count;
        formula->operands[formula->operand_count++].number = node->number;
    } else if (node->operation == CUDEV_READ_ALL) {
        step.operation = way_to_read(node, f->root);
        step.inputs[0] = (uint16_t)formula->operand_count;
        formula->operands[formula->operand_count++].data = node->array->data;
        f->list->arrays[f->list->count++] = node->array;
    }
    f->sources[formula->step_count] = source;
    formula->steps[formula->step_count] = step;
    return formula->step_count++;
}

static bool flatten(const cudev_expression *expression, cudev_formula *out, cudev_array_list *list)
{
    flattening f;
    f.root = expression;
    f.formula = out;
    f.list = list;
    out->dtype = expression->dtype;
    out->step_count = out->operand_count = 0;
    out->cols = expression->ndim == 2 ? expression->dims[1] : 1;
    return add_step(&f, expression) >= 0;
}

void cudev_expression_flatten(const cudev_expression *expression, cudev_formula *out, cudev_array_list *list)
{
    flatten(expression, out, list); /* it fitted when it was made */
}

/* The operations that have been looked at, since a part may be used any number of times. */
typedef struct {
    int count;
    const cudev_expression *nodes[CUDEV_MOST_STEPS];
} visited;

/* NOLINTNEXTLINE(misc-no-recursion): no expression is deeper than CUDEV_MOST_STEPS */
static bool is_stale(const cudev_expression *node, const cudev_writes *writes, visited *seen)
{
    if (node->built > writes->latest)
        return false;
    if (node->operation == CUDEV_READ_ALL)
        return cudev_writes_since(writes, node->array->data, cudev_array_bytes(node->array), node->built);
    for (int i = 0; i < seen->count; i++)
        if (seen->nodes[i] == node)
            return false;
    seen->nodes[seen->count++] = node;
    for (int i = 0; i < CUDEV_MOST_INPUTS && node->inputs[i]; i++)
        if (is_stale(node->inputs[i], writes, seen))
            return true;
    return false;
}

cudev_status cudev_expression_prepare(const cudev_expression *expression, cudev_formula *out,
                                      cudev_array_list *list, cudev_error *err)
{
    cudev_expression_flatten(expression, out, list);
    for (int i = 0; i < list->count; i++)
        if (!cudev_array_is_open(list->arrays[i]))
            return cudev_error_set(err, CUDEV_BAD_INPUT, "an operand cannot be read: %s",
                                   cudev_array_why_closed(list->arrays[i]));
    visited seen;
    seen.count = 0;
    if (is_stale(expression, &cudev_array_manager(expression->array)->writes, &seen))
        return cudev_error_set(
            err, CUDEV_BAD_INPUT,
            "the expression is stale: an array that it reads has been written since it was "
            "built. Take its value before the write with m:array(e), or use e:live(), which "
            "reads its arrays afresh each time");
    return CUDEV_OK;
}

static cudev_status check_size(cudev_expression *expression, cudev_error *err)
{
    if (expression->most_steps <= CUDEV_MOST_STEPS)
        return CUDEV_OK;
    cudev_formula formula;
    cudev_array_list list = {0};
    if (!flatten(expression, &formula, &list))
        return cudev_error_set(
            err, CUDEV_BAD_INPUT,
            "an expression may have %d operations, arrays and numbers in all; make an array "
            "of a part of it, with m:array",
            CUDEV_MOST_STEPS);
    expression->most_steps = formula.step_count;
    return CUDEV_OK;
}

/* Types */

static cudev_dtype widened(cudev_dtype dtype)
{
    return dtype == CUDEV_F16 || dtype == CUDEV_BF16 ? CUDEV_F32 : dtype;
}

/* u8 gives way to every other type. */
static cudev_dtype promoted(cudev_dtype a, cudev_dtype b)
{
    if (a == b || b == CUDEV_U8)
        return a;
    if (a == CUDEV_U8)
        return b;
    return cudev_dtype_is_real(a) || cudev_dtype_is_real(b) ? CUDEV_F64 : CUDEV_I64;
}

/* In u8, 2 * mask - 1 would wrap. */
static bool widens_masks(cudev_operation operation)
{
    return operation == CUDEV_ADD || operation == CUDEV_SUBTRACT || operation == CUDEV_MULTIPLY ||
           operation == CUDEV_NEGATE;
}

static cudev_dtype working_type(cudev_operation operation, cudev_expression *const *inputs)
{
    const cudev_operation_info *info = &cudev_operations[operation];
    cudev_dtype dtype = CUDEV_U8;
    bool has_array = false, only_masks = true, needs_real = info->rule == CUDEV_GIVES_REAL;
    for (int i = info->rule == CUDEV_CHOOSES; i < info->inputs; i++) {
        if (inputs[i]->array) {
            has_array = true;
            only_masks &= inputs[i]->is_mask;
            dtype = promoted(dtype, widened(inputs[i]->dtype));
        } else if (inputs[i]->dtype == CUDEV_F64) {
            needs_real = true;
        }
    }
    if (needs_real && !cudev_dtype_is_real(dtype))
        return CUDEV_F64;
    if (!has_array)
        return CUDEV_I64;
    return only_masks && widens_masks(operation) ? CUDEV_I32 : dtype;
}

static bool is_zero_or_one(const cudev_expression *input)
{
    if (input->array)
        return input->is_mask;
    return cudev_dtype_load(input->dtype, &input->number, 0).integer <= 1;
}

/* What stays in u8 and starts from 0 and 1 alone, such as the maximum of two masks, is a mask too. */
static bool is_mask(const cudev_expression *node)
{
    const cudev_operation_info *info = &cudev_operations[node->operation];
    if (info->rule == CUDEV_GIVES_MASK || info->rule == CUDEV_TAKES_MASKS)
        return true;
    if (node->dtype != CUDEV_U8)
        return false;
    for (int i = info->rule == CUDEV_CHOOSES; i < info->inputs; i++)
        if (!is_zero_or_one(node->inputs[i]))
            return false;
    return true;
}

static cudev_status give_type(cudev_expression *number, cudev_dtype dtype, cudev_error *err)
{
    cudev_scalar value = number->number;
    if (number->dtype == CUDEV_I64 && dtype == CUDEV_F32)
        value.real = (float)value.integer;
    else if (number->dtype == CUDEV_I64 && dtype == CUDEV_F64)
        value.real = (double)value.integer;
    if (!cudev_dtype_store(dtype, &number->number, 0, value) && !cudev_dtype_is_real(dtype))
        return cudev_error_set(err, CUDEV_BAD_INPUT, "%lld does not fit %s; widen the other side with astype",
                               (long long)value.integer, cudev_dtype_names[dtype]);
    number->working = number->dtype = dtype;
    return CUDEV_OK;
}

static cudev_status check_mask(const cudev_expression *input, cudev_error *err)
{
    if (input->array && input->dtype == CUDEV_U8)
        return CUDEV_OK;
    return cudev_error_set(err, CUDEV_BAD_INPUT, "a mask was expected, such as x:gt(0) or a u8 array, got %s",
                           input->array ? cudev_dtype_names[input->dtype] : "a number");
}

/* Shapes */

cudev_shape cudev_expression_shape(const cudev_expression *expression)
{
    cudev_shape shape = {.ndim = expression->ndim};
    memcpy(shape.dims, expression->dims, (size_t)shape.ndim * sizeof *shape.dims);
    return shape;
}

cudev_shape_text cudev_shape_describe(int ndim, const int64_t *dims)
{
    enum { LONGEST_DIMENSION = 32 };
    cudev_shape_text out = {"{"};
    char *end = out.text + 1;
    int shown = 0;
    for (; shown < ndim && end + LONGEST_DIMENSION < out.text + sizeof out.text; shown++)
        end += sprintf(end, "%s%lld", shown ? ", " : "", (long long)dims[shown]);
    stpcpy(end, shown < ndim ? ", ...}" : "}");
    return out;
}

static bool same_shape(const cudev_expression *a, const cudev_expression *b)
{
    return a->ndim == b->ndim && !memcmp(a->dims, b->dims, (size_t)a->ndim * sizeof *a->dims);
}

static bool is_row_or_column(const cudev_expression *part, const cudev_expression *whole)
{
    if (whole->ndim != 2)
        return false;
    if (part->ndim == 1)
        return part->dims[0] == whole->dims[1];
    return part->ndim == 2 && (part->dims[0] == whole->dims[0] || part->dims[0] == 1) &&
           (part->dims[1] == whole->dims[1] || part->dims[1] == 1);
}

static bool fits_in(const cudev_expression *part, const cudev_expression *whole)
{
    return same_shape(part, whole) || is_row_or_column(part, whole);
}

/* Finds the input whose shape the others fit in. */
static cudev_status find_whole(const cudev_expression *const *inputs, const cudev_expression **whole,
                               cudev_error *err)
{
    *whole = NULL;
    for (int i = 0; i < CUDEV_MOST_INPUTS && inputs[i]; i++)
        if (inputs[i]->array && (!*whole || is_row_or_column(*whole, inputs[i])))
            *whole = inputs[i];
    if (!*whole)
        return cudev_error_set(err, CUDEV_BAD_INPUT, "an operand must be an array or an expression");
    for (int i = 0; i < CUDEV_MOST_INPUTS && inputs[i]; i++) {
        if (!inputs[i]->array)
            continue;
        CUDEV_TRY(cudev_array_check_together((*whole)->array, inputs[i]->array, err));
        if (!fits_in(inputs[i], *whole))
            return cudev_error_set(err, CUDEV_BAD_INPUT,
                                   "the shapes %s and %s do not fit: they must be equal, or one a row "
                                   "({cols} or {1, cols}) or a column ({rows, 1}) of the other",
                                   cudev_shape_describe((*whole)->ndim, (*whole)->dims).text,
                                   cudev_shape_describe(inputs[i]->ndim, inputs[i]->dims).text);
    }
    return CUDEV_OK;
}

/* Nodes */

/* Fills in what follows from the node's inputs. */
static cudev_status complete(cudev_expression *node, cudev_error *err)
{
    const cudev_expression *whole;
    CUDEV_TRY(find_whole(node->inputs, &whole, err));
    node->array = whole->array;
    node->ndim = whole->ndim;
    node->dims = whole->dims;
    node->count = whole->count;
    node->most_steps = 1;
    node->built = CUDEV_NEVER;
    for (int i = 0; i < CUDEV_MOST_INPUTS && node->inputs[i]; i++) {
        node->most_steps += node->inputs[i]->most_steps;
        if (node->inputs[i]->built < node->built)
            node->built = node->inputs[i]->built;
    }
    return check_size(node, err);
}

static bool is_two(const cudev_expression *input)
{
    return !input->array &&
           (input->dtype == CUDEV_I64 ? input->number.integer == 2 : input->number.real == 2);
}

cudev_status cudev_expression_apply(cudev_operation operation, cudev_expression *const *inputs,
                                    cudev_expression *out, cudev_error *err)
{
    if (operation == CUDEV_POWER && is_two(inputs[1]))
        operation = CUDEV_SQUARE;
    cudev_dtype working = working_type(operation, inputs);
    bool gives_mask = cudev_operations[operation].rule == CUDEV_GIVES_MASK;
    *out = (cudev_expression){operation, working, .dtype = gives_mask ? CUDEV_U8 : working};
    for (int i = 0; i < cudev_operations[operation].inputs; i++) {
        if (cudev_is_mask_input(operation, i))
            CUDEV_TRY(check_mask(inputs[i], err));
        if (!inputs[i]->array)
            CUDEV_TRY(give_type(inputs[i], working, err));
        out->inputs[i] = inputs[i];
    }
    out->is_mask = is_mask(out);
    return complete(out, err);
}

cudev_status cudev_expression_astype(const cudev_expression *input, cudev_dtype dtype, cudev_expression *out,
                                     cudev_error *err)
{
    *out = (cudev_expression){CUDEV_ASTYPE, dtype, dtype, .inputs = {input}};
    return complete(out, err);
}
