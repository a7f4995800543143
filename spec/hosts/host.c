/* `host SCRIPT` runs a script in a program that embeds cudev. The table `host` gives the script cudev.h,
 * floating-point traps, and Lua states in threads. */
#include <fenv.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include <lauxlib.h>
#include <lualib.h>

#include "core/memory/dlpack_api.h"
#include "cudev.h"

enum { MAX_THREADS = 16 };

static lua_State *open_state(void)
{
    lua_State *L = luaL_newstate();
    luaL_openlibs(L);
    luaL_requiref(L, "cudev", luaopen_cudev, 1);
    lua_settop(L, 0);
    return L;
}

typedef struct {
    const char *source;
    lua_Integer cycles;
    atomic_int finished;
    /* Each export waits here until the next one comes, so it is deleted after its state has closed, and often
     * by another thread. */
    DLManagedTensorVersioned *_Atomic parked;
} workload;

static void park(workload *work, DLManagedTensorVersioned *tensor)
{
    DLManagedTensorVersioned *earlier = atomic_exchange(&work->parked, tensor);
    if (earlier)
        earlier->deleter(earlier);
}

static void *cycle_states(void *argument)
{
    workload *work = argument;
    for (lua_Integer cycle = 0; cycle < work->cycles; cycle++) {
        lua_State *L = open_state();
        if (luaL_loadstring(L, work->source) || lua_pcall(L, 0, 1, 0)) {
            fprintf(stderr, "%s\n", lua_tostring(L, -1));
            lua_close(L);
            break;
        }
        park(work, lua_touserdata(L, -1));
        lua_close(L);
        /* Relaxed, lest the count order the threads and hide a race. */
        atomic_fetch_add_explicit(&work->finished, 1, memory_order_relaxed);
    }
    return NULL;
}

/* host.cycle(threads, cycles, source) gives the number of states that ran the source to its end. The source
 * may return a DLPack export. */
static int cycle(lua_State *L)
{
    pthread_t threads[MAX_THREADS];
    lua_Integer wanted = luaL_checkinteger(L, 1), started = 0;
    luaL_argcheck(L, wanted <= MAX_THREADS, 1, "too many threads");
    workload work = {.cycles = luaL_checkinteger(L, 2), .source = luaL_checkstring(L, 3)};
    while (started < wanted && pthread_create(&threads[started], NULL, cycle_states, &work) == 0)
        started++;
    while (started > 0)
        pthread_join(threads[--started], NULL);
    park(&work, NULL);
    lua_pushinteger(L, work.finished);
    return 1;
}

static int push_pointer(lua_State *L, void *pointer)
{
    if (pointer)
        lua_pushlightuserdata(L, pointer);
    else
        lua_pushnil(L);
    return 1;
}

static int describe(lua_State *L)
{
    cudev_array_info info = cudev_check_array(L, 1);
    push_pointer(L, info.data);
    lua_pushfstring(L, "%I %s on GPU %d, %s, shape", (lua_Integer)info.count, info.dtype,
                    cudev_manager_ordinal(info.manager), info.read_only ? "read-only" : "writable");
    for (int i = 0; i < info.ndim; i++) {
        lua_pushfstring(L, " %I", (lua_Integer)info.shape[i]);
        lua_concat(L, 2);
    }
    return 2;
}

static int handles(lua_State *L)
{
    cudev_manager *manager = cudev_check_manager(L, 1);
    push_pointer(L, cudev_manager_stream(manager));
    push_pointer(L, cudev_manager_cublas(manager));
    push_pointer(L, cudev_manager_cusparse(manager));
    return 3;
}

static int lend(lua_State *L)
{
    lua_settop(L, 4);
    cudev_push_array(L, -4, lua_touserdata(L, 2), luaL_checkinteger(L, 3), luaL_checkstring(L, 4), NULL);
    return 1;
}

static int scratch(lua_State *L)
{
    return 1 + push_pointer(L, cudev_push_scratch(L, 1, luaL_checkinteger(L, 2), luaL_checkstring(L, 3)));
}

static int return_buffer(lua_State *L)
{
    return 1 + push_pointer(L, cudev_push_return_buffer(L, 1, luaL_checkstring(L, 2)));
}

enum { TRAPS = FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW | FE_UNDERFLOW };

/* False on a processor that has no traps. */
static int trap(lua_State *L)
{
    feclearexcept(FE_ALL_EXCEPT);
    lua_pushboolean(L, feenableexcept(TRAPS) >= 0);
    return 1;
}

static int is_trapping(lua_State *L)
{
    lua_pushboolean(L, fegetexcept() == TRAPS);
    return 1;
}

int main(int argc, char **argv)
{
    static const luaL_Reg functions[] = {
        {"cycle", cycle}, {"describe", describe},       {"handles", handles},
        {"lend", lend},   {"scratch", scratch},         {"return_buffer", return_buffer},
        {"trap", trap},   {"is_trapping", is_trapping}, {NULL, NULL}};
    if (argc != 2)
        return 2;
    lua_State *L = open_state();
    luaL_newlib(L, functions);
    lua_setglobal(L, "host");
    int failed = luaL_dofile(L, argv[1]);
    if (failed)
        fprintf(stderr, "%s\n", lua_tostring(L, -1));
    lua_close(L);
    return failed;
}
