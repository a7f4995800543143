/* The reductions of Arrays and Expressions. */
#include <math.h>
#include <string.h>

#include "lua/binding.h"

typedef struct {
    cudev_axis axis;
    double ddof;
    bool async;
} options;

static const char *const *names_for(cudev_op op)
{
    static const char *const names[] = {"ddof", "axis", "async", NULL};
    return cudev_ops[op].flags & CUDEV_TAKES_DDOF ? names : names + 1;
}

/* These two expect the option's key and value on top of the stack. */
static int refuse_option(lua_State *L, int index, cudev_op op)
{
    const char *key = luaL_tolstring(L, -2, NULL);
    if (cudev_reducer_of(op)->reduces == CUDEV_WHOLE_ONLY)
        return luaL_argerror(L, index, lua_pushfstring(L, "%s takes no %s", cudev_ops[op].method, key));
    return luaL_argerror(L, index, cudev_lua_push_unknown(L, "option", key, names_for(op)));
}

static void read_option(lua_State *L, int index, cudev_op op, options *given)
{
    const char *key = lua_type(L, -2) == LUA_TSTRING ? lua_tostring(L, -2) : "";
    lua_Number number = lua_type(L, -1) == LUA_TNUMBER ? lua_tonumber(L, -1) : -1;
    if (!strcmp(key, "async")) {
        luaL_argcheck(L, lua_isboolean(L, -1), index, "async must be true or false");
        given->async = lua_toboolean(L, -1);
    } else if (!strcmp(key, "axis") && cudev_reducer_of(op)->reduces == CUDEV_WHOLE_OR_AXIS) {
        luaL_argcheck(L, number == 1 || number == 2, index, "axis must be 1 or 2");
        given->axis = number == 1 ? CUDEV_EACH_COLUMN : CUDEV_EACH_ROW;
    } else if (!strcmp(key, "ddof") && (cudev_ops[op].flags & CUDEV_TAKES_DDOF)) {
        luaL_argcheck(L, number >= 0, index, "ddof must be a number and not negative");
        given->ddof = number;
    } else {
        refuse_option(L, index, op);
    }
}

/* Those that come from __index, which a walk over the table does not meet. */
static void read_inherited(lua_State *L, int index, cudev_op op, options *given)
{
    for (const char *const *name = names_for(op); *name; name++) {
        lua_pushstring(L, *name);
        if (lua_getfield(L, index, *name) != LUA_TNIL)
            read_option(L, index, op, given);
        lua_pop(L, 2);
    }
}

/* They are the last argument. */
static options check_options(lua_State *L, int index, cudev_op op)
{
    options given = {CUDEV_WHOLE, 0, false};
    cudev_lua_check_no_more(L, index);
    if (lua_isnoneornil(L, index))
        return given;
    luaL_checktype(L, index, LUA_TTABLE);
    for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1))
        read_option(L, index, op, &given);
    if (lua_getmetatable(L, index))
        read_inherited(L, index, op, &given);
    luaL_argcheck(L, !given.async || given.axis == CUDEV_WHOLE, index,
                  "async is for whole reductions; one along an axis does not wait anyway");
    return given;
}

static void reduce_along(lua_State *L, const cudev_question *question, cudev_axis axis)
{
    const cudev_expression *x = question->x;
    if (x->ndim != 2)
        luaL_error(L, "axis needs an array of 2 dimensions, and this one has %d", x->ndim);
    cudev_shape shape = {1, {x->dims[axis == CUDEV_EACH_ROW ? 0 : 1]}};
    cudev_array *out;
    cudev_error err;
    cudev_status status = cudev_lua_new_array(L, 1, cudev_result_dtype(question->op, x->dtype), &shape,
                                              CUDEV_LASTING, &out, &err);
    cudev_lua_require_ok(L, status == CUDEV_OK ? cudev_reduce_axis(question, axis, out, &err) : status, &err);
}

static int reduce(lua_State *L, cudev_op op, int options_index)
{
    options given = check_options(L, options_index, op);
    cudev_expression x, y;
    cudev_question question = {op, cudev_lua_check_expression(L, 1, &x), NULL, given.ddof};
    if (cudev_ops[op].flags & CUDEV_TAKES_SECOND)
        question.y = cudev_lua_check_expression(L, 2, &y);
    if (given.axis != CUDEV_WHOLE) {
        reduce_along(L, &question, given.axis);
    } else if (given.async) {
        cudev_lua_push_pending(L, &question);
    } else {
        cudev_answer answer;
        cudev_error err;
        cudev_lua_require_ok(L, cudev_reduce(&question, &answer, &err), &err);
        cudev_lua_push_answer(L, op, question.x->dtype, &answer);
    }
    return 1;
}

/* The method of the reduction that is its upvalue. */
static int method(lua_State *L)
{
    cudev_op op = (cudev_op)lua_tointeger(L, lua_upvalueindex(1));
    return reduce(L, op, cudev_ops[op].flags & CUDEV_TAKES_SECOND ? 3 : 2);
}

static int norm(lua_State *L)
{
    if (lua_istable(L, 2))
        return reduce(L, CUDEV_NORM_2, 2);
    lua_Number order = luaL_optnumber(L, 2, 2);
    if (order == 1)
        return reduce(L, CUDEV_NORM_1, 3);
    if (order == 2)
        return reduce(L, CUDEV_NORM_2, 3);
    luaL_argcheck(L, order == HUGE_VAL, 2, "the order must be 1, 2 or math.huge");
    return reduce(L, CUDEV_NORM_INF, 3);
}

void cudev_lua_add_reductions(lua_State *L)
{
    for (int op = 0; op < CUDEV_OP_COUNT; op++) {
        if (!cudev_ops[op].method)
            continue;
        lua_pushinteger(L, op);
        lua_pushcclosure(L, method, 1);
        lua_setfield(L, -2, cudev_ops[op].method);
    }
    lua_pushcfunction(L, norm);
    lua_setfield(L, -2, "norm");
}
