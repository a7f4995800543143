/* The private Entry userdata, and reading the ledger into tables. */
#include <stdio.h>

#include "base/files.h"
#include "core/ledger/keeper.h"
#include "lua/binding.h"

#define ENTRY "cudev.Entry"

static int make_ledger(lua_State *L)
{
    cudev_error err;
    return cudev_lua_true_or_failure(L, cudev_ledger_make(cudev_lua_check_path(L, 1), &err), &err);
}

static int ledger_stamp(lua_State *L)
{
    lua_pushinteger(L, cudev_ledger_stamp(cudev_lua_check_path(L, 1)));
    return 1;
}

static int new_token(lua_State *L)
{
    lua_pushinteger(L, (lua_Integer)cudev_file_token());
    return 1;
}

/* The strings stay on the stack while the record points to them. */
static int publish(lua_State *L)
{
    const char *folder = cudev_lua_check_path(L, 1);
    luaL_checktype(L, 2, LUA_TTABLE);
    cudev_record record = {0};
#define TAKE_TEXT(name) record.name = lua_getfield(L, 2, #name) == LUA_TSTRING ? lua_tostring(L, -1) : NULL;
#define TAKE_NUMBER(name) record.name = lua_getfield(L, 2, #name) == LUA_TNUMBER ? lua_tointeger(L, -1) : 0;
    CUDEV_RECORD_FIELDS(TAKE_TEXT, TAKE_NUMBER)
    luaL_argcheck(L, record.kind && record.id && record.gpus, 2, "a record needs kind, id and gpus");

    cudev_entry *entry = cudev_lua_push_buffer(L, sizeof *entry);
    luaL_setmetatable(L, ENTRY);
    cudev_error err;
    return cudev_ledger_publish(folder, &record, entry, &err) == CUDEV_OK ? 1 : cudev_lua_fail(L, &err);
}

static void push_record(lua_State *L, const cudev_ledger_reader *reader)
{
    const cudev_record *record = &reader->record;
    lua_createtable(L, 0, 16);
#define GIVE_TEXT(name)              \
    lua_pushstring(L, record->name); \
    lua_setfield(L, -2, #name);
#define GIVE_NUMBER(name)                                             \
    record->name ? lua_pushinteger(L, record->name) : lua_pushnil(L); \
    lua_setfield(L, -2, #name);
    CUDEV_RECORD_FIELDS(GIVE_TEXT, GIVE_NUMBER)
    lua_pushstring(L, reader->file_name);
    lua_setfield(L, -2, "file");
    lua_pushinteger(L, reader->uid);
    lua_setfield(L, -2, "uid");
    lua_pushnumber(L, reader->touched);
    lua_setfield(L, -2, "touched");
}

static int close_reader(lua_State *L)
{
    cudev_ledger_close(lua_touserdata(L, 1));
    return 0;
}

static int read_ledger(lua_State *L)
{
    const char *folder = cudev_lua_check_path(L, 1);
    lua_Integer own_since = luaL_optinteger(L, 2, 0);
    cudev_ledger_reader *reader = cudev_lua_push_guard(L, sizeof *reader, close_reader);
    cudev_error err;
    lua_newtable(L);
    cudev_status status = cudev_ledger_open(folder, own_since, reader, &err);
    for (bool found = true; status == CUDEV_OK && found;) {
        status = cudev_ledger_next(reader, &found, &err);
        if (found) {
            push_record(L, reader);
            lua_rawseti(L, -2, (lua_Integer)lua_rawlen(L, -2) + 1);
        }
    }
    if (status != CUDEV_OK)
        return cudev_lua_fail(L, &err);
    lua_pushinteger(L, reader->waiters);
    lua_setfield(L, -2, "waiters");
    lua_pushinteger(L, reader->ahead);
    lua_setfield(L, -2, "ahead");
    return 1;
}

static int touch(lua_State *L)
{
    cudev_ledger_touch(luaL_checkudata(L, 1, ENTRY));
    return 0;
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

static int hand_over(lua_State *L)
{
    const cudev_entry *entry = luaL_checkudata(L, 1, ENTRY);
    cudev_error err;
    luaL_argcheck(L, entry->fork_generation, 1, "the entry is withdrawn");
    return cudev_lua_true_or_failure(L, cudev_keeper_start(entry, &err), &err);
}

void cudev_lua_open_ledger(lua_State *L)
{
    static const luaL_Reg metamethods[] = {{"__gc", withdraw}, {"__close", withdraw}, {NULL, NULL}};
    static const luaL_Reg methods[] = {
        {"touch", touch}, {"withdraw", withdraw}, {"leave", leave}, {"hand_over", hand_over}, {NULL, NULL}};
    static const luaL_Reg functions[] = {{"make_ledger", make_ledger},   {"new_token", new_token},
                                         {"ledger_stamp", ledger_stamp}, {"publish", publish},
                                         {"read_ledger", read_ledger},   {NULL, NULL}};
    cudev_lua_define(L, ENTRY, metamethods, (const luaL_Reg *[]){methods, NULL}, NULL);
    luaL_setfuncs(L, functions, 0);
}
