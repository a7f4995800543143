/* Arrays to and from elsewhere: borrowed pointers, DLPack, other devices and files. */
#include "core/formats/transfer.h"
#include "core/memory/dlpack.h"
#include "lua/binding.h"

static void *check_stream(lua_State *L, int index)
{
    static const char *const names[] = {"stream", NULL};
    if (!cudev_lua_check_options(L, index, names) || lua_getfield(L, index, "stream") == LUA_TNIL)
        return NULL;
    return cudev_lua_check_pointer(L, -1, "the stream");
}

static int wrap(lua_State *L)
{
    cudev_lua_check_no_more(L, 5);
    cudev_lua_check_manager(L, 1);
    void *memory = cudev_lua_check_pointer(L, 2, "the pointer");
    cudev_dtype dtype = cudev_lua_check_dtype(L, 4);
    cudev_shape shape;
    int64_t count = cudev_lua_check_shape(L, 3, dtype, &shape);
    cudev_loan loan = {.stream = check_stream(L, 5)};
    cudev_array *array = &cudev_lua_push_array(L, &shape)->array;
    cudev_error err;
    return cudev_lua_array_or_failure(
        L, cudev_array_wrap(cudev_lua_check_manager(L, 1), memory, dtype, count, loan, array, &err), &err);
}

static int delete_unless_taken(lua_State *L)
{
    void **slot = lua_touserdata(L, 1), *tensor = *slot;
    *slot = NULL;
    if (tensor)
        cudev_dlpack_delete(tensor);
    return 0;
}

static int from_dlpack(lua_State *L)
{
    void *tensor = cudev_lua_check_pointer(L, 2, "the tensor");
    luaL_argcheck(L, tensor, 2, "the tensor is null");
    lua_settop(L, 4);
    void **owned = cudev_lua_push_guard(L, sizeof *owned, delete_unless_taken);
    *owned = tensor;

    luaL_argcheck(L, lua_isnil(L, 4), 4, "too many arguments");
    void *stream = check_stream(L, 3);
    /* The shape is not known yet, and nothing may raise once the array owns the tensor. */
    cudev_shape shape = {.ndim = CUDEV_MAX_DIMENSIONS};
    cudev_lua_array *shaped = cudev_lua_push_array(L, &shape);
    cudev_error err;
    if (cudev_dlpack_import(cudev_lua_check_manager(L, 1), tensor, stream, &shaped->array, &shape, &err) !=
        CUDEV_OK)
        return cudev_lua_fail(L, &err);
    *owned = NULL;
    for (shaped->ndim = 0; shaped->ndim < shape.ndim; shaped->ndim++)
        shaped->dims[shaped->ndim] = shape.dims[shaped->ndim];
    return 1;
}

const luaL_Reg cudev_lua_manager_imports[] = {
    {"wrap", wrap}, {"from_dlpack", from_dlpack}, {"load", cudev_lua_load}, {NULL, NULL}};

static const cudev_array *check_with_shape(lua_State *L, cudev_shape *shape)
{
    const cudev_lua_array *shaped = cudev_lua_check_shaped(L, 1);
    cudev_lua_shape_of(shaped, shape);
    return &shaped->array;
}

static int pointer(lua_State *L)
{
    cudev_lua_check_no_more(L, 1);
    lua_pushlightuserdata(L, cudev_lua_check_array(L, 1)->data);
    return 1;
}

static int to_dlpack(lua_State *L)
{
    cudev_lua_check_no_more(L, 1);
    cudev_shape shape;
    const cudev_array *array = check_with_shape(L, &shape);
    DLManagedTensorVersioned *tensor = NULL;
    cudev_error err;
    cudev_lua_require_ok(L, cudev_dlpack_export(array, &shape, &tensor, &err), &err);
    lua_pushlightuserdata(L, tensor);
    return 1;
}

static int to_manager(lua_State *L)
{
    cudev_lua_check_no_more(L, 2);
    cudev_shape shape;
    cudev_dtype dtype = check_with_shape(L, &shape)->dtype;
    cudev_lua_check_manager(L, 2);
    cudev_array *copy;
    cudev_error err;
    cudev_status status = cudev_lua_new_array(L, 2, dtype, &shape, CUDEV_LASTING, &copy, &err);
    if (status == CUDEV_OK)
        status = cudev_array_transfer(copy, cudev_lua_check_array(L, 1), &err);
    return cudev_lua_array_or_failure(L, status, &err);
}

static int save(lua_State *L)
{
    cudev_lua_check_no_more_after_text(L, 2);
    const char *path = cudev_lua_check_path(L, 2);
    cudev_shape shape;
    const cudev_array *array = check_with_shape(L, &shape);
    cudev_error err;
    cudev_lua_require_ok(L, cudev_save(path, array, &shape, &err), &err);
    lua_pushboolean(L, true);
    return 1;
}

const luaL_Reg cudev_lua_array_exports[] = {
    {"pointer", pointer}, {"to_dlpack", to_dlpack}, {"to", to_manager}, {"save", save}, {NULL, NULL}};
