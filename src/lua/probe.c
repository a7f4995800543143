/* What is on this machine, and what of it CUDA_VISIBLE_DEVICES shows. */
#include "core/probe/probe.h"

#include "backend/nvml/nvml.h"
#include "core/probe/visible.h"
#include "lua/binding.h"

static int free_report(lua_State *L)
{
    cudev_report_free(lua_touserdata(L, 1));
    return 0;
}

/* Fills the table on top of the stack from tokens[*at] up to its CUDEV_CLOSE. */
/* NOLINTNEXTLINE(misc-no-recursion): a report nests only as deep as a machine file */
static void fill_table(lua_State *L, const cudev_report *report, size_t *at)
{
    lua_Integer length = 0;
    while (*at < report->count) {
        const cudev_token *token = &report->tokens[(*at)++];
        switch (token->kind) {
        case CUDEV_CLOSE:
            return;
        case CUDEV_OPEN:
            lua_newtable(L);
            fill_table(L, report, at);
            break;
        case CUDEV_INTEGER:
            lua_pushinteger(L, token->integer);
            break;
        case CUDEV_REAL:
            lua_pushnumber(L, token->real);
            break;
        case CUDEV_FLAG:
            lua_pushboolean(L, (int)token->integer);
            break;
        case CUDEV_TEXT:
            lua_pushstring(L, token->text);
            break;
        }
        token->key ? lua_setfield(L, -2, token->key) : lua_rawseti(L, -2, ++length);
    }
}

static bool is_wanted(lua_State *L, const char *reading)
{
    lua_getfield(L, 1, reading);
    bool wanted = lua_toboolean(L, -1);
    lua_pop(L, 1);
    return wanted;
}

static int push_report(lua_State *L, const cudev_report *report)
{
    lua_newtable(L);
    fill_table(L, report, &(size_t){0});
    return 1;
}

static int probe(lua_State *L)
{
    luaL_checktype(L, 1, LUA_TTABLE);
    double timeout = luaL_checknumber(L, 2);
#define WANTED(name) .name = is_wanted(L, #name),
    cudev_readings wanted = {.only = (int)luaL_optinteger(L, 3, -1), CUDEV_READINGS(WANTED)};
    cudev_report *report = cudev_lua_push_guard(L, sizeof *report, free_report);
    cudev_error err;
    if (cudev_probe(wanted, timeout, report, &err) != CUDEV_OK)
        return cudev_lua_fail(L, &err);
    return push_report(L, report);
}

static int probe_health(lua_State *L)
{
    unsigned index = (unsigned)luaL_checkinteger(L, 1);
    double timeout = luaL_checknumber(L, 2);
    cudev_report *report = cudev_lua_push_guard(L, sizeof *report, free_report);
    cudev_error err;
    if (cudev_probe_health(index, timeout, report, &err) != CUDEV_OK)
        return cudev_lua_fail(L, &err);
    return push_report(L, report);
}

static int wake_driver(lua_State *L)
{
    (void)L;
    cudev_nvml_start_early();
    return 0;
}

static int close_driver(lua_State *L)
{
    cudev_nvml_stop(luaL_checknumber(L, 1));
    return 0;
}

static int read_visible(lua_State *L)
{
    const char *value = luaL_checkstring(L, 1);
    luaL_checktype(L, 2, LUA_TTABLE);
    int count = (int)lua_rawlen(L, 2), ordinals = (int)luaL_checkinteger(L, 3);
    luaL_argcheck(L, ordinals <= count, 3, "more ordinals than UUIDs");
    const char **uuids = cudev_lua_push_buffer(L, (size_t)count * sizeof *uuids);
    int *positions = cudev_lua_push_buffer(L, (size_t)count * sizeof *positions);
    for (int i = 0; i < count; i++) {
        luaL_argcheck(L, lua_rawgeti(L, 2, i + 1) == LUA_TSTRING, 2, "UUIDs expected");
        uuids[i] = lua_tostring(L, -1);
        lua_pop(L, 1);
    }
    cudev_visible_set visible = cudev_visible_read(value, uuids, count, ordinals, positions);
    lua_createtable(L, visible.count, 0);
    for (int i = 0; i < visible.count; i++) {
        lua_pushstring(L, uuids[positions[i]]);
        lua_rawseti(L, -2, i + 1);
    }
    lua_pushboolean(L, visible.numeric);
    lua_pushboolean(L, visible.repeated);
    return 3;
}

void cudev_lua_open_probe(lua_State *L)
{
    static const luaL_Reg functions[] = {{"probe", probe},
                                         {"probe_health", probe_health},
                                         {"wake_driver", wake_driver},
                                         {"close_driver", close_driver},
                                         {"read_visible", read_visible},
                                         {NULL, NULL}};
    luaL_setfuncs(L, functions, 0);
}
