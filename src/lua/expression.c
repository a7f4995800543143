/* The Expression userdata, and the operators, methods and functions that make one. It gives them to the Array
 * too. */
#include <string.h>

#include "lua/binding.h"

static cudev_expression *check_any(lua_State *L, int index)
{
    return &((cudev_lua_expression *)cudev_lua_check_tagged(L, index, CUDEV_EXPRESSION))->node;
}

static cudev_expression *check_input(lua_State *L, int index, cudev_expression *room)
{
    cudev_expression *input = cudev_lua_check_expression(L, index, room);
    if (input == room)
        cudev_expression_watch(room);
    return input;
}

static cudev_expression *check_operand(lua_State *L, int index, cudev_expression *room)
{
    if (cudev_lua_test_tagged(L, index, CUDEV_ARRAY) || cudev_lua_test_tagged(L, index, CUDEV_EXPRESSION))
        return check_input(L, index, room);
    if (lua_isinteger(L, index))
        *room = cudev_expression_of_number(CUDEV_I64, (cudev_scalar){.integer = lua_tointeger(L, index)});
    else if (lua_type(L, index) == LUA_TNUMBER)
        *room = cudev_expression_of_number(CUDEV_F64, (cudev_scalar){.real = lua_tonumber(L, index)});
    else if (lua_isboolean(L, index))
        luaL_error(L, "an operand is a boolean: in Lua `x == 0` is just false, so write x:eq(0) or x:ne(0)");
    else
        luaL_error(L, "an operand must be an array, an expression or a number, got %s",
                   luaL_typename(L, index));
    return room;
}

/* Pushes a userdata that holds the first arguments, and is no Expression until `finish`. */
static cudev_lua_expression *push_unfinished(lua_State *L, int inputs)
{
    lua_settop(L, inputs);
    cudev_lua_expression *made =
        lua_newuserdatauv(L, sizeof *made + (size_t)inputs * sizeof *made->leaves, inputs);
    made->tag = NULL;
    for (int i = 1; i <= inputs; i++) {
        lua_pushvalue(L, i);
        lua_setiuservalue(L, -2, i);
    }
    return made;
}

static int finish(lua_State *L, cudev_lua_expression *made, cudev_status status, const cudev_error *err)
{
    cudev_lua_require_ok(L, status, err);
    made->tag = CUDEV_EXPRESSION;
    luaL_setmetatable(L, CUDEV_EXPRESSION);
    return 1;
}

/* The operation is its upvalue. */
static int apply(lua_State *L)
{
    cudev_operation operation = (cudev_operation)lua_tointeger(L, lua_upvalueindex(1));
    const cudev_operation_info *info = &cudev_operations[operation];
    if (!info->symbol) /* Lua gives a unary operator its operand twice */
        cudev_lua_check_no_more(L, info->inputs);
    cudev_lua_expression *made = push_unfinished(L, info->inputs);
    cudev_expression *inputs[CUDEV_MOST_INPUTS];
    for (int i = 0; i < info->inputs; i++)
        inputs[i] = check_operand(L, i + 1, &made->leaves[i]);
    cudev_error err;
    return finish(L, made, cudev_expression_apply(operation, inputs, &made->node, &err), &err);
}

static int astype(lua_State *L)
{
    cudev_lua_check_no_more(L, 2);
    cudev_lua_check_expression(L, 1, &(cudev_expression){0});
    cudev_dtype dtype = cudev_lua_check_name(L, 2, "type", NULL, cudev_dtype_names);
    cudev_lua_expression *made = push_unfinished(L, 1);
    const cudev_expression *input = check_input(L, 1, made->leaves);
    cudev_error err;
    return finish(L, made, cudev_expression_astype(input, dtype, &made->node, &err), &err);
}

static int live(lua_State *L)
{
    cudev_lua_check_no_more(L, 1);
    cudev_lua_expression *made = push_unfinished(L, 1);
    made->node = cudev_expression_live(*cudev_lua_check_expression(L, 1, made->leaves));
    return finish(L, made, CUDEV_OK, NULL);
}

static int to_table(lua_State *L)
{
    cudev_lua_check_no_more(L, 1);
    cudev_expression room;
    const cudev_expression *x = cudev_lua_check_expression(L, 1, &room);
    cudev_shape shape = cudev_expression_shape(x);
    cudev_lua_push_nested(L, &shape, x->dtype, cudev_lua_download(L, 1));
    return 1;
}

static int to_bytes(lua_State *L)
{
    cudev_lua_check_no_more(L, 1);
    const char *bytes = cudev_lua_download(L, 1);
    lua_pushlstring(L, bytes, lua_rawlen(L, -1));
    return 1;
}

