#include "core/compute/reduce.h"

#include "base/clock.h"

typedef struct {
    cudev_manager *manager;
    cudev_reduction work;
    cudev_array_list inputs;
    cudev_formula formulas[2];
} job;

static bool is_array(const cudev_expression *expression)
{
    return expression->operation == CUDEV_READ_ALL;
}

/* Arrays as they are have kernels that were built with cudev; anything else goes as formulas. */
static cudev_status set_inputs(job *j, const cudev_expression *x, const cudev_expression *y, cudev_error *err)
{
    j->inputs.count = 0;
    CUDEV_TRY(cudev_expression_prepare(x, &j->formulas[0], &j->inputs, err));
    if (y)
        CUDEV_TRY(cudev_expression_prepare(y, &j->formulas[1], &j->inputs, err));
    if (is_array(x) && (!y || is_array(y))) {
        j->work.x = x->array->data;
        j->work.y = y ? y->array->data : NULL;
    } else {
        j->work.formulas = j->formulas;
    }
    return CUDEV_OK;
}

/* Only a whole array's sum is correctly rounded. */
static cudev_op op_for(cudev_op asked, cudev_axis axis)
{
    if (axis == CUDEV_WHOLE && asked == CUDEV_SUM)
        return CUDEV_WHOLE_SUM;
    if (axis == CUDEV_WHOLE && asked == CUDEV_MEAN)
        return CUDEV_WHOLE_MEAN;
    return asked;
}

static cudev_status begin(job *j, const cudev_question *question, cudev_axis axis, cudev_error *err)
{
    const cudev_expression *x = question->x, *y = question->y;
    j->work = (cudev_reduction){op_for(question->op, axis), x->dtype, axis, .rows = 1, .cols = x->count,
                                .ddof = question->ddof};
    if (axis != CUDEV_WHOLE) {
        j->work.rows = x->dims[0];
        j->work.cols = x->dims[1];
    }
    CUDEV_TRY(set_inputs(j, x, y, err));
    if (y) {
        cudev_array like_x = cudev_expression_likeness(x), like_y = cudev_expression_likeness(y);
        CUDEV_TRY(cudev_array_check_alike(&like_x, &like_y, err));
    }
    int64_t length = axis == CUDEV_EACH_COLUMN ? j->work.rows : j->work.cols;
    if ((cudev_ops[question->op].flags & CUDEV_NEEDS_ELEMENT) && length == 0)
        return cudev_error_set(err, CUDEV_BAD_INPUT, "an empty %s has no minimum or maximum",
                               axis == CUDEV_WHOLE ? "array" : "axis");
    j->manager = cudev_array_manager(x->array);
    return cudev_arrays_begin(j->manager, j->inputs.arrays, j->inputs.count, err);
}

static cudev_status launch(job *j, void *out, cudev_error *err)
{
    j->work.out = out;
    return j->manager->ops->reduce(j->manager->context, &j->work, err);
}

static cudev_status end(job *j, cudev_status status, cudev_error *err)
{
    return cudev_arrays_end(j->manager, j->inputs.arrays, j->inputs.count, status, err);
}

cudev_status cudev_reduce(const cudev_question *question, cudev_answer *out, cudev_error *err)
{
    job j;
    CUDEV_TRY(begin(&j, question, CUDEV_WHOLE, err));
    cudev_status status = launch(&j, NULL, err);
    if (status == CUDEV_OK)
        status = j.manager->ops->answer(j.manager->context, out, err);
    return end(&j, status, err);
}

cudev_status cudev_reduce_later(const cudev_question *question, cudev_mailbox **out, cudev_error *err)
{
    job j;
    CUDEV_TRY(begin(&j, question, CUDEV_WHOLE, err));
    cudev_status status = cudev_mailboxes_take(&j.manager->mailboxes, j.manager->context, out, err);
    if (status == CUDEV_OK)
        status = launch(&j, *out, err);
    return end(&j, status, err);
}

/* Waiting on the stream would also wait for all that was queued later, so this polls, and naps once that has
 * taken long. */
cudev_status cudev_reduce_collect(cudev_manager *manager, const cudev_mailbox *mailbox, bool wait,
                                  bool *ready, cudev_answer *out, cudev_error *err)
{
    static const struct timespec nap = {.tv_nsec = 50000};
    CUDEV_TRY(manager->ops->poll(manager->context, mailbox, ready, out, err));
    if (*ready || !wait)
        return CUDEV_OK;
    for (double spin_until = cudev_now(CLOCK_MONOTONIC) + CUDEV_SPIN_SECONDS; !*ready;) {
        if (cudev_now(CLOCK_MONOTONIC) > spin_until)
            nanosleep(&nap, NULL);
        CUDEV_TRY(manager->ops->poll(manager->context, mailbox, ready, out, err));
    }
    return CUDEV_OK;
}

cudev_status cudev_reduce_axis(const cudev_question *question, cudev_axis axis, const cudev_array *out,
                               cudev_error *err)
{
    job j;
    CUDEV_TRY(begin(&j, question, axis, err));
    return end(&j, out->count > 0 ? launch(&j, out->data, err) : CUDEV_OK, err);
}
