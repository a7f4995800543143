/* The other side of a DLPack exchange: require "support.native_dlpack". */
#include <lauxlib.h>
#include <stdlib.h>

#include "core/memory/dlpack_api.h"

int luaopen_support_native_dlpack(lua_State *L);

enum { MOST_DIMENSIONS = 8 };

typedef struct {
    DLManagedTensorVersioned managed;
    int64_t shape[MOST_DIMENSIONS], strides[MOST_DIMENSIONS];
} made_tensor;

static lua_Integer deleted;

static void delete_made(DLManagedTensorVersioned *managed)
{
    deleted++;
    free(managed);
}

static lua_Integer get_integer(lua_State *L, const char *key)
{
    lua_getfield(L, 1, key);
    return luaL_checkinteger(L, -1);
}

/* Gives the list's length, or -1 if there is none. */
static int get_list(lua_State *L, const char *key, int64_t *out)
{
    if (lua_getfield(L, 1, key) != LUA_TTABLE)
        return -1;
    int length = 0;
    for (; length < MOST_DIMENSIONS && lua_geti(L, -1, length + 1) == LUA_TNUMBER; lua_pop(L, 1))
        out[length++] = lua_tointeger(L, -1);
    return length;
}

/* make(a table like describe's) -> tensor */
static int make(lua_State *L)
{
    made_tensor draft = {.managed = {.deleter = delete_made}};
    DLTensor *tensor = &draft.managed.dl_tensor;
    luaL_checkstack(L, 2 * LUA_MINSTACK, NULL);
    draft.managed.version.major = (uint32_t)get_integer(L, "major");
    draft.managed.flags = (uint64_t)get_integer(L, "flags");
    tensor->device.device_type = (int32_t)get_integer(L, "device_type");
    tensor->device.device_id = (int32_t)get_integer(L, "device_id");
    tensor->dtype.code = (uint8_t)get_integer(L, "code");
    tensor->dtype.bits = (uint8_t)get_integer(L, "bits");
    tensor->dtype.lanes = (uint16_t)get_integer(L, "lanes");
    tensor->byte_offset = (uint64_t)get_integer(L, "byte_offset");
    lua_getfield(L, 1, "data");
    tensor->data = lua_touserdata(L, -1);
    tensor->ndim = get_list(L, "shape", draft.shape);
    int strides = get_list(L, "strides", draft.strides);

    made_tensor *made = malloc(sizeof *made);
    if (!made)
        return luaL_error(L, "out of memory");
    *made = draft;
    made->managed.dl_tensor.shape = made->shape;
    made->managed.dl_tensor.strides = strides < 0 ? NULL : made->strides;
    lua_pushlightuserdata(L, made);
    return 1;
}

static void set_integer(lua_State *L, const char *key, lua_Integer value)
{
    lua_pushinteger(L, value);
    lua_setfield(L, -2, key);
}

static void set_list(lua_State *L, const char *key, const int64_t *values, int length)
{
    lua_newtable(L);
    for (int i = 0; i < length; i++) {
        lua_pushinteger(L, values[i]);
        lua_rawseti(L, -2, i + 1);
    }
    lua_setfield(L, -2, key);
}

/* describe(tensor) -> table */
static int describe(lua_State *L)
{
    const DLManagedTensorVersioned *managed = lua_touserdata(L, 1);
    const DLTensor *tensor = &managed->dl_tensor;
    lua_newtable(L);
    set_integer(L, "major", managed->version.major);
    set_integer(L, "flags", (lua_Integer)managed->flags);
    set_integer(L, "device_type", tensor->device.device_type);
    set_integer(L, "device_id", tensor->device.device_id);
    set_integer(L, "code", tensor->dtype.code);
    set_integer(L, "bits", tensor->dtype.bits);
    set_integer(L, "lanes", tensor->dtype.lanes);
    set_integer(L, "byte_offset", (lua_Integer)tensor->byte_offset);
    set_list(L, "shape", tensor->shape, tensor->ndim);
    set_list(L, "strides", tensor->strides, tensor->ndim);
    lua_pushlightuserdata(L, tensor->data);
    lua_setfield(L, -2, "data");
    return 1;
}

/* delete(tensor), as an importer does */
static int delete_tensor(lua_State *L)
{
    DLManagedTensorVersioned *managed = lua_touserdata(L, 1);
    managed->deleter(managed);
    return 0;
}

/* deletions() -> how many made tensors were deleted since the last call */
static int deletions(lua_State *L)
{
    lua_pushinteger(L, deleted);
    deleted = 0;
    return 1;
}

/* host_memory() -> the address of 64 bytes on the host */
static int host_memory(lua_State *L)
{
    static double memory[8];
    lua_pushlightuserdata(L, memory);
    return 1;
}

int luaopen_support_native_dlpack(lua_State *L)
{
    static const luaL_Reg functions[] = {
        {"make", make},           {"describe", describe},       {"delete", delete_tensor},
        {"deletions", deletions}, {"host_memory", host_memory}, {NULL, NULL}};
    luaL_newlib(L, functions);
    return 1;
}
