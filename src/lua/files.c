/* The private File userdata: the steps from which lua/cudev/compute/ makes m:load and `cudev stats`. */
#include "base/files.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/compute/scan.h"
#include "core/formats/matrix_market.h"
#include "core/formats/npy_header.h"
#include "core/formats/transfer.h"
#include "lua/binding.h"

#define FILE_TYPE "cudev.File"

static const char loader_key[] = "cudev.loader", rings_key[] = "cudev.rings";

typedef struct {
    int fd; /* negative once closed */
    struct stat status;
} file;

static const file *check_file(lua_State *L)
{
    const file *self = luaL_checkudata(L, 1, FILE_TYPE);
    luaL_argcheck(L, self->fd >= 0, 1, "the file is closed");
    return self;
}

static int close_file(lua_State *L)
{
    file *self = luaL_checkudata(L, 1, FILE_TYPE);
    if (self->fd >= 0)
        close(self->fd);
    self->fd = -1;
    return 0;
}

static int open_file(lua_State *L)
{
    const char *path = cudev_lua_check_path(L, 1);
    file *self = cudev_lua_push_buffer(L, sizeof *self);
    self->fd = -1;
    luaL_setmetatable(L, FILE_TYPE);
    cudev_error err;
    self->fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (self->fd < 0 || fstat(self->fd, &self->status) != 0)
        cudev_error_errno(&err, "%s", path);
    else if (!S_ISREG(self->status.st_mode))
        cudev_error_set(&err, CUDEV_BAD_INPUT, "%s: it is not a regular file", path);
    else
        return 1;
    lua_replace(L, 1);
    close_file(L);
    return cudev_lua_fail(L, &err);
}

static int field(lua_State *L)
{
    const struct stat *status = &check_file(L)->status;
    const char *key = luaL_checkstring(L, 2);
    if (!strcmp(key, "size"))
        lua_pushinteger(L, status->st_size);
    else if (!strcmp(key, "version"))
        lua_pushfstring(L, "%I %I %I.%I", (lua_Integer)status->st_ino, (lua_Integer)status->st_size,
                        (lua_Integer)status->st_mtim.tv_sec, (lua_Integer)status->st_mtim.tv_nsec);
    else
        lua_pushnil(L);
    return 1;
}

static int read_bytes(lua_State *L)
{
    int64_t offset = luaL_checkinteger(L, 2);
    size_t bytes = (size_t)luaL_checkinteger(L, 3);
    char *buffer = cudev_lua_push_buffer(L, bytes);
    cudev_error err;
    if (cudev_file_read(check_file(L)->fd, buffer, bytes, offset, &err) != CUDEV_OK)
        return cudev_lua_fail(L, &err);
    lua_pushlstring(L, buffer, bytes);
    return 1;
}

static void set_string(lua_State *L, const char *key, const char *value)
{
    lua_pushstring(L, value);
    lua_setfield(L, -2, key);
}

static void push_tensor(lua_State *L, const cudev_tensor *tensor)
{
    lua_newtable(L);
    set_string(L, "type", tensor->type->name);
    cudev_lua_set_integer(L, "count", tensor->count);
    cudev_lua_set_integer(L, "offset", tensor->offset);
    lua_pushboolean(L, tensor->big_endian);
    lua_setfield(L, -2, "big_endian");
    lua_pushboolean(L, tensor->fortran_order);
    lua_setfield(L, -2, "fortran_order");
    lua_newtable(L);
    for (int i = 0; i < tensor->shape.ndim; i++) {
        lua_pushinteger(L, tensor->shape.dims[i]);
        lua_rawseti(L, -2, i + 1);
    }
    lua_setfield(L, -2, "shape");
}

