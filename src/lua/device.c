/* The Device userdata. There is one for each ordinal, so equality and table keys need no help. */
#include "core/compute/device.h"

#include <string.h>

#include "core/probe/pci.h"
#include "lua/attributes.h"

void cudev_lua_push_device(lua_State *L, int ordinal)
{
    cudev_lua_push_devices(L);
    if (lua_rawgeti(L, -1, ordinal) == LUA_TNIL) {
        lua_pop(L, 1);
        *(int *)lua_newuserdatauv(L, sizeof(int), 0) = ordinal;
        luaL_setmetatable(L, CUDEV_DEVICE);
        lua_pushvalue(L, -1);
        lua_rawseti(L, -3, ordinal);
    }
    lua_remove(L, -2);
}

static bool is_current(lua_State *L, int index, int ordinal)
{
    cudev_lua_push_devices(L);
    lua_rawgeti(L, -1, ordinal);
    bool current = lua_rawequal(L, -1, index);
    lua_pop(L, 2);
    return current;
}

static int check_device(lua_State *L, int index)
{
    int ordinal = *(int *)luaL_checkudata(L, index, CUDEV_DEVICE);
    luaL_argcheck(L, is_current(L, index, ordinal), index,
                  "the device belongs to a machine that is no longer in use");
    cudev_error err;
    cudev_lua_require_ok(L, cudev_device_check_ordinal(cudev_lua_backend(L), ordinal, &err), &err);
    return ordinal;
}

cudev_status cudev_lua_to_ordinal(lua_State *L, int index, int *ordinal, cudev_error *err)
{
    if (luaL_testudata(L, index, CUDEV_DEVICE)) {
        *ordinal = check_device(L, index);
        return CUDEV_OK;
    }
    if (lua_type(L, index) == LUA_TNUMBER) {
        lua_Integer number = luaL_checkinteger(L, index);
        *ordinal = (int)number;
        return cudev_device_check_ordinal(cudev_lua_backend(L), number, err);
    }
    if (lua_type(L, index) == LUA_TSTRING || luaL_testudata(L, index, CUDEV_PCI))
        luaL_tolstring(L, index, NULL);
    else if (!lua_istable(L, index) || lua_getfield(L, index, "uuid") != LUA_TSTRING)
        luaL_typeerror(L, index, "a Device, an ordinal, a UUID, a PCI location or a snapshot's GPU");
    cudev_status status =
        cudev_device_find(cudev_lua_backend(L), lua_tostring(L, -1), lua_rawlen(L, -1), ordinal, err);
    lua_pop(L, 1);
    return status;
}

static int device_or_failure(lua_State *L, cudev_status status, int ordinal, const cudev_error *err)
{
    if (status != CUDEV_OK)
        return cudev_lua_fail(L, err);
    cudev_lua_push_device(L, ordinal);
    return 1;
}

static int find_device(lua_State *L)
{
    cudev_lua_check_no_more_after_text(L, 1);
    cudev_error err;
    int ordinal = 0;
    cudev_status status = cudev_lua_to_ordinal(L, 1, &ordinal, &err);
    return device_or_failure(L, status, ordinal, &err);
}

static int largest_device(lua_State *L)
{
    cudev_lua_check_no_more(L, 1); /* cudev.manager passes its own on */
    cudev_error err;
    int ordinal = 0;
    cudev_status status = cudev_device_largest(cudev_lua_backend(L), &ordinal, &err);
    return device_or_failure(L, status, ordinal, &err);
}

static cudev_identity check_identity(lua_State *L)
{
    int ordinal = check_device(L, 1);
    cudev_backend *backend = cudev_lua_backend(L);
    cudev_identity identity;
    cudev_error err;
    cudev_lua_require_ok(L, backend->ops->identify(backend, ordinal, &identity, &err), &err);
    return identity;
}

static int get_ordinal(lua_State *L)
{
    lua_pushinteger(L, *(int *)luaL_checkudata(L, 1, CUDEV_DEVICE));
    return 1;
}

static int get_name(lua_State *L)
{
    cudev_identity identity = check_identity(L);
    lua_pushstring(L, identity.name);
    return 1;
}

static int get_uuid(lua_State *L)
{
    cudev_identity identity = check_identity(L);
    lua_pushstring(L, identity.uuid);
    return 1;
}

static int get_pci(lua_State *L)
{
    cudev_identity identity = check_identity(L);
    cudev_error ignored;
    cudev_pci *location = cudev_lua_push_buffer(L, sizeof *location);
    if (cudev_pci_parse(identity.pci, strlen(identity.pci), location, &ignored) == CUDEV_OK)
        luaL_setmetatable(L, CUDEV_PCI);
    else
        lua_pushnil(L);
    return 1;
}

