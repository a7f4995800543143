/* Checks of arguments that several bindings take. */
#include <string.h>

#include "lua/binding.h"

static int find_name(const char *name, const char *const *names)
{
    for (int i = 0; names[i]; i++)
        if (!strcmp(name, names[i]))
            return i;
    return -1;
}

int cudev_lua_check_name(lua_State *L, int index, const char *what, const char *otherwise,
                         const char *const *names)
{
    const char *name = otherwise ? luaL_optstring(L, index, otherwise) : luaL_checkstring(L, index);
    int found = find_name(name, names);
    return found >= 0 ? found : luaL_argerror(L, index, cudev_lua_push_unknown(L, what, name, names));
}

cudev_dtype cudev_lua_check_dtype(lua_State *L, int index)
{
    return cudev_lua_check_name(L, index, "type", "f64", cudev_dtype_names);
}

void cudev_lua_check_no_more(lua_State *L, int last)
{
    for (int index = last + 1; index <= lua_gettop(L); index++)
        if (!lua_isnil(L, index))
            luaL_argerror(
                L, index,
                lua_pushfstring(L, "too many arguments: this %s would be ignored", luaL_typename(L, index)));
}

void cudev_lua_check_no_more_after_text(lua_State *L, int last)
{
    bool is_gsub = lua_type(L, last) == LUA_TSTRING && lua_isinteger(L, last + 1);
    cudev_lua_check_no_more(L, is_gsub ? last + 1 : last);
}

/* With a string key and its value on top of the stack. */
static bool is_harmless_name(lua_State *L, cudev_lua_list kind, lua_Integer length)
{
    static const char *const meant_to_count[] = {"rows",    "row",   "nrows", "cols",  "col", "ncols",
                                                 "columns", "dtype", "type",  "order", NULL};
    const char *name = lua_tostring(L, -2);
    if (!strcmp(name, "n")) /* from table.pack */
        return lua_isinteger(L, -1) && lua_tointeger(L, -1) == length;
    /* A program may keep notes of its own beside a shape's lengths. */
    return kind == CUDEV_LIST_OF_LENGTHS && length > 0 && find_name(name, meant_to_count) < 0;
}

const char *cudev_lua_push_stray_key(lua_State *L, int index, cudev_lua_list kind, lua_Integer length)
{
    index = lua_absindex(L, index);
    /* An object that acts as a list has fields of its own. */
    if (luaL_getmetafield(L, index, "__len") != LUA_TNIL) {
        lua_pop(L, 1);
        return NULL;
    }
    for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1)) {
        if (lua_isinteger(L, -2) && lua_tointeger(L, -2) >= 1 && lua_tointeger(L, -2) <= length)
            continue;
        if (lua_type(L, -2) != LUA_TSTRING || !is_harmless_name(L, kind, length))
            return luaL_tolstring(L, -2, NULL);
    }
    return NULL;
}

static int64_t check_dimension(lua_State *L, int at, int argument)
{
    int whole = 0;
    lua_Integer length = lua_type(L, at) == LUA_TNUMBER ? lua_tointegerx(L, at, &whole) : 0;
    if (!whole || length < 0)
        luaL_argerror(L, argument,
                      lua_pushfstring(L, "a length must be a whole number and not negative, got %s",
                                      lua_isnone(L, at) ? "none" : luaL_tolstring(L, at, NULL)));
    return length;
}

int64_t cudev_lua_check_shape(lua_State *L, int index, cudev_dtype dtype, cudev_shape *shape)
{
    if (lua_istable(L, index)) {
        lua_Integer ndim = luaL_len(L, index);
        luaL_argcheck(L, ndim >= 0 && ndim <= CUDEV_MAX_DIMENSIONS, index, "more than 64 dimensions");
        const char *stray = cudev_lua_push_stray_key(L, index, CUDEV_LIST_OF_LENGTHS, ndim);
        if (stray)
            luaL_argerror(
                L, index,
                lua_pushfstring(L, "a shape is a list of lengths, such as { 3, 4 }, and this has the key %s",
                                stray));
        shape->ndim = (int)ndim;
        for (int i = 0; i < shape->ndim; i++) {
            lua_geti(L, index, i + 1);
            shape->dims[i] = check_dimension(L, lua_gettop(L), index);
            lua_pop(L, 1);
        }
    } else {
        shape->ndim = 1;
        shape->dims[0] = check_dimension(L, index, index);
    }
    int64_t count = 0;
    luaL_argcheck(L, cudev_shape_count(shape, dtype, &count), index, "the length in bytes overflows");
    return count;
}

bool cudev_lua_check_options(lua_State *L, int index, const char *const *names)
{
    if (lua_isnoneornil(L, index))
        return false;
    luaL_checktype(L, index, LUA_TTABLE);
    for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 2)) {
        const char *key = luaL_tolstring(L, -2, NULL);
        if (find_name(key, names) < 0)
            luaL_argerror(L, index, cudev_lua_push_unknown(L, "option", key, names));
    }
    return true;
}

void *cudev_lua_check_pointer(lua_State *L, int index, const char *what)
{
    if (lua_isinteger(L, index))
        return (void *)(uintptr_t)lua_tointeger(L, index);
    if (!lua_islightuserdata(L, index))
        luaL_error(L, "%s must be a light userdata or an integer address, got %s", what,
                   luaL_typename(L, index));
    return lua_touserdata(L, index);
}

const char *cudev_lua_check_path(lua_State *L, int index)
{
    size_t length;
    const char *path = luaL_checklstring(L, index, &length);
    luaL_argcheck(L, strlen(path) == length, index, "a path cannot hold a NUL");
    return path;
}
