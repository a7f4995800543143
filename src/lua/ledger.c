/* The private LedgerFile userdata, and reading the ledger into tables. */
#include <stdlib.h>
#include <string.h>

#include "base/files.h"
#include "core/ledger/ledger.h"
#include "lua/binding.h"

#define ENTRY "cudev.LedgerFile"
#define WAITER_PREFIX "waiter."

static int make_ledger(lua_State *L)
{
    cudev_error err;
    return cudev_lua_true_or_failure(L, cudev_ledger_make(cudev_lua_check_path(L, 1), &err), &err);
}

static int new_token(lua_State *L)
{
    lua_pushinteger(L, (lua_Integer)cudev_file_token());
    return 1;
}

/* The strings stay on the stack while the record points to them. */
static int publish(lua_State *L)
{
    const char *folder = cudev_lua_check_path(L, 1), *name = cudev_lua_check_path(L, 2);
    luaL_checktype(L, 3, LUA_TTABLE);
    time_t date = (time_t)luaL_optinteger(L, 4, 0);
    luaL_checkstack(L, 4 * LUA_MINSTACK, NULL);
    cudev_record record = {0};
#define TAKE_TEXT(name) record.name = lua_getfield(L, 3, #name) == LUA_TSTRING ? lua_tostring(L, -1) : NULL;
#define TAKE_NUMBER(name) record.name = lua_getfield(L, 3, #name) == LUA_TNUMBER ? lua_tointeger(L, -1) : 0;
    CUDEV_RECORD_FIELDS(TAKE_TEXT, TAKE_NUMBER)
    luaL_argcheck(L, record.kind && record.id && record.gpus, 3, "a record needs kind, id and gpus");

    cudev_entry *entry = cudev_lua_push_buffer(L, sizeof *entry);
    luaL_setmetatable(L, ENTRY);
    cudev_error err;
    if (cudev_ledger_publish(folder, name, &record, date, entry, &err) != CUDEV_OK)
        return cudev_lua_fail(L, &err);
    return 1;
}

static void push_record(lua_State *L, const cudev_reading *reading, const char *name)
{
    const cudev_record *record = &reading->record;
    lua_createtable(L, 0, 16);
#define GIVE_TEXT(name)              \
    lua_pushstring(L, record->name); \
    lua_setfield(L, -2, #name);
#define GIVE_NUMBER(name)                                             \
    record->name ? lua_pushinteger(L, record->name) : lua_pushnil(L); \
    lua_setfield(L, -2, #name);
    CUDEV_RECORD_FIELDS(GIVE_TEXT, GIVE_NUMBER)
    lua_pushstring(L, name);
    lua_setfield(L, -2, "file");
    lua_pushinteger(L, reading->uid);
    lua_setfield(L, -2, "uid");
    lua_pushnumber(L, reading->touched);
    lua_setfield(L, -2, "touched");
}

/* Pushes the record, or false if it is not alive. */
static cudev_status push_if_alive(lua_State *L, const char *folder, const char *name, cudev_error *err)
{
    cudev_reading reading;
    CUDEV_TRY(cudev_ledger_read(folder, name, &reading, err));
    if (reading.is_alive)
        push_record(L, &reading, name);
    else
        lua_pushboolean(L, false);
    return CUDEV_OK;
}

static int read_record(lua_State *L)
{
    cudev_error err;
    cudev_status status = push_if_alive(L, cudev_lua_check_path(L, 1), cudev_lua_check_path(L, 2), &err);
    return status == CUDEV_OK ? 1 : cudev_lua_fail(L, &err);
}

static int has_record(lua_State *L)
{
    cudev_error err;
    cudev_reading reading;
    if (cudev_ledger_read(cudev_lua_check_path(L, 1), cudev_lua_check_path(L, 2), &reading, &err) != CUDEV_OK)
        return cudev_lua_fail(L, &err);
    lua_pushboolean(L, reading.is_alive);
    return 1;
}

/* Moves the value on top of the stack to the end of a list. */
static void append(lua_State *L, int list)
{
    lua_rawseti(L, list, (lua_Integer)lua_rawlen(L, list) + 1);
}

/* `waiters` has a list of names for each user. */
static void add_waiter(lua_State *L, int waiters, const char *name)
{
    lua_Integer uid = strtoll(name + strlen(WAITER_PREFIX), NULL, 10);
    if (lua_rawgeti(L, waiters, uid) == LUA_TNIL) {
        lua_pop(L, 1);
        lua_newtable(L);
        lua_pushvalue(L, -1);
        lua_rawseti(L, waiters, uid);
    }
    lua_pushstring(L, name);
    append(L, lua_gettop(L) - 1);
    lua_pop(L, 1);
}

static int free_listing(lua_State *L)
{
    cudev_listing *listing = lua_touserdata(L, 1);
    free(listing->names);
    listing->names = NULL;
    return 0;
}

/* There may be thousands of waiters, of which a reader needs few, so they are only named. */
static int read_ledger(lua_State *L)
{
    const char *folder = cudev_lua_check_path(L, 1);
    cudev_listing *listing = cudev_lua_push_guard(L, sizeof *listing, free_listing);
    lua_newtable(L);
    lua_newtable(L);
    int waiters = lua_gettop(L), records = waiters - 1;
    cudev_error err;
    if (cudev_ledger_list(folder, listing, &err) != CUDEV_OK)
        return cudev_lua_fail(L, &err);
    for (size_t i = 0; i < listing->count; i++) {
        const char *name = listing->names[i];
        if (!strncmp(name, WAITER_PREFIX, strlen(WAITER_PREFIX)))
            add_waiter(L, waiters, name);
        else if (push_if_alive(L, folder, name, &err) != CUDEV_OK)
            return cudev_lua_fail(L, &err);
        else if (lua_toboolean(L, -1))
            append(L, records);
        lua_settop(L, waiters);
    }
    lua_setfield(L, records, "waiters");
    return 1;
}

static int touch(lua_State *L)
{
    lua_pushboolean(L, cudev_ledger_touch(luaL_checkudata(L, 1, ENTRY)));
    return 1;
}

static int withdraw(lua_State *L)
{
    cudev_ledger_withdraw(luaL_checkudata(L, 1, ENTRY));
    return 0;
}

static int leave(lua_State *L)
{
    cudev_ledger_leave(luaL_checkudata(L, 1, ENTRY));
    return 0;
}

static int descriptor(lua_State *L)
{
    const cudev_entry *entry = luaL_checkudata(L, 1, ENTRY);
    luaL_argcheck(L, entry->fork_generation, 1, "the record is withdrawn");
    lua_pushinteger(L, entry->fd);
    return 1;
}

void cudev_lua_open_ledger(lua_State *L)
{
    static const luaL_Reg metamethods[] = {{"__gc", withdraw}, {"__close", withdraw}, {NULL, NULL}};
    static const luaL_Reg methods[] = {
        {"touch", touch}, {"withdraw", withdraw}, {"leave", leave}, {"descriptor", descriptor}, {NULL, NULL}};
    static const luaL_Reg functions[] = {{"make_ledger", make_ledger},
                                         {"new_token", new_token},
                                         {"read_record", read_record},
                                         {"has_record", has_record},
                                         {"publish", publish},
                                         {"read_ledger", read_ledger},
                                         {NULL, NULL}};
    cudev_lua_define(L, ENTRY, metamethods, (const luaL_Reg *[]){methods, NULL}, NULL);
    luaL_setfuncs(L, functions, 0);
}
