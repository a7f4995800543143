/* Sets a host's floating-point traps and decimal comma aside for as long as a guard is open. A policy may
 * yield, so guards may close in any order, or only be collected. */
#include <langinfo.h>
#include <locale.h>
#include <string.h>

#include "base/traps.h"
#include "lua/binding.h"

#define GUEST "cudev.Guest"

typedef struct {
    bool is_open, holds_locale;
} guest;

static _Thread_local struct {
    int depth;
    locale_t of_host;
} suspension;

/* Lua prints numbers by the locale, and cudev's go into SQL, JSON and other processes. As with the traps, a
 * host that has nothing to set aside never touches the thread-local. */
static bool suspend_locale(void)
{
    if (uselocale(NULL) == LC_GLOBAL_LOCALE || suspension.depth == 0) {
        locale_t plain = strcmp(nl_langinfo(RADIXCHAR), ".") != 0 ? newlocale(LC_ALL_MASK, "C", NULL) : NULL;
        if (!plain)
            return false;
        suspension.of_host = uselocale(plain);
    }
    suspension.depth++;
    return true;
}

static int leave(lua_State *L)
{
    guest *self = luaL_checkudata(L, 1, GUEST);
    if (self->is_open)
        cudev_traps_resume();
    if (self->holds_locale && suspension.depth > 0 && --suspension.depth == 0)
        freelocale(uselocale(suspension.of_host));
    *self = (guest){0};
    return 0;
}

static int enter_as_guest(lua_State *L)
{
    guest *self = cudev_lua_push_buffer(L, sizeof *self);
    luaL_setmetatable(L, GUEST);
    *self = (guest){.is_open = true, .holds_locale = suspend_locale()};
    cudev_traps_suspend();
    return 1;
}

void cudev_lua_open_guest(lua_State *L)
{
    static const luaL_Reg metamethods[] = {{"__close", leave}, {"__gc", leave}, {NULL, NULL}};
    static const luaL_Reg *const methods[] = {NULL};
    cudev_lua_define(L, GUEST, metamethods, methods, NULL);
    lua_pushcfunction(L, enter_as_guest);
    lua_setfield(L, -2, "enter_as_guest");
}
