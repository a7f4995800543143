/* The system calls that Lua's own library lacks, as core.system. */
#include "base/system.h"

#include <limits.h>
#include <math.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include "base/clock.h"
#include "lua/binding.h"

static int push_number(lua_State *L, lua_Number number)
{
    lua_pushnumber(L, number);
    return 1;
}

static int push_integer(lua_State *L, lua_Integer integer)
{
    lua_pushinteger(L, integer);
    return 1;
}

static int wall_clock(lua_State *L)
{
    return push_number(L, cudev_now(CLOCK_REALTIME));
}

static int steady_clock(lua_State *L)
{
    return push_number(L, cudev_now(CLOCK_MONOTONIC));
}

static int own_pid(lua_State *L)
{
    return push_integer(L, getpid());
}

static int parent_and_session(lua_State *L)
{
    lua_pushinteger(L, getppid());
    lua_pushinteger(L, getsid(0));
    return 2;
}

static int own_uid(lua_State *L)
{
    return push_integer(L, geteuid());
}

static int pid_namespace(lua_State *L)
{
    return push_integer(L, cudev_pid_namespace());
}

/* A signal ends it early, so that Ctrl-C is seen at once. */
static int sleep_for(lua_State *L)
{
    struct timespec span = cudev_timespec(fmin(fmax(luaL_checknumber(L, 1), 0), 1e9));
    nanosleep(&span, NULL);
    return 0;
}

static int user_name(lua_State *L)
{
    char name[CUDEV_USER_NAME];
    lua_pushstring(L, cudev_user_name((uid_t)luaL_checkinteger(L, 1), name));
    return 1;
}

static int host_name(lua_State *L)
{
    char name[HOST_NAME_MAX + 1] = "";
    lua_pushstring(L, gethostname(name, HOST_NAME_MAX) == 0 ? name : NULL);
    return 1;
}

/* Columns and rows; nothing unless the descriptor is a terminal. */
static int terminal_width(lua_State *L)
{
    enum { USUAL_WIDTH = 80, USUAL_HEIGHT = 24 };
    struct winsize size;
    if (ioctl((int)luaL_checkinteger(L, 1), TIOCGWINSZ, &size) != 0)
        return 0;
    lua_pushinteger(L, size.ws_col ? size.ws_col : USUAL_WIDTH);
    lua_pushinteger(L, size.ws_row ? size.ws_row : USUAL_HEIGHT);
    return 2;
}

static int terminal_mode(lua_State *L)
{
    struct termios mode = {0};
    if (tcgetattr(cudev_lua_check_descriptor(L, 1), &mode) != 0)
        return 0;
    lua_pushlstring(L, (const char *)&mode, sizeof mode);
    return 1;
}

static int set_terminal_mode(lua_State *L)
{
    struct termios mode;
    luaL_argcheck(L, lua_type(L, 2) == LUA_TSTRING && lua_rawlen(L, 2) == sizeof mode, 2,
                  "not a terminal's mode");
    memcpy(&mode, lua_tostring(L, 2), sizeof mode);
    if (lua_toboolean(L, 3)) {
        mode.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
        mode.c_cc[VMIN] = 1;
    }
    tcsetattr(cudev_lua_check_descriptor(L, 1), TCSANOW, &mode);
    return 0;
}

static int set_variable(lua_State *L)
{
    const char *name = luaL_checkstring(L, 1), *value = luaL_optstring(L, 2, NULL);
    return luaL_fileresult(L, (value ? setenv(name, value, 1) : unsetenv(name)) == 0, name);
}

/* With no exit handlers: a driver's would wait for a call that hangs. A negative status dies by that signal.
 */
static int exit_now(lua_State *L)
{
    int status = (int)luaL_checkinteger(L, 1);
    fflush(NULL);
    if (status < 0) {
        sigset_t fatal;
        sigemptyset(&fatal);
        sigaddset(&fatal, -status);
        signal(-status, SIG_DFL);
        pthread_sigmask(SIG_UNBLOCK, &fatal, NULL);
        raise(-status);
    }
    _exit(status < 0 ? 128 - status : status);
}

enum { MOST_CPUS = 8192 };

typedef struct {
    cpu_set_t sets[MOST_CPUS / CPU_SETSIZE];
} cpu_mask;

static int allowed_cpus(lua_State *L)
{
    cpu_mask mask;
    if (sched_getaffinity(0, sizeof mask, mask.sets) != 0)
        return luaL_fileresult(L, false, "sched_getaffinity");
    lua_newtable(L);
    for (int cpu = 0, count = 0; cpu < MOST_CPUS; cpu++) {
        if (CPU_ISSET_S(cpu, sizeof mask, mask.sets)) {
            lua_pushinteger(L, cpu);
            lua_rawseti(L, -2, ++count);
        }
    }
    return 1;
}

static int pin_to_cpus(lua_State *L)
{
    cpu_mask mask = {0};
    luaL_checktype(L, 1, LUA_TTABLE);
    for (lua_Integer i = 1; lua_rawgeti(L, 1, i) != LUA_TNIL; i++, lua_pop(L, 1))
        CPU_SET_S((size_t)luaL_checkinteger(L, -1), sizeof mask, mask.sets);
    return luaL_fileresult(L, sched_setaffinity(0, sizeof mask, mask.sets) == 0, "sched_setaffinity");
}

/* For the REPL. The standalone interpreter survives only one Ctrl-C; this makes each raise the same error. */
static lua_State *interruptible;

static void raise_interrupt(lua_State *L, lua_Debug *where)
{
    (void)where;
    lua_sethook(L, NULL, 0, 0);
    luaL_error(L, "interrupted!");
}

static void on_interrupt(int signal_number)
{
    (void)signal_number;
    /* NOLINTNEXTLINE(bugprone-signal-handler): Lua allows this one call in a signal handler */
    lua_sethook(interruptible, raise_interrupt, LUA_MASKCALL | LUA_MASKRET | LUA_MASKCOUNT, 1);
}

static int catch_interrupts(lua_State *L)
{
    interruptible = L;
    sigaction(SIGINT, &(struct sigaction){.sa_handler = on_interrupt}, NULL);
    return 0;
}

static int ignore_interrupts(lua_State *L)
{
    (void)L;
    signal(SIGINT, SIG_IGN);
    return 0;
}

void cudev_lua_open_system(lua_State *L)
{
    static const luaL_Reg functions[] = {{"wall_clock", wall_clock},
                                         {"steady_clock", steady_clock},
                                         {"sleep", sleep_for},
                                         {"pid", own_pid},
                                         {"parent_and_session", parent_and_session},
                                         {"uid", own_uid},
                                         {"pid_namespace", pid_namespace},
                                         {"user_name", user_name},
                                         {"host_name", host_name},
                                         {"terminal_width", terminal_width},
                                         {"terminal_mode", terminal_mode},
                                         {"set_terminal_mode", set_terminal_mode},
                                         {"set_variable", set_variable},
                                         {"exit", exit_now},
                                         {"allowed_cpus", allowed_cpus},
                                         {"pin_to_cpus", pin_to_cpus},
                                         {"catch_interrupts", catch_interrupts},
                                         {"ignore_interrupts", ignore_interrupts},
                                         {NULL, NULL}};
    luaL_newlib(L, functions);
    cudev_lua_open_process(L);
    cudev_lua_open_descriptors(L);
    cudev_lua_open_limits(L);
    lua_setfield(L, -2, "system");
}
