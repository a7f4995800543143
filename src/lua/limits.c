/* The calls of core.system that read and set the limits and priorities which a process passes on. */
#include <sched.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lua/binding.h"

enum { IOPRIO_OF_PROCESS = 1 };

static const struct {
    const char *name;
    int number;
} resources[] = {
    {"as", RLIMIT_AS},           {"core", RLIMIT_CORE},         {"cpu", RLIMIT_CPU},
    {"data", RLIMIT_DATA},       {"fsize", RLIMIT_FSIZE},       {"locks", RLIMIT_LOCKS},
    {"memlock", RLIMIT_MEMLOCK}, {"msgqueue", RLIMIT_MSGQUEUE}, {"nice", RLIMIT_NICE},
    {"nofile", RLIMIT_NOFILE},   {"nproc", RLIMIT_NPROC},       {"rss", RLIMIT_RSS},
    {"rtprio", RLIMIT_RTPRIO},   {"rttime", RLIMIT_RTTIME},     {"sigpending", RLIMIT_SIGPENDING},
    {"stack", RLIMIT_STACK},
};

static int get_limits(lua_State *L)
{
    lua_newtable(L);
    lua_newtable(L);
    for (size_t i = 0; i < sizeof resources / sizeof *resources; i++) {
        struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
        getrlimit(resources[i].number, &limit);
        lua_createtable(L, 2, 0);
        lua_pushinteger(L, (lua_Integer)limit.rlim_cur);
        lua_rawseti(L, -2, 1);
        lua_pushinteger(L, (lua_Integer)limit.rlim_max);
        lua_rawseti(L, -2, 2);
        lua_setfield(L, -2, resources[i].name);
    }
    lua_setfield(L, -2, "resources");
    cudev_lua_set_integer(L, "nice", getpriority(PRIO_PROCESS, 0));
    cudev_lua_set_integer(L, "io", syscall(SYS_ioprio_get, IOPRIO_OF_PROCESS, 0));
    cudev_lua_set_integer(L, "policy", sched_getscheduler(0));
    cudev_lua_set_integer(L, "personality", personality(0xffffffff));
    cudev_lua_set_integer(L, "no_new_privileges", prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0));
    return 1;
}

static int field(lua_State *L, const char *name)
{
    lua_getfield(L, 1, name);
    return (int)luaL_checkinteger(L, -1);
}

/* The two limits are on top of the stack. A hard one that cannot be raised stays, and bounds the soft one. */
static void set_resource(lua_State *L, int number)
{
    struct rlimit wanted = {(rlim_t)luaL_checkinteger(L, -2), (rlim_t)luaL_checkinteger(L, -1)}, now;
    if (setrlimit(number, &wanted) != 0 && getrlimit(number, &now) == 0) {
        now.rlim_cur = wanted.rlim_cur < now.rlim_max ? wanted.rlim_cur : now.rlim_max;
        setrlimit(number, &now);
    }
}

static int set_limits(lua_State *L)
{
    luaL_checktype(L, 1, LUA_TTABLE);
    setpriority(PRIO_PROCESS, 0, field(L, "nice"));
    syscall(SYS_ioprio_set, IOPRIO_OF_PROCESS, 0, field(L, "io"));
    sched_setscheduler(0, field(L, "policy"), &(struct sched_param){0});
    personality((unsigned)field(L, "personality"));
    if (field(L, "no_new_privileges") > 0)
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    for (size_t i = 0; i < sizeof resources / sizeof *resources; i++) {
        lua_settop(L, 1);
        lua_getfield(L, 1, "resources");
        lua_getfield(L, 2, resources[i].name);
        lua_geti(L, 3, 1);
        lua_geti(L, 3, 2);
        set_resource(L, resources[i].number);
    }
    return 0;
}

void cudev_lua_open_limits(lua_State *L)
{
    static const luaL_Reg functions[] = {{"limits", get_limits}, {"set_limits", set_limits}, {NULL, NULL}};
    luaL_setfuncs(L, functions, 0);
}
