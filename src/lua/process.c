/* The calls of core.system that start, watch and signal processes, and that change this one. */
#include <limits.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/spawn.h"
#include "lua/binding.h"

/* Pushes a buffer with pointers to the strings of a list, then NULL. */
static char **check_words(lua_State *L, int index)
{
    luaL_checktype(L, index, LUA_TTABLE);
    size_t count = lua_rawlen(L, index);
    char **words = cudev_lua_push_buffer(L, (count + 1) * sizeof *words);
    for (size_t i = 0; i < count; i++) {
        luaL_argcheck(L, lua_rawgeti(L, index, (lua_Integer)i + 1) == LUA_TSTRING, index, "words expected");
        words[i] = (char *)lua_tostring(L, -1);
        lua_pop(L, 1);
    }
    return words;
}

/* Returns the number, or what luaL_fileresult does if it is negative. */
static int push_result(lua_State *L, long number, const char *what)
{
    if (number < 0)
        return luaL_fileresult(L, false, what);
    lua_pushinteger(L, number);
    return 1;
}

static int execute(lua_State *L)
{
    char **words = check_words(L, 1);
    luaL_argcheck(L, words[0], 1, "no command");
    fflush(NULL);
    return push_result(L, execvp(words[0], words), words[0]);
}

static int spawn(lua_State *L)
{
    static const char *const kinds[] = {"child", "session", "daemon", NULL};
    cudev_program program = {.kind = luaL_checkoption(L, 1, NULL, kinds), .path = luaL_checkstring(L, 2)};
    luaL_checktype(L, 5, LUA_TTABLE);
    luaL_argcheck(L, lua_rawlen(L, 5) <= CUDEV_MOST_DESCRIPTORS, 5, "too many descriptors");
    program.words = check_words(L, 3);
    program.environment = check_words(L, 4);
    program.descriptor_count = (int)lua_rawlen(L, 5);
    for (int i = 0; i < program.descriptor_count; i++) {
        lua_rawgeti(L, 5, i + 1);
        program.descriptors[i] = cudev_lua_check_descriptor(L, -1);
        lua_pop(L, 1);
    }
    return push_result(L, cudev_spawn(&program), program.path);
}

static pid_t check_pid(lua_State *L, int index)
{
    lua_Integer pid = luaL_checkinteger(L, index);
    luaL_argcheck(L, pid > 0 && pid == (pid_t)pid, index, "not the id of one process");
    return (pid_t)pid;
}

static int reap(lua_State *L)
{
    int status;
    pid_t ended = waitpid(check_pid(L, 1), &status, WNOHANG);
    if (ended <= 0)
        return push_result(L, ended, "waitpid");
    lua_pushinteger(L, ended);
    lua_pushinteger(L, WIFSIGNALED(status) ? -WTERMSIG(status) : WEXITSTATUS(status));
    return 2;
}

static int watch(lua_State *L)
{
    return push_result(L, syscall(SYS_pidfd_open, check_pid(L, 1), 0), "pidfd_open");
}

static int send_signal(lua_State *L)
{
    return luaL_fileresult(L, kill(check_pid(L, 1), (int)luaL_checkinteger(L, 2)) == 0, "kill");
}

static int catch_signals(lua_State *L)
{
    sigset_t wanted;
    sigemptyset(&wanted);
    for (int i = 1; i <= lua_gettop(L); i++)
        sigaddset(&wanted, (int)luaL_checkinteger(L, i));
    pthread_sigmask(SIG_BLOCK, &wanted, NULL);
    return push_result(L, signalfd(-1, &wanted, SFD_CLOEXEC), "signalfd");
}

static int set_name(lua_State *L)
{
    prctl(PR_SET_NAME, luaL_checkstring(L, 1));
    return 0;
}

static int environment(lua_State *L)
{
    lua_newtable(L);
    for (lua_Integer i = 0; environ && environ[i]; i++) {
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

static int set_umask(lua_State *L)
{
    return push_result(L, umask((mode_t)luaL_checkinteger(L, 1)), "umask");
}

void cudev_lua_open_process(lua_State *L)
{
    static const luaL_Reg functions[] = {{"execute", execute},     {"spawn", spawn},
                                         {"reap", reap},           {"watch", watch},
                                         {"kill", send_signal},    {"catch_signals", catch_signals},
                                         {"set_name", set_name},   {"environment", environment},
                                         {"folder", folder},       {"enter_folder", enter_folder},
                                         {"set_umask", set_umask}, {NULL, NULL}};
    luaL_setfuncs(L, functions, 0);
}
