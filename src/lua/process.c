/* Starting other programs, one system call at a time. lua/cudev/util/process.lua adds waiting and tidying. */
#include "lua/process.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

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

static int execute(lua_State *L)
{
    char **words = check_words(L, 1);
    luaL_argcheck(L, words[0], 1, "no command");
    fflush(NULL);
    execvp(words[0], words);
    return luaL_fileresult(L, false, words[0]);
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

static int close_stream(lua_State *L)
{
    luaL_Stream *stream = luaL_checkudata(L, 1, LUA_FILEHANDLE);
    return luaL_fileresult(L, fclose(stream->f) == 0, NULL);
}

/* Unlike a pipe it never fills, and unlike io.tmpfile it needs no room on a disk. */
static int memory_file(lua_State *L)
{
    luaL_Stream *stream = lua_newuserdatauv(L, sizeof *stream, 0);
    *stream = (luaL_Stream){0};
    luaL_setmetatable(L, LUA_FILEHANDLE);
    int fd = memfd_create("cudev", MFD_CLOEXEC);
    if (fd < 0)
        return luaL_fileresult(L, false, "memfd_create");
    stream->f = fdopen(fd, "a+");
    if (!stream->f) {
        close(fd);
        return luaL_fileresult(L, false, "fdopen");
    }
    stream->closef = close_stream;
    return 1;
}

/* Returns an errno. */
static int start(pid_t *pid, char **words, char **variables, int output)
{
    posix_spawn_file_actions_t actions;
    int failure = posix_spawn_file_actions_init(&actions);
    if (failure)
        return failure;
    failure = posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    if (!failure)
        failure = posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);
    if (!failure)
        failure = posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    if (!failure)
        failure = posix_spawnp(pid, words[0], &actions, NULL, words, variables);
    posix_spawn_file_actions_destroy(&actions);
    return failure;
}

static int spawn(lua_State *L)
{
    luaL_Stream *output = luaL_checkudata(L, 3, LUA_FILEHANDLE);
    char **words = check_words(L, 1), **variables = check_words(L, 2);
    luaL_argcheck(L, words[0], 1, "no command");
    luaL_argcheck(L, output->closef, 3, "the file is closed");
    pid_t pid = 0;
    errno = start(&pid, words, variables, fileno(output->f));
    if (errno)
        return luaL_fileresult(L, false, words[0]);
    lua_pushinteger(L, pid);
    return 1;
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
    if (ended < 0)
        return luaL_fileresult(L, false, "waitpid");
    if (ended == 0)
        lua_pushboolean(L, false);
    else
        lua_pushinteger(L, WIFSIGNALED(status) ? -WTERMSIG(status) : WEXITSTATUS(status));
    return 1;
}

static int send_signal(lua_State *L)
{
    return luaL_fileresult(L, kill(check_pid(L, 1), (int)luaL_checkinteger(L, 2)) == 0, "kill");
}

void cudev_lua_open_process(lua_State *L)
{
    static const luaL_Reg functions[] = {{"execute", execute},
                                         {"environment", environment},
                                         {"memory_file", memory_file},
                                         {"spawn", spawn},
                                         {"reap", reap},
                                         {"kill", send_signal},
                                         {NULL, NULL}};
    luaL_setfuncs(L, functions, 0);
}