static void check_tensor(lua_State *L, int index, cudev_tensor *out)
{
    int top = lua_gettop(L);
    lua_getfield(L, index, "type");
    const char *name = luaL_checkstring(L, -1);
    for (out->type = cudev_stored_types; strcmp(out->type->name, name) != 0; out->type++)
        luaL_argcheck(L, out->type[1].name, index, "unknown type");
    lua_getfield(L, index, "shape");
    out->count = cudev_lua_check_shape(L, lua_gettop(L), out->type->dtype, &out->shape);
    lua_getfield(L, index, "offset");
    out->offset = luaL_checkinteger(L, -1);
    lua_getfield(L, index, "big_endian");
    out->big_endian = lua_toboolean(L, -1);
    lua_getfield(L, index, "fortran_order");
    out->fortran_order = lua_toboolean(L, -1);
    lua_settop(L, top);
}

static int npy_header(lua_State *L)
{
    const file *self = check_file(L);
    char start[CUDEV_NPY_HEADER_LIMIT];
    off_t offset = luaL_optinteger(L, 2, 0);
    luaL_argcheck(L, offset >= 0 && offset <= self->status.st_size, 2, "it is outside the file");
    off_t size = self->status.st_size - offset;
    size_t length = size < (off_t)sizeof start ? (size_t)size : sizeof start;
    cudev_tensor tensor;
    cudev_error err;
    if (cudev_file_read(self->fd, start, length, offset, &err) != CUDEV_OK ||
        cudev_npy_header_parse(start, length, size, &tensor, &err) != CUDEV_OK)
        return cudev_lua_fail(L, &err);
    tensor.offset += offset;
    push_tensor(L, &tensor);
    return 1;
}

/* Pinning takes longer than reading most tensors, so a manager keeps its ring. Closing the manager frees it.
 */
static cudev_status get_ring(lua_State *L, int manager, char **out, cudev_error *err)
{
    lua_getfield(L, LUA_REGISTRYINDEX, rings_key);
    lua_pushvalue(L, manager);
    if (lua_rawget(L, -2) == LUA_TNIL) {
        lua_pop(L, 1);
        cudev_array *ring = &cudev_lua_push_array(L, &(cudev_shape){1, {CUDEV_RING_BYTES}})->array;
        CUDEV_TRY(
            cudev_array_pin(cudev_lua_check_manager(L, manager), CUDEV_U8, CUDEV_RING_BYTES, ring, err));
        lua_pushvalue(L, manager);
        lua_pushvalue(L, -2);
        lua_rawset(L, -4);
    }
    *out = cudev_lua_check_array(L, -1)->data;
    return CUDEV_OK;
}

static int load_tensor(lua_State *L)
{
    cudev_tensor tensor;
    check_tensor(L, 3, &tensor);
    cudev_stretch whole = {check_file(L)->fd, &tensor, .count = tensor.count};
    size_t bytes = (size_t)tensor.count * cudev_dtype_size(tensor.type->dtype);
    cudev_error err;
    if (bytes <= CUDEV_PIECE_BYTES) /* not worth pinning for */
        whole.ring = cudev_lua_push_buffer(L, bytes);
    else if (get_ring(L, 2, &whole.ring, &err) != CUDEV_OK)
        return cudev_lua_fail(L, &err);

    /* This fails if a finaliser has closed the manager, and the ring with it. */
    cudev_array *array;
    cudev_status status =
        cudev_lua_new_array(L, 2, tensor.type->dtype, &tensor.shape, CUDEV_LASTING, &array, &err);
    if (status == CUDEV_OK)
        status = cudev_load(whole, array, &err);
    return cudev_lua_array_or_failure(L, status, &err);
}

