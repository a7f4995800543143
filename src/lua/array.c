/* The Array userdata: its lifetime, shape, views and elements. */
#include <stdio.h>
#include <string.h>

#include "base/traps.h"
#include "lua/binding.h"

/* Open or not. */
static cudev_lua_array *check_any(lua_State *L, int index)
{
    return cudev_lua_check_tagged(L, index, CUDEV_ARRAY);
}

static int close_array(lua_State *L)
{
    cudev_array_close(&check_any(L, 1)->array);
    return 0;
}

static int forget_array(lua_State *L)
{
    cudev_array_forget(&check_any(L, 1)->array);
    return 0;
}

static int length(lua_State *L)
{
    lua_pushinteger(L, cudev_lua_check_array(L, 1)->count);
    return 1;
}

/* Returns it counted from 0. */
static int64_t check_position(lua_State *L, const cudev_array *array)
{
    if (!lua_isstring(L, 2)) {
        const char *kind = luaL_typename(L, 2);
        if (cudev_lua_test_tagged(L, 2, CUDEV_ARRAY))
            kind = "another array";
        else if (cudev_lua_test_tagged(L, 2, CUDEV_EXPRESSION))
            kind = "an expression; cudev.where chooses by a mask";
        luaL_error(L, "an array is indexed by one position, got %s", kind);
    }
    lua_Integer position = luaL_checkinteger(L, 2);
    if (position < 1 || position > array->count)
        luaL_error(L, "position %I is out of range (1 to %I)", position, (lua_Integer)array->count);
    return position - 1;
}

/* ipairs knows no length, and reads until it gets nil. Any other read past the end is a mistake. */
static bool is_end_of_ipairs(lua_State *L, const cudev_array *array)
{
    lua_Debug caller;
    return lua_isinteger(L, 2) && lua_tointeger(L, 2) == array->count + 1 && lua_getstack(L, 1, &caller) &&
           lua_getinfo(L, "Sn", &caller) && !strcmp(caller.what, "C") &&
           !strcmp(caller.namewhat, "for iterator");
}

static int get_element(lua_State *L)
{
    const cudev_array *array = cudev_lua_check_array(L, 1);
    if (is_end_of_ipairs(L, array))
        return 0;
    cudev_scalar room;
    cudev_error err;
    cudev_lua_require_ok(L, cudev_array_read(array, check_position(L, array), 1, &room, &err), &err);
    cudev_lua_push_scalar(L, array->dtype, cudev_dtype_load(array->dtype, &room, 0));
    return 1;
}

static int set_element(lua_State *L)
{
    const cudev_array *array = cudev_lua_check_array(L, 1);
    cudev_scalar room;
    cudev_error err;
    cudev_lua_store(L, 3, array->dtype, &room, 0);
    cudev_lua_require_ok(L, cudev_array_write(array, check_position(L, array), 1, &room, &err), &err);
    return 0;
}

static int field(lua_State *L)
{
    if (lua_type(L, 2) != LUA_TSTRING)
        return get_element(L);
    const char *key = lua_tostring(L, 2);
    if (!strcmp(key, "dtype")) {
        lua_pushstring(L, cudev_dtype_names[cudev_lua_check_array(L, 1)->dtype]);
    } else if (!strcmp(key, "shape")) {
        const cudev_lua_array *shaped = cudev_lua_check_shaped(L, 1);
        cudev_lua_push_nested(L, &(cudev_shape){1, {shaped->ndim}}, CUDEV_I64, shaped->dims);
    } else if (!strcmp(key, "manager")) {
        cudev_lua_push_manager(L, cudev_array_manager(cudev_lua_check_array(L, 1)));
    } else {
        lua_pushnil(L);
    }
    return 1;
}

/* The upvalues are the array, and a copy of its elements on the host. */
static int next_element(lua_State *L)
{
    const cudev_lua_array *shaped = lua_touserdata(L, lua_upvalueindex(1));
    lua_Integer last = luaL_optinteger(L, 2, 0);
    if (last < 0 || last >= shaped->array.count)
        return 0;
    cudev_dtype dtype = shaped->array.dtype;
    lua_pushinteger(L, last + 1);
    cudev_lua_push_scalar(L, dtype, cudev_dtype_load(dtype, lua_touserdata(L, lua_upvalueindex(2)), last));
    return 2;
}

/* One copy to the host, since reading each element would wait for the GPU each time. */
static int pairs(lua_State *L)
{
    lua_settop(L, 1);
    cudev_lua_download(L, 1);
    lua_pushcclosure(L, next_element, 2);
    return 1;
}

