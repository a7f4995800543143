/* The Array's elementwise updates. Each returns the array that it changed. */
#include "core/compute/vector.h"
#include "lua/binding.h"

static int return_self(lua_State *L, cudev_status status, const cudev_error *err)
{
    cudev_lua_require_ok(L, status, err);
    lua_settop(L, 1);
    return 1;
}

static int copy(lua_State *L)
{
    cudev_lua_check_no_more(L, 2);
    cudev_error err;
    return return_self(L, cudev_vector_copy(cudev_lua_check_array(L, 1), cudev_lua_check_array(L, 2), &err),
                       &err);
}

static int multiply(lua_State *L)
{
    cudev_lua_check_no_more(L, 2);
    cudev_error err;
    return return_self(
        L, cudev_vector_multiply(cudev_lua_check_array(L, 1), cudev_lua_check_array(L, 2), &err), &err);
}

static int scale(lua_State *L)
{
    cudev_lua_check_no_more(L, 2);
    cudev_error err;
    return return_self(L, cudev_vector_scale(cudev_lua_check_array(L, 1), luaL_checknumber(L, 2), &err),
                       &err);
}

static int axpy(lua_State *L)
{
    cudev_lua_check_no_more(L, 3);
    const cudev_array *y = cudev_lua_check_array(L, 1), *x = cudev_lua_check_array(L, 3);
    cudev_error err;
    return return_self(L, cudev_vector_axpy(y, luaL_checknumber(L, 2), x, &err), &err);
}

const luaL_Reg cudev_lua_array_arithmetic[] = {
    {"copy", copy}, {"mul", multiply}, {"scale", scale}, {"axpy", axpy}, {NULL, NULL}};
