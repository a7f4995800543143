/* The Manager userdata. The state keeps each open one, by ordinal. */
#include <string.h>

#include "core/compute/device.h"
#include "lua/attributes.h"

enum { RETURN_BUFFERS = 1, FIELDS = 2 };

static const char size_parser_key[] = "cudev.size_parser";

static cudev_lua_manager *check_handle(lua_State *L, int index)
{
    return cudev_lua_check_tagged(L, index, CUDEV_MANAGER);
}

static int close_manager(lua_State *L)
{
    cudev_manager **slot = &check_handle(L, 1)->manager, *manager = *slot;
    if (!manager)
        return 0;
    *slot = NULL;
    int ordinal = manager->ordinal;
    cudev_storage_close_manager(manager);
    cudev_lua_push_managers(L);
    if (lua_rawgeti(L, -1, ordinal) != LUA_TNIL && lua_rawequal(L, -1, 1)) {
        lua_pushnil(L);
        lua_rawseti(L, -3, ordinal);
    }
    return 0;
}

/* Pushes a Manager that is not open yet. Its fields can be read even after it is closed. */
static cudev_lua_manager *push_unopened(lua_State *L, int ordinal)
{
    cudev_lua_manager *unopened = lua_newuserdatauv(L, sizeof *unopened, 2);
    *unopened = (cudev_lua_manager){.tag = CUDEV_MANAGER};
    luaL_setmetatable(L, CUDEV_MANAGER);
    lua_newtable(L);
    lua_setiuservalue(L, -2, RETURN_BUFFERS);
    lua_newtable(L);
    cudev_lua_push_device(L, ordinal);
    lua_setfield(L, -2, "device");
    cudev_lua_push_attribute(L, ordinal, cudev_attribute_find("max_threads_per_block"));
    lua_setfield(L, -2, "max_threads_per_block");
    lua_setiuservalue(L, -2, FIELDS);
    return unopened;
}

static int field(lua_State *L)
{
    check_handle(L, 1);
    lua_getiuservalue(L, 1, FIELDS);
    lua_pushvalue(L, 2);
    lua_rawget(L, -2);
    return 1;
}

static int open_manager(lua_State *L)
{
    cudev_error err;
    int ordinal;
    if (cudev_lua_to_ordinal(L, 1, &ordinal, &err) != CUDEV_OK)
        return cudev_lua_fail(L, &err);
    lua_settop(L, 0);
    cudev_lua_push_managers(L);
    if (lua_rawgeti(L, 1, ordinal) != LUA_TNIL) {
        if (!cudev_manager_is_inherited(check_handle(L, -1)->manager))
            return 1;
        cudev_error_set(&err, CUDEV_UNSUPPORTED, "GPU %d was opened before this process was forked", ordinal);
        return cudev_lua_fail(L, &err);
    }

    cudev_lua_manager *opened = push_unopened(L, ordinal);
    cudev_backend *backend = cudev_lua_backend(L);
    if (cudev_device_check_usable(backend, ordinal, &err) != CUDEV_OK ||
        cudev_manager_open(backend, ordinal, &opened->manager, &err) != CUDEV_OK) {
        cudev_error_wrap(&err, "cannot open GPU %d", ordinal);
        return cudev_lua_fail(L, &err);
    }
    lua_pushvalue(L, -1);
    lua_rawseti(L, 1, ordinal);
    return 1;
}

static int open_managers(lua_State *L)
{
    lua_settop(L, 0);
    lua_newtable(L);
    cudev_lua_push_managers(L);
    for (lua_pushnil(L); lua_next(L, 2);)
        lua_rawseti(L, 1, (lua_Integer)lua_rawlen(L, 1) + 1);
    lua_settop(L, 1);
    return 1;
}

static int return_buffer(lua_State *L)
{
    cudev_lua_check_no_more(L, 2);
    cudev_lua_check_manager(L, 1);
    cudev_dtype dtype = cudev_lua_check_dtype(L, 2);
    lua_settop(L, 1);
    lua_getiuservalue(L, 1, RETURN_BUFFERS);
    if (lua_rawgeti(L, 2, dtype) != LUA_TNIL &&
        cudev_array_is_open(&((cudev_lua_array *)lua_touserdata(L, -1))->array))
        return 1;
    cudev_array *array = &cudev_lua_push_array(L, &(cudev_shape){1, {1}})->array;
    cudev_error err;
    if (cudev_array_pin(cudev_lua_check_manager(L, 1), dtype, 1, array, &err) != CUDEV_OK)
        return cudev_lua_fail(L, &err);
    memset(array->data, 0, cudev_array_bytes(array));
    lua_pushvalue(L, -1);
    lua_rawseti(L, 2, dtype);
    return 1;
}

static int push_handle(lua_State *L, cudev_handle which)
{
    cudev_lua_check_no_more(L, 1);
    void *native;
    cudev_error err;
    if (cudev_manager_handle(cudev_lua_check_manager(L, 1), which, &native, &err) != CUDEV_OK)
        return cudev_lua_fail(L, &err);
    lua_pushlightuserdata(L, native);
    return 1;
}

static int stream(lua_State *L)
{
    return push_handle(L, CUDEV_STREAM);
}

static int cublas(lua_State *L)
{
    return push_handle(L, CUDEV_CUBLAS);
}

static int cusparse(lua_State *L)
{
    return push_handle(L, CUDEV_CUSPARSE);
}

static int sync_stream(lua_State *L)
{
    cudev_lua_check_no_more(L, 1);
    cudev_error err;
    cudev_lua_require_ok(L, cudev_manager_sync(cudev_lua_check_manager(L, 1), &err), &err);
    lua_pushboolean(L, true);
    return 1;
}

