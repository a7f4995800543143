/* A formula: an Expression as a backend gets it, a list of steps that give one element of the result. The
 * cuda backend compiles it, and replay interprets it. */
#ifndef CUDEV_BACKEND_FORMULA_H
#define CUDEV_BACKEND_FORMULA_H

#include "base/dtype.h"

/* At most two steps in three are operands, so those of two formulas fit a kernel's 4 KiB of parameters. */
enum { CUDEV_MOST_STEPS = 300, CUDEV_MOST_INPUTS = 3 };

typedef enum {
#define OPERATION(name, ...) CUDEV_##name,
#include "kernels/operations.def"
    /* The rest have no inputs, and give an operand. The comments say which element, for the result's i-th. */
    CUDEV_NUMBER,
    CUDEV_READ_ALL,    /* i */
    CUDEV_READ_ROW,    /* i % cols */
    CUDEV_READ_COLUMN, /* i / cols */
    CUDEV_READ_ONE,    /* 0 */
} cudev_operation;

/* An operation works in the type that its inputs promote to. */
typedef enum {
    CUDEV_KEEPS_TYPE,
    CUDEV_GIVES_REAL,  /* integers promote to f64 */
    CUDEV_GIVES_MASK,  /* the result is a u8, 0 or 1 */
    CUDEV_TAKES_MASKS, /* the inputs are u8, and anything but 0 is true */
    CUDEV_CHOOSES,     /* the first input is a mask, and takes no part in the promotion */
} cudev_rule;

typedef struct {
    const char *function, *symbol;
    int inputs;
    cudev_rule rule;
} cudev_operation_info;

static const cudev_operation_info cudev_operations[CUDEV_NUMBER] = {
#define OPERATION(name, function, symbol, inputs, rule) {#function, symbol, inputs, CUDEV_##rule},
#include "kernels/operations.def"
};

/* It has no padding, and unused members are 0, so steps can be compared as bytes. */
typedef struct {
    uint16_t operation;
    uint8_t working, dtype;             /* its inputs are converted to the first; it gives the second */
    uint16_t inputs[CUDEV_MOST_INPUTS]; /* earlier steps; or, first, the position of its operand */
} cudev_step;

typedef union {
    const void *data;
    cudev_scalar number; /* an element of the step's type, in the first bytes */
} cudev_operand;

typedef struct cudev_formula {
    cudev_dtype dtype; /* the last step's value is converted to this */
    int step_count, operand_count;
    int64_t cols;
    cudev_step steps[CUDEV_MOST_STEPS];
    cudev_operand operands[CUDEV_MOST_STEPS];
} cudev_formula;

static inline bool cudev_is_mask_input(cudev_operation operation, int input)
{
    cudev_rule rule = cudev_operations[operation].rule;
    return rule == CUDEV_TAKES_MASKS || (rule == CUDEV_CHOOSES && input == 0);
}

/* The type that a step's input is converted to. */
static inline cudev_dtype cudev_step_input_type(const cudev_step *step, int input)
{
    return cudev_is_mask_input(step->operation, input) ? CUDEV_U8 : step->working;
}

#endif
