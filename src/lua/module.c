/* require "cudev.core": the private module that lua/cudev/ builds on. lua/meta/ has its types. */
#include "config.h"
#include "lua/binding.h"

int luaopen_cudev_core(lua_State *L)
{
    luaL_checkversion(L);
    lua_newtable(L);
    lua_pushliteral(L, CUDEV_VERSION);
    lua_setfield(L, -2, "version");
    cudev_lua_open_errors(L);
    cudev_lua_open_guest(L);
    cudev_lua_open_state(L);
    cudev_lua_open_pci(L);
    cudev_lua_open_device(L);
    cudev_lua_open_manager(L);
    cudev_lua_open_array(L);
    cudev_lua_open_expression(L);
    cudev_lua_open_pending(L);
    cudev_lua_open_kernel(L);
    cudev_lua_open_matrix(L);
    cudev_lua_open_files(L);
    cudev_lua_open_probe(L);
    cudev_lua_open_ledger(L);
    cudev_lua_open_system(L);
    cudev_lua_open_sandbox(L);
    return 1;
}
