/* An f32 is computed as a double and then rounded. For + - * / and sqrt that gives what IEEE 754 asks of f32,
 * since a double has more than twice the digits. */
#include "backend/replay/interpreter.h"

#include <math.h>

/* Rounds a real to the type, or wraps an integer. */
static cudev_scalar narrowed(cudev_dtype dtype, cudev_scalar value)
{
    cudev_scalar room;
    if (dtype == CUDEV_F64 || dtype == CUDEV_I64)
        return value;
    cudev_dtype_store(dtype, &room, 0, value);
    return cudev_dtype_load(dtype, &room, 0);
}

static double rounded(cudev_dtype dtype, double value)
{
    return narrowed(dtype, (cudev_scalar){.real = value}).real;
}

static int64_t clamped(cudev_dtype dtype, double value)
{
    static const int64_t most[] = {[CUDEV_I32] = INT32_MAX, [CUDEV_I64] = INT64_MAX, [CUDEV_U8] = UINT8_MAX};
    static const int64_t least[] = {[CUDEV_I32] = INT32_MIN, [CUDEV_I64] = INT64_MIN, [CUDEV_U8] = 0};
    if (isnan(value))
        return 0;
    if (value >= (double)most[dtype])
        return most[dtype];
    return value <= (double)least[dtype] ? least[dtype] : (int64_t)value;
}

static cudev_scalar convert(cudev_dtype from, cudev_dtype to, cudev_scalar value)
{
    if (from == to)
        return value;
    if (cudev_dtype_is_real(from) == cudev_dtype_is_real(to))
        return narrowed(to, value);
    if (cudev_dtype_is_real(from))
        return (cudev_scalar){.integer = clamped(to, value.real)};
    if (to == CUDEV_F32) /* by way of a double, an i64 would be rounded twice */
        return (cudev_scalar){.real = (float)value.integer};
    return (cudev_scalar){.real = rounded(to, (double)value.integer)};
}

static double real_modulo(double a, double b)
{
    double remainder = fmod(a, b);
    if (remainder == 0)
        return copysign(0, b);
    return (remainder < 0) != (b < 0) ? remainder + b : remainder;
}

/* As NumPy, which gives 1 // 0.1 as 9 so that it agrees with the remainder. */
static double real_floor_divide(cudev_dtype dtype, double a, double b)
{
    if (b == 0)
        return a / b;
    double remainder = fmod(a, b), quotient = rounded(dtype, rounded(dtype, a - remainder) / b);
    if (remainder != 0 && (remainder < 0) != (b < 0))
        quotient = rounded(dtype, quotient - 1);
    if (quotient == 0)
        return copysign(0, a / b);
    return rounded(dtype, quotient - floor(quotient)) > 0.5 ? floor(quotient) + 1 : floor(quotient);
}

static double on_reals(cudev_operation operation, cudev_dtype dtype, double a, double b)
{
    /* clang-format off */
    switch (operation) {
    case CUDEV_ADD:          return a + b;
    case CUDEV_SUBTRACT:     return a - b;
    case CUDEV_MULTIPLY:     return a * b;
    case CUDEV_DIVIDE:       return a / b;
    case CUDEV_FLOOR_DIVIDE: return real_floor_divide(dtype, a, b);
    case CUDEV_MODULO:       return real_modulo(a, b);
    case CUDEV_POWER:        return pow(a, b);
    case CUDEV_SQUARE:       return a * a;
    case CUDEV_NEGATE:       return -a;
    case CUDEV_ABS:          return fabs(a);
    case CUDEV_FLOOR:        return floor(a);
    case CUDEV_CEIL:         return ceil(a);
    case CUDEV_SQRT:         return sqrt(a);
    case CUDEV_EXP:          return exp(a);
    case CUDEV_LOG:          return log(a);
    case CUDEV_SIN:          return sin(a);
    case CUDEV_COS:          return cos(a);
    case CUDEV_TANH:         return tanh(a);
    case CUDEV_MINIMUM:      return a < b || isnan(a) ? a : b;
    case CUDEV_MAXIMUM:      return a > b || isnan(a) ? a : b;
    default:                 return a; /* astype */
    }
    /* clang-format on */
}