static int refuse_comparison(lua_State *L)
{
    return luaL_error(L, "in Lua < <= > >= give one boolean; for a mask, write x:lt(y), le, gt or ge");
}

static void set_operation(lua_State *L, const char *name, cudev_operation operation)
{
    lua_pushinteger(L, operation);
    lua_pushcclosure(L, apply, 1);
    lua_setfield(L, -2, name);
}

/* A function of the module, rather than a method. */
static bool is_function(cudev_operation operation)
{
    return operation == CUDEV_WHERE || operation == CUDEV_MINIMUM || operation == CUDEV_MAXIMUM;
}

static void add_operators(lua_State *L, const char *type)
{
    static const char *const metamethods[CUDEV_NUMBER] = {
        [CUDEV_ADD] = "__add",    [CUDEV_SUBTRACT] = "__sub",      [CUDEV_MULTIPLY] = "__mul",
        [CUDEV_DIVIDE] = "__div", [CUDEV_FLOOR_DIVIDE] = "__idiv", [CUDEV_MODULO] = "__mod",
        [CUDEV_POWER] = "__pow",  [CUDEV_NEGATE] = "__unm",        [CUDEV_AND] = "__band",
        [CUDEV_OR] = "__bor",     [CUDEV_XOR] = "__bxor",          [CUDEV_NOT] = "__bnot"};
    static const luaL_Reg comparisons[] = {
        {"__lt", refuse_comparison}, {"__le", refuse_comparison}, {NULL, NULL}};
    luaL_getmetatable(L, type);
    luaL_setfuncs(L, comparisons, 0);
    for (int operation = 0; operation < CUDEV_NUMBER; operation++)
        if (metamethods[operation])
            set_operation(L, metamethods[operation], operation);
    lua_pop(L, 1);
}

static void push_methods(lua_State *L, const char *type)
{
    luaL_getmetatable(L, type);
    lua_getfield(L, -1, "methods");
    lua_remove(L, -2);
}

/* An Array gets the very same functions. */
static void add_methods(lua_State *L)
{
    push_methods(L, CUDEV_ARRAY);
    push_methods(L, CUDEV_EXPRESSION);
    for (int operation = 0; operation < CUDEV_NUMBER; operation++)
        if (!cudev_operations[operation].symbol && !is_function(operation) && operation != CUDEV_ASTYPE)
            set_operation(L, cudev_operations[operation].function, operation);
    cudev_lua_add_reductions(L);
    for (lua_pushnil(L); lua_next(L, -2);)
        lua_setfield(L, -4, lua_tostring(L, -2));
    lua_pop(L, 2);
}

static int length(lua_State *L)
{
    lua_pushinteger(L, check_any(L, 1)->count);
    return 1;
}

static int field(lua_State *L)
{
    const cudev_expression *expression = check_any(L, 1);
    if (lua_type(L, 2) != LUA_TSTRING)
        return luaL_error(L, "an expression has no elements until it is made an array, with m:array");
    if (!strcmp(lua_tostring(L, 2), "dtype"))
        lua_pushstring(L, cudev_dtype_names[expression->dtype]);
    else if (!strcmp(lua_tostring(L, 2), "shape"))
        cudev_lua_push_nested(L, &(cudev_shape){1, {expression->ndim}}, CUDEV_I64, expression->dims);
    else
        lua_pushnil(L);
    return 1;
}

static int to_string(lua_State *L)
{
    const cudev_expression *expression = check_any(L, 1);
    lua_pushliteral(L, "Expression ");
    cudev_lua_push_type(L, expression->dtype, expression->ndim, expression->dims);
    lua_pushliteral(L, ": ");
    cudev_lua_push_notation(L, expression);
    lua_concat(L, 4);
    return 1;
}

void cudev_lua_open_expression(lua_State *L)
{
    static const luaL_Reg metamethods[] = {{"__len", length}, {"__tostring", to_string}, {NULL, NULL}};
    static const luaL_Reg methods[] = {
        {"astype", astype}, {"live", live}, {"table", to_table}, {"bytes", to_bytes}, {NULL, NULL}};
    cudev_lua_define(L, CUDEV_EXPRESSION, metamethods, (const luaL_Reg *[]){methods, NULL}, field);
    add_operators(L, CUDEV_EXPRESSION);
    add_operators(L, CUDEV_ARRAY);
    add_methods(L);
    for (int operation = 0; operation < CUDEV_NUMBER; operation++)
        if (is_function(operation))
            set_operation(L, cudev_operations[operation].function, operation);
}
