/* Unless they are exact, the twins work in long double, which holds every i64 and the square of every f64. */
#include "backend/replay/twins.h"

#include <math.h>

#include "backend/replay/exact.h"
#include "backend/replay/interpreter.h"

/* The row or column that is being reduced. */
typedef struct {
    const cudev_reduction *work;
    cudev_dtype dtype;
    const void *data;
    const cudev_formula *formula; /* in place of the data, unless NULL */
    int64_t first, stride, length;
    bool skip_nans;
} line;

static cudev_scalar element(line values, int64_t i)
{
    int64_t index = values.first + i * values.stride;
    if (values.formula)
        return cudev_interpret(values.formula, index);
    return cudev_dtype_load(values.dtype, values.data, index);
}

static long double number(line values, int64_t i)
{
    cudev_scalar value = element(values, i);
    return cudev_dtype_is_real(values.dtype) ? (long double)value.real : (long double)value.integer;
}

static bool counts(line values, long double value)
{
    return !(values.skip_nans && isnan(value));
}

static long double real_sum(line values)
{
    long double total = 0;
    for (int64_t i = 0; i < values.length; i++) {
        long double value = number(values, i);
        if (counts(values, value))
            total += value;
    }
    return total;
}

static __int128 integer_sum(line values)
{
    __int128 total = 0;
    for (int64_t i = 0; i < values.length; i++)
        total += element(values, i).integer;
    return total;
}

static long double average(line values, int64_t count)
{
    return (cudev_dtype_is_real(values.dtype) ? real_sum(values) : (long double)integer_sum(values)) / count;
}

typedef struct {
    long double centre, offset; /* the mean is their sum */
    long double squares;        /* of the deviations from it */
} moments;

/* Two passes; the second also measures what rounding left of the mean. */
static moments moments_of(line values, int64_t count)
{
    long double centre = average(values, count), deviations = 0, squares = 0;
    for (int64_t i = 0; i < values.length; i++) {
        long double value = number(values, i);
        if (counts(values, value)) {
            deviations += value - centre;
            squares += (value - centre) * (value - centre);
        }
    }
    squares -= deviations * deviations / count;
    return (moments){centre, deviations / count, squares < 0 ? 0 : squares};
}

static long double variance(line values)
{
    return moments_of(values, values.length).squares /
           fmaxl((long double)values.length - values.work->ddof, 0);
}

/* The 0-based position of the first extreme, or of the first NaN that counts; -1 if there is neither. */
static int64_t extreme(line values, bool greatest)
{
    int64_t at = -1;
    long double best = 0;
    for (int64_t i = 0; i < values.length; i++) {
        long double value = number(values, i);
        if (!counts(values, value))
            continue;
        if (isnan(value))
            return i;
        if (at < 0 || (greatest ? value > best : value < best)) {
            best = value;
            at = i;
        }
    }
    return at;
}

static cudev_answer real(long double value)
{
    return (cudev_answer){.scalar.real = (double)value};
}

static cudev_answer integer(int64_t value)
{
    return (cudev_answer){.scalar.integer = value};
}

/* Every NaN gets the same bits. */
static cudev_answer rounded(double value)
{
    return (cudev_answer){.scalar.real = isnan(value) ? NAN : value};
}

static cudev_exact exact_sum(line values)
{
    cudev_exact total = {0};
    for (int64_t i = 0; i < values.length; i++)
        cudev_exact_add(&total, element(values, i).real, 1);
    return total;
}

/* The twins, as kernels/reductions.def names them */

static cudev_answer sum(line values)
{
    if (cudev_dtype_is_real(values.dtype))
        return real(real_sum(values));
    return integer((int64_t)integer_sum(values));
}

static cudev_answer mean(line values)
{
    return real(average(values, values.length));
}

static cudev_answer whole_sum(line values)
{
    if (!cudev_dtype_is_real(values.dtype))
        return sum(values);
    cudev_exact total = exact_sum(values);
    return rounded(cudev_exact_round(&total, 0));
}

static cudev_answer whole_mean(line values)
{
    if (!cudev_dtype_is_real(values.dtype))
        return mean(values);
    cudev_exact total = exact_sum(values);
    int scale = isinf(cudev_exact_round(&total, 0)) ? 64 : 0;
    return rounded(ldexp(cudev_exact_round(&total, -scale) / (double)values.length, scale));
}