static int push_view(lua_State *L, const cudev_shape *shape, int64_t first, int64_t count)
{
    cudev_array *view = &cudev_lua_push_array(L, shape)->array;
    cudev_array_view(cudev_lua_check_array(L, 1), first, count, view);
    return 1;
}

static int slice(lua_State *L)
{
    cudev_lua_check_no_more(L, 3);
    lua_Integer count = cudev_lua_check_array(L, 1)->count;
    lua_Integer first = luaL_checkinteger(L, 2), last = luaL_optinteger(L, 3, count);
    if (first < 1 || last > count || last < first - 1)
        return luaL_error(L, "the slice from %I to %I is out of range (1 to %I)", first, last, count);
    return push_view(L, &(cudev_shape){1, {last - first + 1}}, first - 1, last - first + 1);
}

static int reshape(lua_State *L)
{
    cudev_lua_check_no_more(L, 2);
    const cudev_array *array = cudev_lua_check_array(L, 1);
    cudev_shape shape;
    lua_Integer count = cudev_lua_check_shape(L, 2, array->dtype, &shape);
    if (count != array->count)
        return luaL_argerror(L, 2,
                             lua_pushfstring(L, "the shape has %I elements, and the array %I", count,
                                             (lua_Integer)array->count));
    return push_view(L, &shape, 0, count);
}

static int fill(lua_State *L)
{
    cudev_lua_check_no_more(L, 2);
    const cudev_array *array = cudev_lua_check_array(L, 1);
    cudev_scalar room = {.integer = 0};
    cudev_error err;
    cudev_lua_store(L, 2, array->dtype, &room, 0);
    cudev_lua_require_ok(L, cudev_array_fill(array, (uint64_t)room.integer, &err), &err);
    lua_settop(L, 1);
    return 1;
}

static void add_first_values(luaL_Buffer *text, const cudev_array *array, const void *values, int64_t shown)
{
    for (int64_t i = 0; i < shown; i++) {
        char number[40];
        cudev_scalar value = cudev_dtype_load(array->dtype, values, i);
        cudev_traps_suspend(); /* for a signalling NaN */
        if (cudev_dtype_is_real(array->dtype))
            snprintf(number, sizeof number, "%s%.6g", i ? ", " : "", value.real);
        else
            snprintf(number, sizeof number, "%s%lld", i ? ", " : "", (long long)value.integer);
        cudev_traps_resume();
        luaL_addstring(text, number);
    }
    luaL_addstring(text, shown < array->count ? ", ...}" : "}");
}

static int to_string(lua_State *L)
{
    enum { MOST_SHOWN = 6 };
    const cudev_lua_array *shaped = check_any(L, 1);
    const cudev_array *array = &shaped->array;
    if (!cudev_array_is_open(array) || cudev_manager_is_inherited(cudev_array_manager(array))) {
        lua_pushliteral(L, "Array (closed)");
        return 1;
    }
    int ordinal = cudev_array_manager(array)->ordinal;
    int64_t shown = array->count < MOST_SHOWN ? array->count : MOST_SHOWN;
    cudev_scalar values[MOST_SHOWN];
    cudev_error err;
    cudev_lua_require_ok(L, cudev_array_read(array, 0, shown, values, &err), &err);

    luaL_Buffer text;
    luaL_buffinit(L, &text);
    cudev_lua_push_type(L, array->dtype, shaped->ndim, shaped->dims);
    lua_pushfstring(L, "Array %s on GPU %d: {", lua_tostring(L, -1), ordinal);
    lua_remove(L, -2);
    luaL_addvalue(&text);
    add_first_values(&text, array, values, shown);
    luaL_pushresult(&text);
    return 1;
}

void cudev_lua_open_array(lua_State *L)
{
    static const luaL_Reg metamethods[] = {
        {"__gc", forget_array},    {"__close", close_array}, {"__len", length}, {"__newindex", set_element},
        {"__tostring", to_string}, {"__pairs", pairs},       {NULL, NULL}};
    static const luaL_Reg methods[] = {
        {"close", close_array}, {"slice", slice}, {"reshape", reshape}, {"fill", fill}, {NULL, NULL}};
    cudev_lua_define(L, CUDEV_ARRAY, metamethods,
                     (const luaL_Reg *[]){methods, cudev_lua_array_arithmetic, cudev_lua_array_exports, NULL},
                     field);
}
