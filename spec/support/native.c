/* Processes, for the specs and the benchmarks: require "support.native". */
#include <fcntl.h>
#include <lauxlib.h>
#include <signal.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

int luaopen_support_native(lua_State *L);

static char **to_words(lua_State *L, int index)
{
    size_t count = lua_rawlen(L, index);
    char **words = lua_newuserdatauv(L, (count + 1) * sizeof *words, 0);
    for (size_t i = 0; i < count; i++) {
        luaL_argcheck(L, lua_rawgeti(L, index, (lua_Integer)i + 1) == LUA_TSTRING, index, "strings expected");
        words[i] = (char *)lua_tostring(L, -1);
        lua_pop(L, 1);
    }
    words[count] = NULL;
    return words;
}

/* spawn(argv, {"NAME=value", ...} or nil, stdin path, stdout path, stderr path) -> pid, in a group of its own
 */
static int spawn(lua_State *L)
{
    const char *paths[] = {luaL_checkstring(L, 3), luaL_checkstring(L, 4), luaL_checkstring(L, 5)};
    char **words = to_words(L, 1), **variables = lua_isnil(L, 2) ? environ : to_words(L, 2);
    if (!words[0])
        return luaL_argerror(L, 1, "no command");
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t all;
    sigfillset(&all);
    posix_spawn_file_actions_init(&actions);
    for (int fd = 0; fd < 3; fd++)
        posix_spawn_file_actions_addopen(&actions, fd, paths[fd],
                                         fd ? O_WRONLY | O_CREAT | O_APPEND : O_RDONLY, 0644);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGDEF);
    pid_t pid;
    int failure = posix_spawnp(&pid, words[0], &actions, &attributes, words, variables);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    if (failure)
        return luaL_error(L, "cannot start %s: error %d", words[0], failure);
    lua_pushinteger(L, pid);
    return 1;
}

/* wait(pid, block) -> status (128 + the signal that killed it), peak resident bytes; nothing if it still runs
 */
static int wait_for(lua_State *L)
{
    int status;
    struct rusage usage;
    if (wait4((pid_t)luaL_checkinteger(L, 1), &status, lua_toboolean(L, 2) ? 0 : WNOHANG, &usage) <= 0)
        return 0;
    lua_pushinteger(L, WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
    lua_pushinteger(L, usage.ru_maxrss * 1024);
    return 2;
}

/* kill(pid or -group, "KILL") */
static int send_signal(lua_State *L)
{
    static const char *const names[] = {"INT", "TERM", "KILL", "STOP", "CONT", "HUP", NULL};
    static const int numbers[] = {SIGINT, SIGTERM, SIGKILL, SIGSTOP, SIGCONT, SIGHUP};
    lua_pushboolean(L,
                    kill((pid_t)luaL_checkinteger(L, 1), numbers[luaL_checkoption(L, 2, NULL, names)]) == 0);
    return 1;
}

static int processor_time(lua_State *L)
{
    clockid_t clock;
    struct timespec used;
    if (clock_getcpuclockid((pid_t)luaL_checkinteger(L, 1), &clock) != 0 || clock_gettime(clock, &used) != 0)
        return luaL_error(L, "there is no such process");
    lua_pushnumber(L, (double)used.tv_sec + (double)used.tv_nsec / 1e9);
    return 1;
}

static int fork_process(lua_State *L)
{
    fflush(NULL);
    lua_pushinteger(L, fork());
    return 1;
}

static int close_inherited(lua_State *L)
{
    (void)L;
    for (int fd = 3; fd < 256; fd++)
        close(fd);
    return 0;
}

static int environment(lua_State *L)
{
    lua_newtable(L);
    for (int i = 0; environ[i]; i++) {
        lua_pushstring(L, environ[i]);
        lua_rawseti(L, -2, i + 1);
    }
    return 1;
}

int luaopen_support_native(lua_State *L)
{
    static const luaL_Reg functions[] = {{"spawn", spawn},
                                         {"wait", wait_for},
                                         {"kill", send_signal},
                                         {"fork", fork_process},
                                         {"processor_time", processor_time},
                                         {"environment", environment},
                                         {"close_inherited", close_inherited},
                                         {NULL, NULL}};
    luaL_newlib(L, functions);
    return 1;
}
