/* Starting, watching and signalling other processes, as core.process. */
#include "lua/processes.h"

#include <fcntl.h>
#include <limits.h>
#include <math.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/spawn.h"
#include "lua/binding.h"

/* The list stays on the stack, and keeps its strings alive. */
static char **to_strings(lua_State *L, const char *field)
{
    luaL_argcheck(L, lua_getfield(L, 1, field) == LUA_TTABLE, 1, "a list is missing");
    int list = lua_gettop(L);
    size_t count = lua_rawlen(L, list);
    char **strings = cudev_lua_push_buffer(L, (count + 1) * sizeof *strings);
    for (size_t i = 0; i < count; i++) {
        luaL_argcheck(L, lua_rawgeti(L, list, (lua_Integer)i + 1) == LUA_TSTRING, 1, "strings expected");
        strings[i] = (char *)lua_tostring(L, -1);
        lua_pop(L, 1);
    }
    return strings;
}

static bool is_set(lua_State *L, const char *field)
{
    lua_getfield(L, 1, field);
    return lua_toboolean(L, -1);
}

static int spawn(lua_State *L)
{
    luaL_checktype(L, 1, LUA_TTABLE);
    cudev_program program = {.is_detached = is_set(L, "is_detached")};
    program.blocks_signals = is_set(L, "blocks_signals");
    program.words = to_strings(L, "words");
    program.environment = to_strings(L, "environment");
    luaL_argcheck(L, lua_getfield(L, 1, "program") == LUA_TSTRING, 1, "no program");
    program.program = lua_tostring(L, -1);
    luaL_argcheck(L, lua_getfield(L, 1, "descriptors") == LUA_TTABLE, 1, "no descriptors");
    luaL_argcheck(L, lua_rawlen(L, -1) <= CUDEV_MOST_DESCRIPTORS, 1, "too many descriptors");
    program.descriptor_count = (int)lua_rawlen(L, -1);
    for (int i = 0; i < program.descriptor_count; i++) {
        lua_rawgeti(L, -1, i + 1);
        program.descriptors[i] = (int)luaL_optinteger(L, -1, -1);
        lua_pop(L, 1);
    }
    pid_t pid = cudev_spawn(&program);
    if (pid < 0)
        return luaL_fileresult(L, false, program.program);
    lua_pushinteger(L, pid);
    return 1;
}

static int watch(lua_State *L)
{
    long fd = syscall(SYS_pidfd_open, (pid_t)luaL_checkinteger(L, 1), 0);
    if (fd < 0)
        return luaL_fileresult(L, false, "pidfd_open");
    lua_pushinteger(L, fd);
    return 1;
}

static int await_readable(lua_State *L)
{
    struct pollfd watched = {.fd = (int)luaL_checkinteger(L, 1), .events = POLLIN};
    int milliseconds = (int)ceil(fmin(fmax(luaL_checknumber(L, 2), 0) * 1e3, INT_MAX));
    lua_pushboolean(L, poll(&watched, 1, milliseconds) > 0);
    return 1;
}

static int close_descriptor(lua_State *L)
{
    close((int)luaL_checkinteger(L, 1));
    return 0;
}

static int keep_across_exec(lua_State *L)
{
    return luaL_fileresult(L, fcntl((int)luaL_checkinteger(L, 1), F_SETFD, 0) == 0, "fcntl");
}

static int environment(lua_State *L)
{
    lua_newtable(L);
    for (int i = 0; environ && environ[i]; i++) {
        lua_pushstring(L, environ[i]);
        lua_rawseti(L, -2, i + 1);
    }
    return 1;
}

static int folder(lua_State *L)
{
    char path[PATH_MAX];
    if (!getcwd(path, sizeof path))
        return luaL_fileresult(L, false, "the working folder");
    lua_pushstring(L, path);
    return 1;
}

static int enter_folder(lua_State *L)
{
    const char *path = cudev_lua_check_path(L, 1);
    return luaL_fileresult(L, chdir(path) == 0, path);
}

static int set_name(lua_State *L)
{
    prctl(PR_SET_NAME, luaL_checkstring(L, 1));
    return 0;
}

void cudev_lua_open_processes(lua_State *L)
{
    static const luaL_Reg functions[] = {{"spawn", spawn},
                                         {"watch", watch},
                                         {"await_readable", await_readable},
                                         {"close", close_descriptor},
                                         {"keep_across_exec", keep_across_exec},
                                         {"environment", environment},
                                         {"folder", folder},
                                         {"enter_folder", enter_folder},
                                         {"set_name", set_name},
                                         {NULL, NULL}};
    luaL_newlib(L, functions);
    lua_setfield(L, -2, "process");
}
