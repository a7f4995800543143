/* Making userdata and their metatables. */
#include <string.h>

#include "lua/binding.h"

void *cudev_lua_push_buffer(lua_State *L, size_t bytes)
{
    return memset(lua_newuserdatauv(L, bytes, 0), 0, bytes);
}

void *cudev_lua_push_guard(lua_State *L, size_t bytes, lua_CFunction release)
{
    void *resource = cudev_lua_push_buffer(L, bytes);
    lua_createtable(L, 0, 2);
    lua_pushcfunction(L, release);
    lua_setfield(L, -2, "__close");
    lua_pushcfunction(L, release); /* an error in a coroutine closes nothing */
    lua_setfield(L, -2, "__gc");
    lua_setmetatable(L, -2);
    lua_toclose(L, -1);
    return resource;
}

static int method_or_field(lua_State *L)
{
    lua_settop(L, 2);
    lua_pushvalue(L, 2);
    if (lua_rawget(L, lua_upvalueindex(1)) != LUA_TNIL)
        return 1;
    lua_pop(L, 1);
    return lua_tocfunction(L, lua_upvalueindex(2))(L);
}

void cudev_lua_define(lua_State *L, const char *type, const luaL_Reg *metamethods,
                      const luaL_Reg *const *methods, lua_CFunction field)
{
    luaL_newmetatable(L, type);
    luaL_setfuncs(L, metamethods, 0);
    lua_newtable(L);
    for (; *methods; methods++)
        luaL_setfuncs(L, *methods, 0);
    lua_pushvalue(L, -1);
    lua_setfield(L, -3, "methods"); /* for the REPL's completion */
    if (field) {
        lua_pushcfunction(L, field);
        lua_pushcclosure(L, method_or_field, 2);
    }
    lua_setfield(L, -2, "__index");
    lua_pop(L, 1);
}
