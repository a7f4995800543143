#include "lua/attributes.h"

#include <limits.h>
#include <string.h>

const cudev_attribute *cudev_lua_check_attribute(lua_State *L, int index)
{
    const char *name = luaL_checkstring(L, index), *names[CUDEV_ATTR_LIMIT] = {NULL};
    const cudev_attribute *attribute = cudev_attribute_find(name);
    if (attribute)
        return attribute;
    for (size_t i = 0; i < cudev_attribute_count; i++)
        names[i] = strncmp(name, "cuda", 4) ? cudev_attributes[i].name : cudev_attributes[i].cuda_name;
    luaL_argerror(L, index, cudev_lua_push_unknown(L, "attribute", name, names));
    return NULL;
}

void cudev_lua_push_attribute(lua_State *L, int ordinal, const cudev_attribute *attribute)
{
    cudev_backend *backend = cudev_lua_backend(L);
    int value;
    if (!backend->ops->attribute(backend, ordinal, attribute->number, &value))
        lua_pushnil(L);
    else if (attribute->kind == CUDEV_KIND_FLAG)
        lua_pushboolean(L, value);
    else if (attribute->kind == CUDEV_KIND_NUMBER)
        lua_pushinteger(L, value);
    else
        lua_pushstring(L, cudev_attribute_word(attribute->kind, value));
}

int cudev_lua_push_traits(lua_State *L, const int traits[CUDEV_TRAIT_COUNT])
{
    lua_createtable(L, 0, CUDEV_TRAIT_COUNT);
    for (int i = 0; i < CUDEV_TRAIT_COUNT; i++) {
        if (traits[i] == CUDEV_TRAIT_UNKNOWN)
            continue;
        if (cudev_traits[i].is_flag)
            lua_pushboolean(L, traits[i]);
        else
            lua_pushinteger(L, traits[i]);
        lua_setfield(L, -2, cudev_traits[i].name);
    }
    return 1;
}

static int arch_traits(lua_State *L)
{
    int traits[CUDEV_TRAIT_COUNT];
    return cudev_arch_traits((int)luaL_checkinteger(L, 1), lua_toboolean(L, 2), traits)
               ? cudev_lua_push_traits(L, traits)
               : 0;
}

static int attribute_names(lua_State *L)
{
    lua_createtable(L, (int)cudev_attribute_count, 0);
    for (size_t i = 0; i < cudev_attribute_count; i++) {
        lua_pushstring(L, cudev_attributes[i].name);
        lua_rawseti(L, -2, (lua_Integer)i + 1);
    }
    return 1;
}

static bool to_raw_value(lua_State *L, int index, cudev_attribute_kind kind, int *value)
{
    int whole = 0;
    if (lua_type(L, index) == LUA_TSTRING)
        return cudev_attribute_value(kind, lua_tostring(L, index), value);
    if (lua_isboolean(L, index)) {
        *value = lua_toboolean(L, index);
        return kind == CUDEV_KIND_FLAG;
    }
    lua_Integer number = lua_tointegerx(L, index, &whole);
    *value = (int)number;
    return whole && number >= INT_MIN && number <= UINT_MAX;
}

/* The reverse of dev:attr, for machine files: an attribute's number and, if the value suits it, its raw
 * value. */
static int encode_attribute(lua_State *L)
{
    const cudev_attribute *attribute = cudev_attribute_find(luaL_checkstring(L, 1));
    int value;
    if (!attribute)
        return 0;
    bool suits = to_raw_value(L, 2, attribute->kind, &value);
    lua_pushinteger(L, attribute->number);
    if (suits)
        lua_pushinteger(L, value);
    else
        lua_pushnil(L);
    return 2;
}

const luaL_Reg cudev_lua_attribute_functions[] = {{"arch_traits", arch_traits},
                                                  {"attribute_names", attribute_names},
                                                  {"encode_attribute", encode_attribute},
                                                  {NULL, NULL}};
