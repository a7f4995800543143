/* A protected call that may allocate only so much, for a `where` expression. */
#include "lua/binding.h"

typedef struct {
    lua_Alloc allocate;
    void *context;
    size_t left;
} allowance;

static void *allocate_within(void *context, void *block, size_t old_size, size_t size)
{
    allowance *budget = context;
    size_t before = block ? old_size : 0;
    if (size > before && size - before > budget->left)
        return NULL;
    void *result = budget->allocate(budget->context, block, old_size, size);
    if (result && size > before)
        budget->left -= size - before;
    return result;
}

/* pcall(f, ...), where f may allocate so many bytes in all, freed or not. */
static int pcall_within(lua_State *L)
{
    allowance budget = {.left = (size_t)luaL_checkinteger(L, 1)};
    luaL_checktype(L, 2, LUA_TFUNCTION);
    budget.allocate = lua_getallocf(L, &budget.context);
    lua_setallocf(L, allocate_within, &budget);
    int status = lua_pcall(L, lua_gettop(L) - 2, LUA_MULTRET, 0);
    lua_setallocf(L, budget.allocate, budget.context);
    luaL_checkstack(L, 1, NULL);
    lua_pushboolean(L, status == LUA_OK);
    lua_replace(L, 1);
    return lua_gettop(L);
}

void cudev_lua_open_allowance(lua_State *L)
{
    lua_pushcfunction(L, pcall_within);
    lua_setfield(L, -2, "pcall_within");
}
