/* From a Manager, Array, Expression or Matrix on the stack to its C object, and back. Their methods are in
 * files of their own, which all build on this one. */
#include <string.h>

#include "lua/binding.h"

const char CUDEV_MANAGER[] = "cudev.Manager", CUDEV_ARRAY[] = "cudev.Array",
           CUDEV_EXPRESSION[] = "cudev.Expression";

static void check_not_inherited(lua_State *L, const cudev_manager *manager)
{
    if (cudev_manager_is_inherited(manager))
        luaL_error(L, "the manager was opened before this process was forked, and the child cannot use it "
                      "(UNSUPPORTED)");
}

static cudev_manager *manager_or_null(lua_State *L, int index)
{
    return ((cudev_lua_manager *)cudev_lua_check_tagged(L, index, CUDEV_MANAGER))->manager;
}

cudev_manager *cudev_lua_check_manager(lua_State *L, int index)
{
    cudev_manager *manager = manager_or_null(L, index);
    luaL_argcheck(L, manager, index, "the manager is closed");
    check_not_inherited(L, manager);
    return manager;
}

cudev_manager *cudev_lua_to_manager(lua_State *L, int index)
{
    cudev_manager *manager = manager_or_null(L, index);
    return manager && !cudev_manager_is_inherited(manager) ? manager : NULL;
}

void cudev_lua_push_manager(lua_State *L, const cudev_manager *manager)
{
    int ordinal = manager->ordinal;
    cudev_lua_push_managers(L);
    lua_rawgeti(L, -1, ordinal);
    lua_remove(L, -2);
}

cudev_lua_array *cudev_lua_push_array(lua_State *L, const cudev_shape *shape)
{
    cudev_lua_array *shaped =
        lua_newuserdatauv(L, sizeof *shaped + (size_t)shape->ndim * sizeof *shape->dims, 0);
    *shaped = (cudev_lua_array){.tag = CUDEV_ARRAY, .ndim = shape->ndim};
    for (int i = 0; i < shape->ndim; i++)
        shaped->dims[i] = shape->dims[i];
    luaL_setmetatable(L, CUDEV_ARRAY);
    return shaped;
}

cudev_lua_array *cudev_lua_check_shaped(lua_State *L, int index)
{
    cudev_lua_array *shaped = cudev_lua_check_tagged(L, index, CUDEV_ARRAY);
    const cudev_array *array = &shaped->array;
    if (!cudev_array_is_open(array))
        luaL_argerror(L, index, cudev_array_why_closed(array));
    check_not_inherited(L, cudev_array_manager(array));
    return shaped;
}

void cudev_lua_shape_of(const cudev_lua_array *array, cudev_shape *shape)
{
    shape->ndim = array->ndim;
    memcpy(shape->dims, array->dims, (size_t)array->ndim * sizeof *shape->dims);
}

cudev_expression *cudev_lua_check_expression(lua_State *L, int index, cudev_expression *room)
{
    cudev_lua_expression *expression = cudev_lua_test_tagged(L, index, CUDEV_EXPRESSION);
    if (!expression) {
        const cudev_lua_array *shaped = cudev_lua_check_shaped(L, index);
        *room = cudev_expression_of_array(&shaped->array, shaped->ndim, shaped->dims);
        return room;
    }
    const cudev_array *array = expression->node.array;
    if (!cudev_array_is_open(array))
        luaL_error(L, "an operand cannot be read: %s", cudev_array_why_closed(array));
    check_not_inherited(L, cudev_array_manager(array));
    return &expression->node;
}

cudev_sparse *cudev_lua_check_matrix(lua_State *L, int index)
{
    cudev_sparse *matrix = luaL_checkudata(L, index, CUDEV_MATRIX);
    luaL_argcheck(L, cudev_array_is_open(&matrix->values), index, "the matrix or its manager is closed");
    check_not_inherited(L, cudev_array_manager(&matrix->values));
    return matrix;
}
