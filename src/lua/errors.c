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

enum { LONGEST = 64, SHORTEST_START = 3, LETTERS_PER_EDIT = 3, MOST_LISTED = 8 };

static bool same_letter(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

static int least(int a, int b)
{
    return a < b ? a : b;
}

/* Edit distance over the LONGEST letters from where they first differ, whatever their case. Swapping two
 * neighbours is one edit. */
static int distance(const char *a, const char *b)
{
    for (; *a && same_letter(*a, *b); a++)
        b++;
    int edits[LONGEST + 1][LONGEST + 1], a_length = (int)strnlen(a, LONGEST),
                                         b_length = (int)strnlen(b, LONGEST);
    for (int i = 0; i <= LONGEST; i++)
        edits[i][0] = edits[0][i] = i;
    for (int i = 1; i <= a_length; i++) {
        for (int j = 1; j <= b_length; j++) {
            int replaced = edits[i - 1][j - 1] + !same_letter(a[i - 1], b[j - 1]);
            edits[i][j] = least(replaced, 1 + least(edits[i - 1][j], edits[i][j - 1]));
            if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) && same_letter(a[i - 2], b[j - 1]))
                edits[i][j] = least(edits[i][j], 1 + edits[i - 2][j - 2]);
        }
    }
    return edits[a_length][b_length];
}

/* Whether `name` is `whole` without its end, or without the first of its dotted parts, or both: as
 * "layers.0" is of "model.layers.0.weight". */
static bool is_cut_from(const char *name, const char *whole)
{
    size_t length = strlen(name);
    if (length < SHORTEST_START)
        return false;
    for (const char *dot = strchr(whole, '.'); dot; dot = strchr(dot + 1, '.'))
        if (!strncasecmp(name, dot + 1, length))
            return true;
    return !strncasecmp(name, whole, length);
}

/* NULL unless one is near: within an edit for every few letters of the longer name. */
static const char *find_nearest(const char *name, const char *const *names)
{
    const char *nearest = NULL;
    for (int fewest = INT_MAX; *names; names++) {
        /* Cutting a name short is one slip, however many letters go. */
        int edits = is_cut_from(name, *names) ? 1 : distance(name, *names);
        size_t needed = (size_t)edits * LETTERS_PER_EDIT;
        if (edits < fewest && (needed <= strnlen(name, LONGEST) || needed <= strlen(*names))) {
            fewest = edits;
            nearest = *names;
        }
    }
    return nearest;
}

const char *cudev_lua_push_unknown(lua_State *L, const char *what, const char *name, const char *const *names)
{
    const char *nearest = find_nearest(name, names);
    if (nearest)
        return lua_pushfstring(L, "unknown %s \"%s\" (did you mean \"%s\"?)", what, name, nearest);
    int count = 0;
    while (names[count])
        count++;
    lua_pushfstring(L, "unknown %s \"%s\"", what, name);
    if (count > 0 && count <= MOST_LISTED) {
        for (int i = 0; i < count; i++) {
            lua_pushfstring(L, "%s%s", i == 0 ? " (known: " : ", ", names[i]);
            lua_concat(L, 2);
        }
        lua_pushliteral(L, ")");
        lua_concat(L, 2);
    }
    return lua_tostring(L, -1);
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
