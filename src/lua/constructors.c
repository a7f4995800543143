/* The Manager's methods that make an Array in its own memory. */
#include "core/compute/vector.h"
#include "lua/binding.h"

/* For the methods that take a shape and then a type. */
static cudev_status new_as_asked(lua_State *L, cudev_lifetime lifetime, cudev_array **out, cudev_error *err)
{
    cudev_shape shape;
    cudev_lua_check_tagged(L, 1, CUDEV_MANAGER);
    cudev_dtype dtype = cudev_lua_check_dtype(L, 3);
    cudev_lua_check_shape(L, 2, dtype, &shape);
    return cudev_lua_new_array(L, 1, dtype, &shape, lifetime, out, err);
}

static int scratch(lua_State *L)
{
    cudev_lua_check_no_more(L, 3);
    cudev_array *array;
    cudev_error err;
    return cudev_lua_array_or_failure(L, new_as_asked(L, CUDEV_SCRATCH, &array, &err), &err);
}

static int zeros(lua_State *L)
{
    cudev_lua_check_no_more(L, 3);
    cudev_array *array;
    cudev_error err;
    cudev_status status = new_as_asked(L, CUDEV_LASTING, &array, &err);
    return cudev_lua_array_or_failure(L, status == CUDEV_OK ? cudev_array_fill(array, 0, &err) : status,
                                      &err);
}

static int random_array(lua_State *L)
{
    cudev_lua_check_no_more(L, 4);
    uint64_t seed = (uint64_t)luaL_optinteger(L, 4, 0);
    cudev_array *array;
    cudev_error err;
    cudev_status status = new_as_asked(L, CUDEV_LASTING, &array, &err);
    return cudev_lua_array_or_failure(
        L, status == CUDEV_OK ? cudev_array_randomise(array, seed, &err) : status, &err);
}

static int from_expression(lua_State *L)
{
    cudev_expression room;
    const cudev_expression *x = cudev_lua_check_expression(L, 2, &room);
    cudev_dtype dtype = lua_isnoneornil(L, 3) ? x->dtype : cudev_lua_check_dtype(L, 3);
    cudev_shape shape = cudev_expression_shape(x);
    cudev_array *array;
    cudev_error err;
    cudev_status status = cudev_lua_new_array(L, 1, dtype, &shape, CUDEV_LASTING, &array, &err);
    if (status == CUDEV_OK)
        status = cudev_vector_assign(array, x, &err);
    if (status != CUDEV_BAD_INPUT)
        return cudev_lua_array_or_failure(L, status, &err);
    cudev_array_close(array);
    return luaL_argerror(L, 2, err.message);
}

static int from_values(lua_State *L)
{
    cudev_lua_check_no_more(L, 3);
    cudev_lua_check_manager(L, 1);
    if (cudev_lua_test_tagged(L, 2, CUDEV_EXPRESSION) || cudev_lua_test_tagged(L, 2, CUDEV_ARRAY))
        return from_expression(L);
    cudev_dtype dtype = cudev_lua_check_dtype(L, 3);
    cudev_shape shape = {.ndim = 1};
    const void *host;
    if (lua_type(L, 2) == LUA_TSTRING) {
        size_t bytes, size = cudev_dtype_size(dtype);
        host = lua_tolstring(L, 2, &bytes);
        if (bytes % size != 0)
            luaL_argerror(L, 2,
                          lua_pushfstring(L, "%I bytes are not a whole number of %s", (lua_Integer)bytes,
                                          cudev_dtype_names[dtype]));
        shape.dims[0] = (int64_t)(bytes / size);
    } else {
        luaL_argexpected(L, lua_istable(L, 2), 2, "table, string or expression");
        host = cudev_lua_flatten(L, 2, dtype, &shape);
    }
    cudev_array *array;
    cudev_error err;
    cudev_status status = cudev_lua_new_array(L, 1, dtype, &shape, CUDEV_LASTING, &array, &err);
    if (status == CUDEV_OK)
        status = cudev_array_write(array, 0, array->count, host, &err);
    return cudev_lua_array_or_failure(L, status, &err);
}

const luaL_Reg cudev_lua_manager_arrays[] = {
    {"scratch", scratch}, {"zeros", zeros}, {"random", random_array}, {"array", from_values}, {NULL, NULL}};
