/* The backend that a Lua state sees, and changing it to a replayed machine. */
#include <stdio.h>

#include "backend/replay/capped.h"
#include "backend/replay/replay.h"
#include "lua/binding.h"

static const char state_key[] = "cudev.state";
enum { DEVICES = 1, MANAGERS = 2 };

static cudev_backend **push_state(lua_State *L)
{
    lua_getfield(L, LUA_REGISTRYINDEX, state_key);
    return lua_touserdata(L, -1);
}

cudev_backend *cudev_lua_backend(lua_State *L)
{
    cudev_backend *backend = *push_state(L);
    lua_pop(L, 1);
    if (!backend)
        luaL_error(L, "the Lua state is closing");
    return backend;
}

static void push_table(lua_State *L, int which)
{
    push_state(L);
    lua_getiuservalue(L, -1, which);
    lua_remove(L, -2);
}

void cudev_lua_push_devices(lua_State *L)
{
    push_table(L, DEVICES);
}

void cudev_lua_push_managers(lua_State *L)
{
    push_table(L, MANAGERS);
}

static int release_backend(lua_State *L)
{
    cudev_backend **state = lua_touserdata(L, 1);
    if (*state)
        (*state)->ops->release(*state);
    *state = NULL;
    return 0;
}

/* Pushes a state with no backend yet. */
static cudev_backend **new_state(lua_State *L)
{
    cudev_backend **state = lua_newuserdatauv(L, sizeof(cudev_backend *), 2);
    *state = NULL;
    luaL_setmetatable(L, "cudev.State");
    for (int which = DEVICES; which <= MANAGERS; which++) {
        lua_newtable(L);
        lua_setiuservalue(L, -2, which);
    }
    return state;
}

static void read_text(lua_State *L, const char *key, char *out, size_t size)
{
    lua_getfield(L, -1, key);
    snprintf(out, size, "%s", luaL_optstring(L, -1, ""));
    lua_pop(L, 1);
}

static int64_t read_bytes(lua_State *L, const char *key)
{
    lua_getfield(L, -1, key);
    int64_t bytes = luaL_optinteger(L, -1, CUDEV_UNKNOWN_BYTES);
    lua_pop(L, 1);
    return bytes;
}

/* Reads the device on top of the stack. lua/cudev/machine/replay.lua has checked it. */
static void read_device(lua_State *L, cudev_replay_device *device)
{
    read_text(L, "name", device->identity.name, sizeof device->identity.name);
    read_text(L, "uuid", device->identity.uuid, sizeof device->identity.uuid);
    read_text(L, "pci", device->identity.pci, sizeof device->identity.pci);
    device->memory_free = read_bytes(L, "memory_free");
    device->memory_total = read_bytes(L, "memory_total");
    lua_getfield(L, -1, "is_under_cap");
    device->is_under_cap = lua_toboolean(L, -1);
    lua_pop(L, 1);

    lua_getfield(L, -1, "attributes");
    for (int number = 0; number < CUDEV_ATTR_LIMIT; number++) {
        device->known[number] = lua_geti(L, -1, number) == LUA_TNUMBER;
        device->attributes[number] = (int)lua_tointeger(L, -1);
        lua_pop(L, 1);
    }
    lua_pop(L, 1);
}

/* Pushes the list of peers of a device of the first argument, and returns its length. */
static size_t push_peers(lua_State *L, size_t ordinal)
{
    lua_geti(L, 1, (lua_Integer)ordinal + 1);
    lua_getfield(L, -1, "peers");
    lua_remove(L, -2);
    return lua_rawlen(L, -1);
}

/* From the list of devices that is the first argument. */
static cudev_status new_replay(lua_State *L, cudev_backend **out, cudev_error *err)
{
    size_t count = (size_t)luaL_len(L, 1), peer_count = 0;
    cudev_replay_device *devices = cudev_lua_push_buffer(L, count * sizeof *devices);
    for (size_t i = 0; i < count; i++) {
        lua_geti(L, 1, (lua_Integer)i + 1);
        read_device(L, &devices[i]);
        devices[i].first_peer = peer_count;
        devices[i].peer_count = push_peers(L, i);
        peer_count += devices[i].peer_count;
        lua_pop(L, 2);
    }
    int *peers = cudev_lua_push_buffer(L, peer_count * sizeof *peers);
    for (size_t i = 0; i < count; i++) {
        push_peers(L, i);
        for (size_t j = 0; j < devices[i].peer_count; j++) {
            lua_rawgeti(L, -1, (lua_Integer)j + 1);
            peers[devices[i].first_peer + j] = (int)lua_tointeger(L, -1);
            lua_pop(L, 1);
        }
        lua_pop(L, 1);
    }
    return cudev_replay_new(devices, (int)count, peers, peer_count, out, err);
}