static int scan_tensor(lua_State *L)
{
    cudev_tensor tensor;
    check_tensor(L, 3, &tensor);
    cudev_stretch stretch = {check_file(L)->fd, &tensor, luaL_checkinteger(L, 4), luaL_checkinteger(L, 5),
                             NULL};
    cudev_scan *scan = lua_newuserdatauv(L, sizeof *scan, 0);
    cudev_error err;
    if (get_ring(L, 2, &stretch.ring, &err) != CUDEV_OK ||
        cudev_scan_some(cudev_lua_check_manager(L, 2), stretch, scan, &err) != CUDEV_OK)
        return cudev_lua_fail(L, &err);
    lua_createtable(L, scan->count, 0);
    for (int i = 0; i < scan->count; i++) {
        cudev_lua_push_stats(L, tensor.type->dtype, &scan->chunks[i]);
        lua_rawseti(L, -2, i + 1);
    }
    return 1;
}

static int free_dense(lua_State *L)
{
    cudev_host_dense *dense = lua_touserdata(L, 1);
    free(dense->values);
    dense->values = NULL;
    return 0;
}

static int load_matrix_market(lua_State *L)
{
    const char *path = cudev_lua_check_path(L, 2);
    cudev_host_dense *dense = cudev_lua_push_guard(L, sizeof *dense, free_dense);
    cudev_error err;
    if (cudev_matrix_market_load(path, NULL, dense, &err) != CUDEV_OK)
        return cudev_lua_fail(L, &err);
    cudev_array *array;
    cudev_shape shape = {2, {dense->rows, dense->cols}};
    cudev_status status = cudev_lua_new_array(L, 1, dense->dtype, &shape, CUDEV_LASTING, &array, &err);
    if (status == CUDEV_OK)
        status = cudev_array_write(array, 0, array->count, dense->values, &err);
    return cudev_lua_array_or_failure(L, status, &err);
}

static int use_loader(lua_State *L)
{
    luaL_checktype(L, 1, LUA_TFUNCTION);
    lua_settop(L, 1);
    lua_setfield(L, LUA_REGISTRYINDEX, loader_key);
    return 0;
}

int cudev_lua_load(lua_State *L)
{
    cudev_lua_check_manager(L, 1);
    cudev_lua_check_path(L, 2);
    bool is_named = lua_type(L, 3) == LUA_TSTRING;
    luaL_argexpected(L, is_named || lua_isnoneornil(L, 3) || lua_isinteger(L, 3), 3, "a tensor's name");
    int last = is_named ? 3 : 2;
    cudev_lua_check_no_more_after_text(L, last);
    lua_settop(L, last);
    lua_getfield(L, LUA_REGISTRYINDEX, loader_key);
    lua_insert(L, 1);
    lua_call(L, last, LUA_MULTRET);
    return lua_gettop(L);
}

static void push_stored_types(lua_State *L)
{
    lua_newtable(L);
    for (const cudev_stored_type *type = cudev_stored_types; type->name; type++) {
        lua_newtable(L);
        cudev_lua_set_integer(L, "size", (int64_t)type->size);
        set_string(L, "dtype", cudev_dtype_names[type->dtype]);
        lua_setfield(L, -2, type->name);
    }
}

void cudev_lua_open_files(lua_State *L)
{
    static const luaL_Reg metamethods[] = {{"__gc", close_file}, {"__close", close_file}, {NULL, NULL}};
    static const luaL_Reg methods[] = {{"read", read_bytes},
                                       {"npy_header", npy_header},
                                       {"load", load_tensor},
                                       {"scan", scan_tensor},
                                       {NULL, NULL}};
    static const luaL_Reg functions[] = {{"open_file", open_file},
                                         {"load_matrix_market", load_matrix_market},
                                         {"use_loader", use_loader},
                                         {NULL, NULL}};
    cudev_lua_define(L, FILE_TYPE, metamethods, (const luaL_Reg *[]){methods, NULL}, field);
    luaL_setfuncs(L, functions, 0);
    push_stored_types(L);
    lua_setfield(L, -2, "stored_types");

    lua_newtable(L);
    lua_newtable(L);
    set_string(L, "__mode", "k");
    lua_setmetatable(L, -2);
    lua_setfield(L, LUA_REGISTRYINDEX, rings_key);
}
