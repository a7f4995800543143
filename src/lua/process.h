/* The files that add to core.system, which is on top of the stack. */
#ifndef CUDEV_LUA_PROCESS_H
#define CUDEV_LUA_PROCESS_H

#include <lua.h>

void cudev_lua_open_process(lua_State *L);
void cudev_lua_open_descriptors(lua_State *L);
void cudev_lua_open_limits(lua_State *L);

/* Takes a number, or an open Lua file. */
int cudev_lua_check_descriptor(lua_State *L, int index);

#endif
