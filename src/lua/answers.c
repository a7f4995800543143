/* The answers of reductions as Lua values. */
#include <math.h>

#include "base/traps.h"
#include "lua/binding.h"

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
    /* Only then would merging miss these two; lua/cudev/compute/stats/merge.lua has the same rules. */
    cudev_traps_suspend();
    volatile bool needs_std = isinf(s->var), needs_low = s->mean_low != 0 && fabs(s->mean) > 1024 * s->std;
    cudev_traps_resume();
    if (needs_std)
        set(L, "std", CUDEV_F64, (cudev_scalar){.real = s->std});
    if (needs_low)
        set(L, "mean_low", CUDEV_F64, (cudev_scalar){.real = s->mean_low});
    if (s->count == 0)
        return;
    set(L, "min", dtype, s->min);
    set(L, "max", dtype, s->max);
    set(L, "argmin", CUDEV_I64, (cudev_scalar){.integer = s->argmin});
    set(L, "argmax", CUDEV_I64, (cudev_scalar){.integer = s->argmax});
}

void cudev_lua_push_answer(lua_State *L, cudev_op op, cudev_dtype dtype, const cudev_answer *answer)
{
    if (cudev_ops[op].result == CUDEV_RESULT_STATS)
        cudev_lua_push_stats(L, dtype, &answer->stats);
    else
        cudev_lua_push_scalar(L, cudev_result_dtype(op, dtype), answer->scalar);
}
