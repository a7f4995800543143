/* The two ways in which a binding fails, and the message for a misspelt name. */
#include <ctype.h>
#include <limits.h>
#include <string.h>

#include "lua/binding.h"

int cudev_lua_fail(lua_State *L, const cudev_error *err)
{
    luaL_pushfail(L);
    lua_pushstring(L, err->message);
    lua_pushstring(L, cudev_status_name(err->status));
    return 3;
}

int cudev_lua_true_or_failure(lua_State *L, cudev_status status, const cudev_error *err)
{
    if (status != CUDEV_OK)
        return cudev_lua_fail(L, err);
    lua_pushboolean(L, true);
    return 1;
}

void cudev_lua_require_ok(lua_State *L, cudev_status status, const cudev_error *err)
{
    if (status != CUDEV_OK)
        luaL_error(L, "%s (%s)", err->message, cudev_status_name(status));
}

enum { LONGEST = 64, SHORTEST_START = 3 };

/* Edit distance over the first LONGEST letters, whatever their case. */
static int distance(const char *a, const char *b)
{
    int row[LONGEST + 1], length = (int)strnlen(b, LONGEST);
    for (int j = 0; j <= length; j++)
        row[j] = j;
    for (int i = 0; i < LONGEST && a[i]; i++) {
        int diagonal = row[0]++;
        for (int j = 1; j <= length; j++) {
            int replaced = diagonal + (tolower((unsigned char)a[i]) != tolower((unsigned char)b[j - 1]));
            int shifted = 1 + (row[j] < row[j - 1] ? row[j] : row[j - 1]);
            diagonal = row[j];
            row[j] = replaced < shifted ? replaced : shifted;
        }
    }
    return row[length];
}

const char *cudev_lua_push_unknown(lua_State *L, const char *what, const char *name, const char *const *names)
{
    const char *nearest = *names;
    for (int least = INT_MAX; *names; names++) {
        /* Cutting a name short is one slip, however many letters go. */
        bool is_cut = strlen(name) >= SHORTEST_START && !strncasecmp(name, *names, strlen(name));
        int edits = is_cut ? 1 : distance(name, *names);
        if (edits < least) {
            least = edits;
            nearest = *names;
        }
    }
    return lua_pushfstring(L, "unknown %s \"%s\" (did you mean \"%s\"?)", what, name, nearest);
}

static int unknown_name(lua_State *L)
{
    const char *what = luaL_checkstring(L, 1), *name = luaL_checkstring(L, 2);
    luaL_checktype(L, 3, LUA_TTABLE);
    size_t count = lua_rawlen(L, 3);
    const char **names = cudev_lua_push_buffer(L, (count + 1) * sizeof *names);
    for (size_t i = 0; i < count; i++) {
        luaL_argcheck(L, lua_rawgeti(L, 3, (lua_Integer)i + 1) == LUA_TSTRING, 3, "names expected");
        names[i] = lua_tostring(L, -1);
        lua_pop(L, 1);
    }
    cudev_lua_push_unknown(L, what, name, names);
    return 1;
}

void cudev_lua_open_errors(lua_State *L)
{
    lua_pushcfunction(L, unknown_name);
    lua_setfield(L, -2, "unknown_name");
}
