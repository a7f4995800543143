/* Types and expressions as text, for tostring. */
#include <stdio.h>

#include "lua/binding.h"

void cudev_lua_push_type(lua_State *L, cudev_dtype dtype, int ndim, const int64_t *dims)
{
    lua_pushfstring(L, "%s[", cudev_dtype_names[dtype]);
    for (int i = 0; i < ndim; i++) {
        lua_pushfstring(L, "%s%I", i ? "x" : "", (lua_Integer)dims[i]);
        lua_concat(L, 2);
    }
    lua_pushliteral(L, "]");
    lua_concat(L, 2);
}

/* A part that is used twice is written twice, so the whole text could be of any length. */
enum { LONGEST = 400 };

typedef struct {
    cudev_formula formula;
    luaL_Buffer text;
} writer;

static void add(writer *w, const char *text)
{
    if (luaL_bufflen(&w->text) < LONGEST)
        luaL_addstring(&w->text, text);
}

/* Arrays are a, b, c and so on, in the order in which they first appear. */
static void add_operand(writer *w, int at, bool is_nested)
{
    enum { LETTERS = 26 };
    const cudev_step *steps = w->formula.steps;
    char text[48];
    int rank = 0;
    for (int i = 0; i < at; i++)
        rank += steps[i].operation > CUDEV_NUMBER;
    if (steps[at].operation != CUDEV_NUMBER) {
        snprintf(text, sizeof text, "%c%.0d", 'a' + rank % LETTERS, rank / LETTERS);
    } else {
        cudev_scalar value = cudev_dtype_load(steps[at].dtype, &w->formula.operands[steps[at].inputs[0]], 0);
        if (cudev_dtype_is_real(steps[at].dtype))
            snprintf(text, sizeof text, "%.6g", value.real);
        else
            snprintf(text, sizeof text, "%lld", (long long)value.integer);
    }
    is_nested &= *text == '-';
    add(w, is_nested ? "(" : "");
    add(w, text);
    add(w, is_nested ? ")" : "");
}

/* NOLINTBEGIN(misc-no-recursion): no deeper than there are steps */

static void add_step(writer *w, int at, bool is_nested);

static void add_operator(writer *w, const cudev_step *step, const cudev_operation_info *info)
{
    bool is_prefix = info->inputs == 1 && step->operation != CUDEV_SQUARE;
    if (!is_prefix) {
        add_step(w, step->inputs[0], true);
        add(w, " ");
    }
    add(w, info->symbol);
    if (info->inputs == 2)
        add(w, " ");
    if (step->operation != CUDEV_SQUARE)
        add_step(w, step->inputs[info->inputs - 1], true);
}

static void add_call(writer *w, const cudev_step *step, const cudev_operation_info *info)
{
    add(w, step->operation == CUDEV_ASTYPE ? cudev_dtype_names[step->dtype] : info->function);
    for (int i = 0; i < info->inputs; i++) {
        add(w, i ? ", " : "(");
        add_step(w, step->inputs[i], false);
    }
    add(w, ")");
}

/* `is_nested`: it is an operand of an operator. */
static void add_step(writer *w, int at, bool is_nested)
{
    const cudev_step *step = &w->formula.steps[at];
    if (luaL_bufflen(&w->text) >= LONGEST)
        return;
    if (step->operation >= CUDEV_NUMBER) {
        add_operand(w, at, is_nested);
    } else if (cudev_operations[step->operation].symbol) {
        add(w, is_nested ? "(" : "");
        add_operator(w, step, &cudev_operations[step->operation]);
        add(w, is_nested ? ")" : "");
    } else {
        add_call(w, step, &cudev_operations[step->operation]);
    }
}

/* NOLINTEND(misc-no-recursion) */

void cudev_lua_push_notation(lua_State *L, const cudev_expression *expression)
{
    writer w;
    cudev_array_list arrays = {0};
    cudev_expression_flatten(expression, &w.formula, &arrays);
    luaL_buffinit(L, &w.text);
    add_step(&w, w.formula.step_count - 1, false);
    if (luaL_bufflen(&w.text) >= LONGEST)
        luaL_addstring(&w.text, "...");
    luaL_pushresult(&w.text);
}