/* In 128 bits nothing overflows, and the caller wraps. */
static __int128 integer_floor_divide(__int128 a, __int128 b)
{
    return b == 0 ? 0 : a / b - (a % b != 0 && (a < 0) != (b < 0));
}

static __int128 on_integers(cudev_operation operation, __int128 a, __int128 b)
{
    /* clang-format off */
    switch (operation) {
    case CUDEV_ADD:          return a + b;
    case CUDEV_SUBTRACT:     return a - b;
    case CUDEV_MULTIPLY:     return a * b;
    case CUDEV_FLOOR_DIVIDE: return integer_floor_divide(a, b);
    case CUDEV_MODULO:       return b == 0 ? 0 : a - b * integer_floor_divide(a, b);
    case CUDEV_NEGATE:       return -a;
    case CUDEV_AND:          return a && b;
    case CUDEV_OR:           return a || b;
    case CUDEV_XOR:          return !a != !b;
    case CUDEV_NOT:          return !a;
    case CUDEV_ABS:          return a < 0 ? -a : a;
    case CUDEV_MINIMUM:      return a < b ? a : b;
    case CUDEV_MAXIMUM:      return a > b ? a : b;
    default:                 return a; /* floor, ceil and astype */
    }
    /* clang-format on */
}

/* A long double holds every i64. */
static bool holds(cudev_operation operation, long double a, long double b)
{
    /* clang-format off */
    switch (operation) {
    case CUDEV_LT:    return a < b;
    case CUDEV_LE:    return a <= b;
    case CUDEV_GT:    return a > b;
    case CUDEV_GE:    return a >= b;
    case CUDEV_EQ:    return a == b;
    case CUDEV_NE:    return a != b;
    case CUDEV_ISNAN: return isnan(a);
    default:          return isfinite(a);
    }
    /* clang-format on */
}

static cudev_scalar operate(const cudev_step *step, const cudev_scalar *in)
{
    cudev_operation operation = step->operation;
    bool is_real = cudev_dtype_is_real(step->working);
    cudev_scalar result;
    if (operation == CUDEV_WHERE)
        result = in[0].integer ? in[1] : in[2];
    else if (cudev_operations[operation].rule == CUDEV_GIVES_MASK && is_real)
        result.integer = holds(operation, in[0].real, in[1].real);
    else if (cudev_operations[operation].rule == CUDEV_GIVES_MASK)
        result.integer = holds(operation, in[0].integer, in[1].integer);
    else if (is_real)
        result.real = on_reals(operation, step->working, in[0].real, in[1].real);
    else
        result.integer = (int64_t)on_integers(operation, in[0].integer, in[1].integer);
    return narrowed(step->dtype, result);
}

static cudev_scalar read_operand(const cudev_formula *formula, const cudev_step *step, int64_t index)
{
    const cudev_operand *operand = &formula->operands[step->inputs[0]];
    switch (step->operation) {
    case CUDEV_NUMBER:
        return cudev_dtype_load(step->dtype, &operand->number, 0);
    case CUDEV_READ_ROW:
        return cudev_dtype_load(step->dtype, operand->data, index % formula->cols);
    case CUDEV_READ_COLUMN:
        return cudev_dtype_load(step->dtype, operand->data, index / formula->cols);
    case CUDEV_READ_ONE:
        return cudev_dtype_load(step->dtype, operand->data, 0);
    default:
        return cudev_dtype_load(step->dtype, operand->data, index);
    }
}

cudev_scalar cudev_interpret(const cudev_formula *formula, int64_t index)
{
    cudev_scalar values[CUDEV_MOST_STEPS], last = {0};
    for (int at = 0; at < formula->step_count; at++) {
        const cudev_step *step = &formula->steps[at];
        if (step->operation >= CUDEV_NUMBER) {
            last = values[at] = read_operand(formula, step, index);
            continue;
        }
        cudev_scalar in[CUDEV_MOST_INPUTS] = {0};
        for (int i = 0; i < cudev_operations[step->operation].inputs; i++) {
            int from = step->inputs[i];
            in[i] = convert(formula->steps[from].dtype, cudev_step_input_type(step, i), values[from]);
        }
        last = values[at] = operate(step, in);
    }
    return convert(formula->steps[formula->step_count - 1].dtype, formula->dtype, last);
}
