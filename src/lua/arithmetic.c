/* The Array's elementwise updates, each of which returns the array that it changed; and matmul. */
#include "core/compute/matmul.h"
#include "core/compute/vector.h"
#include "lua/binding.h"

static int return_self(lua_State *L, cudev_status status, const cudev_error *err)
{
    cudev_lua_require_ok(L, status, err);
    lua_settop(L, 1);
    return 1;
}

static cudev_status copy_table(lua_State *L, cudev_error *err)
{
    cudev_shape shape;
    cudev_dtype dtype = cudev_lua_check_array(L, 1)->dtype;
    const void *host = cudev_lua_flatten(L, 2, dtype, &shape);
    const cudev_array *y = cudev_lua_check_array(L, 1);
    cudev_array likeness = *y;
    cudev_shape_count(&shape, dtype, &likeness.count);
    CUDEV_TRY(cudev_array_check_alike(y, &likeness, err));
    return cudev_array_write(y, 0, y->count, host, err);
}

static cudev_status copy_bytes(lua_State *L, cudev_error *err)
{
    const cudev_array *y = cudev_lua_check_array(L, 1);
    if (lua_rawlen(L, 2) != cudev_array_bytes(y))
        return cudev_error_set(err, CUDEV_BAD_INPUT, "the lengths differ: %lld %s take %zu bytes, not %zu",
                               (long long)y->count, cudev_dtype_names[y->dtype], cudev_array_bytes(y),
                               (size_t)lua_rawlen(L, 2));
    return cudev_array_write(y, 0, y->count, lua_tostring(L, 2), err);
}

static cudev_status copy_expression(lua_State *L, cudev_error *err)
{
    const cudev_array *y = cudev_lua_check_array(L, 1);
    cudev_expression room;
    const cudev_expression *x = cudev_lua_check_expression(L, 2, &room);
    if (x->dtype != y->dtype && !(cudev_dtype_is_real(x->dtype) && cudev_dtype_is_real(y->dtype)))
        return cudev_error_set(err, CUDEV_BAD_INPUT, "the types differ: %s and %s; convert with astype",
                               cudev_dtype_names[y->dtype], cudev_dtype_names[x->dtype]);
    return cudev_vector_assign(y, x, err);
}

static int copy(lua_State *L)
{
    cudev_lua_check_no_more_after_text(L, 2);
    cudev_error err;
    cudev_status status;
    if (lua_istable(L, 2))
        status = copy_table(L, &err);
    else if (lua_type(L, 2) == LUA_TSTRING)
        status = copy_bytes(L, &err);
    else if (cudev_lua_test_tagged(L, 2, CUDEV_EXPRESSION))
        status = copy_expression(L, &err);
    else
        status = cudev_vector_copy(cudev_lua_check_array(L, 1), cudev_lua_check_array(L, 2), &err);
    return return_self(L, status, &err);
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

static const cudev_expression *check_factor(lua_State *L, int index, cudev_expression *room)
{
    cudev_lua_check_array(L, index);
    return cudev_lua_check_expression(L, index, room);
}

static int matmul(lua_State *L)
{
    cudev_lua_check_no_more(L, 2);
    cudev_expression a, b;
    cudev_shape shape;
    cudev_array *out;
    cudev_error err;
    cudev_lua_require_ok(L, cudev_matmul_shape(check_factor(L, 1, &a), check_factor(L, 2, &b), &shape, &err),
                         &err);
    cudev_lua_require_ok(L, cudev_lua_new_array(L, 1, a.dtype, &shape, CUDEV_LASTING, &out, &err), &err);
    cudev_lua_require_ok(L, cudev_matmul(check_factor(L, 1, &a), check_factor(L, 2, &b), out, &err), &err);
    return 1;
}

const luaL_Reg cudev_lua_array_arithmetic[] = {{"copy", copy}, {"mul", multiply},  {"scale", scale},
                                               {"axpy", axpy}, {"matmul", matmul}, {NULL, NULL}};