static int get_memory(lua_State *L)
{
    cudev_lua_check_no_more(L, 1);
    int ordinal = check_device(L, 1);
    cudev_backend *backend = cudev_lua_backend(L);
    int64_t bytes[2];
    backend->ops->memory(backend, ordinal, &bytes[0], &bytes[1]);
    for (int i = 0; i < 2; i++) {
        if (bytes[i] == CUDEV_UNKNOWN_BYTES)
            lua_pushnil(L);
        else
            lua_pushinteger(L, bytes[i]);
    }
    return 2;
}

static int equals(lua_State *L)
{
    cudev_lua_check_no_more_after_text(L, 2);
    int ordinal = check_device(L, 1), other;
    cudev_error ignored;
    lua_pushboolean(L, cudev_lua_to_ordinal(L, 2, &other, &ignored) == CUDEV_OK && other == ordinal);
    return 1;
}

static int get_attribute(lua_State *L)
{
    cudev_lua_check_no_more_after_text(L, 2);
    cudev_lua_push_attribute(L, check_device(L, 1), cudev_lua_check_attribute(L, 2));
    return 1;
}

static int get_attributes(lua_State *L)
{
    cudev_lua_check_no_more(L, 1);
    int ordinal = check_device(L, 1);
    lua_createtable(L, 0, (int)cudev_attribute_count);
    for (size_t i = 0; i < cudev_attribute_count; i++) {
        cudev_lua_push_attribute(L, ordinal, &cudev_attributes[i]);
        lua_setfield(L, -2, cudev_attributes[i].name);
    }
    return 1;
}

static int get_traits(lua_State *L)
{
    cudev_lua_check_no_more(L, 1);
    int traits[CUDEV_TRAIT_COUNT], ordinal = check_device(L, 1);
    if (cudev_device_traits(cudev_lua_backend(L), ordinal, traits))
        return cudev_lua_push_traits(L, traits);
    cudev_error err;
    cudev_error_set(&err, CUDEV_UNSUPPORTED, "the compute capability of GPU %d is unknown", ordinal);
    return cudev_lua_fail(L, &err);
}

static bool is_peer(lua_State *L, int ordinal, int other)
{
    cudev_backend *backend = cudev_lua_backend(L);
    return other != ordinal && backend->ops->can_access_peer(backend, ordinal, other);
}

static int has_peer_access_to(lua_State *L)
{
    cudev_lua_check_no_more_after_text(L, 2);
    int ordinal = check_device(L, 1), other = 0;
    cudev_error err;
    cudev_lua_require_ok(L, cudev_lua_to_ordinal(L, 2, &other, &err), &err);
    lua_pushboolean(L, is_peer(L, ordinal, other));
    return 1;
}

static int get_peers(lua_State *L)
{
    cudev_lua_check_no_more(L, 1);
    int ordinal = check_device(L, 1);
    cudev_error end;
    lua_newtable(L);
    for (int other = 0; cudev_device_check_ordinal(cudev_lua_backend(L), other, &end) == CUDEV_OK; other++) {
        if (is_peer(L, ordinal, other)) {
            cudev_lua_push_device(L, other);
            lua_rawseti(L, -2, (lua_Integer)lua_rawlen(L, -2) + 1);
        }
    }
    return 1;
}

static int to_string(lua_State *L)
{
    int ordinal = *(int *)luaL_checkudata(L, 1, CUDEV_DEVICE);
    cudev_identity identity = {.name = "of a machine no longer in use"};
    if (is_current(L, 1, ordinal))
        identity = check_identity(L);
    lua_pushfstring(L, "Device %d (%s)", ordinal, identity.name);
    return 1;
}

static int field(lua_State *L)
{
    return lua_type(L, 2) == LUA_TSTRING && !strcmp(lua_tostring(L, 2), "ordinal") ? get_ordinal(L) : 0;
}

void cudev_lua_open_device(lua_State *L)
{
    static const luaL_Reg metamethods[] = {{"__tostring", to_string}, {NULL, NULL}};
    static const luaL_Reg methods[] = {{"get", get_ordinal},
                                       {"name", get_name},
                                       {"get_name", get_name},
                                       {"uuid", get_uuid},
                                       {"pci", get_pci},
                                       {"memory", get_memory},
                                       {"equals", equals},
                                       {"attr", get_attribute},
                                       {"attrs", get_attributes},
                                       {"arch_traits", get_traits},
                                       {"has_peer_access_to", has_peer_access_to},
                                       {"peers", get_peers},
                                       {"get_peers", get_peers},
                                       {NULL, NULL}};
    static const luaL_Reg functions[] = {
        {"device", find_device}, {"max_multiprocessor_device", largest_device}, {NULL, NULL}};
    cudev_lua_define(L, CUDEV_DEVICE, metamethods, (const luaL_Reg *[]){methods, NULL}, field);
    luaL_setfuncs(L, functions, 0);
    luaL_setfuncs(L, cudev_lua_attribute_functions, 0);
}
