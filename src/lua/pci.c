/* The PciLocation userdata. */
#include "core/probe/pci.h"

#include <string.h>

#include "lua/binding.h"

static int parse(lua_State *L)
{
    size_t length;
    luaL_checktype(L, 1, LUA_TSTRING);
    const char *text = lua_tolstring(L, 1, &length);
    cudev_pci *location = cudev_lua_push_buffer(L, sizeof *location);
    cudev_error err;
    if (cudev_pci_parse(text, length, location, &err) != CUDEV_OK) {
        cudev_error_wrap(&err, "bad PCI location \"%.80s\"", text);
        return cudev_lua_fail(L, &err);
    }
    luaL_setmetatable(L, CUDEV_PCI);
    return 1;
}

/* A location, or the text of one. */
static cudev_pci check_location(lua_State *L, int index)
{
    if (lua_type(L, index) != LUA_TSTRING)
        return *(cudev_pci *)luaL_checkudata(L, index, CUDEV_PCI);
    cudev_pci location;
    cudev_error err;
    if (cudev_pci_parse(lua_tostring(L, index), lua_rawlen(L, index), &location, &err) != CUDEV_OK)
        luaL_argerror(L, index, err.message);
    return location;
}

static int compare(lua_State *L)
{
    cudev_pci a = check_location(L, 1), b = check_location(L, 2);
    return cudev_pci_compare(&a, &b);
}

static int equal(lua_State *L)
{
    lua_pushboolean(L, luaL_testudata(L, 1, CUDEV_PCI) && luaL_testudata(L, 2, CUDEV_PCI) && compare(L) == 0);
    return 1;
}

static int less(lua_State *L)
{
    lua_pushboolean(L, compare(L) < 0);
    return 1;
}

static int less_or_equal(lua_State *L)
{
    lua_pushboolean(L, compare(L) <= 0);
    return 1;
}

static int matches(lua_State *L)
{
    cudev_pci a = check_location(L, 1), b = check_location(L, 2);
    lua_pushboolean(L, cudev_pci_matches(&a, &b));
    return 1;
}

static int to_string(lua_State *L)
{
    char text[CUDEV_PCI_TEXT];
    cudev_pci_format(luaL_checkudata(L, 1, CUDEV_PCI), text);
    lua_pushstring(L, text);
    return 1;
}

static int field(lua_State *L)
{
    static const struct {
        const char *name;
        int which;
    } fields[] = {{"domain", CUDEV_PCI_DOMAIN},
                  {"bus", CUDEV_PCI_BUS},
                  {"device", CUDEV_PCI_DEVICE},
                  {"func", CUDEV_PCI_FUNCTION},
                  {"function", CUDEV_PCI_FUNCTION}};
    const cudev_pci *location = luaL_checkudata(L, 1, CUDEV_PCI);
    for (size_t i = 0; lua_type(L, 2) == LUA_TSTRING && i < sizeof fields / sizeof *fields; i++) {
        if (!strcmp(lua_tostring(L, 2), fields[i].name) &&
            location->field[fields[i].which] != CUDEV_PCI_ABSENT) {
            lua_pushinteger(L, location->field[fields[i].which]);
            return 1;
        }
    }
    return 0;
}

void cudev_lua_open_pci(lua_State *L)
{
    static const luaL_Reg metamethods[] = {
        {"__eq", equal}, {"__lt", less}, {"__le", less_or_equal}, {"__tostring", to_string}, {NULL, NULL}};
    static const luaL_Reg methods[] = {{"matches", matches}, {NULL, NULL}};
    cudev_lua_define(L, CUDEV_PCI, metamethods, (const luaL_Reg *[]){methods, NULL}, field);
    lua_pushcfunction(L, parse);
    lua_setfield(L, -2, "parse_pci");
}
