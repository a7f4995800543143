/* What a reduction is asked and what it answers: the words that the core, backends and kernels share. */
#ifndef CUDEV_KERNELS_REDUCTION_H
#define CUDEV_KERNELS_REDUCTION_H

#include "base/dtype.h"
#include "kernels/tuning.h"

typedef enum {
#define REDUCTION(op, ...) CUDEV_##op,
#include "kernels/reductions.def"
} cudev_op;

typedef enum {
    CUDEV_WHOLE,       /* one row; the answer goes to the host */
    CUDEV_EACH_COLUMN, /* axis 1 */
    CUDEV_EACH_ROW,    /* axis 2 */
} cudev_axis;

typedef struct {
    cudev_op op;
    cudev_dtype dtype;
    cudev_axis axis;
    const void *x, *y; /* y is for CUDEV_TAKES_SECOND */
    int64_t rows, cols;
    double ddof;
    /* Along an axis: device memory for one element of cudev_result_dtype per column or row. For CUDEV_WHOLE:
     * a cudev_mailbox, or NULL for the context's own. */
    void *out;
    const struct cudev_formula *formulas; /* unless NULL, one in place of x and perhaps one in place of y */
} cudev_reduction;

/* Positions start at 1. The extremes and their positions mean nothing when count is 0. */
typedef struct {
    int64_t count, nans, infs, argmin, argmax;
    cudev_scalar sum, min, max;
    double mean, var;
    double mean_low; /* what rounding took from the mean */
    double std;      /* finite even where var has overflowed */
} cudev_stats;

typedef union {
    cudev_scalar scalar;
    cudev_stats stats; /* for CUDEV_RESULT_STATS */
} cudev_answer;

#ifndef __CUDACC__

typedef enum {
#define REDUCER(name, ...) CUDEV_REDUCER_##name,
#include "kernels/reductions.def"
    CUDEV_REDUCER_COUNT
} cudev_reducer;

/* A reducer has a kernel for each of these ways of reading a matrix. */
typedef enum {
    CUDEV_BY_ROWS,
    CUDEV_BY_RAGGED_ROWS,
    CUDEV_BY_SHORT_ROWS,
    CUDEV_BY_COLUMNS,
    CUDEV_BY_WIDE_COLUMNS,
    CUDEV_TRAVERSAL_COUNT
} cudev_traversal;

typedef struct {
    const char *kernels[CUDEV_TRAVERSAL_COUNT];
    enum { CUDEV_WHOLE_ONLY, CUDEV_WHOLE_OR_AXIS } reduces; /* the first has only the first kernel */
    int most_waves;
} cudev_reducer_info;

typedef enum {
    CUDEV_RESULT_REAL,    /* f64 */
    CUDEV_RESULT_INTEGER, /* i64 */
    CUDEV_RESULT_TOTAL,   /* f64 for reals, and i64 for integers */
    CUDEV_RESULT_ELEMENT, /* one of the input's own */
    CUDEV_RESULT_STATS,   /* a cudev_stats */
} cudev_result;

enum {
    CUDEV_NEEDS_ELEMENT = 1, /* it has no answer for an empty input */
    CUDEV_TAKES_DDOF = 2,
    CUDEV_TAKES_SECOND = 4, /* an array like the first */
    CUDEV_ROUNDS_ONCE = 8,  /* for reals it is correctly rounded, which may take a second pass */
};

typedef struct {
    const char *method;
    cudev_reducer reducer;
    cudev_result result;
    int flags;
} cudev_op_info;

static const cudev_reducer_info cudev_reducers[] = {
#define REDUCER(name, reduces, most_waves)                                                                \
    {{"rows_" #name, "ragged_rows_" #name, "short_rows_" #name, "columns_" #name, "wide_columns_" #name}, \
     CUDEV_##reduces,                                                                                     \
     most_waves},
#include "kernels/reductions.def"
};

static const cudev_op_info cudev_ops[] = {
#define REDUCTION(op, method, reducer, twin, result, flags) \
    {method, CUDEV_REDUCER_##reducer, CUDEV_RESULT_##result, flags},
#include "kernels/reductions.def"
};

enum { CUDEV_OP_COUNT = sizeof cudev_ops / sizeof *cudev_ops };

static inline const cudev_reducer_info *cudev_reducer_of(cudev_op op)
{
    return &cudev_reducers[cudev_ops[op].reducer];
}

static inline cudev_dtype cudev_result_dtype(cudev_op op, cudev_dtype input)
{
    switch (cudev_ops[op].result) {
    case CUDEV_RESULT_ELEMENT:
        return input;
    case CUDEV_RESULT_INTEGER:
        return CUDEV_I64;
    case CUDEV_RESULT_TOTAL:
        return cudev_dtype_is_real(input) ? CUDEV_F64 : CUDEV_I64;
    default:
        return CUDEV_F64;
    }
}

#endif
#endif
