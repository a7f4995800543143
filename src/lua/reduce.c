/* The Array's reductions. */
#include "core/compute/reduce.h"

#include <math.h>

#include "lua/binding.h"

typedef struct {
    cudev_axis axis;
    double ddof;
} options;

/* They are the last argument. */
static options check_options(lua_State *L, int index, cudev_op op)
{
    static const char *const with_ddof[] = {"ddof", "axis", NULL}, *const with_axis[] = {"axis", NULL};
    options given = {CUDEV_WHOLE, 0};
    cudev_lua_check_no_more(L, index);
    if (cudev_reducer_of(op)->reduces == CUDEV_WHOLE_ONLY && lua_istable(L, index)) {
        lua_pushnil(L);
        if (lua_next(L, index))
            luaL_argerror(
                L, index,
                lua_pushfstring(L, "%s takes no %s", cudev_ops[op].method, luaL_tolstring(L, -2, NULL)));
    }
    if (!cudev_lua_check_options(L, index, cudev_ops[op].flags & CUDEV_TAKES_DDOF ? with_ddof : with_axis))
        return given;
    if (lua_getfield(L, index, "axis") != LUA_TNIL) {
        lua_Number axis = lua_type(L, -1) == LUA_TNUMBER ? lua_tonumber(L, -1) : 0;
        luaL_argcheck(L, axis == 1 || axis == 2, index, "axis must be 1 or 2");
        given.axis = axis == 1 ? CUDEV_EACH_COLUMN : CUDEV_EACH_ROW;
    }
    if (lua_getfield(L, index, "ddof") != LUA_TNIL) {
        given.ddof = lua_type(L, -1) == LUA_TNUMBER ? lua_tonumber(L, -1) : -1;
        luaL_argcheck(L, given.ddof >= 0, index, "ddof must be a number and not negative");
    }
    return given;
}

static int reduce_along(lua_State *L, cudev_op op, options given)
{
    const cudev_lua_array *matrix = cudev_lua_check_shaped(L, 1);
    if (matrix->ndim != 2)
        return luaL_error(L, "axis needs an array of 2 dimensions, and this one has %d", matrix->ndim);
    int64_t rows = matrix->dims[0], cols = matrix->dims[1];
    cudev_shape shape = {1, {given.axis == CUDEV_EACH_ROW ? rows : cols}};
    cudev_array *out;
    cudev_error err;
    cudev_status status = cudev_lua_new_array(L, 1, cudev_result_dtype(op, matrix->array.dtype), &shape,
                                              CUDEV_LASTING, &out, &err);
    if (status == CUDEV_OK)
        status =
            cudev_reduce_axis(op, cudev_lua_check_array(L, 1), rows, cols, given.axis, given.ddof, out, &err);
    cudev_lua_require_ok(L, status, &err);
    return 1;
}

static int reduce_whole(lua_State *L, cudev_op op, double ddof)
{
    const cudev_array *x = cudev_lua_check_array(L, 1), *y = NULL;
    if (cudev_ops[op].flags & CUDEV_TAKES_SECOND)
        y = cudev_lua_check_array(L, 2);
    cudev_answer answer;
    cudev_error err;
    cudev_lua_require_ok(L, cudev_reduce(op, x, y, ddof, &answer, &err), &err);
    if (cudev_ops[op].result == CUDEV_RESULT_STATS)
        cudev_lua_push_stats(L, x->dtype, &answer.stats);
    else
        cudev_lua_push_scalar(L, cudev_result_dtype(op, x->dtype), answer.scalar);
    return 1;
}

static int reduce(lua_State *L, cudev_op op, int options_index)
{
    options given = check_options(L, options_index, op);
    if (given.axis == CUDEV_WHOLE)
        return reduce_whole(L, op, given.ddof);
    return reduce_along(L, op, given);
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

static void set(lua_State *L, const char *key, cudev_dtype dtype, cudev_scalar value)
{
    cudev_lua_push_scalar(L, dtype, value);
    lua_setfield(L, -2, key);
}

void cudev_lua_push_stats(lua_State *L, cudev_dtype dtype, const cudev_stats *s)
{
    lua_createtable(L, 0, 10);
    set(L, "count", CUDEV_I64, (cudev_scalar){.integer = s->count});
    set(L, "nans", CUDEV_I64, (cudev_scalar){.integer = s->nans});
    set(L, "infs", CUDEV_I64, (cudev_scalar){.integer = s->infs});
    set(L, "sum", dtype, s->sum);
    set(L, "mean", CUDEV_F64, (cudev_scalar){.real = s->mean});
    set(L, "var", CUDEV_F64, (cudev_scalar){.real = s->var});
    /* Only then would merging miss it; lua/cudev/compute/stats/merge.lua has the same rule. */
    if (s->mean_low != 0 && fabs(s->mean) > 1024 * sqrt(s->var))
        set(L, "mean_low", CUDEV_F64, (cudev_scalar){.real = s->mean_low});
    if (s->count == 0)
        return;
    set(L, "min", dtype, s->min);
    set(L, "max", dtype, s->max);
    set(L, "argmin", CUDEV_I64, (cudev_scalar){.integer = s->argmin});
    set(L, "argmax", CUDEV_I64, (cudev_scalar){.integer = s->argmax});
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
