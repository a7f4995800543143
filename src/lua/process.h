#ifndef CUDEV_LUA_PROCESS_H
#define CUDEV_LUA_PROCESS_H

#include <lua.h>

/* Adds the functions for starting programs to core.system, which is on top of the stack. */
void cudev_lua_open_process(lua_State *L);

#endif
