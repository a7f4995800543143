/* Lua numbers and tables to elements in host memory, and back. */
#include <limits.h>

#include "core/compute/vector.h"
#include "lua/binding.h"

void cudev_lua_push_scalar(lua_State *L, cudev_dtype dtype, cudev_scalar value)
{
    if (cudev_dtype_is_real(dtype))
        lua_pushnumber(L, value.real);
    else
        lua_pushinteger(L, value.integer);
}

bool cudev_lua_try_store(lua_State *L, int index, cudev_dtype dtype, void *data, int64_t at)
{
    if (lua_type(L, index) != LUA_TNUMBER)
        return false;
    int converted = 1;
    cudev_scalar value = cudev_dtype_is_real(dtype)
                             ? (cudev_scalar){.real = lua_tonumber(L, index)}
                             : (cudev_scalar){.integer = lua_tointegerx(L, index, &converted)};
    return converted && cudev_dtype_store(dtype, data, at, value);
}

const char *cudev_lua_push_misfit(lua_State *L, int index, cudev_dtype dtype)
{
    if (lua_type(L, index) != LUA_TNUMBER)
        return lua_pushfstring(L, "a number was expected, got %s", luaL_typename(L, index));
    return lua_pushfstring(L, "%s does not fit %s", luaL_tolstring(L, index, NULL), cudev_dtype_names[dtype]);
}

void cudev_lua_store(lua_State *L, int index, cudev_dtype dtype, void *data, int64_t at)
{
    if (!cudev_lua_try_store(L, index, dtype, data, at))
        luaL_error(L, "%s", cudev_lua_push_misfit(L, index, dtype));
}

typedef struct {
    lua_State *L;
    const cudev_shape *shape;
    cudev_dtype dtype;
    void *data;
    int64_t at;
} walk;

/* Consumes the value on top of the stack, which lies `depth` tables deep. */
/* NOLINTNEXTLINE(misc-no-recursion): one level for each dimension */
static void flatten(walk *w, int depth)
{
    lua_State *L = w->L;
    if (depth == w->shape->ndim) {
        if (!cudev_lua_try_store(L, -1, w->dtype, w->data, w->at++))
            luaL_error(L, "element %I: %s", (lua_Integer)w->at,
                       cudev_lua_push_misfit(L, lua_gettop(L), w->dtype));
    } else {
        lua_Integer length = w->shape->dims[depth];
        if (!lua_istable(L, -1) || luaL_len(L, -1) != length)
            luaL_error(L, "the table is ragged: a row of length %I was expected at element %I", length,
                       (lua_Integer)w->at + 1);
        const char *stray = cudev_lua_push_stray_key(L, -1, CUDEV_LIST_OF_VALUES, length);
        if (stray)
            luaL_error(L, "the values must be a list, from 1 with no gaps, and this has the key %s", stray);
        for (lua_Integer i = 1; i <= length; i++) {
            lua_geti(L, -1, i);
            flatten(w, depth + 1);
        }
    }
    lua_pop(L, 1);
}

void *cudev_lua_flatten(lua_State *L, int index, cudev_dtype dtype, cudev_shape *shape)
{
    int top = lua_gettop(L);
    int64_t count = 0;
    luaL_checkstack(L, CUDEV_MAX_DIMENSIONS + LUA_MINSTACK, NULL);
    lua_pushvalue(L, index);
    for (shape->ndim = 0; lua_istable(L, -1); lua_geti(L, -1, 1)) {
        if (shape->ndim == CUDEV_MAX_DIMENSIONS)
            luaL_error(L, "the table is nested more than %d deep", CUDEV_MAX_DIMENSIONS);
        shape->dims[shape->ndim++] = luaL_len(L, -1);
    }
    lua_settop(L, top);
    if (!cudev_shape_count(shape, dtype, &count))
        luaL_error(L, "the table's length in bytes overflows");

    walk w = {L, shape, dtype, cudev_lua_push_buffer(L, (size_t)count * cudev_dtype_size(dtype)), 0};
    lua_pushvalue(L, index);
    flatten(&w, 0);
    return w.data;
}

static void *download_expression(lua_State *L, int index)
{
    cudev_expression room;
    const cudev_expression *x = cudev_lua_check_expression(L, index, &room);
    void *host = lua_newuserdatauv(L, (size_t)x->count * cudev_dtype_size(x->dtype), 0);
    cudev_array made = {0};
    cudev_error err;
    cudev_status status = cudev_lua_allocate(L, index, x->dtype, x->count, CUDEV_SCRATCH, &made, &err);
    if (status == CUDEV_OK)
        status = cudev_vector_assign(&made, x, &err);
    if (status == CUDEV_OK)
        status = cudev_array_read(&made, 0, made.count, host, &err);
    cudev_array_close(&made);
    cudev_lua_require_ok(L, status, &err);
    return host;
}

void *cudev_lua_download(lua_State *L, int index)
{
    if (cudev_lua_test_tagged(L, index, CUDEV_EXPRESSION))
        return download_expression(L, index);
    void *host = lua_newuserdatauv(L, cudev_array_bytes(cudev_lua_check_array(L, index)), 0);
    const cudev_array *array = cudev_lua_check_array(L, index);
    cudev_error err;
    cudev_lua_require_ok(L, cudev_array_read(array, 0, array->count, host, &err), &err);
    return host;
}

/* NOLINTNEXTLINE(misc-no-recursion): one level for each dimension */
static void nest(walk *w, int depth)
{
    if (depth == w->shape->ndim) {
        cudev_lua_push_scalar(w->L, w->dtype, cudev_dtype_load(w->dtype, w->data, w->at++));
        return;
    }
    int64_t length = w->shape->dims[depth];
    if (length > INT_MAX)
        luaL_error(w->L, "the array is too long for a Lua table");
    lua_createtable(w->L, (int)length, 0);
    for (int64_t i = 1; i <= length; i++) {
        nest(w, depth + 1);
        lua_rawseti(w->L, -2, i);
    }
}

void cudev_lua_push_nested(lua_State *L, const cudev_shape *shape, cudev_dtype dtype, const void *data)
{
    luaL_checkstack(L, CUDEV_MAX_DIMENSIONS + 2, NULL);
    /* An array with no dimensions still has its one element, and still gives a table. */
    nest(&(walk){L, shape->ndim ? shape : &(cudev_shape){1, {1}}, dtype, (void *)data, 0}, 0);
}
