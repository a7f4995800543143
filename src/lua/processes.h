#ifndef CUDEV_LUA_PROCESSES_H
#define CUDEV_LUA_PROCESSES_H

#include <lua.h>

void cudev_lua_open_processes(lua_State *L);

#endif
