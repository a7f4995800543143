/* Device memory for a binding, with Lua's collector run when that is due. */
#include "lua/binding.h"

static cudev_manager *manager_of(lua_State *L, int owner)
{
    if (cudev_lua_test_tagged(L, owner, CUDEV_MANAGER))
        return cudev_lua_check_manager(L, owner);
    if (luaL_testudata(L, owner, CUDEV_MATRIX))
        return cudev_array_manager(&cudev_lua_check_matrix(L, owner)->values);
    cudev_expression room;
    return cudev_array_manager(cudev_lua_check_expression(L, owner, &room)->array);
}

cudev_manager *cudev_lua_collect_garbage(lua_State *L, int owner)
{
    lua_gc(L, LUA_GCCOLLECT);
    cudev_manager *manager = manager_of(L, owner);
    cudev_manager_note_collection(manager);
    return manager;
}

cudev_status cudev_lua_allocate(lua_State *L, int owner, cudev_dtype dtype, int64_t count,
                                cudev_lifetime lifetime, cudev_array *out, cudev_error *err)
{
    cudev_status status = cudev_array_new(manager_of(L, owner), dtype, count, lifetime, out, err);
    if (status == CUDEV_OUT_OF_MEMORY)
        status = cudev_array_new(cudev_lua_collect_garbage(L, owner), dtype, count, lifetime, out, err);
    return status;
}

cudev_status cudev_lua_new_array(lua_State *L, int owner, cudev_dtype dtype, const cudev_shape *shape,
                                 cudev_lifetime lifetime, cudev_array **out, cudev_error *err)
{
    int64_t count;
    *out = &cudev_lua_push_array(L, shape)->array;
    if (!cudev_shape_count(shape, dtype, &count))
        return cudev_error_set(err, CUDEV_OUT_OF_MEMORY, "the array's length in bytes overflows");
    return cudev_lua_allocate(L, owner, dtype, count, lifetime, *out, err);
}

int cudev_lua_array_or_failure(lua_State *L, cudev_status status, const cudev_error *err)
{
    if (status == CUDEV_OK)
        return 1;
    cudev_array_close(&((cudev_lua_array *)cudev_lua_check_tagged(L, -1, CUDEV_ARRAY))->array);
    return cudev_lua_fail(L, err);
}
