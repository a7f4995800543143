/* Runs a function in a Lua state of its own, for a bounded time and memory. The calling state is not touched:
 * its allocator, its hooks and its string methods stay as they are. */
#include <lualib.h>
#include <stdlib.h>

#include "base/clock.h"
#include "lua/binding.h"

enum { DEEPEST = 16, RESULTS = 2, INSTRUCTIONS_PER_CHECK = 100 };

typedef struct {
    lua_State *host, *state;
    size_t most_bytes, bytes_left; /* counts all that was allocated, freed or not */
    double most_seconds, deadline; /* of this thread's processor time */
    const char *exceeded;          /* "memory" or "time" */
} sandbox;

/* The arguments of run_sandboxed. */
enum { CODE = 1, DATA, BYTES, SECONDS };

static void *allocate(void *context, void *block, size_t old_size, size_t size)
{
    sandbox *box = context;
    size_t before = block ? old_size : 0;
    if (size == 0) {
        free(block);
        return NULL;
    }
    if (size > before && size - before > box->bytes_left) {
        box->exceeded = "memory";
        return NULL;
    }
    if (size > before)
        box->bytes_left -= size - before;
    return realloc(block, size);
}

static sandbox *sandbox_of(lua_State *state)
{
    void *box;
    lua_getallocf(state, &box);
    return box;
}

static void check_time(lua_State *state, lua_Debug *where)
{
    (void)where;
    sandbox *box = sandbox_of(state);
    if (cudev_now(CLOCK_THREAD_CPUTIME_ID) > box->deadline) {
        box->exceeded = "time";
        luaL_error(state, "out of time");
    }
}

/* Copies plain data; anything else becomes nil. It only reads `from`, so only `to` can raise. */
/* NOLINTNEXTLINE(misc-no-recursion): `depth` bounds it */
static void copy_value(lua_State *from, int index, lua_State *to, int depth)
{
    index = lua_absindex(from, index);
    luaL_checkstack(to, 3, NULL);
    int type = lua_type(from, index);
    if (type == LUA_TBOOLEAN) {
        lua_pushboolean(to, lua_toboolean(from, index));
    } else if (lua_isinteger(from, index)) {
        lua_pushinteger(to, lua_tointeger(from, index));
    } else if (type == LUA_TNUMBER) {
        lua_pushnumber(to, lua_tonumber(from, index));
    } else if (type == LUA_TSTRING) {
        lua_pushlstring(to, lua_tostring(from, index), lua_rawlen(from, index));
    } else if (type == LUA_TTABLE && depth > 0) {
        lua_newtable(to);
        for (lua_pushnil(from); lua_next(from, index); lua_pop(from, 1)) {
            copy_value(from, -2, to, 0);
            copy_value(from, -1, to, depth - 1);
            lua_rawset(to, -3);
        }
    } else {
        lua_pushnil(to);
    }
}

/* Runs protected, in the new state. The limits start once the data is in place. */
static int run(lua_State *state)
{
    sandbox *box = sandbox_of(state);
    luaL_requiref(state, LUA_GNAME, luaopen_base, true);
    luaL_requiref(state, LUA_STRLIBNAME, luaopen_string, true);
    luaL_requiref(state, LUA_MATHLIBNAME, luaopen_math, true);
    if (luaL_loadbuffer(state, lua_tostring(box->host, CODE), lua_rawlen(box->host, CODE), "=sandbox"))
        return lua_error(state);
    copy_value(box->host, DATA, state, DEEPEST);
    box->bytes_left = box->most_bytes;
    box->deadline = cudev_now(CLOCK_THREAD_CPUTIME_ID) + box->most_seconds;
    lua_sethook(state, check_time, LUA_MASKCALL | LUA_MASKCOUNT, INSTRUCTIONS_PER_CHECK);
    lua_call(state, 1, RESULTS);
    return RESULTS;
}

static int close_sandbox(lua_State *L)
{
    sandbox *box = lua_touserdata(L, 1);
    if (box->state)
        lua_close(box->state);
    box->state = NULL;
    return 0;
}

static int run_sandboxed(lua_State *L)
{
    luaL_checktype(L, CODE, LUA_TSTRING);
    size_t most_bytes = (size_t)luaL_checkinteger(L, BYTES);
    double most_seconds = luaL_checknumber(L, SECONDS);
    luaL_checkstack(L, 2 * DEEPEST + LUA_MINSTACK, NULL);
    sandbox *box = cudev_lua_push_guard(L, sizeof *box, close_sandbox);
    *box =
        (sandbox){.host = L, .most_bytes = most_bytes, .bytes_left = SIZE_MAX, .most_seconds = most_seconds};
    box->state = lua_newstate(allocate, box);
    if (!box->state)
        return luaL_error(L, "not enough memory");

    lua_pushcfunction(box->state, run);
    int status = lua_pcall(box->state, 0, RESULTS, 0);
    if (box->exceeded || status != LUA_OK) {
        lua_pushstring(L, box->exceeded ? box->exceeded : "error");
        copy_value(box->state, -1, L, 0);
        return 2;
    }
    lua_pushliteral(L, "done");
    for (int index = 1; index <= RESULTS; index++)
        copy_value(box->state, index, L, 0);
    return 1 + RESULTS;
}

void cudev_lua_open_sandbox(lua_State *L)
{
    lua_pushcfunction(L, run_sandboxed);
    lua_setfield(L, -2, "run_sandboxed");
}