static cudev_answer min(line values)
{
    return (cudev_answer){.scalar = element(values, extreme(values, false))};
}

static cudev_answer max(line values)
{
    return (cudev_answer){.scalar = element(values, extreme(values, true))};
}

static cudev_answer argmin(line values)
{
    return integer(extreme(values, false) + 1);
}

static cudev_answer argmax(line values)
{
    return integer(extreme(values, true) + 1);
}

static cudev_answer var(line values)
{
    return real(variance(values));
}

static cudev_answer std(line values)
{
    return real(sqrtl(variance(values)));
}

static cudev_answer norm_1(line values)
{
    long double total = 0;
    for (int64_t i = 0; i < values.length; i++)
        total += fabsl(number(values, i));
    return real(total);
}

static cudev_answer norm_2(line values)
{
    long double total = 0;
    for (int64_t i = 0; i < values.length; i++) {
        long double value = number(values, i);
        total += value * value;
    }
    return real(sqrtl(fabsl(total))); /* fabsl, for the sign of a NaN */
}

static cudev_answer norm_inf(line values)
{
    long double greatest = 0;
    for (int64_t i = 0; i < values.length; i++) {
        long double size = fabsl(number(values, i));
        if (size > greatest || isnan(size))
            greatest = size;
    }
    return real(greatest);
}

static cudev_answer count_nonzero(line values)
{
    int64_t count = 0;
    for (int64_t i = 0; i < values.length; i++)
        count += number(values, i) != 0;
    return integer(count);
}

static cudev_answer dot(line x)
{
    line y = x;
    y.data = x.work->y;
    y.formula = x.formula ? x.formula + 1 : NULL;
    if (cudev_dtype_is_real(x.dtype)) {
        cudev_exact total = {0};
        for (int64_t i = 0; i < x.length; i++)
            cudev_exact_add(&total, element(x, i).real, element(y, i).real);
        return rounded(cudev_exact_round(&total, 0));
    }
    uint64_t wrapped = 0;
    for (int64_t i = 0; i < x.length; i++)
        wrapped += (uint64_t)element(x, i).integer * (uint64_t)element(y, i).integer;
    return integer((int64_t)wrapped);
}

static cudev_answer stats(line values)
{
    cudev_stats out = {0};
    values.skip_nans = true;
    for (int64_t i = 0; i < values.length; i++) {
        long double value = number(values, i);
        out.nans += isnan(value) != 0;
        out.infs += isinf(value) != 0;
    }
    out.count = values.length - out.nans;
    out.sum = sum(values).scalar;
    moments found = moments_of(values, out.count);
    out.mean = (double)found.centre;
    out.mean_low = (double)(found.centre - out.mean + found.offset);
    out.var = (double)(found.squares / out.count);
    out.std = (double)sqrtl(found.squares / out.count);
    if (out.count > 0) {
        out.argmin = extreme(values, false) + 1;
        out.argmax = extreme(values, true) + 1;
        out.min = element(values, out.argmin - 1);
        out.max = element(values, out.argmax - 1);
    }
    return (cudev_answer){.stats = out};
}

static cudev_answer (*const twins[])(line values) = {
#define REDUCTION(op, method, reducer, twin, ...) [CUDEV_##op] = (twin),
#include "kernels/reductions.def"
};

void cudev_twin_reduce(const cudev_reduction *work, cudev_answer *answer)
{
    line row = {work, work->dtype, work->x, work->formulas, .stride = 1, .length = work->cols};
    line column = {work, work->dtype, work->x, work->formulas, .stride = work->cols, .length = work->rows};
    cudev_dtype result = cudev_result_dtype(work->op, work->dtype);
    if (work->axis == CUDEV_WHOLE) {
        *answer = twins[work->op](row);
    } else if (work->axis == CUDEV_EACH_ROW) {
        for (int64_t i = 0; i < work->rows; i++, row.first += work->cols)
            cudev_dtype_store(result, work->out, i, twins[work->op](row).scalar);
    } else {
        for (int64_t i = 0; i < work->cols; i++, column.first++)
            cudev_dtype_store(result, work->out, i, twins[work->op](column).scalar);
    }
}
