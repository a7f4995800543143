/* The Pending userdata: a reduction whose answer has not been waited for. Its user value is its Manager. */
#include "lua/binding.h"

static const char PENDING[] = "cudev.Pending";

typedef struct {
    const char *tag;
    cudev_op op;
    cudev_dtype dtype;
    cudev_mailbox *mailbox; /* NULL once it has the answer */
    bool ready;
    cudev_answer answer;
} pending;

void cudev_lua_push_pending(lua_State *L, const cudev_question *question)
{
    cudev_lua_push_manager(L, cudev_array_manager(question->x->array));
    pending *made = lua_newuserdatauv(L, sizeof *made, 1);
    *made = (pending){PENDING, .op = question->op, .dtype = question->x->dtype};
    lua_insert(L, -2);
    lua_setiuservalue(L, -2, 1);
    luaL_setmetatable(L, PENDING);
    cudev_error err;
    cudev_lua_require_ok(L, cudev_reduce_later(question, &made->mailbox, &err), &err);
}

/* NULL if it is closed, and so has freed the mailbox. */
static cudev_manager *manager_of(lua_State *L)
{
    lua_getiuservalue(L, 1, 1);
    cudev_manager *manager = cudev_lua_to_manager(L, -1);
    lua_pop(L, 1);
    return manager;
}

static void put_back_mailbox(pending *self, cudev_manager *manager)
{
    cudev_mailboxes_put_back(&manager->mailboxes, self->mailbox);
    self->mailbox = NULL;
}

static int abandon(lua_State *L)
{
    pending *self = cudev_lua_check_tagged(L, 1, PENDING);
    if (self->mailbox && manager_of(L))
        put_back_mailbox(self, manager_of(L));
    return 0;
}

static const pending *collect(lua_State *L, bool wait)
{
    cudev_lua_check_no_more(L, 1);
    pending *self = cudev_lua_check_tagged(L, 1, PENDING);
    if (self->ready)
        return self;
    cudev_manager *manager = manager_of(L);
    if (!manager || !self->mailbox)
        luaL_error(L, "the answer is lost: the manager is closed, or this process is a fork");
    cudev_error err;
    cudev_lua_require_ok(
        L, cudev_reduce_collect(manager, self->mailbox, wait, &self->ready, &self->answer, &err), &err);
    if (self->ready)
        put_back_mailbox(self, manager);
    return self;
}

static int is_ready(lua_State *L)
{
    lua_pushboolean(L, collect(L, false)->ready);
    return 1;
}

static int wait_for_answer(lua_State *L)
{
    const pending *self = collect(L, true);
    cudev_lua_push_answer(L, self->op, self->dtype, &self->answer);
    return 1;
}

static int to_string(lua_State *L)
{
    const char *method = cudev_ops[((pending *)cudev_lua_check_tagged(L, 1, PENDING))->op].method;
    lua_pushfstring(L, "Pending %s", method ? method : "norm");
    return 1;
}

void cudev_lua_open_pending(lua_State *L)
{
    static const luaL_Reg metamethods[] = {{"__gc", abandon}, {"__tostring", to_string}, {NULL, NULL}};
    static const luaL_Reg methods[] = {{"ready", is_ready}, {"wait", wait_for_answer}, {NULL, NULL}};
    cudev_lua_define(L, PENDING, metamethods, (const luaL_Reg *[]){methods, NULL}, NULL);
}
