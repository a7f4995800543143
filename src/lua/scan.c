/* The private Scan userdata, behind `cudev stats`. */
#include "core/compute/scan.h"

#include "lua/binding.h"

#define SCAN "cudev.Scan"

static int describe_npy(lua_State *L)
{
    cudev_npy file;
    cudev_error err;
    if (cudev_npy_open(cudev_lua_check_path(L, 1), &file, &err) != CUDEV_OK)
        return cudev_lua_fail(L, &err);
    cudev_npy_close(&file);
    lua_createtable(L, 0, 2);
    lua_pushinteger(L, file.header.count);
    lua_setfield(L, -2, "count");
    lua_pushstring(L, cudev_dtype_names[file.header.dtype]);
    lua_setfield(L, -2, "dtype");
    return 1;
}

static int open_scan(lua_State *L)
{
    cudev_scan *scan = cudev_lua_push_buffer(L, sizeof *scan);
    luaL_setmetatable(L, SCAN);
    cudev_error err;
    return cudev_scan_open(cudev_lua_check_manager(L, 1), scan, &err) == CUDEV_OK ? 1
                                                                                  : cudev_lua_fail(L, &err);
}

static cudev_scan *check_scan(lua_State *L)
{
    cudev_scan *scan = luaL_checkudata(L, 1, SCAN);
    luaL_argcheck(L, cudev_array_is_open(&scan->buffers[1]), 1, "the scan or its manager is closed");
    return scan;
}

static int start(lua_State *L)
{
    const char *path = cudev_lua_check_path(L, 2);
    cudev_error err;
    return cudev_lua_true_or_failure(
        L, cudev_scan_start(check_scan(L), path, luaL_checkinteger(L, 3), luaL_checkinteger(L, 4), &err),
        &err);
}

static int step(lua_State *L)
{
    cudev_scan *scan = check_scan(L);
    cudev_stats stats;
    cudev_error err;
    luaL_argcheck(L, scan->next < scan->end, 1, "the scan is at its end");
    if (cudev_scan_step(scan, &stats, &err) != CUDEV_OK)
        return cudev_lua_fail(L, &err);
    cudev_lua_push_stats(L, scan->file.header.dtype, &stats);
    return 1;
}

static int close_scan(lua_State *L)
{
    cudev_scan_close(luaL_checkudata(L, 1, SCAN));
    return 0;
}

void cudev_lua_open_scan(lua_State *L)
{
    static const luaL_Reg metamethods[] = {{"__gc", close_scan}, {"__close", close_scan}, {NULL, NULL}};
    static const luaL_Reg methods[] = {{"start", start}, {"step", step}, {NULL, NULL}};
    static const luaL_Reg functions[] = {
        {"describe_npy", describe_npy}, {"open_scan", open_scan}, {NULL, NULL}};
    cudev_lua_define(L, SCAN, metamethods, (const luaL_Reg *[]){methods, NULL}, NULL);
    luaL_setfuncs(L, functions, 0);
}