static int use_devices(lua_State *L)
{
    lua_settop(L, 1);
    cudev_lua_push_managers(L);
    lua_pushnil(L);
    if (lua_next(L, -2))
        return luaL_error(L,
                          "cannot change the machine while a manager is open; call cudev.shutdown() first");

    cudev_backend **state = new_state(L);
    int at = lua_gettop(L);
    cudev_error err;
    if (lua_isnil(L, 1))
        *state = cudev_cuda_backend();
    else if (new_replay(L, state, &err) != CUDEV_OK)
        return cudev_lua_fail(L, &err);
    lua_settop(L, at);
    lua_setfield(L, LUA_REGISTRYINDEX, state_key);
    lua_pushboolean(L, true);
    return 1;
}

static int is_capped(lua_State *L)
{
    lua_pushboolean(L, cudev_replay_is_capped(luaL_checkstring(L, 1)));
    return 1;
}

static int backend_name(lua_State *L)
{
    lua_pushstring(L, cudev_lua_backend(L)->ops->name);
    return 1;
}

static int driver_version(lua_State *L)
{
    cudev_backend *backend = cudev_lua_backend(L);
    lua_pushinteger(L, backend->ops->driver_version(backend));
    return 1;
}

static int runtime_version(lua_State *L)
{
    lua_pushinteger(L, cudev_toolkit_version());
    return 1;
}

static int start_devices(lua_State *L)
{
    double timeout = luaL_optnumber(L, 1, CUDEV_PATIENT_SECONDS);
    cudev_backend *backend = cudev_lua_backend(L);
    cudev_error err;
    int count;
    if (backend->ops->start(backend, timeout, &count, &err) != CUDEV_OK)
        return cudev_lua_fail(L, &err);
    lua_pushinteger(L, count);
    return 1;
}

static int find_interface(lua_State *L)
{
    static const char *const names[] = {"cuda", "cudart", "nvml", "cublas", "cusparse", "nvrtc", NULL};
    const char *name = names[cudev_lua_check_name(L, 1, "library", NULL, names)];
    cudev_backend *backend = cudev_lua_backend(L);
    cudev_interface found;
    if (!backend->ops->find_interface(backend, name, &found)) {
        luaL_pushfail(L);
        return 1;
    }
    lua_newtable(L);
    lua_pushstring(L, name);
    lua_setfield(L, -2, "name");
    lua_pushstring(L, found.version);
    lua_setfield(L, -2, "version");
    lua_pushlightuserdata(L, found.handle);
    lua_setfield(L, -2, "handle");
    return 1;
}

static int has_interface(lua_State *L)
{
    find_interface(L);
    lua_pushboolean(L, lua_istable(L, -1));
    return 1;
}

void cudev_lua_open_state(lua_State *L)
{
    static const luaL_Reg metamethods[] = {{"__gc", release_backend}, {NULL, NULL}};
    static const luaL_Reg functions[] = {{"use_devices", use_devices},
                                         {"is_capped", is_capped},
                                         {"backend", backend_name},
                                         {"driver_version", driver_version},
                                         {"runtime_version", runtime_version},
                                         {"start_devices", start_devices},
                                         {"interface", find_interface},
                                         {"has", has_interface},
                                         {NULL, NULL}};
    cudev_lua_define(L, "cudev.State", metamethods, (const luaL_Reg *[]){NULL}, NULL);
    if (!push_state(L)) {
        *new_state(L) = cudev_cuda_backend();
        lua_setfield(L, LUA_REGISTRYINDEX, state_key);
    }
    lua_pop(L, 1);
    luaL_setfuncs(L, functions, 0);
}