static double read_clock(lua_State *L)
{
    double seconds = 0;
    cudev_error err;
    cudev_lua_require_ok(L, cudev_manager_clock(cudev_lua_check_manager(L, 1), &seconds, &err), &err);
    return seconds;
}

/* The time at the start is on top of the stack. */
static int finish_timing(lua_State *L, int status, lua_KContext unused)
{
    (void)status, (void)unused;
    lua_pushnumber(L, read_clock(L) - lua_tonumber(L, -1));
    return 1;
}

static int time_call(lua_State *L)
{
    cudev_lua_check_no_more(L, 2);
    cudev_lua_check_manager(L, 1);
    luaL_checktype(L, 2, LUA_TFUNCTION);
    lua_pushnumber(L, read_clock(L));
    lua_pushvalue(L, 2);
    lua_callk(L, 0, 0, 0, finish_timing);
    return finish_timing(L, LUA_OK, 0);
}

static int enable_peer_access(lua_State *L)
{
    cudev_lua_check_no_more_after_text(L, 2);
    cudev_error err;
    int peer;
    cudev_lua_check_manager(L, 1);
    if (cudev_lua_test_tagged(L, 2, CUDEV_MANAGER))
        peer = cudev_lua_check_manager(L, 2)->ordinal;
    else if (cudev_lua_to_ordinal(L, 2, &peer, &err) != CUDEV_OK)
        return cudev_lua_fail(L, &err);
    return cudev_lua_true_or_failure(L, cudev_manager_allow_peer(cudev_lua_check_manager(L, 1), peer, &err),
                                     &err);
}

/* Sizes are read in one place, lua/cudev/util/units.lua, which hands its function in. */
static int use_size_parser(lua_State *L)
{
    luaL_checktype(L, 1, LUA_TFUNCTION);
    lua_settop(L, 1);
    lua_setfield(L, LUA_REGISTRYINDEX, size_parser_key);
    return 0;
}

static int set_limit(lua_State *L)
{
    cudev_lua_check_no_more(L, 2);
    size_t limit = CUDEV_NO_LIMIT;
    if (!lua_isnoneornil(L, 2)) {
        lua_getfield(L, LUA_REGISTRYINDEX, size_parser_key);
        lua_pushvalue(L, 2);
        lua_call(L, 1, 2);
        luaL_argcheck(L, lua_isinteger(L, -2), 2, lua_tostring(L, -1));
        limit = (size_t)lua_tointeger(L, -2);
    }
    cudev_manager_set_limit(cudev_lua_check_manager(L, 1), limit);
    lua_pushboolean(L, true);
    return 1;
}

static int usage(lua_State *L)
{
    cudev_lua_check_no_more(L, 1);
    cudev_usage now = cudev_manager_usage(cudev_lua_check_manager(L, 1));
    lua_createtable(L, 0, 5);
    cudev_lua_set_integer(L, "live", (lua_Integer)now.live);
    cudev_lua_set_integer(L, "cached", (lua_Integer)now.cached);
    cudev_lua_set_integer(L, "peak", (lua_Integer)now.peak);
    cudev_lua_set_integer(L, "driver_allocations", (lua_Integer)now.driver_allocations);
    if (now.limit != CUDEV_NO_LIMIT)
        cudev_lua_set_integer(L, "limit", (lua_Integer)now.limit);
    return 1;
}

static int collect(lua_State *L)
{
    cudev_lua_check_no_more(L, 1);
    cudev_usage before = cudev_manager_usage(cudev_lua_check_manager(L, 1));
    cudev_manager *manager = cudev_lua_collect_garbage(L, 1);
    cudev_manager_trim(manager);
    cudev_usage after = cudev_manager_usage(manager);
    size_t held_before = before.live + before.cached, held_after = after.live + after.cached;
    lua_pushinteger(L, held_before > held_after ? (lua_Integer)(held_before - held_after) : 0);
    return 1;
}

static int to_string(lua_State *L)
{
    bool open = check_handle(L, 1)->manager;
    lua_getfield(L, 1, "device");
    lua_pushfstring(L, "Manager of %s%s", luaL_tolstring(L, -1, NULL), open ? "" : ", closed");
    return 1;
}

void cudev_lua_open_manager(lua_State *L)
{
    static const luaL_Reg metamethods[] = {
        {"__gc", close_manager}, {"__close", close_manager}, {"__tostring", to_string}, {NULL, NULL}};
    static const luaL_Reg methods[] = {{"return_buffer", return_buffer},
                                       {"stream", stream},
                                       {"cublas", cublas},
                                       {"cusparse", cusparse},
                                       {"sync", sync_stream},
                                       {"enable_peer_access", enable_peer_access},
                                       {"set_limit", set_limit},
                                       {"usage", usage},
                                       {"collect", collect},
                                       {"time", time_call},
                                       {"close", close_manager},
                                       {NULL, NULL}};
    static const luaL_Reg functions[] = {{"manager", open_manager},
                                         {"open_managers", open_managers},
                                         {"use_size_parser", use_size_parser},
                                         {NULL, NULL}};
    cudev_lua_define(L, CUDEV_MANAGER, metamethods,
                     (const luaL_Reg *[]){methods, cudev_lua_manager_arrays, cudev_lua_manager_imports,
                                          cudev_lua_manager_matrices, cudev_lua_manager_kernels, NULL},
                     field);
    luaL_setfuncs(L, functions, 0);
}
